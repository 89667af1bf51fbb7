//! What became of one path.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::state::State;
use crate::protocol::changes::Kind;

#[derive(Debug, Clone)]
pub struct Change {
    pub path: PathBuf,
    pub before: State,
    pub after: State,
    /// Where what is here now was before. That path has a change too, which leaves it empty.
    pub from: Option<PathBuf>,
}

impl Change {
    pub fn kind(&self) -> Kind {
        match (self.before.exists(), self.after.exists()) {
            _ if self.from.is_some() => Kind::Renamed,
            (false, _) => Kind::Created,
            (_, false) => Kind::Deleted,
            _ => Kind::Modified,
        }
    }

    pub fn is_rebuilt(&self) -> bool {
        self.from.is_none() && (self.before.is_rebuilt() || self.after.is_rebuilt())
    }

    pub fn clears_rebuilt(&self) -> bool {
        self.before.is_rebuilt() && self.before != self.after
    }

    pub fn is_refresh(&self) -> bool {
        let is_in_place = self.from.is_none() && self.before.mode() == self.after.mode();
        is_in_place && self.after.file().is_some_and(|file| file.is_only_refreshed)
    }

    /// Whether a person would miss it, or want it undone.
    pub fn matters(&self) -> bool {
        !self.is_rebuilt() && !self.is_refresh()
    }

    pub fn is_under(&self, top: &Path) -> bool {
        let from = self.from.as_deref();
        self.path.starts_with(top) || from.is_some_and(|from| from.starts_with(top))
    }
}

/// What changes that were made one after the other come to, sorted by path.
pub fn net(changes: impl IntoIterator<Item = Change>) -> Vec<Change> {
    let mut by_path: BTreeMap<PathBuf, Change> = BTreeMap::new();
    for mut change in changes {
        if let Some(earlier) = by_path.remove(&change.path) {
            if let State::File(file) = &mut change.after {
                file.is_only_refreshed &= earlier.is_refresh();
            }
            change.before = earlier.before;
        }
        by_path.insert(change.path.clone(), change);
    }

    let mut claimed = HashSet::new();
    let mut is_vacated = |path: &PathBuf| {
        let source = by_path.get(path);
        source.is_some_and(|source| source.before.exists() && !source.after.exists())
            && claimed.insert(path.clone())
    };
    by_path
        .values()
        .filter(|change| change.before != change.after || change.before.is_rebuilt())
        .map(|change| Change {
            from: change.from.clone().filter(&mut is_vacated),
            ..change.clone()
        })
        .collect()
}

/// Among changes that are sorted by path.
pub fn find<'a>(changes: &'a [Change], path: &Path) -> Option<&'a Change> {
    let index = changes.binary_search_by(|change| change.path.as_path().cmp(path));
    changes.get(index.ok()?)
}

/// The outermost `.git` that is `path` or holds it.
pub fn git_folder(path: &Path) -> Option<&Path> {
    let above = path.ancestors();
    above.filter(|folder| folder.ends_with(".git")).last()
}
