//! Judging a call on a file.

use std::path::Path;

use libc::{O_CREAT, O_EXCL, RENAME_NOREPLACE};
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use super::call::{Action, FileCall, WRITE_FLAGS};
use super::perform::Outside;
use super::place::Place;
use super::{Judgement, Paused, Scene, Witness};
use crate::policy::grants::{self, Target};
use crate::policy::zones::is_kernel_folder;
use crate::protocol::receipt::{Denial, Grant, Operation, Rule};
use crate::protocol::sandbox::{Access, Confinement, Profile};
use crate::sandbox::linux::mounts;

const MAX_LISTED_CHANGES: usize = 12;

impl Witness {
    pub(super) fn judge_file(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        scene: &mut Scene,
    ) -> Judgement {
        let places = call.written_places();
        if call.all_places().any(|place| is_kernel_folder(&place.path)) {
            return Judgement::CONTINUE;
        }
        if let Some((place, rule)) = call
            .all_places()
            .find_map(|place| Some((place, scene.profile.check_read(&place.path).err()?)))
        {
            return match Outside(&self.outside).reaches(&place.path, call.may_create()) {
                Ok(()) if self.shares_our_view(paused) => {
                    Judgement::Deny(call.denial(place, rule, None), Errno::ACCESS)
                }
                _ => Judgement::CONTINUE,
            };
        }
        if call.operation() == Operation::Read
            || call.all_places().any(|place| place.parent.is_none())
            || call.changes_nothing()
        {
            return Judgement::CONTINUE;
        }
        let refusal = places
            .iter()
            .find_map(|place| Some((*place, call.refusal(scene.profile, place)?)));
        let is_native = || {
            places
                .iter()
                .all(|place| self.kernel_allows(call, place, scene.profile))
                && call.stays_on_one_mount()
        };
        let links_out = matches!(&call.action, Action::Link { source } if scene.profile.check_write(&source.path).is_err());
        if refusal.is_none() && !links_out && is_native() {
            places
                .iter()
                .for_each(|place| self.note_change(&place.path, scene));
            return Judgement::CONTINUE;
        }
        if !self.shares_our_view(paused) {
            return Judgement::CONTINUE;
        }
        match refusal {
            Some((place, (rule, grant))) => {
                self.refuse(paused, call, call.denial(place, rule, grant), place, scene)
            }
            // A second name in a writable folder would open the file itself. Programs copy instead.
            None if links_out => Judgement::fail(Errno::XDEV),
            None => self.carry_out(paused, call, scene),
        }
    }

    fn refuse(
        &self,
        paused: &Paused,
        call: &FileCall,
        denial: Denial,
        place: &Place,
        scene: &Scene,
    ) -> Judgement {
        if let Err(errno) = Outside(&self.outside).would_allow(call) {
            Judgement::fail(errno)
        } else if grants::is_harmless_write(&scene.profile.home, &place.path, || {
            self.program(paused.trap.thread)
        }) {
            Judgement::fail(Errno::ROFS)
        } else {
            Judgement::Deny(denial, Errno::ROFS)
        }
    }

    /// The profile allows the call, but the kernel would not: the grant came after the command
    /// opened the folder, or after Landlock's rules were fixed.
    fn carry_out(&mut self, paused: &Paused, call: &FileCall, scene: &mut Scene) -> Judgement {
        let has_mounts = self.confinement == Confinement::Namespaces;
        for place in call.written_places() {
            self.note_change(&place.path, scene);
            if has_mounts && call.replaces_entry() && is_root(scene.profile, &place.path) {
                let _ = rustix::mount::unmount(
                    &place.path,
                    UnmountFlags::DETACH | UnmountFlags::NOFOLLOW,
                );
                self.opened.remove(&place.path);
            }
        }
        let umask = self
            .proc
            .status_field(paused.trap.thread, "Umask")
            .and_then(|mask| u32::from_str_radix(&mask, 8).ok());
        let response = Outside(&self.outside).perform(call, umask.unwrap_or(0o077));
        if has_mounts {
            self.mount_new_grants(scene);
        }
        Judgement::Respond(response)
    }

    /// Lets the kernel take over for the calls that follow, and for those that are not watched.
    fn mount_new_grants(&mut self, scene: &mut Scene) {
        for folder in scene.profile.paths(Access::Writable) {
            if !self.opened.contains(folder) && folder.is_dir() {
                self.opened.insert(folder.to_owned());
                let opened = mounts::open_up(scene.profile, folder, &scene.welcome.mount_points);
                scene.problems.extend(
                    opened
                        .err()
                        .map(|error| format!("A grant is only partly in force: {error:#}")),
                );
            }
        }
    }

    fn kernel_allows(&self, call: &FileCall, place: &Place, profile: &Profile) -> bool {
        match self.confinement {
            Confinement::Namespaces => {
                !(place.is_on_read_only_mount()
                    || call.replaces_entry() && is_root(profile, &place.path))
            }
            Confinement::Landlock | Confinement::Seatbelt => place
                .path
                .ancestors()
                .skip(1)
                .any(|folder| self.opened.contains(folder)),
        }
    }

    /// False inside a sandbox of the command's own making, where paths mean something else.
    fn shares_our_view(&self, paused: &Paused) -> bool {
        let identity = |path: String| self.proc.stat(&path).map(|stat| (stat.st_dev, stat.st_ino));
        let is_same = |name| {
            identity(format!("{}/{name}", paused.trap.thread)) == identity(format!("self/{name}"))
        };
        is_same("ns/mnt") && is_same("root") && self.is_waiting(paused)
    }

    fn note_change(&mut self, path: &Path, scene: &Scene) {
        let add = |list: &mut Vec<String>| {
            let name = path.to_string_lossy();
            if list.len() < MAX_LISTED_CHANGES && !list.iter().any(|known| *known == name) {
                list.push(name.into_owned());
            }
        };
        if !path.starts_with(&scene.welcome.temp) {
            add(&mut self.changes.paths);
            if grants::controls_git(path)
                && scene
                    .profile
                    .paths(Access::Git)
                    .any(|git| path.starts_with(git))
            {
                add(&mut self.changes.git_controls);
            }
        }
    }
}

fn is_root(profile: &Profile, path: &Path) -> bool {
    profile.paths(Access::Writable).any(|root| root == path)
}

impl FileCall {
    fn operation(&self) -> Operation {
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

    fn other_place(&self) -> Option<&Place> {
        match &self.action {
            Action::Rename { to: other, .. } | Action::Link { source: other } => Some(other),
            _ => None,
        }
    }

    fn all_places(&self) -> impl Iterator<Item = &Place> {
        std::iter::once(&self.place).chain(self.other_place())
    }

    fn may_create(&self) -> bool {
        matches!(self.action, Action::Open { flags, .. } if flags & O_CREAT != 0)
            || self.operation() == Operation::Create
    }

    fn replaces_entry(&self) -> bool {
        matches!(self.action, Action::Remove { .. } | Action::Rename { .. })
    }

    fn stays_on_one_mount(&self) -> bool {
        self.other_place()
            .is_none_or(|other| other.mount_id() == self.place.mount_id())
    }

    /// The call will fail, or touches no file, whatever the sandbox says.
    fn changes_nothing(&self) -> bool {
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

    fn refusal(&self, profile: &Profile, place: &Place) -> Option<(Rule, Option<Grant>)> {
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

    fn denial(&self, place: &Place, rule: Rule, grant: Option<Grant>) -> Denial {
        Denial {
            operation: self.operation(),
            target: place.path.to_string_lossy().into_owned(),
            program: None,
            rule,
            grant,
        }
    }
}
