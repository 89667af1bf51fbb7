//! Terminal emulation: bytes from a program in, what a person would see out.

mod describe;
mod flood;
mod highlight;
mod history;
mod painting;
pub mod plain;
mod queries;
mod simple_lines;
mod terminal;
#[cfg(test)]
mod tests;
mod view;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use painting::Reading;
pub use terminal::dimensions;
pub use view::Viewer;

use crate::protocol::session::{FullScreen, Size};
use terminal::Terminal;

/// The parser buffers a control string until it ends, which a stray escape never does.
const MAX_CONTROL_STRING_BYTES: usize = 1 << 20;

pub struct Emulator {
    parser: vte::Parser,
    terminal: Terminal,
    bytes_without_effect: usize,
    /// Kept from one batch of a flood to the next, which saves growing it again.
    flood_text: Vec<u8>,
}

impl Emulator {
    pub fn new(size: Size) -> Self {
        Self {
            parser: vte::Parser::new(),
            terminal: Terminal::new(size),
            bytes_without_effect: 0,
            flood_text: Vec::new(),
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.guarded(|emulator| emulator.feed_skipping_floods(bytes));
    }

    pub fn resize(&mut self, size: Size) {
        self.guarded(|emulator| emulator.terminal.resize(size));
    }

    pub fn size(&self) -> Size {
        self.terminal.size()
    }

    /// The text that has left the top of the screen since the last call.
    pub fn take_history(&mut self) -> Vec<u8> {
        self.terminal.history().take()
    }

    /// What the terminal has to say in answer to the program's queries.
    pub fn take_replies(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.terminal.replies)
    }

    /// The text of the ordinary screen, also while a full-screen program covers it.
    pub fn lines(&self) -> String {
        let screen = self.terminal.screen();
        if screen.alternate_screen() {
            self.terminal.covered_lines.clone()
        } else {
            screen.contents()
        }
    }

    pub fn is_full_screen(&self) -> bool {
        self.terminal.screen().alternate_screen()
    }

    pub fn full_screen(&self) -> Option<FullScreen> {
        self.is_full_screen()
            .then(|| describe::describe(&self.terminal))
    }

    /// The ordinary screen, while a program paints it.
    pub fn painted(&self, reading: Reading) -> Option<FullScreen> {
        let is_painted = !self.is_full_screen()
            && self
                .terminal
                .painting
                .is_shown_on(self.terminal.screen(), reading);
        is_painted.then(|| describe::describe(&self.terminal))
    }

    pub fn cursor_line(&self) -> String {
        let screen = self.terminal.screen();
        screen
            .rows(0, self.size().cols)
            .nth(screen.cursor_position().0.into())
            .unwrap_or_default()
    }

    pub fn adapt_cursor_keys(&self, keys: &mut [u8]) {
        adapt_cursor_keys(self.terminal.screen(), keys);
    }

    fn emulate(&mut self, bytes: &[u8]) {
        let before = self.terminal.effects;
        // When vte completes a character that was cut in two, it can drop the one that follows.
        let continuing = bytes
            .iter()
            .take(3)
            .take_while(|byte| matches!(byte, 0x80..=0xbf));
        let (end_of_character, rest) = bytes.split_at(continuing.count());
        if !end_of_character.is_empty() {
            self.parser.advance(&mut self.terminal, end_of_character);
        }
        self.parser.advance(&mut self.terminal, rest);
        self.terminal.flush();
        self.bytes_without_effect = if self.terminal.effects == before {
            self.bytes_without_effect + bytes.len()
        } else {
            0
        };
        if self.bytes_without_effect > MAX_CONTROL_STRING_BYTES {
            self.parser = vte::Parser::new();
        }
    }

    /// A fault in emulation may cost a screenful, and must not cost the session.
    fn guarded(&mut self, act: impl FnOnce(&mut Self)) {
        if catch_unwind(AssertUnwindSafe(|| act(self))).is_err() {
            *self = Self::new(self.size());
        }
    }
}

/// A size that is usable, and whose cells fit in a few tens of megabytes.
pub fn clamp(size: Size) -> Size {
    Size {
        rows: size.rows.clamp(1, 500),
        cols: size.cols.clamp(1, 1000),
    }
}

/// Rewrites `CSI A` and its kin as a terminal would send those keys to this screen's program.
pub fn adapt_cursor_keys(screen: &vt100::Screen, keys: &mut [u8]) {
    for start in 0..keys.len() {
        if screen.application_cursor()
            && matches!(keys[start..], [0x1b, b'[', b'A'..=b'D' | b'F' | b'H', ..])
        {
            keys[start + 1] = b'O';
        }
    }
}

/// Goes round the guard, so that a fault shows. A byte of 0xFF resizes to the two after it.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let mut emulator = Emulator::new(Size { rows: 4, cols: 9 });
    let mut viewer = Viewer::default();
    for piece in bytes.split(|byte| *byte == 0xff) {
        if let [rows, cols, output @ ..] = piece {
            emulator.terminal.resize(Size {
                rows: (rows % 8).into(),
                cols: (cols % 16).into(),
            });
            emulator.feed_skipping_floods(output);
            viewer.update(&emulator, |frame| {
                assert!(
                    !["\x1b]", "\x1bP", "\x1b_"]
                        .iter()
                        .any(|start| frame.contains(start))
                )
            });
            assert!(!emulator.lines().contains('\x1b'));
            emulator.full_screen();
            emulator.painted(Reading::Keys);
        }
    }
    assert!(!plain::clean(bytes).contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
}
