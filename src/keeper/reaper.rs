//! The command's parent. It adopts every orphan below it, so no process can leave the tree, and it
//! leads the terminal's session, so what a command leaves running is not hung up on.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::os::channel::Channel;
use crate::os::procfs::{self, Descendants, Proc};
use crate::os::{self, process};
use crate::protocol::session::{CARRY_FD, Exit, Io, PRELUDE_FD, Spec};
use crate::sandbox::Restraints;

/// All that the command's process needs.
pub struct Start<'a> {
    pub spec: &'a Spec,
    pub stdio: [OwnedFd; 3],
    pub prelude: Option<File>,
    pub carry: Option<&'a File>,
    pub restraints: Option<Restraints>,
    /// Closes by itself when the program has started.
    pub setup: Channel,
}

#[derive(Serialize, Deserialize)]
pub enum Setup {
    /// Comes with the witness's descriptor.
    Witnessed,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub struct Exited {
    pub exit: Exit,
    /// Nothing else of the tree is left.
    pub alone: bool,
}

/// Runs in the forked child until the tree has ended.
pub fn run(start: Start, mut keeper: Channel) -> Result<()> {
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
    let command = process::fork(|| become_command(start))?;
    process::close_fds_except(&[keeper.as_fd().as_raw_fd()]);
    // The keeper's lock must go with the keeper.
    rustix::stdio::dup2_stderr(rustix::stdio::stdin())?;
    let child_signals = process::signal_pipe(&[Signal::CHILD])?;
    loop {
        let mut exit = None;
        let alone = loop {
            match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((pid, status))) if pid == command => {
                    // There is no shell to come back to, so Ctrl+Z would only freeze it.
                    if status.stopping_signal() == Some(Signal::TSTP.as_raw()) {
                        let _ = rustix::process::kill_process_group(command, Signal::CONT);
                    }
                    exit = status
                        .exit_status()
                        .map(Exit::Code)
                        .or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) => {}
                Ok(None) => break false,
                Err(_) => break !procfs::has_unadopted_orphans(),
            }
        };
        if let Some(exit) = exit {
            let _ = keeper.send(&Exited { exit, alone });
        }
        if alone {
            return Ok(());
        }
        os::poll(
            &mut [
                PollFd::new(&child_signals, PollFlags::IN),
                PollFd::new(&keeper, PollFlags::IN),
            ],
            procfs::ORPHAN_CHECK,
        )?;
        process::drain(child_signals.as_fd());
        keeper.fill();
        if !keeper.is_open() {
            return end_tree();
        }
    }
}

/// With no keeper nobody could list or stop the tree, so it must not go on.
fn end_tree() -> Result<()> {
    let (proc, mut tree) = (Proc::open()?, Descendants::of(rustix::process::getpid()));
    loop {
        for member in tree.list(&proc) {
            let _ = rustix::process::kill_process(member.pid, Signal::KILL);
        }
        if rustix::process::wait(WaitOptions::empty()).is_err() {
            return Ok(());
        }
    }
}

fn become_command(mut start: Start) -> i32 {
    let Err(error) = exec(&mut start);
    let _ = start.setup.send(&Setup::Failed(format!("{error:#}")));
    127
}

fn exec(start: &mut Start) -> Result<std::convert::Infallible> {
    let spec = start.spec;
    rustix::process::setpgid(None, None)?;
    if matches!(spec.io, Io::Pty(_)) {
        rustix::termios::tcsetpgrp(&start.stdio[0], rustix::process::getpid())?;
    }
    process::reset_signals();
    for (stream, number) in start.stdio.iter().zip(0..) {
        process::inherit_as(stream.as_raw_fd(), number)?;
    }
    process::close_all_on_exec();
    for (file, number) in [
        (start.prelude.as_ref(), PRELUDE_FD),
        (start.carry, CARRY_FD),
    ] {
        file.map(|file| process::inherit_as(file.as_raw_fd(), number))
            .transpose()?;
    }
    std::env::set_current_dir(&spec.cwd)
        .with_context(|| format!("can't enter {}", spec.cwd.display()))?;
    let argv: Vec<String> = start
        .restraints
        .iter()
        .flat_map(Restraints::launcher)
        .chain(spec.argv.clone())
        .collect();
    let (program, arguments) = argv.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&spec.env);
    if let Some(listener) = start
        .restraints
        .take()
        .map(Restraints::apply)
        .transpose()?
        .flatten()
    {
        start
            .setup
            .send_with(&Setup::Witnessed, &[listener.as_fd()])?;
    }
    let error = command.exec();
    if error.kind() == std::io::ErrorKind::NotFound
        && program.contains('/')
        && Path::new(program).exists()
    {
        return Err(anyhow!(
            "{program}: the interpreter that it names does not exist"
        ));
    }
    Err(anyhow!("{program}: {error}"))
}
