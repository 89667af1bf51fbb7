//! A pseudo-terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, Winsize};

use crate::protocol::session::Size;
use crate::screen::Reading;

/// A terminal that collects a line for the program drops what is past this.
const MAX_LINE_BYTES: usize = if cfg!(target_os = "linux") {
    4095
} else {
    1023
};

pub struct Pty {
    pub master: OwnedFd,
    /// Held open, so that its modes and unread input can be asked about.
    pub slave: OwnedFd,
    pub path: PathBuf,
}

impl Pty {
    pub const END_OF_INPUT: &[u8] = b"\x04";

    pub fn open(size: Size) -> io::Result<Self> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let name = pty::ptsname(&master, Vec::new())?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(&name, flags, Mode::empty())?;

        let mut modes = termios::tcgetattr(&slave)?;
        // Backspace then erases a whole character, not one byte of it.
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(&master, window(size))?;

        let path = PathBuf::from(&*name.to_string_lossy());
        Ok(Self {
            master,
            slave,
            path,
        })
    }

    pub fn resize(&self, size: Size) -> bool {
        let is_same = |old: Winsize| (old.ws_row, old.ws_col) == (size.rows, size.cols);
        !termios::tcgetwinsize(&self.master).is_ok_and(is_same)
            && termios::tcsetwinsize(&self.master, window(size)).is_ok()
    }

    pub fn reading(&self) -> Reading {
        match termios::tcgetattr(&self.slave) {
            Ok(modes) if !modes.local_modes.contains(LocalModes::ICANON) => Reading::Keys,
            _ => Reading::Lines,
        }
    }

    /// How many of these bytes the kernel will drop.
    pub fn would_cut(&self, bytes: &[u8]) -> u64 {
        let lines = bytes.split(|byte| b"\r\n\x04".contains(byte));
        let excess: usize = lines
            .map(|line| line.len().saturating_sub(MAX_LINE_BYTES))
            .sum();
        if excess > 0 && self.reading() == Reading::Lines {
            excess as u64
        } else {
            0
        }
    }

    pub fn foreground_group(&self) -> Option<i32> {
        let group = termios::tcgetpgrp(&self.master).ok()?;
        Some(group.as_raw_pid())
    }

    /// All that was written can be read already.
    pub fn hang_up(&mut self) {}
}

fn window(Size { rows, cols }: Size) -> Winsize {
    Winsize {
        ws_row: rows,
        ws_col: cols,
        ws_xpixel: 0,
        ws_ypixel: 0,
    }
}
