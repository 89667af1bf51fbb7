//! Stands in front of vt100, and rewrites the sequences that it lacks into ones that it has.

mod cursor;
mod modes;
mod sequences;
mod tabs;

use std::io::Write;
use std::num::NonZeroU16;

use super::history::History;
use super::painting::Painting;
use crate::protocol::session::Size;
use cursor::Page;
use modes::Modes;

pub struct Terminal {
    vt: vt100::Parser<History>,
    /// Rewritten bytes that vt100 has not been given yet.
    pending: Vec<u8>,
    pub modes: Modes,
    /// For the ordinary and the alternate screen.
    pages: [Page; 2],
    pub replies: Vec<u8>,
    /// The ordinary screen's text when a full-screen program took over.
    pub covered_lines: String,
    /// How many characters have been printed.
    pub printed: u64,
    /// How many things have been done to the screen, printing included.
    pub effects: u64,
    pub painting: Painting,
    /// What `printed` was when the ordinary screen was last wiped.
    wiped_at: u64,
}

pub fn dimensions(size: Size) -> (NonZeroU16, NonZeroU16) {
    let size = super::clamp(size);
    let positive = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
    (positive(size.rows), positive(size.cols))
}

impl Terminal {
    pub fn new(size: Size) -> Self {
        let (rows, cols) = dimensions(size);
        let vt = vt100::Parser::new_with_callbacks(rows, cols, 0, History::default());
        let (pending, modes, replies, covered_lines) = Default::default();
        Self {
            vt,
            pending,
            modes,
            pages: Default::default(),
            replies,
            covered_lines,
            printed: 0,
            effects: 0,
            painting: Painting::default(),
            wiped_at: 0,
        }
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.vt.screen()
    }

    pub fn history(&mut self) -> &mut History {
        self.vt.callbacks_mut()
    }

    pub fn size(&self) -> Size {
        let (rows, cols) = self.screen().size();
        Size {
            rows: rows.get(),
            cols: cols.get(),
        }
    }

    pub fn resize(&mut self, size: Size) {
        let (rows, cols) = dimensions(size);
        self.effects += 1;
        // vt100 drops the margins when the size changes.
        if (rows, cols) != self.screen().size() {
            self.pages.iter_mut().for_each(Page::drop_margins);
        }
        self.vt.set_size(rows, cols);
    }

    pub fn flush(&mut self) {
        self.vt.process(&self.pending);
        self.pending.clear();
    }

    /// Whether a line of text does nothing but appear and scroll the whole screen.
    pub fn scrolls_plainly(&self) -> bool {
        self.modes.prints_plainly() && !self.has_margins() && !self.screen().alternate_screen()
    }

    /// Moves the rows above the last into the history, and starts again at the top of a blank screen.
    /// `last_printed` is what a repeat is to repeat from then on.
    pub fn scroll_away(&mut self, last_printed: Option<char>) {
        let rows_above = self.size().rows - 1;
        self.effects += 1;
        self.emit(format_args!("\x1b[{rows_above}S\x1b[H"));
        if let Some(c) = last_printed {
            self.emit(format_args!("{c}\r\x1b[M"));
        }
        self.flush();
        self.painting.end();
    }

    fn emit(&mut self, text: std::fmt::Arguments) {
        let _ = self.pending.write_fmt(text);
    }

    /// Text that is about to be wiped was on the screen, so it belongs in the history.
    fn keep_before_clearing(&mut self) {
        self.flush();
        let lines = self.screen().contents();
        if !self.screen().alternate_screen() && !lines.is_empty() {
            self.history().push(format!("{lines}\n").as_bytes());
        }
        self.painting.end();
        self.wiped_at = self.printed;
    }
}
