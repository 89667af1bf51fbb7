//! The files as they are, and as an undo would leave them.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::history::{Aliases, on_disk};
use crate::os::entry::{Entry, Mode};
use crate::os::file;
use crate::record::state::State;

pub struct Tree<'a> {
    aliases: &'a Aliases,
    /// The folders that the record knows as rebuilt.
    pub rebuilt: HashSet<PathBuf>,
    slots: BTreeMap<PathBuf, Slot>,
}

pub struct Slot {
    pub found: State,
    pub wanted: State,
}

impl Slot {
    pub fn keeps_content(&self) -> bool {
        self.found.file().is_some() && self.found.stamp() == self.wanted.stamp()
    }
}

impl<'a> Tree<'a> {
    pub fn new(aliases: &'a Aliases, rebuilt: HashSet<PathBuf>) -> Self {
        Self {
            aliases,
            rebuilt,
            slots: BTreeMap::new(),
        }
    }

    pub fn look(&self, path: &Path) -> State {
        match on_disk(path) {
            State::Folder(mode) if self.rebuilt.contains(path) => {
                let stat = Entry::at(path).and_then(|entry| entry.stat());
                stat.map_or(State::Folder(mode), |stat| State::Rebuilt(stat.inode))
            }
            state => self.aliases.resolve(state),
        }
    }

    pub fn slot(&mut self, path: &Path) -> &mut Slot {
        let known = self.slots.remove(path);
        let slot = known.unwrap_or_else(|| {
            let found = self.look(path);
            let wanted = found.clone();
            Slot { found, wanted }
        });
        self.slots.entry(path.to_owned()).or_insert(slot)
    }

    pub fn get(&mut self, path: &Path) -> State {
        self.slot(path).wanted.clone()
    }

    pub fn set(&mut self, path: &Path, state: State) {
        self.slot(path).wanted = state;
    }

    pub fn reset(&mut self) {
        for slot in self.slots.values_mut() {
            slot.wanted = slot.found.clone();
        }
    }

    /// A folder comes before what is in it.
    pub fn slots(&self) -> impl DoubleEndedIterator<Item = (&Path, &Slot)> {
        self.slots.iter().map(|(path, slot)| (path.as_path(), slot))
    }

    pub fn changing(&self) -> impl DoubleEndedIterator<Item = (&Path, &Slot)> {
        self.slots().filter(|(_, slot)| slot.found != slot.wanted)
    }

    /// All that would be below the folder, down to what has not been looked into.
    pub fn inside(&mut self, folder: &Path) -> Vec<PathBuf> {
        if self.slot(folder).found.is_folder() {
            file::list(folder).for_each(|path| _ = self.slot(&path));
        }
        let below = self
            .slots
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded))
            .take_while(|(path, _)| path.starts_with(folder));
        let existing = below.filter(|(_, slot)| slot.wanted.exists());
        existing.map(|(path, _)| path.clone()).collect()
    }

    /// Plans the folders that are missing above `path`. False if something else is in their place.
    pub fn make_way_to(&mut self, path: &Path) -> bool {
        let Some(parent) = path.parent().filter(|parent| parent.parent().is_some()) else {
            return true;
        };
        match self.get(parent) {
            State::Folder(_) | State::Rebuilt(_) => true,
            State::Absent if self.make_way_to(parent) => {
                self.set(parent, State::Folder(Mode::ORDINARY_FOLDER));
                true
            }
            _ => false,
        }
    }
}
