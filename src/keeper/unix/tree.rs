//! Starting a command's process tree, signalling it and ending it.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal};

use super::reaper::{self, Setup, Start};
use crate::keeper::handover::Handover;
use crate::os::channel::Channel;
use crate::os::process;
use crate::os::signal::Signals;
use crate::os::unix::Process;
use crate::os::unix::procfs::{Descendants, Proc};
use crate::protocol::session::Spec;
use crate::sandbox::Jail;

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_millis(1500);
/// KILL is sent again, to catch what was forked meanwhile.
const KILL_AGAIN: Duration = Duration::from_millis(20);

pub struct Tree {
    /// Closes when the last process has gone.
    pub reaper: Channel,
    pub proc: Proc,
    reaper_pid: Pid,
    descendants: Descendants,
    /// A request to the keeper itself.
    pub termination: Signals,
    /// Set once the tree is being ended.
    pub next_kill: Option<Instant>,
}

impl Tree {
    /// Returns once the program is running. `proc` must have been opened outside the sandbox.
    pub fn start(
        spec: &Spec,
        stdio: [OwnedFd; 3],
        handover: &Handover,
        terminal: Option<&Path>,
        jail: Option<&mut Jail>,
        proc: Proc,
    ) -> Result<Self> {
        let restraints = jail
            .as_ref()
            .map(|jail| jail.restraints(terminal, &stdio))
            .transpose()?;

        let (mut setup, far_setup) = Channel::pair()?;
        let (reaper, far_reaper) = Channel::pair()?;
        let start = Start {
            spec,
            stdio,
            handover,
            setup: far_setup,
        };
        let pid = process::fork(|| reaper::run(start, restraints, far_reaper).map_or(1, |()| 0))?;

        let mut listener = None;
        while let Some(message) = setup.recv() {
            match message {
                Setup::Witnessed => listener = Some(setup.take_fd()?),
                Setup::Failed(reason) => bail!(reason),
            }
        }
        if let Some((jail, listener)) = jail.zip(listener) {
            jail.watch(listener)?;
        }
        Ok(Self {
            reaper,
            proc,
            reaper_pid: pid,
            descendants: Descendants::of(pid),
            termination: Signals::termination()?,
            next_kill: None,
        })
    }

    pub fn names(&mut self) -> Vec<String> {
        self.members()
            .into_iter()
            .map(|member| member.name)
            .collect()
    }

    fn members(&mut self) -> Vec<Process> {
        self.descendants
            .list(&self.proc)
            .into_iter()
            .filter(|member| !member.is_zombie)
            .collect()
    }

    /// The members of `group`, or all of them when it has none.
    pub fn foreground(&mut self, group: Option<i32>) -> Vec<Process> {
        let (inside, outside): (Vec<_>, _) = self
            .members()
            .into_iter()
            .partition(|member| Some(member.group) == group);
        if inside.is_empty() { outside } else { inside }
    }

    pub fn signal(&mut self, signals: &[Signal], group: Option<i32>) {
        for member in self.foreground(group) {
            for signal in signals {
                let _ = rustix::process::kill_process(member.pid, *signal);
            }
        }
    }

    pub fn begin_ending(&mut self, has_terminal: bool) {
        if self.next_kill.is_none() {
            self.next_kill = Some(Instant::now() + GRACE);
            // An interactive shell ignores TERM, and a stopped process can't act on it.
            let signals: &[Signal] = if has_terminal {
                &[Signal::TERM, Signal::CONT, Signal::HUP]
            } else {
                &[Signal::TERM, Signal::CONT]
            };
            self.signal(signals, None);
        }
    }

    pub fn kill_if_due(&mut self, now: Instant) {
        if self.next_kill.is_some_and(|due| due <= now) {
            // A group is killed at a stroke, which a fork bomb can't outrun.
            let mut killed = HashSet::from([self.reaper_pid]);
            for member in self.members() {
                if let Some(group) =
                    Pid::from_raw(member.group).filter(|group| killed.insert(*group))
                {
                    let _ = rustix::process::kill_process_group(group, Signal::KILL);
                }
                let _ = rustix::process::kill_process(member.pid, Signal::KILL);
            }
            self.next_kill = Some(now + KILL_AGAIN);
        }
    }
}
