//! A command's terminal, and the screen behind it.

use super::native::Pty;
use crate::protocol::session::Size;
use crate::screen::{self, Emulator, Reading};

pub struct Terminal {
    pub pty: Pty,
    pub first_size: Size,
    pub emulator: Emulator,
}

impl Terminal {
    pub fn new(pty: Pty, size: Size) -> Self {
        Self {
            pty,
            first_size: size,
            emulator: Emulator::new(size),
        }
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
        self.pty.resize(self.emulator.size())
    }

    pub fn reading(&self) -> Reading {
        self.pty.reading()
    }

    /// Whether the cursor stands where something is to be typed.
    #[allow(dead_code, reason = "Linux sees what a program waits for")]
    pub fn shows_prompt(&self) -> bool {
        self.emulator.is_full_screen() || !self.emulator.cursor_line().trim().is_empty()
    }

    pub fn shows_password_prompt(&self) -> bool {
        let line = self.emulator.cursor_line().to_lowercase();
        line.trim_end_matches([' ', '*']).ends_with(':')
            && ["password", "passphrase"]
                .iter()
                .any(|word| line.contains(word))
    }
}
