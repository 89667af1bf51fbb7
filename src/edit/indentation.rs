//! Giving new lines the file's indentation, where a hunk matched with another.

use std::collections::BTreeMap;

use super::patch::Sign;

pub fn of(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// The hunk as the file would indent it, if the lines that it `matched` show how.
pub fn fitted(hunk: &[(Sign, String)], matched: &[&str]) -> Option<Vec<(Sign, String)>> {
    let old = hunk
        .iter()
        .filter(|(sign, _)| *sign != Sign::Add)
        .map(|(_, line)| line.as_str());
    let pairs: Vec<(&str, &str)> = old
        .zip(matched)
        .filter(|(line, _)| !line.trim().is_empty())
        .map(|(in_hunk, in_file)| (of(in_hunk), of(in_file)))
        .collect();
    if pairs.iter().all(|(in_hunk, in_file)| in_hunk == in_file) {
        return Some(hunk.to_vec());
    }
    // `None` for an indentation that stands for several of the file's.
    let mut meanings: BTreeMap<&str, Option<&str>> = BTreeMap::new();
    for (in_hunk, in_file) in pairs {
        let meaning = meanings.entry(in_hunk).or_insert(Some(in_file));
        *meaning = meaning.filter(|known| *known == in_file);
    }
    let fit = |(sign, line): &(Sign, String)| {
        if *sign != Sign::Add || line.trim().is_empty() {
            return Some((*sign, line.clone()));
        }
        let indentation = (*meanings.get(of(line))?)?;
        Some((*sign, format!("{indentation}{}", line.trim_start())))
    };
    hunk.iter().map(fit).collect()
}
