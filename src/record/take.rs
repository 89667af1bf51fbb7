//! The take that is being written: noting a path before it changes, and keeping what it held.

mod settling;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

pub(super) use settling::Patience;

use super::change::Change;
use super::copies::{Copies, Fate};
use super::log::{self, Header, Line, Seen};
use super::scope::Sight;
use super::state::State;
use super::{Room, Store, Unkept};
use crate::os;
use crate::os::entry::{Folder, Inode};
use crate::protocol::changes::TakeId;

/// It bounds a keeper's memory.
pub const MAX_PATHS: usize = 500_000;

pub(super) struct Take {
    pub id: TakeId,
    log: File,
    /// Lines that are yet to be written.
    pending: Vec<u8>,
    /// In the order of the calls, which mostly go folder by folder.
    paths: IndexMap<PathBuf, Seen, foldhash::fast::RandomState>,
    /// The indices of the paths that a call may still be changing.
    unsettled: BTreeSet<usize>,
    /// What was there before the take, whatever its name is by now. All else is the command's own.
    originals: HashMap<Inode, Original>,
    /// Where the file at a path was before it was moved, though it may have been saved anew since.
    origins: HashMap<PathBuf, PathBuf>,
    copies: Copies,
    has_aliases: bool,
}

struct Original {
    /// The first is the one under which it was first seen.
    names: Vec<PathBuf>,
    state: State,
    /// Its content may have changed, or it may be gone.
    is_endangered: bool,
    /// Its number may be another file's by now.
    is_removed: bool,
    /// No copy could be kept.
    is_lost: bool,
}

impl Take {
    pub fn begin(store: &Store, header: &Header) -> io::Result<Self> {
        let id = Store::new_id();
        os::create_private_dir(&store.folder_of(&id))?;
        let folder = Folder::open(&store.folder_of(&id))?;
        let log = folder.entry(log::FILE_NAME).create()?;
        os::lock::hold_new(&log)?;

        let mut take = Self {
            id,
            log,
            pending: Vec::new(),
            paths: IndexMap::default(),
            unsettled: BTreeSet::new(),
            originals: HashMap::new(),
            origins: HashMap::new(),
            copies: Copies::new(folder, header.author.clone()),
            has_aliases: false,
        };
        take.add(&Line::Header(Box::new(header.clone())));
        Ok(take)
    }

    pub fn add(&mut self, line: &Line) {
        self.has_aliases |= matches!(line, Line::Same(..));
        line.append_to(&mut self.pending);
    }

    /// What is not written stays for the next time.
    pub fn flush(&mut self) -> io::Result<()> {
        self.log.write_all(&self.pending)?;
        self.pending.clear();
        Ok(())
    }

    pub fn is_unsettled(&self, path: &Path) -> bool {
        let index = self.paths.get_index_of(path);
        index.is_some_and(|index| self.unsettled.contains(&index))
    }

    pub fn has_unsettled(&self) -> bool {
        !self.unsettled.is_empty()
    }

    /// Whether the path held nothing, or nothing to keep, before this take.
    pub fn has_made(&self, path: &Path) -> bool {
        let seen = self.paths.get(path);
        seen.is_some_and(|seen| !seen.before.exists() || seen.before.is_rebuilt())
    }

    /// Whether somebody else has changed the path since this take did.
    pub fn is_overtaken(&self, path: &Path, present: &State) -> bool {
        let seen = self.paths.get(path).filter(|_| !self.is_unsettled(path));
        let after = seen.and_then(|seen| seen.after.as_ref());
        after.is_some_and(|after| after != present && !after.is_rebuilt())
    }

    pub fn note(&mut self, path: &Path, sight: &Sight) -> Result<(), Unkept> {
        if self.paths.contains_key(path) {
            self.unsettle(path);
            return Ok(());
        }
        if self.paths.len() >= MAX_PATHS {
            return Err(Unkept::TooMany);
        }

        let before = match &sight.found {
            Some((_, stat)) => self.original_state(path, stat.inode, &sight.state),
            None => State::Absent,
        };
        self.add(&Line::Before(path.into(), before.clone()));
        self.unsettled.insert(self.paths.len());
        self.paths.insert(path.to_owned(), Seen::new(before));
        Ok(())
    }

    /// A file with several names may have been changed already, through another.
    fn original_state(&mut self, path: &Path, inode: Inode, present: &State) -> State {
        if let Some(original) = self.originals.get_mut(&inode)
            && original.state.file().is_some_and(|file| file.links > 1)
            && !original.is_removed
        {
            original.names.push(path.to_owned());
            return original.state.clone();
        }
        let original = Original {
            names: vec![path.to_owned()],
            state: present.clone(),
            is_endangered: false,
            is_removed: false,
            is_lost: false,
        };
        self.originals.insert(inode, original);
        present.clone()
    }

    pub fn unsettle_all_at(&mut self, top: &Path) {
        let settled = self.paths.keys().filter(|path| !self.is_unsettled(path));
        for path in Vec::from_iter(settled.filter(|path| path.starts_with(top)).cloned()) {
            self.unsettle(&path);
        }
    }

    fn unsettle(&mut self, path: &Path) {
        let index = self.paths.get_index_of(path);
        if index.is_some_and(|index| self.unsettled.insert(index)) {
            self.add(&Line::Again(path.into()));
        }
    }

    /// Call when what is in sight is about to be written, removed or taken out of the record's view.
    pub fn endanger(&mut self, sight: &Sight, fate: Fate, room: &mut Room) -> Result<(), Unkept> {
        let Some((_, stat)) = &sight.found else {
            return Ok(());
        };
        let has_other_names = sight.state.file().is_some_and(|file| file.links > 1);
        let Some(original) = self.originals.get_mut(&stat.inode) else {
            return Ok(());
        };
        let is_linked_here = original.is_removed && stat.links == 2;
        let fate = if has_other_names && !is_linked_here {
            Fate::LivesOn
        } else {
            fate
        };
        original.is_endangered = true;
        original.is_removed |= fate == Fate::Ends;
        if fate == Fate::LivesOn {
            let names = original.names.clone();
            if has_other_names && original.state != sight.state {
                self.add(&Line::Shared(
                    names[0].as_path().into(),
                    sight.state.clone(),
                ));
            }
            names.iter().for_each(|name| self.unsettle(name));
        }
        self.keep(sight, fate, room)
    }

    /// Does nothing for what the command made itself.
    pub fn keep(&mut self, sight: &Sight, fate: Fate, room: &mut Room) -> Result<(), Unkept> {
        let Some(((entry, stat), _)) = sight.found.as_ref().zip(sight.state.file()) else {
            return Ok(());
        };
        let original = self.originals.get(&stat.inode);
        let original = original.filter(|original| !original.is_lost);
        match original.and_then(|original| original.state.stamp()) {
            Some(stamp) => self.copies.keep(entry, stamp, fate, room),
            None => Ok(()),
        }
    }

    pub fn note_move(&mut self, from: &Path, to: &Path) {
        let was_file = self
            .paths
            .get(from)
            .is_some_and(|it| it.before.file().is_some());
        let origin = self.origins.get(from).cloned();
        if let Some(origin) = origin.or_else(|| was_file.then(|| from.to_owned())) {
            self.origins.insert(to.to_owned(), origin);
        }
    }

    /// A copy that was made later would be of the changed file.
    pub fn give_up(&mut self, sight: &Sight) {
        let inode = sight.found.as_ref().map(|(_, stat)| stat.inode);
        if let Some(original) = inode.and_then(|inode| self.originals.get_mut(&inode)) {
            original.is_lost = true;
        }
    }

    /// As far as they have been seen.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.paths.iter().filter_map(|(path, seen)| {
            Some(Change {
                path: path.clone(),
                before: seen.before.clone(),
                after: seen.after.clone()?,
                from: seen.from.clone(),
            })
        })
    }

    /// Whether a reader would learn nothing from it.
    pub fn is_void(&self) -> bool {
        let is_same =
            |seen: &Seen| seen.after.as_ref() == Some(&seen.before) && !seen.before.is_rebuilt();
        !self.has_aliases && self.paths.values().all(is_same)
    }

    pub fn log_bytes(&self) -> u64 {
        self.log.metadata().map_or(0, |metadata| metadata.len())
    }
}
