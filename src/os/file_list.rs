//! The workspace's files, for completing an `@file`.

use std::path::{MAIN_SEPARATOR, Path};

const MAX_LISTED_FILES: usize = 200_000;

/// Without ignored ones. The shortest come first.
pub fn list(workspace: &Path) -> Vec<String> {
    let entries = ignore::WalkBuilder::new(workspace)
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build()
        .flatten()
        .filter(|entry| entry.depth() > 0);

    let mut files: Vec<String> = entries
        .filter_map(|entry| {
            let relative = entry.path().strip_prefix(workspace).ok()?;
            Some(relative.to_str()?.replace(MAIN_SEPARATOR, "/"))
        })
        .take(MAX_LISTED_FILES)
        .collect();
    files.sort_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
    files
}
