//! All of a workspace's takes, and which of their changes still stand.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::Connection;

use super::{Site, checkpoint};
use crate::os::entry::Root;
use crate::os::{self, lock};
use crate::protocol::changes::{Author, Order, TakeId};
use crate::record::change::{self, Change};
use crate::record::log::{self, Header};
use crate::record::state::{Stamp, State};

pub struct History {
    pub workspace: PathBuf,
    /// The oldest first.
    pub takes: Vec<Take>,
    pub aliases: Aliases,
    pub checkpoints: Option<Connection>,
}

pub struct Take {
    pub id: TakeId,
    pub author: Author,
    pub order: Option<Order>,
    /// Sorted by path.
    pub changes: Vec<Change>,
    /// For a path whose file had other names, what they were left with.
    pub shared: HashMap<PathBuf, State>,
    /// `None` for a checkpoint.
    pub folder: Option<PathBuf>,
    pub gap: Option<Gap>,
    pub is_finished: bool,
    /// An undo or a redo has dealt with it, whatever that had to leave.
    pub is_passed: bool,
    undone: HashSet<PathBuf>,
}

/// Why a take may not be the whole truth.
#[derive(Debug, Clone, PartialEq)]
pub enum Gap {
    Dropped,
    StillRunning,
    CutOff,
    LateCheckpoint,
    NoCheckpoint(String),
}

/// Leads from a stamp to the first one that its content had.
#[derive(Default)]
pub struct Aliases(HashMap<Stamp, Stamp>);

impl History {
    pub fn read(site: &Site) -> Result<Self> {
        let store = site.store();
        let mut ids: Vec<TakeId> = store.takes().collect();
        ids.sort();
        let read = |id: TakeId| {
            let folder = store.folder_of(&id);
            Some((id, log::header(&folder)?, log::read(&folder).ok()?))
        };
        let logs: Vec<_> = ids.into_iter().filter_map(read).collect();

        let mut aliases = Aliases::default();
        for (new, old) in logs.iter().flat_map(|(_, _, log)| &log.same) {
            aliases.join(*new, *old);
        }
        let mut takes = Vec::new();
        for (index, (id, header, log)) in logs.iter().enumerate() {
            let later = logs[index + 1..].iter().map(|(_, _, log)| log);
            let changes = changes_of(log, later, &aliases);
            takes.push(Take::witnessed(
                id,
                header,
                log,
                changes,
                store.folder_of(id),
            ));
        }

        let checkpoints = checkpoint::open_existing(site)?;
        if let Some(db) = &checkpoints {
            let spans = checkpoint::takes(db, &site.workspace, &takes)?;
            takes.extend(spans);
            takes.sort_by(|one, other| one.id.cmp(&other.id));
        }

        let mut history = Self {
            workspace: site.workspace.clone(),
            takes,
            aliases,
            checkpoints,
        };
        for (id, _, log) in logs.into_iter().rev() {
            history.apply_marks(&id, log);
        }
        Ok(history)
    }

    /// The latest first, since an undo that was redone has no say.
    fn apply_marks(&mut self, id: &TakeId, log: log::Contents) {
        if self.take(id).is_none_or(|take| take.is_passed) {
            return;
        }
        for (id, paths) in log.reverted {
            if let Some(index) = self.index_of(&id) {
                self.takes[index].undone.extend(paths);
            }
        }
        for id in log.passed {
            if let Some(index) = self.index_of(&id) {
                self.takes[index].is_passed = true;
            }
        }
    }

    fn index_of(&self, id: &TakeId) -> Option<usize> {
        self.takes.binary_search_by(|take| take.id.cmp(id)).ok()
    }

    pub fn take(&self, id: &TakeId) -> Option<&Take> {
        self.takes.get(self.index_of(id)?)
    }

    pub fn since(&self, id: &TakeId) -> &[Take] {
        &self.takes[self.takes.partition_point(|take| take.id < *id)..]
    }

    pub fn resolve(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let resolve = |path| os::absolute(&self.workspace, path);
        paths.iter().map(resolve).collect()
    }
}

/// Where a take did not see the end of a change, the next one to touch the path did, or the disk.
fn changes_of<'a>(
    log: &log::Contents,
    later: impl Iterator<Item = &'a log::Contents> + Clone,
    aliases: &Aliases,
) -> Vec<Change> {
    change::net(log.paths.iter().map(|(path, seen)| {
        let after = seen.after.clone().unwrap_or_else(|| {
            let next = later.clone().find_map(|log| log.paths.get(path));
            match next.map_or_else(|| on_disk(path), |next| next.before.clone()) {
                State::Folder(_) if seen.before.is_rebuilt() => seen.before.clone(),
                state => state,
            }
        });
        Change {
            path: path.clone(),
            before: aliases.resolve(seen.before.clone()),
            after: aliases.resolve(after),
            from: seen.from.clone(),
        }
    }))
}

/// What can't be looked at is like nothing that was recorded, and so is left alone.
pub fn on_disk(path: &Path) -> State {
    let state = Root::default().find(path).and_then(|found| {
        found.map_or(Ok(State::Absent), |(entry, stat)| State::of(&entry, &stat))
    });
    state.unwrap_or(State::Special(os::entry::Mode(0)))
}

impl Take {
    pub fn new(id: TakeId, author: Author, changes: Vec<Change>, gap: Option<Gap>) -> Self {
        Self {
            id,
            author,
            order: None,
            changes,
            shared: HashMap::new(),
            folder: None,
            gap,
            is_finished: false,
            is_passed: false,
            undone: HashSet::new(),
        }
    }

    fn witnessed(
        id: &TakeId,
        header: &Header,
        log: &log::Contents,
        changes: Vec<Change>,
        folder: PathBuf,
    ) -> Self {
        let gap = if log.is_dropped {
            Some(Gap::Dropped)
        } else if let Some(reason) = &log.unwatched {
            Some(Gap::NoCheckpoint(reason.clone()))
        } else if log.paths.values().all(|seen| seen.after.is_some()) {
            None
        } else if lock::is_held(&folder.join(log::FILE_NAME)) {
            Some(Gap::StillRunning)
        } else {
            header.order.is_none().then_some(Gap::CutOff)
        };
        Self {
            order: header.order.clone(),
            shared: log.shared.clone(),
            folder: Some(folder),
            is_finished: log.is_finished,
            ..Self::new(id.clone(), header.author.clone(), changes, gap)
        }
    }

    pub fn is_undone(&self, change: &Change) -> bool {
        self.undone.contains(&change.path)
    }

    /// Its changes under `paths`, or all of them, that are not undone. A move comes with both ends.
    pub fn standing(&self, paths: &[PathBuf]) -> Vec<Change> {
        let is_named = |change: &&Change| paths.iter().any(|top| change.is_under(top));
        let named = self.changes.iter().filter(is_named);
        let sources: HashSet<&PathBuf> = named.filter_map(|it| it.from.as_ref()).collect();

        let is_wanted = |change: &&Change| {
            !self.is_undone(change)
                && (paths.is_empty() || is_named(change) || sources.contains(&change.path))
        };
        self.changes.iter().filter(is_wanted).cloned().collect()
    }
}

impl Gap {
    /// Whether there may be changes of which nothing is known.
    pub fn hides_changes(&self) -> bool {
        !matches!(self, Self::StillRunning | Self::CutOff)
    }

    pub fn describe(&self, author: &Author) -> String {
        let session = author.session.map(|id| format!("Session {id}"));
        let session = session.unwrap_or_else(|| "A command".to_owned());
        match self {
            Self::Dropped => {
                "What it changed was dropped from the record, to stay within undo_limit.".to_owned()
            }
            Self::StillRunning => format!(
                "{session} is still at work, so all that is in the files it has open counts as its own."
            ),
            Self::CutOff => format!(
                "{session} was cut off, so later changes to its last files count as its own."
            ),
            Self::LateCheckpoint => {
                "Work began before its checkpoint was complete, so it may have changed more."
                    .to_owned()
            }
            Self::NoCheckpoint(reason) => {
                format!("What was changed with no witness is not known: {reason}.")
            }
        }
    }
}

impl Aliases {
    fn join(&mut self, new: Stamp, old: Stamp) {
        let (new, old) = (self.first(new), self.first(old));
        if new != old {
            self.0.insert(new, old);
        }
    }

    pub fn first(&self, mut stamp: Stamp) -> Stamp {
        while let Some(earlier) = self.0.get(&stamp) {
            stamp = *earlier;
        }
        stamp
    }

    pub fn resolve(&self, mut state: State) -> State {
        if let State::File(file) = &mut state {
            file.stamp = self.first(file.stamp);
        }
        state
    }
}
