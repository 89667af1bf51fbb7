//! Recording one session's calls, or one undo, as a row of takes.

use std::io;
use std::path::{Path, PathBuf};

use super::change::{self, Change};
use super::copies::Fate;
use super::log::{Header, Line};
use super::scope::{Coverage, Sight};
use super::state::State;
use super::take::{Patience, Take};
use super::{Room, Scope, Store, Unkept, summary};
use crate::os::file;
use crate::policy::git::outermost_git;
use crate::protocol::changes::Author;

/// What a call is about to do.
#[derive(Clone, Copy)]
pub enum Touch<'a> {
    /// Makes it, or may change its bytes.
    Write(&'a Path),
    /// Changes its mode, its times or its number of names.
    Alter(&'a Path),
    Remove(&'a Path),
    Move(&'a Path, &'a Path),
    Swap(&'a Path, &'a Path),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnLoss {
    Stop,
    /// Goes on, and names the path as beyond undo.
    Accept,
}

pub struct Recorder {
    store: Store,
    scope: Scope,
    room: Room,
    header: Header,
    take: Option<Take>,
    /// Another take may have begun since the last call.
    has_rested: bool,
    on_loss: OnLoss,
    /// For the summary, which covers this author's earlier takes too.
    sealed: Vec<Change>,
    lost: Vec<PathBuf>,
}

enum Obstacle {
    Unkept(Unkept),
    /// One take can't hold both changes to the path, since somebody else's lies between them.
    Overtaken,
}

impl<E: Into<Unkept>> From<E> for Obstacle {
    fn from(error: E) -> Self {
        Self::Unkept(error.into())
    }
}

impl Recorder {
    pub fn new(store: Store, scope: Scope, room: Room, header: Header) -> Self {
        Self {
            store,
            scope,
            room,
            header,
            take: None,
            has_rested: false,
            on_loss: OnLoss::Stop,
            sealed: Vec::new(),
            lost: Vec::new(),
        }
    }

    pub fn author(&self) -> &Author {
        &self.header.author
    }

    /// When the file last changed, if it is one whose changes are recorded one by one.
    pub fn changed_ms(&mut self, path: &Path) -> Option<u64> {
        let is_covered = matches!(self.scope.coverage(path), Coverage::Full);
        if !is_covered || outermost_git(path).is_some() {
            return None;
        }
        let found = self.scope.root.reach(path).symlink_metadata().ok()?;
        (!found.is_dir()).then(|| file::changed_ms(&found))
    }

    pub fn hand_over(&mut self, author: Author) {
        if author != self.header.author {
            self.seal();
            self.header.author = author;
            self.sealed.clear();
            self.lost.clear();
        }
    }

    /// When this returns, all that the call could destroy is safe from a `kill -9`.
    pub fn before(&mut self, touch: Touch, on_loss: OnLoss) -> Result<(), Unkept> {
        // Takes are undone in the order in which they began, so only the latest may grow.
        if std::mem::take(&mut self.has_rested)
            && let Some(own) = &self.take
            && self.store.takes().any(|other| other > own.id)
        {
            self.seal();
        }

        self.on_loss = on_loss;
        let mut prepared = self.prepare(touch);
        if matches!(prepared, Err(Obstacle::Overtaken)) {
            self.seal();
            prepared = self.prepare(touch);
        }
        let Err(Obstacle::Unkept(unkept)) = prepared.and(self.flush().map_err(Into::into)) else {
            return Ok(());
        };

        let (Touch::Write(path)
        | Touch::Alter(path)
        | Touch::Remove(path)
        | Touch::Move(_, path)
        | Touch::Swap(_, path)) = touch;
        let destroys =
            matches!(self.scope.root.find(path), Ok(Some(_))) || matches!(touch, Touch::Move(..));
        if on_loss == OnLoss::Stop && destroys {
            return Err(unkept);
        }
        self.lost.push(path.to_owned());
        Ok(())
    }

    fn prepare(&mut self, touch: Touch) -> Result<(), Obstacle> {
        match touch {
            Touch::Write(path) => {
                if let Some(folder) = self.scope.marked_by(path)
                    && let Some(take) = self.take.as_mut().filter(|take| take.has_made(folder))
                {
                    take.unsettle_all_at(folder);
                    self.scope.take_as_rebuilt(folder);
                }
                self.endanger(path, Fate::LivesOn)
            }
            Touch::Alter(path) => self.note(path).map(drop),
            Touch::Remove(path) => self.endanger(path, Fate::Ends),
            Touch::Move(from, to) => {
                self.endanger(to, Fate::Ends)?;
                self.carry(from, to)
            }
            Touch::Swap(one, other) => {
                self.carry(one, other)?;
                self.carry(other, one)
            }
        }
    }

    /// Gives what is there, if the record covers it.
    fn note<'a>(&mut self, path: &'a Path) -> Result<Option<Sight<'a>>, Obstacle> {
        match self.scope.coverage(path) {
            Coverage::None => Ok(None),
            Coverage::Rebuilt(folder) => {
                let take = self.take.as_ref();
                if !take.is_some_and(|take| take.is_unsettled(&folder)) {
                    self.note(&folder)?;
                }
                Ok(None)
            }
            Coverage::Full => {
                let sight = self.scope.look(path)?;
                let take = self.open_take()?;
                if take.is_overtaken(path, &sight.state) {
                    return Err(Obstacle::Overtaken);
                }
                take.note(path, &sight)?;
                Ok(Some(sight))
            }
        }
    }

    fn endanger(&mut self, path: &Path, fate: Fate) -> Result<(), Obstacle> {
        let Some((sight, take)) = self.note(path)?.zip(self.take.as_mut()) else {
            return Ok(());
        };
        match take.endanger(&sight, fate, &mut self.room) {
            Err(_) if self.on_loss == OnLoss::Accept => {
                take.give_up(&sight);
                self.lost.push(path.to_owned());
                Ok(())
            }
            kept => Ok(kept?),
        }
    }

    /// A move destroys nothing, so both names of all that moves are noted, and little is copied.
    fn carry(&mut self, from: &Path, to: &Path) -> Result<(), Obstacle> {
        let is_covered = |coverage| matches!(coverage, Coverage::Full);
        let stays_in_view = is_covered(self.scope.coverage(to));
        if !stays_in_view && !is_covered(self.scope.coverage(from)) {
            return self.note(from).map(drop);
        }

        let mut pending = vec![(from.to_owned(), to.to_owned())];
        while let Some((source, target)) = pending.pop() {
            let is_in_view = stays_in_view && self.note(&target)?.is_some();
            if !is_in_view {
                self.endanger(&source, Fate::LivesOn)?;
            }
            let sight = match self.note(&source)? {
                Some(sight) => sight,
                None => self.scope.look(&source)?,
            };

            if let Some((stamp, take)) = sight.state.stamp().zip(self.take.as_mut()) {
                take.note_move(&source, &target);
                // An editor moves a file aside as its backup, which the person may well remove.
                if source == from && stamp.is_small() {
                    let _ = take.keep(&sight, Fate::LivesOn, &mut self.room);
                }
            }
            if sight.state.is_folder() {
                let inner = file::list(&self.scope.root.reach(&source));
                let names = inner.filter_map(|path| Some(path.file_name()?.to_owned()));
                pending.extend(names.map(|name| (source.join(&name), target.join(&name))));
            }
        }
        self.scope.forget(from);
        self.scope.forget(to);
        Ok(())
    }

    fn open_take(&mut self) -> io::Result<&mut Take> {
        let take = match self.take.take() {
            Some(take) => take,
            None => Take::begin(&self.store, &self.header)?,
        };
        Ok(self.take.insert(take))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.take.as_mut().map_or(Ok(()), Take::flush)
    }

    /// For an undo, which knows what it is about to do and why. Gives the take's folder.
    pub fn write(&mut self, lines: &[Line]) -> io::Result<PathBuf> {
        let take = self.open_take()?;
        lines.iter().for_each(|line| take.add(line));
        take.flush()?;
        let id = take.id.clone();
        Ok(self.store.folder_of(&id))
    }

    /// The same, for what is about to be at `path`. An undo that is killed then leaves no doubt.
    pub fn expect(&mut self, path: &Path, state: State) -> io::Result<()> {
        self.write(&[Line::After(path.into(), state, None)])
            .map(drop)
    }

    pub fn has_unsettled(&self) -> bool {
        self.take.as_ref().is_some_and(Take::has_unsettled)
    }

    /// Call when every call so far has run. A file that is still open for writing stays unsettled.
    pub fn settle(&mut self) {
        if let Some(take) = &mut self.take {
            take.settle(&mut self.scope, &mut self.room, Patience::AwaitWriters);
        }
        self.has_rested = true;
    }

    /// Ends the take. The next call begins another.
    pub fn seal(&mut self) {
        let Some(mut take) = self.take.take() else {
            return;
        };
        take.settle(&mut self.scope, &mut self.room, Patience::None);
        self.room.close(take.log_bytes(), &self.header.author);
        if take.is_void() && self.header.order.is_none() {
            let _ = std::fs::remove_dir_all(self.store.folder_of(&take.id));
        }
        self.sealed = change::net(self.sealed.drain(..).chain(take.changes()));
        self.scope.forget(&self.scope.workspace.clone());
    }

    pub fn has_lost(&self) -> bool {
        !self.lost.is_empty()
    }

    /// One bounded line on all that this author has changed.
    pub fn summary(&self) -> Option<String> {
        let workspace = &self.scope.workspace;
        let Some(take) = &self.take else {
            return summary::line(&self.sealed, &self.lost, workspace);
        };
        let all = change::net(self.sealed.iter().cloned().chain(take.changes()));
        summary::line(&all, &self.lost, workspace)
    }
}
