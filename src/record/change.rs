//! What became of one path.

use std::collections::HashSet;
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
    let mut all = Vec::from_iter(changes);
    all.sort_by(|one, other| one.path.cmp(&other.path));
    all.dedup_by(|later, kept| {
        if later.path != kept.path {
            return false;
        }
        if let State::File(file) = &mut later.after {
            file.is_only_refreshed &= kept.is_refresh();
        }
        std::mem::swap(&mut kept.after, &mut later.after);
        kept.from = later.from.take();
        true
    });

    all.retain(|change| change.before != change.after || change.before.is_rebuilt());
    let mut claimed = HashSet::new();
    for index in 0..all.len() {
        let from = all[index].from.take();
        all[index].from = from.filter(|path| {
            find(&all, path).is_some_and(|source| source.before.exists() && !source.after.exists())
                && claimed.insert(path.clone())
        });
    }
    all
}

/// Among changes that are sorted by path.
pub fn find<'a>(changes: &'a [Change], path: &Path) -> Option<&'a Change> {
    let index = changes.binary_search_by(|change| change.path.as_path().cmp(path));
    changes.get(index.ok()?)
}
