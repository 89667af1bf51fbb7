//! Noting a change to a file, just before the call goes on.

use std::path::Path;

use rustix::io::Errno;

use super::call::{Action, FileCall};
use super::{JailState, Judgement, Paused, Witness};
use crate::os::is_within;
use crate::policy::git;
use crate::protocol::receipt::{Grant, Operation, Rule};
use crate::protocol::sandbox::{Access, OnDenial, Profile};
use crate::record::{OnLoss, Touch, Unkept};
use crate::sandbox::recording::Recording;

const MAX_LISTED_CHANGES: usize = 12;
/// Past this, those that have surely finished their calls are forgotten.
const MAX_CALLERS: usize = 256;

impl Witness {
    /// An error holds the call, since what it would destroy is another turn's, or can't be kept.
    pub(super) fn before_change(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        jail: &mut JailState,
    ) -> Result<(), Judgement> {
        let profile = jail.profile;
        if let Some(recording) = &mut jail.recording {
            if profile.on_denial == OnDenial::Ask {
                call.spare_other_turns(recording, profile)?;
            }
            let can_ask = profile.on_denial == OnDenial::Ask && !profile.may_go_beyond_undo;
            let on_loss = if can_ask {
                OnLoss::Stop
            } else {
                OnLoss::Accept
            };
            for touch in call.touches().into_iter().flatten() {
                recording
                    .before(touch, on_loss)
                    .map_err(|unkept| call.held_for(&unkept))?;
            }
            self.callers.insert(paused.trap.thread);
            if self.callers.len() > MAX_CALLERS {
                self.have_calls_run();
            }
        }
        for place in call.written_places() {
            self.list_change(call, &place.path, jail);
        }
        Ok(())
    }

    /// A thread that was told to go on is running, or waiting for the disk, until its call is over.
    pub fn have_calls_run(&mut self) -> bool {
        let unanswered = self.last_response.take();
        let waiting = unanswered.as_ref().map(|(trap, _)| trap.thread);
        self.last_response.set(unanswered);
        self.callers.retain(|thread| {
            let state = self.proc.status_field(*thread, "State");
            Some(*thread) == waiting || state.is_some_and(|state| state.starts_with(['R', 'D']))
        });
        self.callers.is_empty()
    }

    fn list_change(&mut self, call: &FileCall, path: &Path, jail: &JailState) {
        let add = |list: &mut Vec<String>| {
            let name = path.to_string_lossy();
            if list.len() < MAX_LISTED_CHANGES && !list.iter().any(|known| *known == name) {
                list.push(name.into_owned());
            }
        };
        if !is_within(path, &jail.welcome.temp) {
            add(&mut self.changes.paths);
            let profile = jail.profile;
            let is_guarded_unless_granted = || {
                profile
                    .paths(Access::Git)
                    .chain(profile.workspace.as_deref())
                    .any(|top| path.starts_with(top))
            };
            if git::is_hook_or_setting(path)
                && !matches!(call.action, Action::Remove { .. })
                && profile.git_folder(path).is_none()
                && is_guarded_unless_granted()
            {
                add(&mut self.changes.git_controls);
            }
        }
    }
}

impl FileCall {
    fn touches(&self) -> [Option<Touch<'_>>; 2] {
        let path = self.place.path.as_path();
        let touch = match &self.action {
            Action::Link { source } => {
                return [Touch::Alter(&source.path), Touch::Write(path)].map(Some);
            }
            Action::Remove { .. } => Touch::Remove(path),
            Action::Rename { to, flags } if flags & libc::RENAME_EXCHANGE != 0 => {
                Touch::Swap(path, &to.path)
            }
            Action::Rename { to, .. } => Touch::Move(path, &to.path),
            Action::SetMode { .. }
            | Action::SetOwner { .. }
            | Action::SetTimes(_)
            | Action::SetAttribute { .. } => Touch::Alter(path),
            Action::Open { .. }
            | Action::Truncate { .. }
            | Action::MakeFolder { .. }
            | Action::MakeNode { .. }
            | Action::Symlink { .. } => Touch::Write(path),
        };
        [Some(touch), None]
    }

    fn spare_other_turns(
        &self,
        recording: &mut Recording,
        profile: &Profile,
    ) -> Result<(), Judgement> {
        for place in self.written_places() {
            if place.existing.is_some()
                && self.operation() != Operation::Change
                && let Some(other) = recording.claimant(&place.path, &profile.shared_with)
            {
                let denial = self.denial(place, Rule::OtherTurn, Some(Grant::SharedWith(other)));
                return Err(Judgement::Deny(denial, Errno::PERM));
            }
        }
        Ok(())
    }

    fn held_for(&self, unkept: &Unkept) -> Judgement {
        let rule = match unkept {
            Unkept::OverLimit => Rule::UndoLimit,
            Unkept::TooMany | Unkept::Failed(_) => Rule::NoCopy,
        };
        let replaced = self.written_places().pop();
        let place = replaced.filter(|place| place.existing.is_some());
        let denial = self.denial(place.unwrap_or(&self.place), rule, Some(Grant::BeyondUndo));
        Judgement::Deny(denial, Errno::PERM)
    }
}
