//! Making the files what a simulation wants. Each changes in one step, and is recorded before it does.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::os::entry::{Entry, Inode, Mode};
use crate::record::log::Line;
use crate::record::state::{File, Stamp, State};
use crate::record::{OnLoss, Recorder, Touch, Unkept};
use crate::undo::contents::Contents;
use crate::undo::history::on_disk;
use crate::undo::simulation::{HardLinks, Simulation};
use crate::undo::tree::{Slot, Tree};

/// A file is written under this name and then renamed.
pub const UNFINISHED: &str = ".perch-undo";

pub struct Work<'a, 'h> {
    tree: &'a Tree<'h>,
    contents: &'a Contents<'h>,
    hard_links: &'a HardLinks,
    pub recorder: Recorder,
    /// What is to be somewhere, and so must not be destroyed with no copy.
    needed: HashSet<Stamp>,
    /// What is to leave its path, and so can be moved.
    leaving: HashMap<Identity, &'a Path>,
    /// A path that has its wanted content, for other names of the same file.
    placed: HashMap<Stamp, &'a Path>,
    cleared: HashSet<&'a Path>,
    /// The modes that folders get once all is done in them.
    modes: BTreeMap<PathBuf, Mode>,
    pub failed: BTreeMap<&'a Path, io::Error>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File(Stamp),
    Rebuilt(Inode),
}

impl Identity {
    fn of(state: &State) -> Option<Self> {
        match state {
            State::Rebuilt(inode) => Some(Self::Rebuilt(*inode)),
            state => state.stamp().map(Self::File),
        }
    }
}

impl<'a, 'h> Work<'a, 'h> {
    pub fn new(simulation: &'a Simulation<'h>, recorder: Recorder) -> Self {
        let Simulation {
            tree,
            contents,
            hard_links,
            ..
        } = simulation;
        let leaving = tree.changing().filter(|(_, slot)| !slot.wanted.exists());
        let staying = tree.slots().filter(|(_, slot)| slot.keeps_content());
        let wanted = tree.changing().filter_map(|(_, slot)| slot.wanted.stamp());
        Self {
            needed: wanted.filter(|stamp| !contents.has_copy(*stamp)).collect(),
            leaving: leaving
                .filter_map(|(path, slot)| Some((Identity::of(&slot.found)?, path)))
                .collect(),
            placed: staying
                .filter_map(|(path, slot)| Some((slot.found.stamp()?, path)))
                .collect(),
            cleared: HashSet::new(),
            modes: BTreeMap::new(),
            failed: BTreeMap::new(),
            tree,
            contents,
            hard_links,
            recorder,
        }
    }

    /// It fails for lack of space. Any other trouble is with one path, and the rest goes on.
    pub fn run(&mut self) -> io::Result<()> {
        let tree = self.tree;
        let swaps = tree.changing().filter(|(_, Slot { found, wanted })| {
            found.exists() && wanted.exists() && found.is_folder() != wanted.is_folder()
        });
        let in_the_way: HashSet<&Path> = swaps.map(|(path, _)| path).collect();
        for (path, slot) in tree.changing().rev() {
            if slot.found.exists() && path.ancestors().any(|above| in_the_way.contains(above)) {
                self.attempt(path, |work| work.remove(path, slot))?;
            }
        }
        // A mode that is set through a new name of a file would not be recorded for the old one.
        let wanted = tree.changing().filter(|(_, slot)| slot.wanted.exists());
        let (modes, rest): (Vec<_>, Vec<_>) = wanted.partition(|(_, slot)| slot.keeps_content());
        for (path, slot) in modes.into_iter().chain(rest) {
            self.attempt(path, |work| work.place(path, slot))?;
        }
        for (path, slot) in tree.changing().rev() {
            if !slot.wanted.exists() && !self.cleared.contains(path) {
                self.attempt(path, |work| work.remove(path, slot))?;
            }
        }

        for (folder, mode) in std::mem::take(&mut self.modes).into_iter().rev() {
            if on_disk(&folder).is_folder() {
                self.set_mode(&folder, State::Folder(mode))?;
            }
        }
        Ok(())
    }

    fn attempt(
        &mut self,
        path: &'a Path,
        step: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let Err(error) = self.open_parent(path).and_then(|()| step(self)) else {
            return Ok(());
        };
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge) {
            return Err(error);
        }
        self.failed.entry(path).or_insert(error);
        Ok(())
    }

    /// A folder that is read-only is opened for as long as this takes.
    fn open_parent(&mut self, path: &Path) -> io::Result<()> {
        let parent = path.parent().unwrap_or(path);
        if let State::Folder(mode) = on_disk(parent)
            && mode != mode.open_to_owner()
        {
            self.modes.entry(parent.to_owned()).or_insert(mode);
            self.set_mode(parent, State::Folder(mode.open_to_owner()))?;
        }
        Ok(())
    }

    /// Fails if the path no longer holds what the plan found there.
    fn present(&self, path: &Path, slot: &'a Slot) -> io::Result<&'a State> {
        let is_cleared = self.cleared.contains(path);
        let expected = if is_cleared {
            &State::Absent
        } else {
            &slot.found
        };
        let present = self.tree.look(path);
        // A mode may have been set by now through another name, or to get in.
        let has_same_content = present.file().is_some() && present.stamp() == expected.stamp();
        if present == *expected || has_same_content || present.is_folder() && expected.is_folder() {
            return Ok(expected);
        }
        Err(io::Error::other("it was changed meanwhile"))
    }

    fn record(&mut self, touch: Touch, destroyed: &State) -> io::Result<()> {
        let is_needed = destroyed
            .stamp()
            .is_some_and(|it| self.needed.contains(&it));
        let recorded = match self.recorder.before(touch, OnLoss::Stop) {
            Err(Unkept::OverLimit | Unkept::TooMany) if !is_needed => {
                self.recorder.before(touch, OnLoss::Accept)
            }
            recorded => recorded,
        };
        recorded.map_err(|unkept| match unkept {
            Unkept::Failed(error) => error,
            unkept => io::Error::other(unkept),
        })
    }

    fn remove(&mut self, path: &'a Path, slot: &'a Slot) -> io::Result<()> {
        if !on_disk(path).exists() {
            return Ok(());
        }
        let present = self.present(path, slot)?;
        self.record(Touch::Remove(path), present)?;
        self.recorder.expect(path, State::Absent)?;
        match present {
            State::Folder(_) => Entry::at(path)?.remove_empty_folder()?,
            State::Rebuilt(_) => std::fs::remove_dir_all(path)?,
            _ => Entry::at(path)?.remove_file()?,
        }
        self.cleared.insert(path);
        Ok(())
    }

    fn place(&mut self, path: &'a Path, slot: &'a Slot) -> io::Result<()> {
        let (present, wanted) = (self.present(path, slot)?, &slot.wanted);
        if let State::Folder(mode) = wanted {
            self.modes.insert(path.to_owned(), *mode);
            if !present.is_folder() {
                self.record(Touch::Write(path), present)?;
                Entry::at(path)?.make_folder()?;
            }
            return Ok(());
        }

        let has_content = wanted.file().is_some() && present.stamp() == wanted.stamp();
        if !has_content && (present.exists() || !self.move_to(path, wanted)?) {
            self.replace(path, present, wanted)?;
        }
        if let Some(file) = wanted.file() {
            self.placed.insert(file.stamp, path);
            if on_disk(path).mode() != Some(file.mode) {
                self.set_mode(path, wanted.clone())?;
            }
        }
        Ok(())
    }

    /// Tells whether what is wanted was at a path that it is to leave.
    fn move_to(&mut self, path: &Path, wanted: &State) -> io::Result<bool> {
        let identity = Identity::of(wanted);
        let source = identity.as_ref().and_then(|it| self.leaving.remove(it));
        let Some(source) = source.filter(|it| Identity::of(&self.tree.look(it)) == identity) else {
            return Ok(false);
        };
        self.open_parent(source)?;
        self.record(Touch::Move(source, path), &State::Absent)?;
        match Entry::at(source)?.rename_to(&Entry::at(path)?) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => return Ok(false),
            moved => moved?,
        }
        self.cleared.insert(source);
        self.recorder.expect(source, State::Absent)?;
        self.recorder.expect(path, wanted.clone())?;
        Ok(true)
    }

    fn replace(&mut self, path: &Path, present: &State, wanted: &State) -> io::Result<()> {
        let unfinished = path.with_file_name(UNFINISHED);
        self.record(Touch::Remove(&unfinished), &State::Absent)?;
        let new = Entry::at(&unfinished)?;
        // An attempt that was killed may have left one.
        let _ = new.remove_file();
        if on_disk(&unfinished).exists() {
            return Err(ErrorKind::AlreadyExists.into());
        }

        let replaced = self.write(&new, wanted).and_then(|()| {
            self.record(Touch::Remove(path), present)?;
            let state = on_disk(&unfinished);
            let alias = state.stamp().zip(wanted.stamp());
            let alias = alias.filter(|(_, old)| Contents::is_of_real_file(*old));
            let alias = alias.map(|(new, old)| Line::Same(new, old));
            self.recorder.write(alias.as_slice())?;
            self.recorder.expect(path, state)?;
            new.rename_to(&Entry::at(path)?)
        });
        if replaced.is_err() {
            let _ = new.remove_file();
        }
        replaced
    }

    fn write(&self, new: &Entry, wanted: &State) -> io::Result<()> {
        match wanted {
            State::File(file) => self.write_file(new, file),
            State::Link(target) => new.make_link(target.as_path()),
            State::Special(mode) => new.make_pipe().and_then(|()| new.set_mode(*mode)),
            _ => Err(io::Error::other("it is no longer where it was moved to")),
        }
    }

    /// It gets the time of now, so that a build sees that it has changed.
    fn write_file(&self, new: &Entry, file: &File) -> io::Result<()> {
        let other_name = self
            .placed
            .get(&file.stamp)
            .filter(|_| self.hard_links.has(file.stamp));
        if other_name.is_some_and(|other| Entry::at(other).and_then(|it| it.link_as(new)).is_ok()) {
            return Ok(());
        }
        self.contents.write_to(file.stamp, &mut new.create()?)?;
        if let Some(owner) = file.owner {
            // Only root can, and only root needs to.
            let _ = new.set_owner(owner);
        }
        new.set_mode(file.mode)
    }

    fn set_mode(&mut self, path: &Path, state: State) -> io::Result<()> {
        let mode = state.mode().ok_or(ErrorKind::InvalidInput)?;
        self.record(Touch::Alter(path), &State::Absent)?;
        self.recorder.expect(path, state)?;
        Entry::at(path)?.set_mode(mode)
    }
}
