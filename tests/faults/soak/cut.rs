//! `kill -9` of a short command in the middle of its writing, which no pause could aim at.

use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::stage::Stage;
use super::tally::Fault;
use crate::support::*;

impl Stage {
    /// Kills perch, with the git that it runs, once it has added or removed up to `most_names` names
    /// in `folder`. Gives its run if it was over first.
    pub fn cut_short(
        &self,
        arguments: &[&str],
        folder: &Path,
        most_names: usize,
        fault: Fault,
    ) -> Option<Ran> {
        let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVED_TO;
        inotify::add_watch(&changes, folder, names).unwrap();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&changes, &mut buffer);

        let running = Running::start(self.world.perch(arguments).process_group(0));
        let group = Pid::from_child(&running.child);
        let exit = pidfd_open(group, PidfdFlags::empty()).unwrap();
        let patience = Timespec::try_from(PATIENCE).unwrap();

        let mut names_left = 1 + self.random.below(most_names);
        while names_left > 0 {
            if reader.next().is_ok() {
                names_left -= 1;
                continue;
            }
            let mut either = [&changes, &exit].map(|it| PollFd::new(it, PollFlags::IN));
            let ready = poll(&mut either, Some(&patience));
            assert_ne!(ready, Ok(0), "{arguments:?} is stuck");
            if !either[1].revents().is_empty() {
                break;
            }
        }
        let _ = kill_process_group(group, Signal::KILL);

        let ran = running.finish();
        until("the end of its git", || {
            let is_in_group = |git: &Pid| rustix::process::getpgid(Some(*git)) == Ok(group);
            !self.world.processes("git").iter().any(is_in_group)
        });
        if ran.code >= 0 {
            return Some(ran);
        }
        self.count_fault(fault);
        None
    }
}
