//! Judging a call on a file.

use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use super::call::{Action, FileCall};
use super::effects::is_root;
use super::perform::Outside;
use super::place::Place;
use super::{JailState, Judgement, Paused, Witness};
use crate::policy::caches::Tool;
use crate::policy::grants;
use crate::policy::zones::is_kernel_folder;
use crate::protocol::receipt::{Denial, Grant, Operation, Rule};
use crate::protocol::sandbox::{Access, Confinement, OnDenial, Profile};
use crate::sandbox::linux::mounts;
use crate::sandbox::linux::sys::Response;

impl Witness {
    pub(super) fn judge_file(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        jail: &mut JailState,
    ) -> Judgement {
        let places = call.written_places();
        if call.all_places().any(|place| is_kernel_folder(&place.path)) {
            return self.judge_device(paused, call, jail);
        }

        if let Some((place, rule)) = call
            .all_places()
            .find_map(|place| Some((place, jail.profile.check_read(&place.path).err()?)))
        {
            return self.judge_hidden(paused, call, place, rule, jail);
        }
        if call.operation() == Operation::Read {
            return self.judge_read(paused, call);
        }
        // A read-only mount would be blamed before the name is looked up.
        let is_missing = call.place.existing.is_none() && call.place.parent.is_some();
        if is_missing
            && call.replaces_entry()
            && call.place.is_on_read_only_mount()
            && self.shares_our_view(paused)
        {
            return Judgement::fail(Errno::NOENT);
        }
        let reopens = call.place.is_open_for_writing && matches!(call.action, Action::Open { .. });
        if call.all_places().any(|place| place.parent.is_none())
            || call.changes_nothing()
            || reopens && jail.profile.check_write(&call.place.path).is_err()
        {
            return Judgement::CONTINUE;
        }
        if let Some(judgement) = self.judge_git(paused, call, jail) {
            return judgement;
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
        if refusal.is_none() && call.gives_file_away() {
            // Outside, root could.
            if rustix::process::geteuid().is_root() {
                jail.denials.suspected =
                    Some(self.by_caller(paused, call.denial(&call.place, Rule::Privilege, None)));
            }
            // The namespace knows no other id, so the kernel would call the request invalid.
            if self.confinement == Confinement::Namespaces && self.shares(paused, "ns/user") {
                return Judgement::fail(Errno::PERM);
            }
        }
        if refusal.is_none() && !links_out && is_native() {
            let held = self.before_change(paused, call, jail).err();
            return held.unwrap_or(Judgement::CONTINUE);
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
        &mut self,
        paused: &Paused,
        call: &FileCall,
        mut denial: Denial,
        place: &Place,
        jail: &mut JailState,
    ) -> Judgement {
        let home = &jail.profile.home;
        let program = || self.program(paused.trap.thread);
        if let Err(errno) = Outside(&self.outside).would_allow(call) {
            return Judgement::fail(errno);
        }
        let only_tidies = matches!(call.action, Action::SetMode { .. })
            && grants::is_shared_folder(home, &place.path);
        if only_tidies || grants::is_harmless_write(home, &place.path, program) {
            return Judgement::fail(Errno::ROFS);
        }

        if matches!(call.action, Action::MakeFolder { .. }) {
            // A tool that makes the folders above its cache is after the cache.
            let mut caches = self
                .tool(paused)
                .into_iter()
                .flat_map(|tool| tool.folders(home));
            if let Some(cache) = caches.find(|cache| cache.starts_with(&place.path)) {
                denial.grant = Some(Grant::Folder(cache));
            } else if grants::is_shared_folder(home, &place.path)
                && jail.profile.on_denial == OnDenial::Ask
            {
                // An empty folder there changes nothing, and the next call shows what is wanted.
                return self.carry_out(paused, call, jail);
            }
        }
        Judgement::Deny(denial, Errno::ROFS)
    }

    /// The kernel would say no where only the witness can write, and an editor would not even try.
    pub(super) fn judge_probe(
        &self,
        paused: &Paused,
        place: &Place,
        jail: &JailState,
    ) -> Judgement {
        let profile = jail.profile;
        let is_committable = || {
            profile
                .git_folder(&place.path)
                .is_some_and(|git| profile.committable.contains(&git.path))
        };
        if profile.check_write(&place.path).is_err() && !is_committable() {
            return self.judge_probe_of_cache(paused, place, jail);
        }
        let is_misjudged = place.existing.is_some() && place.is_on_read_only_mount();
        if is_misjudged && Outside(&self.outside).can_write(&place.path).is_ok() {
            return Judgement::SUCCEED;
        }
        Judgement::CONTINUE
    }

    /// pip asks whether it could write its cache, and on a no blames the person and goes without.
    fn judge_probe_of_cache(&self, paused: &Paused, place: &Place, jail: &JailState) -> Judgement {
        let Some(pip) = Tool::named("pip") else {
            return Judgement::CONTINUE;
        };
        let is_near = |cache: &std::path::PathBuf| {
            cache.starts_with(&place.path) || place.path.starts_with(cache)
        };
        let Some(cache) = pip.folders(&jail.profile.home).find(is_near) else {
            return Judgement::CONTINUE;
        };
        let arguments = self.proc.arguments(paused.trap.thread);
        let has = |word: &str| arguments.iter().any(|argument| argument == word);
        let fetches = ["install", "download", "wheel"].into_iter().any(has) && !has("--no-index");
        if !fetches
            || self.tool(paused) != Some(pip)
            || Outside(&self.outside).can_write(&place.path).is_err()
        {
            return Judgement::CONTINUE;
        }
        match jail.profile.check_write(&cache) {
            Ok(()) => Judgement::SUCCEED,
            Err(rule @ Rule::OutsideWritableRoots) => {
                let denial = Denial::new(Operation::Write, cache.display(), rule);
                Judgement::Deny(denial.with_grant(Grant::Folder(cache)), Errno::ROFS)
            }
            Err(_) => Judgement::CONTINUE,
        }
    }

    /// By the process's name, or by the script or module that an interpreter runs.
    fn tool(&self, paused: &Paused) -> Option<&'static Tool> {
        let thread = paused.trap.thread;
        let arguments = self.proc.arguments(thread);
        let script = arguments.iter().skip(1).find(|word| !word.starts_with('-'));
        Tool::named(&self.program(thread)?).or_else(|| Tool::named(script?.rsplit('/').next()?))
    }

    /// The profile allows the call, but the kernel would not: the grant came after the command
    /// opened the folder, or after Landlock's rules were fixed.
    pub(super) fn carry_out(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        jail: &mut JailState,
    ) -> Judgement {
        if let Err(held) = self.before_change(paused, call, jail) {
            return held;
        }
        let has_mounts = self.confinement == Confinement::Namespaces;
        for place in call.written_places() {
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
        let outside = Outside(&self.outside);
        let mut response = outside.perform(call, umask.unwrap_or(0o077));
        if has_mounts {
            let path = &call.place.path;
            if matches!(response, Response::Return(Err(Errno::BUSY)))
                && matches!(call.action, Action::Remove { folder: true })
                && is_root(jail.profile, path)
            {
                response = Response::Return(outside.remove_mount_point(path));
            }
            self.mount_new_grants(jail);
        }
        Judgement::Respond(response)
    }

    /// Lets the kernel take over for the calls that follow, and for those that are not watched.
    fn mount_new_grants(&mut self, jail: &mut JailState) {
        for folder in jail.profile.paths(Access::Writable) {
            if !self.opened.contains(folder) && folder.is_dir() {
                self.opened.insert(folder.to_owned());
                self.recent.forget();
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
            _ => {
                // A root's own mode and times are no affair of Landlock's.
                let mut folders = place
                    .path
                    .ancestors()
                    .skip(usize::from(call.operation() != Operation::Change));
                let is_unguarded = matches!(call.action, Action::Truncate { .. })
                    && !self.kernel_guards_truncation;
                let reads_too =
                    matches!(call.action, Action::Open { flags, .. } if flags & libc::O_RDWR != 0);
                let lacks_reading = reads_too
                    && place.existing != Some(FileType::Fifo)
                    && !self.kernel_reads(&place.path);
                folders.any(|folder| self.opened.contains(folder))
                    && !is_unguarded
                    && !lacks_reading
            }
        }
    }

    /// False inside a sandbox of the command's own making, where paths mean something else.
    pub(super) fn shares_our_view(&self, paused: &Paused) -> bool {
        self.shares(paused, "ns/mnt") && self.shares(paused, "root") && self.is_waiting(paused)
    }

    /// Whether a link in the caller's folder of `/proc` leads where ours does.
    fn shares(&self, paused: &Paused, link: &str) -> bool {
        let identity = |path: String| self.proc.stat(&path).map(|stat| (stat.st_dev, stat.st_ino));
        identity(format!("{}/{link}", paused.trap.thread)) == identity(format!("self/{link}"))
    }
}
