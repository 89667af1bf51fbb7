//! The command's parent. It adopts every orphan below it, so no process can leave the tree, and it
//! leads the terminal's session, so what a command leaves running is not hung up on.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::keeper::events::Exited;
use crate::keeper::handover::Handover;
use crate::os::channel::Channel;
use crate::os::unix::procfs::{self, Descendants, Proc};
use crate::os::{self, process};
use crate::protocol::session::{Exit, Io, Spec};
use crate::sandbox::Restraints;

/// All that the command's process needs.
pub struct Start<'a> {
    pub spec: &'a Spec,
    pub stdio: [OwnedFd; 3],
    pub handover: &'a Handover,
    /// Closes by itself when the program has started.
    pub setup: Channel,
}

#[derive(Serialize, Deserialize)]
pub enum Setup {
    /// Comes with the witness's descriptor.
    Witnessed,
    Failed(String),
}

/// Runs in the forked child until the tree has ended.
pub fn run(start: Start, restraints: Option<Restraints>, mut keeper: Channel) -> Result<()> {
    process::set_name(c"perch-reaper");
    process::ignore_signals(&[
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::TERM,
        Signal::TSTP,
        Signal::TTOU,
    ]);
    procfs::adopt_orphans()?;
    rustix::process::setsid()?;
    if matches!(start.spec.io, Io::Pty(_)) {
        rustix::process::ioctl_tiocsctty(&start.stdio[0])?;
    }

    let command = match restraints {
        Some(restraints) => restraints.fork(|restraints| become_command(start, Some(restraints))),
        None => process::fork(|| become_command(start, None)),
    }?;
    process::close_fds_except(&[keeper.as_fd().as_raw_fd()]);
    // The keeper's lock must go with the keeper.
    rustix::stdio::dup2_stderr(rustix::stdio::stdin())?;

    let child_signals = process::signal_pipe(&[Signal::CHILD])?;
    loop {
        let Reaped { exit, alone } = reap(command);
        if let Some(exit) = exit {
            let _ = keeper.send(&Exited { exit, alone });
        }
        if alone {
            return Ok(());
        }

        let mut fds = [
            PollFd::new(&child_signals, PollFlags::IN),
            PollFd::new(&keeper, PollFlags::IN),
        ];
        os::unix::poll(&mut fds, procfs::ORPHAN_CHECK)?;
        process::drain(child_signals.as_fd());
        keeper.fill();
        if !keeper.is_open() {
            return end_tree();
        }
    }
}

struct Reaped {
    /// The command's, if it was among those that had ended.
    exit: Option<Exit>,
    alone: bool,
}

/// Collects every child that has ended, without waiting.
fn reap(command: Pid) -> Reaped {
    let mut exit = None;
    let alone = loop {
        let status = match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            Ok(Some((pid, status))) if pid == command => status,
            Ok(Some(_)) => continue,
            Ok(None) => break false,
            Err(_) => break !procfs::has_unadopted_orphans(),
        };
        // There is no shell to come back to, so Ctrl+Z would only freeze it.
        if status.stopping_signal() == Some(Signal::TSTP.as_raw()) {
            let _ = rustix::process::kill_process_group(command, Signal::CONT);
        }
        let by_signal = status.terminating_signal().map(Exit::Signal);
        exit = status.exit_status().map(Exit::Code).or(by_signal);
    };
    Reaped { exit, alone }
}

/// With no keeper nobody could list or stop the tree, so it must not go on.
fn end_tree() -> Result<()> {
    let proc = Proc::open()?;
    let mut tree = Descendants::of(rustix::process::getpid());
    loop {
        for member in tree.list(&proc) {
            let _ = rustix::process::kill_process(member.pid, Signal::KILL);
        }
        if rustix::process::wait(WaitOptions::empty()).is_err() {
            return Ok(());
        }
    }
}

fn become_command(mut start: Start, restraints: Option<Restraints>) -> i32 {
    let Err(error) = exec(&mut start, restraints);
    let _ = start.setup.send(&Setup::Failed(format!("{error:#}")));
    127
}

fn exec(start: &mut Start, restraints: Option<Restraints>) -> Result<std::convert::Infallible> {
    let spec = start.spec;
    rustix::process::setpgid(None, None)?;
    if matches!(spec.io, Io::Pty(_)) {
        rustix::termios::tcsetpgrp(&start.stdio[0], rustix::process::getpid())?;
    }
    process::reset_signals();
    hand_down_descriptors(start)?;
    std::env::set_current_dir(&spec.cwd)
        .with_context(|| format!("can't enter {}", spec.cwd.display()))?;

    let launcher = restraints.as_ref().map(Restraints::launcher);
    let argv = [launcher.unwrap_or_default(), spec.argv.clone()].concat();
    let (program, arguments) = argv.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&spec.env);

    if let Some(restraints) = restraints {
        restraints.apply(|witness| start.setup.send_with(&Setup::Witnessed, &[witness.as_fd()]))?;
    }

    let error = command.exec();
    let is_there = program.contains('/') && Path::new(program).exists();
    if error.kind() == std::io::ErrorKind::NotFound && is_there {
        bail!("{program}: the interpreter that it names does not exist");
    }
    bail!("{program}: {error}")
}

/// The command gets these, and no others.
fn hand_down_descriptors(start: &Start) -> Result<()> {
    for (stream, number) in start.stdio.iter().zip(0..) {
        process::inherit_as(stream.as_raw_fd(), number)?;
    }
    process::close_all_on_exec();
    for (number, file) in start.handover.files() {
        process::inherit_as(file.as_raw_fd(), number)?;
    }
    Ok(())
}
