//! Looking at what the calls have done, so that a later change can be told from the command's.

use std::collections::HashSet;
use std::path::Path;

use super::{Original, Take};
use crate::os::entry::{Entry, Inode};
use crate::os::process::{self, Use};
use crate::record::copies::Fate;
use crate::record::log::Line;
use crate::record::scope::{Coverage, Sight};
use crate::record::state::{File, Stamp, State, digest, read_small};
use crate::record::{Room, Scope, git_index};

/// A digest tells a new file from one that was only saved again. Unpacking is not slowed for that.
const MAX_DIGESTS: usize = 64;
const MAX_PENDING_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// A file that is open for writing is looked at again later.
    AwaitWriters,
    None,
}

struct Settling<'a> {
    scope: &'a mut Scope,
    room: &'a mut Room,
    patience: Patience,
    digests_left: usize,
}

impl Take {
    pub fn settle(&mut self, scope: &mut Scope, room: &mut Room, patience: Patience) {
        let mut settling = Settling {
            scope,
            room,
            patience,
            digests_left: MAX_DIGESTS,
        };
        let paths = std::mem::take(&mut self.unsettled).into_iter();
        let paths = paths.filter_map(|index| Some((index, self.paths.get_index(index)?.0.clone())));
        let paths = Vec::from_iter(paths);
        let mut last: Option<(&Path, Entry)> = None;
        for (index, path) in &paths {
            let root = &settling.scope.root;
            let found = match &last {
                Some((other, entry)) if other.parent() == path.parent() => {
                    root.find_beside(entry, path)
                }
                _ => root.find(path),
            };
            let sight = found.and_then(|found| settling.scope.sight_of(path, found));
            if !sight
                .as_ref()
                .is_ok_and(|sight| self.settle_path(*index, path, sight, &mut settling))
            {
                self.unsettled.insert(*index);
            }
            if let Ok(Some((entry, _))) = sight.map(|sight| sight.found) {
                last = Some((path, entry));
            }
            if self.pending.len() > MAX_PENDING_BYTES {
                let _ = self.flush();
            }
        }
        if patience == Patience::None {
            self.discard_needless_copies(room);
        }
        let _ = self.flush();
    }

    /// Tells whether the path has come to rest.
    fn settle_path(
        &mut self,
        index: usize,
        path: &Path,
        sight: &Sight,
        settling: &mut Settling,
    ) -> bool {
        let seen = &self.paths[index];
        let (before, earlier) = (seen.before.clone(), seen.after.clone());
        let (mut state, found) = (sight.state.clone(), &sight.found);
        // It was made before its folder got the mark.
        if !before.exists() && matches!(settling.scope.coverage(path), Coverage::Rebuilt(_)) {
            state = State::Absent;
        }

        let original = found
            .as_ref()
            .and_then(|(_, stat)| self.moved_to(path, stat.inode, &state))
            // What moves in among the rebuilt is out of sight, and comes back from its copies.
            .filter(|original| !state.is_rebuilt() || original.state.is_rebuilt());
        let from = original.map(|original| original.names[0].clone());
        let was = original.map_or(before.clone(), |original| original.state.clone());
        if from.is_some() && was.is_rebuilt() {
            state = was.clone();
        }

        let mut is_at_rest = true;
        if let (State::File(file), Some((entry, stat))) = (&mut state, found) {
            is_at_rest = settling.patience == Patience::None || has_no_writer(entry);
            if is_at_rest {
                self.examine(path, entry, stat.inode, file, &was, settling);
            }
        }
        if is_at_rest {
            let from = from.as_deref().map(Into::into);
            self.add(&Line::After(path.into(), state.clone(), from));
            self.discard_outdated(earlier.as_ref(), &state, settling.room);
        }

        let seen = &mut self.paths[index];
        (seen.after, seen.from) = (Some(state), from);
        is_at_rest
    }

    /// What was elsewhere before, and is now at `path` or was replaced there.
    fn moved_to(&self, path: &Path, inode: Inode, present: &State) -> Option<&Original> {
        let replaced = || {
            let origin = self
                .origins
                .get(path)
                .filter(|_| present.file().is_some())?;
            let original = self
                .originals
                .get(&self.paths.get(origin)?.before.stamp()?.inode);
            original.filter(|original| original.is_removed)
        };
        let itself = self.originals.get(&inode).filter(|it| !it.is_removed);
        itself.or_else(replaced).filter(|it| it.names[0] != path)
    }

    /// A file that is as it was gets its old stamp. Of any other, enough is noted to know it again.
    fn examine(
        &mut self,
        path: &Path,
        entry: &Entry,
        inode: Inode,
        file: &mut File,
        was: &State,
        settling: &mut Settling,
    ) {
        let read = || entry.open_to_read().and_then(read_small).ok();
        let Some(old) = was.stamp() else {
            if file.stamp.is_small() && settling.digests_left > 0 {
                settling.digests_left -= 1;
                file.digest = read().map(|bytes| digest(&bytes));
            }
            return;
        };
        if old == file.stamp {
            return;
        }

        let original = self.originals.get(&old.inode);
        let has_only_new_times =
            old.inode == inode && original.is_some_and(|original| !original.is_endangered);
        // Two files that both exist, or have other names, are not one however alike they are.
        let is_one_file = original.is_some_and(|original| match original.is_removed {
            true => file.links == 1 && was.file().is_some_and(|was| was.links == 1),
            false => old.inode == inode,
        });
        let is_same_size = old.bytes == file.stamp.bytes;
        let is_index = git_index::is_at(path);
        let both = (old.is_small() && (is_same_size || is_index))
            .then(|| self.copies.read(old).ok().zip(read()))
            .flatten();
        let is_equal = both.as_ref().is_some_and(|(old, new)| old == new);
        if is_same_size && has_only_new_times || is_one_file && is_equal {
            self.add(&Line::Same(file.stamp, old));
            file.stamp = old;
            return;
        }

        file.is_only_refreshed =
            both.is_some_and(|(old, new)| git_index::are_alike(path, &old, &new));
        if file.stamp.is_small() && self.copies.has(old) {
            // A merge starts from this.
            let room = &mut *settling.room;
            let _ = self.copies.keep(entry, file.stamp, Fate::LivesOn, room);
        }
    }

    /// The copy of what this take had made of the file, when it has changed it again.
    fn discard_outdated(&mut self, earlier: Option<&State>, present: &State, room: &mut Room) {
        let is_original = |inode| self.originals.get(&inode);
        if let Some(stamp) = earlier.and_then(State::stamp)
            && Some(stamp) != present.stamp()
            && is_original(stamp.inode).is_none_or(|old| old.state.stamp() != Some(stamp))
        {
            self.copies.discard(stamp, room);
        }
    }

    /// Those of files that were opened for writing and not changed, or could not be removed.
    fn discard_needless_copies(&mut self, room: &mut Room) {
        let afters = self.paths.values().filter_map(|seen| seen.after.as_ref());
        let living: HashSet<Stamp> = afters.filter_map(State::stamp).collect();
        for original in self.originals.values() {
            let is_in_place = |name| {
                let after = self.paths.get(name).and_then(|seen| seen.after.as_ref());
                after.and_then(State::stamp) == original.state.stamp()
            };
            if let Some(stamp) = original.state.stamp()
                && living.contains(&stamp)
                && (!stamp.is_small() || original.names.iter().all(is_in_place))
            {
                self.copies.discard(stamp, room);
            }
        }
    }
}

fn has_no_writer(entry: &Entry) -> bool {
    let file = entry.open_to_read();
    file.is_ok_and(|file| process::is_unused(&file, Use::Writing) == Some(true))
}
