//! A command's PTY, and the screen behind it.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::Result;
use portable_pty::{MasterPty, PtySize};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions};

use crate::os::process;
use crate::protocol::session::Size;
use crate::screen::{self, Emulator, Reading};

/// A terminal that collects a line for the program drops what is past this.
const MAX_LINE_BYTES: usize = if cfg!(target_os = "linux") {
    4095
} else {
    1023
};
pub const END_OF_INPUT: u8 = 4;

pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    /// Held open, so that its modes and unread input can be asked about.
    pub slave: OwnedFd,
    pub path: PathBuf,
    pub first_size: Size,
    pub emulator: Emulator,
}

impl Terminal {
    pub fn open(size: Size) -> Result<Self> {
        let pair = portable_pty::native_pty_system().openpty(pty_size(size))?;
        let name = rustix::pty::ptsname(process::pty_descriptor(&*pair.master)?, Vec::new())?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(&name, flags, Mode::empty())?;

        let mut modes = termios::tcgetattr(&slave)?;
        // Backspace then erases a whole character, not one byte of it.
        modes.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;

        let path = PathBuf::from(name.to_str()?);
        Ok(Self {
            master: pair.master,
            slave,
            path,
            first_size: size,
            emulator: Emulator::new(size),
        })
    }

    pub fn master_descriptor(&self) -> io::Result<OwnedFd> {
        process::pty_descriptor(&*self.master)
    }

    /// Tells whether the size changed. The program learns of it from [`apply_size`](Self::apply_size).
    pub fn resize(&mut self, size: Size) -> bool {
        let size = screen::clamp(size);
        let is_new = size != self.emulator.size();
        if is_new {
            self.emulator.resize(size);
        }
        is_new
    }

    /// Tells whether the kernel signalled the program, which it does only for a size that is new to it.
    pub fn apply_size(&self) -> bool {
        let size = pty_size(self.emulator.size());
        self.master.get_size().ok() != Some(size) && self.master.resize(size).is_ok()
    }

    pub fn reading(&self) -> Reading {
        match termios::tcgetattr(&self.slave) {
            Ok(modes) if !modes.local_modes.contains(LocalModes::ICANON) => Reading::Keys,
            _ => Reading::Lines,
        }
    }

    /// How many of these bytes the kernel will drop.
    pub fn would_cut(&self, bytes: &[u8]) -> u64 {
        let lines = bytes.split(|byte| [b'\r', b'\n', END_OF_INPUT].contains(byte));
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
        self.master.process_group_leader()
    }
}

fn pty_size(Size { rows, cols }: Size) -> PtySize {
    PtySize {
        rows,
        cols,
        ..PtySize::default()
    }
}
