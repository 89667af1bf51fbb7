//! A folder of `src` uses only folders on lower rows of the table in the architecture page.

use std::path::Path;

#[test]
fn each_folder_uses_only_those_below_it() {
    let table = include_str!("../docs/architecture.md")
        .lines()
        .skip_while(|line| !line.starts_with("| Folder"))
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<&str>> = table
        .map(|line| {
            line.split('|')
                .nth(1)
                .unwrap()
                .split('`')
                .skip(1)
                .step_by(2)
                .collect()
        })
        .collect();
    let row_of = |folder: &str| {
        rows.iter()
            .position(|row| row.contains(&folder))
            .unwrap_or_else(|| panic!("{folder} is not in the table"))
    };
    let (source, path) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        regex::Regex::new(r"crate::(?:(\w+)|\{([\w, \n]*)\})").unwrap(),
    );
    let files: Vec<_> = ignore::Walk::new(&source)
        .flatten()
        .filter(|entry| {
            entry.depth() > 1
                && entry
                    .path()
                    .extension()
                    .is_some_and(|extension| extension == "rs")
        })
        .collect();
    assert!(files.len() > 100);
    for file in files {
        let own = file
            .path()
            .strip_prefix(&source)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap();
        for found in path.captures_iter(&std::fs::read_to_string(file.path()).unwrap()) {
            for used in found
                .get(1)
                .or(found.get(2))
                .unwrap()
                .as_str()
                .split(',')
                .map(str::trim)
                .filter(|used| !used.is_empty() && *used != own)
            {
                assert!(
                    row_of(used) > row_of(own),
                    "{} uses {used}",
                    file.path().display()
                );
            }
        }
    }
}
