//! What a call on a file would do, and which rule of the profile that goes against.

use std::path::Path;

use libc::{O_CREAT, O_EXCL, RENAME_NOREPLACE};
use rustix::fs::FileType;
use rustix::process::{getegid, geteuid};

use super::call::{Action, FileCall};
use super::place::Place;
use crate::policy::grants::{self, Target};
use crate::protocol::receipt::{Denial, Grant, Operation, Rule};
use crate::protocol::sandbox::{Access, Profile};
use crate::sandbox::linux::filter::WRITE_FLAGS;

pub(super) fn is_root(profile: &Profile, path: &Path) -> bool {
    profile.paths(Access::Writable).any(|root| root == path)
}

impl FileCall {
    pub(super) fn operation(&self) -> Operation {
        match self.action {
            Action::Open { flags, .. } if flags & WRITE_FLAGS == 0 => Operation::Read,
            Action::Open { .. } | Action::Truncate { .. } => Operation::Write,
            Action::MakeFolder { .. }
            | Action::MakeNode { .. }
            | Action::Symlink { .. }
            | Action::Link { .. } => Operation::Create,
            Action::Remove { .. } => Operation::Remove,
            Action::Rename { .. } => Operation::Rename,
            Action::SetMode { .. }
            | Action::SetOwner { .. }
            | Action::SetTimes(_)
            | Action::SetAttribute { .. } => Operation::Change,
        }
    }

    pub(super) fn written_places(&self) -> Vec<&Place> {
        match &self.action {
            Action::Rename { to, .. } => vec![&self.place, to],
            _ => vec![&self.place],
        }
    }

    pub(super) fn other_place(&self) -> Option<&Place> {
        match &self.action {
            Action::Rename { to: other, .. } | Action::Link { source: other } => Some(other),
            _ => None,
        }
    }

    pub(super) fn all_places(&self) -> impl Iterator<Item = &Place> {
        std::iter::once(&self.place).chain(self.other_place())
    }

    pub(super) fn may_create(&self) -> bool {
        matches!(self.action, Action::Open { flags, .. } if flags & O_CREAT != 0)
            || self.operation() == Operation::Create
    }

    pub(super) fn replaces_entry(&self) -> bool {
        matches!(self.action, Action::Remove { .. } | Action::Rename { .. })
    }

    pub(super) fn takes_folder_away(&self) -> bool {
        let is_folder = |place: &Place| place.existing == Some(FileType::Directory);
        self.replaces_entry() && self.all_places().any(is_folder)
    }

    pub(super) fn gives_file_away(&self) -> bool {
        let is_other = |id: u32, own: u32| id != own && id != u32::MAX;
        matches!(self.action, Action::SetOwner { user, group }
            if is_other(user, geteuid().as_raw()) || is_other(group, getegid().as_raw()))
    }

    pub(super) fn stays_on_one_mount(&self) -> bool {
        self.other_place()
            .is_none_or(|other| other.mount_id() == self.place.mount_id())
    }

    /// The call will fail, or touches no file, whatever the sandbox says.
    pub(super) fn changes_nothing(&self) -> bool {
        match (&self.action, self.place.existing) {
            (Action::Open { flags, .. }, Some(_))
                if flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL =>
            {
                true
            }
            (Action::Open { .. }, Some(kind)) => {
                !matches!(kind, FileType::RegularFile | FileType::Fifo)
            }
            (Action::Rename { to, flags }, Some(_)) => {
                flags & RENAME_NOREPLACE != 0 && to.existing.is_some() && self.stays_on_one_mount()
            }
            (_, Some(_)) => self.operation() == Operation::Create,
            (_, None) => !self.may_create(),
        }
    }

    pub(super) fn refusal(
        &self,
        profile: &Profile,
        place: &Place,
    ) -> Option<(Rule, Option<Grant>)> {
        let path = place.path.as_path();
        let is_folder_call = matches!(
            self.action,
            Action::MakeFolder { .. } | Action::Remove { folder: true }
        );
        let target = if matches!(self.action, Action::MakeFolder { .. }) {
            Target::NewFolder
        } else {
            Target::Entry
        };
        if let Err(rule) = profile.check_write(path) {
            // A root may be granted before the folders above it exist.
            let leads_to_root = || {
                let mut roots = profile
                    .paths(Access::Writable)
                    .chain(profile.paths(Access::WritableFile));
                roots.any(|root| root.starts_with(path))
            };
            if target == Target::NewFolder && rule == Rule::OutsideWritableRoots && leads_to_root()
            {
                return None;
            }
            return Some((rule, grants::narrowest(profile, path, target)));
        }
        if matches!(self.action, Action::Rename { .. })
            && let Err(rule) = profile.check_move(path)
        {
            return Some((rule, None));
        }
        // A root may be made and removed. Putting something else under its name is the parent's affair.
        let changes_root = is_root(profile, path)
            && !is_folder_call
            && (self.replaces_entry() || self.may_create());
        let parent = path.parent().filter(|_| changes_root)?;
        let rule = profile.check_write(parent).err()?;
        Some((
            rule,
            grants::narrowest(profile, &parent.join("sibling"), Target::Entry)
                .filter(|grant| matches!(grant, Grant::Folder(_))),
        ))
    }

    pub(super) fn denial(&self, place: &Place, rule: Rule, grant: Option<Grant>) -> Denial {
        Denial::new(self.operation(), place.path.display(), rule).with_grant(grant)
    }
}
