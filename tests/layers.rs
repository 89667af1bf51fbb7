//! Which folder of `src` may use what.

mod paths;

use std::collections::BTreeSet;
use std::path::Path;

use paths::Segments;

const SYSTEM_FOLDERS: [&str; 3] = ["os", "sandbox", "keeper"];
const SYSTEM_CRATES: [&str; 6] = [
    "libc",
    "rustix",
    "signal_hook",
    "nix",
    "landlock",
    "windows_sys",
];

struct Source {
    /// From `src` on.
    name: String,
    folder: String,
    paths: Vec<Segments>,
    has_system_cfg: bool,
}

impl Source {
    fn read(root: &Path, file: &Path) -> Self {
        let name = file.strip_prefix(root).unwrap().to_str().unwrap();
        let stem = name.trim_end_matches(".rs").trim_end_matches("/mod");
        let mut module = vec!["crate".to_owned()];
        module.extend(stem.split('/').map(String::from));
        let text = std::fs::read_to_string(file).unwrap();
        let is_for_system = |line: &str| {
            line.contains("cfg")
                && ["unix", "windows", "target_"]
                    .iter()
                    .any(|word| line.contains(word))
        };
        Self {
            has_system_cfg: text.lines().any(is_for_system),
            name: name.to_owned(),
            folder: module[1].clone(),
            paths: paths::named_in(&text, &module),
        }
    }

    /// The other folders that it names.
    fn used_folders(&self) -> BTreeSet<&str> {
        let mut folders = BTreeSet::new();
        for path in &self.paths {
            match &path[..] {
                [root] if root == "crate" => panic!("{} imports the whole crate", self.name),
                [root, folder, ..] if root == "crate" && *folder != self.folder => {
                    folders.insert(folder.as_str());
                }
                _ => {}
            }
        }
        folders
    }
}

/// Every file in a folder of `src`.
fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let sources: Vec<Source> = ignore::Walk::new(&root)
        .flatten()
        .filter(|entry| entry.depth() > 1 && entry.path().extension() == Some("rs".as_ref()))
        .map(|entry| Source::read(&root, entry.path()))
        .collect();
    assert!(sources.len() > 100);
    sources
}

/// Its row in the table of the architecture page, from the top.
fn row_of(folder: &str) -> usize {
    let quoted = format!("`{folder}`");
    include_str!("../docs/architecture.md")
        .lines()
        .skip_while(|line| !line.starts_with("| Folder"))
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .position(|row| row.split('|').nth(1).unwrap().contains(&quoted))
        .unwrap_or_else(|| panic!("{folder} is not in the table"))
}

fn is_of_a_system(path: &[String]) -> bool {
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    match path[..] {
        [first, ..] if SYSTEM_CRATES.contains(&first) => true,
        ["std", "os", ..]
        | ["os", "unix" | "fd" | "windows", ..]
        | ["crate", "os", "windows", ..] => true,
        [_, ref rest @ ..] => rest
            .iter()
            .any(|segment| *segment == "unix" || segment.starts_with("Unix")),
        [] => false,
    }
}

#[test]
fn each_folder_uses_only_those_below_it() {
    let mut faults = Vec::new();
    for source in sources() {
        for used in source.used_folders() {
            if row_of(used) <= row_of(&source.folder) {
                faults.push(format!("{} uses {used}", source.name));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn what_a_person_or_an_editor_talks_to_uses_neither_tools_nor_sessions() {
    let mut faults = Vec::new();
    for source in sources() {
        if !["tui", "acp"].contains(&&*source.folder) {
            continue;
        }
        for used in source.used_folders() {
            if ["tools", "session"].contains(&used) {
                faults.push(format!("{} uses {used}", source.name));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_system_stays_behind_os_sandbox_and_keeper() {
    let mut faults = Vec::new();
    for source in sources() {
        if SYSTEM_FOLDERS.contains(&&*source.folder) {
            continue;
        }
        for path in source.paths.iter().filter(|path| is_of_a_system(path)) {
            faults.push(format!("{} names {}", source.name, path.join("::")));
        }
        if source.has_system_cfg {
            faults.push(format!("{} has a cfg for a system", source.name));
        }
    }
    assert!(faults.is_empty(), "wrap these in os: {faults:#?}");
}

#[test]
fn a_system_is_known_by_each_of_its_names() {
    let cases = [
        ("use std::os::unix::fs::MetadataExt;", true),
        ("use std::{io, os::fd::AsFd};", true),
        ("use std::os as system;", true),
        ("use tokio::net::{TcpStream, UnixStream};", true),
        ("use tokio::signal::unix::signal;", true),
        ("use rustix as system;", true),
        ("use crate::os::windows::job::Job;", true),
        ("const A: i32 = libc::SIGINT;", true),
        ("use crate::os::{self, signal::Signal};", false),
        ("use std::time::UNIX_EPOCH;", false),
    ];
    for (source, expected) in cases {
        let paths = paths::named_in(source, &[]);
        assert_eq!(
            paths.iter().any(|path| is_of_a_system(path)),
            expected,
            "{source}"
        );
    }
}
