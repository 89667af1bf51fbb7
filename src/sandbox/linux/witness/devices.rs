//! Judging a call in `/dev`, `/proc` or `/sys`.

use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{Pid, getpid};

use super::call::{Action, FileCall};
use super::perform::Outside;
use super::{JailState, Judgement, Paused, Witness};
use crate::os::unix::procfs::{Descendants, field_of};
use crate::protocol::receipt::{Denial, Operation, Rule};
use crate::protocol::sandbox::Confinement;
use crate::sandbox::linux::ruleset::WRITABLE_DEVICES;
use crate::sandbox::linux::sys::Response;

const OWN_SETTINGS: [&str; 3] = ["oom_score_adj", "comm", "coredump_filter"];
/// A process writes these to set up a user namespace.
const NAMESPACE_SETTINGS: [&str; 3] = ["uid_map", "gid_map", "setgroups"];

impl Witness {
    pub(super) fn judge_device(
        &self,
        paused: &Paused,
        call: &FileCall,
        jail: &mut JailState,
    ) -> Judgement {
        let path = call.place.path.as_path();
        let has_own_dev = self.confinement == Confinement::Namespaces;
        let terminal = path.strip_prefix("/dev/pts").ok().and_then(Path::to_str);
        let is_own_terminal =
            || terminal.is_some_and(|number| self.has_made_terminal(paused.trap.thread, number));

        let Action::Open { flags, .. } = call.action else {
            // Landlock does not guard modes, and root owns these.
            let is_unguarded =
                !has_own_dev && call.operation() == Operation::Change && path.starts_with("/dev");
            if is_unguarded && !path.starts_with("/dev/shm") && !is_own_terminal() {
                return Judgement::fail(Errno::PERM);
            }
            return Judgement::CONTINUE;
        };
        if !has_own_dev && (is_own_terminal() || self.is_own_setting(paused.trap.thread, path)) {
            let careful = OFlags::from_bits_retain((flags & !libc::O_CREAT) as u32)
                | OFlags::NOCTTY
                | OFlags::NOFOLLOW
                | OFlags::CLOEXEC;
            return Judgement::Respond(
                match rustix::fs::openat2(
                    CWD,
                    path,
                    careful,
                    Mode::empty(),
                    ResolveFlags::NO_SYMLINKS,
                ) {
                    Ok(file) => Response::Opened {
                        file,
                        close_on_exec: flags & libc::O_CLOEXEC != 0,
                    },
                    Err(errno) => Response::Return(Err(errno)),
                },
            );
        }

        let is_namespace_setting =
            path.starts_with("/proc") && NAMESPACE_SETTINGS.iter().any(|name| path.ends_with(name));
        if !has_own_dev && is_namespace_setting && call.operation() == Operation::Write {
            let denial = Denial::new(Operation::Create, "a user namespace", Rule::NestedSandbox);
            return Judgement::Deny(denial, Errno::ACCESS);
        }

        let lent = jail
            .profile
            .devices
            .iter()
            .map(AsRef::as_ref)
            .chain(WRITABLE_DEVICES.map(Path::new));
        let is_closed = if has_own_dev {
            call.place.existing.is_none()
        } else {
            call.operation() == Operation::Write
                && !lent
                    .into_iter()
                    .any(|device: &Path| path.starts_with(device))
        };
        let outside = Outside(&self.outside);
        let is_device = || {
            outside.entry(path).is_ok_and(|(_, kind)| {
                matches!(kind, FileType::CharacterDevice | FileType::BlockDevice)
            })
        };
        if is_closed && terminal.is_none() && is_device() && outside.can_write(path).is_ok() {
            jail.denials.suspected = Some(self.by_caller(
                paused,
                Denial::new(Operation::Use, path.display(), Rule::Device),
            ));
        }
        Judgement::CONTINUE
    }

    /// Landlock can't open a process's own part of `/proc` without opening every other's.
    fn is_own_setting(&self, caller: Pid, path: &Path) -> bool {
        let is_below = |process: Pid| path.starts_with(format!("/proc/{process}"));
        OWN_SETTINGS.iter().any(|name| path.ends_with(name))
            && (is_below(caller) || self.proc.leader_of(caller).is_some_and(is_below))
    }

    /// Whether the session holds the other end of that PTY.
    fn has_made_terminal(&self, caller: Pid, number: &str) -> bool {
        let holds_it = |process: Pid| {
            self.proc
                .numbered(&format!("{process}/fd"))
                .into_iter()
                .any(|(descriptor, _)| {
                    let facts = self.proc.read(&format!("{process}/fdinfo/{descriptor}"));
                    facts.is_some_and(|facts| field_of(&facts, "tty-index") == Some(number))
                })
        };
        holds_it(caller)
            || Descendants::of(getpid())
                .list(&self.proc)
                .iter()
                .any(|member| holds_it(member.pid))
    }
}
