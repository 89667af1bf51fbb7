//! Judging a call on a file.

use std::path::Path;

use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use super::call::{Action, FileCall};
use super::effects::is_root;
use super::perform::Outside;
use super::place::Place;
use super::{JailState, Judgement, Paused, Witness};
use crate::policy::grants;
use crate::policy::zones::is_kernel_folder;
use crate::protocol::receipt::{Denial, Operation};
use crate::protocol::sandbox::{Access, Confinement, Profile};
use crate::sandbox::linux::mounts;

const MAX_LISTED_CHANGES: usize = 12;

impl Witness {
    pub(super) fn judge_file(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        jail: &mut JailState,
    ) -> Judgement {
        let places = call.written_places();
        if call.all_places().any(|place| is_kernel_folder(&place.path)) {
            return Judgement::CONTINUE;
        }

        if let Some((place, rule)) = call
            .all_places()
            .find_map(|place| Some((place, jail.profile.check_read(&place.path).err()?)))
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
            .find_map(|place| Some((*place, call.refusal(jail.profile, place)?)));
        let is_native = || {
            places
                .iter()
                .all(|place| self.kernel_allows(call, place, jail.profile))
                && call.stays_on_one_mount()
        };
        let links_out = match &call.action {
            Action::Link { source } => jail.profile.check_write(&source.path).is_err(),
            _ => false,
        };
        if refusal.is_none() && !links_out && is_native() {
            for place in &places {
                self.note_change(&place.path, jail);
            }
            return Judgement::CONTINUE;
        }

        if !self.shares_our_view(paused) {
            return Judgement::CONTINUE;
        }
        match refusal {
            Some((place, (rule, grant))) => {
                self.refuse(paused, call, call.denial(place, rule, grant), place, jail)
            }
            // A second name in a writable folder would open the file itself. Programs copy instead.
            None if links_out => Judgement::fail(Errno::XDEV),
            None => self.carry_out(paused, call, jail),
        }
    }

    fn refuse(
        &self,
        paused: &Paused,
        call: &FileCall,
        denial: Denial,
        place: &Place,
        jail: &JailState,
    ) -> Judgement {
        if let Err(errno) = Outside(&self.outside).would_allow(call) {
            Judgement::fail(errno)
        } else if grants::is_harmless_write(&jail.profile.home, &place.path, || {
            self.program(paused.trap.thread)
        }) {
            Judgement::fail(Errno::ROFS)
        } else {
            Judgement::Deny(denial, Errno::ROFS)
        }
    }

    /// The profile allows the call, but the kernel would not: the grant came after the command
    /// opened the folder, or after Landlock's rules were fixed.
    fn carry_out(&mut self, paused: &Paused, call: &FileCall, jail: &mut JailState) -> Judgement {
        let has_mounts = self.confinement == Confinement::Namespaces;
        for place in call.written_places() {
            self.note_change(&place.path, jail);
            if has_mounts && call.replaces_entry() && is_root(jail.profile, &place.path) {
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
            self.mount_new_grants(jail);
        }
        Judgement::Respond(response)
    }

    /// Lets the kernel take over for the calls that follow, and for those that are not watched.
    fn mount_new_grants(&mut self, jail: &mut JailState) {
        for folder in jail.profile.paths(Access::Writable) {
            if !self.opened.contains(folder) && folder.is_dir() {
                self.opened.insert(folder.to_owned());
                let opened = mounts::open_up(jail.profile, folder, &jail.welcome.mount_points);
                if let Err(error) = opened {
                    let problem = format!("A grant is only partly in force: {error:#}");
                    jail.problems.push(problem);
                }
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

    fn note_change(&mut self, path: &Path, jail: &JailState) {
        let add = |list: &mut Vec<String>| {
            let name = path.to_string_lossy();
            if list.len() < MAX_LISTED_CHANGES && !list.iter().any(|known| *known == name) {
                list.push(name.into_owned());
            }
        };
        if !path.starts_with(&jail.welcome.temp) {
            add(&mut self.changes.paths);
            if grants::controls_git(path)
                && jail
                    .profile
                    .paths(Access::Git)
                    .any(|git| path.starts_with(git))
            {
                add(&mut self.changes.git_controls);
            }
        }
    }
}
