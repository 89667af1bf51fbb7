//! What one path is to hold, given what a change made of it and what is there now.

use std::path::Path;

use super::{Simulation, Why};
use crate::os::entry::Kind;
use crate::policy::git::outermost_git;
use crate::record::change::Change;
use crate::record::state::{File, State};
use crate::undo::{checkpoint, merge};

pub struct Verdict {
    pub state: State,
    /// That would cost a later change.
    pub is_overlap: bool,
}

impl Verdict {
    pub fn new(state: &State, is_overlap: bool) -> Self {
        Self {
            state: state.clone(),
            is_overlap,
        }
    }
}

impl Simulation<'_> {
    pub(super) fn judge(&mut self, change: &Change, present: &State) -> Verdict {
        let Change { before, after, .. } = change;
        let stay = Verdict::new(present, false);
        if after.stamp().is_some_and(checkpoint::is_unknown) {
            self.left.insert(change.path.clone(), Why::NotKept);
            return stay;
        }
        let is_like = |state: &State| match (state, present) {
            (State::File(file), State::File(present)) => {
                file.mode == present.mode && self.contents.are_alike(&change.path, file, present)
            }
            _ => state == present,
        };
        match (before, after, present) {
            _ if before.is_rebuilt() || after.is_rebuilt() || present.is_rebuilt() => stay,
            // Only the program that listens on a socket can make it again.
            (State::Special(mode), ..) if mode.kind() != Kind::Pipe => stay,
            (State::File(before), State::File(after), State::File(present)) => {
                self.judge_file(&change.path, before, after, present)
            }
            _ if is_like(after) => Verdict::new(before, false),
            (State::Absent, State::File(_), State::Absent) => {
                self.vanished.insert(change.path.clone());
                stay
            }
            _ if is_like(before) => stay,
            (State::Folder(_), _, State::Folder(_)) => stay,
            (_, State::Folder(_), State::Folder(_) | State::Absent) => {
                Verdict::new(before, before.is_folder())
            }
            _ => Verdict::new(before, true),
        }
    }

    pub(super) fn judge_file(
        &mut self,
        path: &Path,
        before: &File,
        after: &File,
        present: &File,
    ) -> Verdict {
        let contents = &mut self.contents;
        let mut is_overlap = false;
        let mut file = if before.stamp == after.stamp {
            *present
        } else if contents.are_alike(path, present, after) {
            *before
        } else if contents.are_alike(path, present, before) {
            *present
        } else {
            let texts = [before, after, present].map(|file| contents.read(file.stamp));
            let merged = match &texts {
                // Git's files mean something only as a whole.
                [Some(before), Some(after), Some(present)] if outermost_git(path).is_none() => {
                    merge::take_out(before, after, present)
                }
                _ => None,
            };
            is_overlap = merged.as_ref().is_none_or(|merged| merged.has_overlap);
            merged.map_or(*before, |merged| File {
                stamp: contents.add_merged(merged.bytes),
                digest: None,
                ..*present
            })
        };
        file.is_only_refreshed = false;
        let has_same_mode = present.mode == after.mode;
        file.mode = if has_same_mode { before } else { present }.mode;
        Verdict::new(&State::File(file), is_overlap)
    }
}
