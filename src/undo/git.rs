//! Keeping a repository whole when it has been used since the changes that are taken back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::tree::Tree;
use crate::policy::git::outermost_git;

/// What stays as it is when `path` must. Half of a commit taken back would be no repository at all.
pub fn unit_of(path: &Path) -> &Path {
    let git = outermost_git(path);
    git.filter(|git| git.join("index") != path).unwrap_or(path)
}

pub fn is_object(path: &Path) -> bool {
    outermost_git(path).is_some_and(|git| is_among_objects(git, path))
}

fn is_among_objects(git: &Path, path: &Path) -> bool {
    let inside = path.strip_prefix(git).unwrap_or(path);
    inside.iter().any(|name| name == "objects")
}

/// A later commit, branch or stash may build on the objects that would go. They are then left for
/// `git gc`, and so is all that makes their folder a repository.
pub fn spare_objects_in_use(tree: &mut Tree, since_ms: u64) {
    let mut going: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for (path, _) in tree.changing().filter(|(_, slot)| !slot.wanted.exists()) {
        if let Some(git) = outermost_git(path) {
            let paths = going.entry(git.to_owned()).or_default();
            paths.push(path.to_owned());
        }
    }

    for (git, paths) in going {
        if !has_later_file(tree, &git, since_ms) {
            continue;
        }
        let is_new_repository = paths.contains(&git.join("HEAD"));
        for path in paths {
            if is_new_repository || is_among_objects(&git, &path) {
                let slot = tree.slot(&path);
                slot.wanted = slot.found.clone();
            }
        }
    }
}

fn has_later_file(tree: &mut Tree, git: &Path, since_ms: u64) -> bool {
    let top = git.to_owned();
    let mut walk = ignore::WalkBuilder::new(git);
    walk.standard_filters(false)
        .filter_entry(move |entry| !is_among_objects(&top, entry.path()));
    let mut stamps = walk.build().flatten();
    stamps.any(|entry| {
        let stamp = tree.get(entry.path()).stamp();
        stamp.is_some_and(|stamp| stamp.modified_ns / 1_000_000 >= since_ms as i64)
    })
}
