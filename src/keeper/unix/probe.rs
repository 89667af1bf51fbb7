//! Whether a program is waiting for input.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::termios::LocalModes;

#[cfg(target_os = "linux")]
use super::syscalls::activities;
use super::tree::Tree;
use crate::keeper::streams::Streams;
use crate::keeper::terminal::Terminal;
use crate::os;
use crate::protocol::session::Input;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Running,
    /// Only input can wake it.
    AwaitsInput,
    /// Input can wake it, and so can other things.
    WatchesInput,
    Sleeps,
    /// A set-user-id program, such as sudo, can't be looked into.
    Hidden,
    Other,
}

/// What the threads in the foreground are doing, unless they have input left to read.
fn look(streams: &Streams, tree: &mut Tree) -> Option<Vec<Activity>> {
    let terminal = streams.terminal.as_ref();
    let stdin = terminal
        .map(|terminal| terminal.pty.slave.as_fd())
        .or(streams.input().map(AsFd::as_fd))?;
    let has_unread = match terminal {
        // Unlike a count, a poll waits for input that is still on its way through the PTY.
        Some(_) => os::unix::is_readable(stdin, Duration::ZERO).unwrap_or(true),
        None => rustix::io::ioctl_fionread(stdin) != Ok(0),
    };
    if has_unread || streams.has_queued_input() {
        return None;
    }

    let stdin = rustix::fs::fstat(stdin).ok()?;
    let mut seen = Vec::new();
    for member in tree.foreground(streams.foreground_group()) {
        seen.extend(activities(&tree.proc, member.pid, &stdin, terminal));
    }
    Some(seen)
}

/// Whether no call waits for the witness to take it up, or is about to. The checks go in the order
/// that a program does: it reads a key, it runs, it calls.
pub fn is_at_rest(streams: &Streams, tree: &mut Tree, witness: BorrowedFd) -> bool {
    look(streams, tree).is_some_and(|seen| !seen.contains(&Activity::Running))
        && !os::unix::is_readable(witness, Duration::ZERO).unwrap_or(true)
}

pub fn wanted_input(streams: &Streams, tree: &mut Tree) -> Input {
    let terminal = streams.terminal.as_ref();
    let seen = look(streams, tree).unwrap_or_default();
    let any = |activity| seen.contains(&activity);
    let may_read = any(Activity::AwaitsInput) || any(Activity::WatchesInput);
    if any(Activity::Running) {
        Input::NotWanted
    } else if (may_read || any(Activity::Hidden)) && terminal.is_some_and(asks_for_secret) {
        Input::Password
    } else if any(Activity::AwaitsInput) && !any(Activity::Sleeps) {
        Input::Blocked
    } else if may_read {
        Input::Polled
    } else {
        Input::NotWanted
    }
}

/// Line editors turn echo off too, but then they also take keys one by one.
fn asks_for_secret(terminal: &Terminal) -> bool {
    let Ok(modes) = rustix::termios::tcgetattr(&terminal.pty.slave).map(|modes| modes.local_modes)
    else {
        return false;
    };
    !modes.contains(LocalModes::ECHO)
        && !terminal.emulator.is_full_screen()
        && (modes.contains(LocalModes::ICANON) || terminal.shows_password_prompt())
}

/// With no view of system calls, an idle program that shows a prompt or a screen is taken to wait.
#[cfg(target_os = "macos")]
fn activities(
    proc: &os::unix::procfs::Proc,
    pid: rustix::process::Pid,
    _: &rustix::fs::Stat,
    terminal: Option<&Terminal>,
) -> Vec<Activity> {
    vec![match (
        proc.is_running(pid),
        terminal.is_some_and(Terminal::shows_prompt),
    ) {
        (true, _) => Activity::Running,
        (false, true) => Activity::WatchesInput,
        (false, false) => Activity::Other,
    }]
}
