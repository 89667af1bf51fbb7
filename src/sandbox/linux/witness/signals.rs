//! Signals: those that a command sends under Landlock, and those that come while its call waits.

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid};

use super::call::Call;
use super::{Judgement, Paused, Witness};
use crate::os::unix::procfs::field_of;
use crate::protocol::receipt::{Denial, Operation, Rule};
use crate::sandbox::linux::sys::Response;

/// The kernel turns it into EINTR or a new try, as the signal's handler asks. It does so only in a
/// thread that has a signal to take.
const ERESTARTSYS: i32 = 512;
/// Far more than any real chain of parents.
const MAX_ANCESTORS: usize = 4096;

impl Witness {
    /// Landlock keeps each session's signals to itself, so the witness passes on those for an older one.
    pub(super) fn judge_kill(&self, paused: &Paused, target: i32, signal: i32) -> Judgement {
        let leader = Pid::from_raw(target.saturating_abs()).filter(|_| target != -1);
        let Some((leader, process)) = leader.and_then(|pid| Some((pid, self.proc.process(pid)?)))
        else {
            return Judgement::CONTINUE;
        };
        let parent = |pid: &Pid| Pid::from_raw(self.proc.process(*pid)?.parent);
        // The first two would be perch's own, if they were a keeper and its reaper.
        let above = std::iter::successors(Some(leader), parent)
            .take(MAX_ANCESTORS)
            .skip(2);
        let keeper = above
            .into_iter()
            .find(|pid| *pid == getpid() || self.listeners.is_keeper(&self.proc, *pid));
        let is_waiting = self.is_waiting(paused);

        let send = if target < 0 {
            rustix::process::kill_process_group
        } else {
            rustix::process::kill_process
        };
        match (keeper, Signal::from_named_raw(signal)) {
            (Some(keeper), _) if keeper == getpid() || !is_waiting => Judgement::CONTINUE,
            (Some(_), Some(signal)) => Judgement::Respond(Response::Return(send(leader, signal))),
            (Some(_), None) if signal == 0 => Judgement::SUCCEED,
            (None, Some(_)) if rustix::process::test_kill_process(leader).is_ok() => {
                let target = format!("process {leader} ({})", process.name);
                Judgement::Deny(
                    Denial::new(Operation::Signal, target, Rule::OutsideProcess),
                    Errno::PERM,
                )
            }
            _ => Judgement::fail(Errno::PERM),
        }
    }

    /// What a waiting call ends with, if a signal has come for its thread. Only a fatal one would
    /// end the wait by itself.
    pub(super) fn interruption(&self, paused: &mut Paused) -> Option<Errno> {
        // Its caller expects no wait, and so no interruption.
        if let Call::Connect { socket, .. } = &paused.call
            && rustix::fs::fcntl_getfl(socket)
                .ok()?
                .contains(OFlags::NONBLOCK)
        {
            return None;
        }
        let status = self.proc.read(&format!("{}/status", paused.trap.thread))?;
        let set = |name| u64::from_str_radix(field_of(&status, name)?, 16).ok();
        let unblocked = !set("SigBlk")?;
        let restart = Errno::from_raw_os_error(ERESTARTSYS);
        let is_for_process = set("ShdPnd")? & unblocked != 0;
        if set("SigPnd")? & unblocked != 0 || is_for_process && field_of(&status, "Threads")? == "1"
        {
            return Some(restart);
        }

        // The kernel turns to the first thread first. Any other that runs would have taken it by
        // the second look, but one that waits here too may be the one that was chosen.
        let is_first = field_of(&status, "Tgid") == field_of(&status, "Pid");
        let was_pending = std::mem::replace(&mut paused.has_seen_signal, is_for_process);
        (is_for_process && is_first && was_pending).then_some(if self.most_waiting > 1 {
            Errno::INTR
        } else {
            restart
        })
    }
}
