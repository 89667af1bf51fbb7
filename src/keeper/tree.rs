//! Starting a command's process tree, signalling it and ending it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal};

use super::reaper::{self, Setup, Start};
use crate::os::Process;
use crate::os::channel::Channel;
use crate::os::process;
use crate::os::procfs::{Descendants, Proc};
use crate::protocol::session::Spec;
use crate::sandbox::Jail;

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_millis(1500);
/// KILL is sent again, to catch what was forked meanwhile.
const KILL_AGAIN: Duration = Duration::from_millis(20);
const MAX_CARRIED_BYTES: u64 = 16 << 20;

pub struct Tree {
    /// Closes when the last process has gone.
    pub reaper: Channel,
    pub proc: Proc,
    reaper_pid: Pid,
    descendants: Descendants,
    carry: Option<File>,
    /// Set once the tree is being ended.
    pub next_kill: Option<Instant>,
}

impl Tree {
    /// Returns once the program is running. `proc` must have been opened outside the sandbox.
    pub fn start(
        spec: &Spec,
        stdio: [OwnedFd; 3],
        terminal: Option<&Path>,
        jail: Option<&mut Jail>,
        proc: Proc,
    ) -> Result<Self> {
        let prelude = spec.prelude.as_deref().map(memory_file).transpose()?;
        let carry = spec.carry.then(|| memory_file("")).transpose()?;
        let restraints = jail
            .as_ref()
            .map(|jail| jail.restraints(terminal, &stdio))
            .transpose()?;

        let (mut setup, far_setup) = Channel::pair()?;
        let (reaper, far_reaper) = Channel::pair()?;
        let start = Start {
            spec,
            stdio,
            prelude,
            carry: carry.as_ref(),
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
            carry,
            next_kill: None,
        })
    }

    pub fn members(&mut self) -> Vec<Process> {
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

    pub fn take_carried(&mut self) -> Option<String> {
        let mut file = self.carry.take()?;
        let mut bytes = Vec::new();
        file.rewind().ok()?;
        file.take(MAX_CARRIED_BYTES).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn memory_file(contents: &str) -> Result<File> {
    let mut file = process::scratch_file()?;
    file.write_all(contents.as_bytes())?;
    file.rewind()?;
    Ok(file)
}
