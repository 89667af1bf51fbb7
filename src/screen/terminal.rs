//! Stands in front of vt100, and rewrites the sequences that it lacks into ones that it has.

use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroU16;

use unicode_width::UnicodeWidthChar;
use vte::Params;

use super::history::History;
use super::painting::{Move, Painting};
use crate::protocol::session::Size;

/// What DEC special graphics shows for `_` to `~`.
const LINE_DRAWING: [char; 32] = [
    ' ', '◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺', '⎻', '─',
    '⎼', '⎽', '├', '┤', '┴', '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
];

pub struct Terminal {
    vt: vt100::Parser<History>,
    /// Rewritten bytes that vt100 has not been given yet.
    pending: Vec<u8>,
    pub modes: Modes,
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

#[derive(Default)]
pub struct Modes {
    pub no_autowrap: bool,
    pub reports_focus: bool,
    pub inserts: bool,
    /// Whether the ordinary and the alternate screen have a scrolling region.
    has_margins: [bool; 2],
    /// Whether G0 and G1 hold line drawing.
    draws_lines: [bool; 2],
    active_charset: usize,
    /// `None` is every eighth column.
    tab_stops: Option<BTreeSet<u16>>,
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
        self.vt.set_size(rows, cols);
    }

    pub fn flush(&mut self) {
        self.vt.process(&self.pending);
        self.pending.clear();
    }

    /// Whether a line of ASCII does nothing but appear and scroll the whole screen.
    pub fn scrolls_plainly(&self) -> bool {
        let Modes {
            no_autowrap,
            inserts,
            has_margins,
            draws_lines,
            active_charset,
            ..
        } = self.modes;
        !(no_autowrap
            || inserts
            || has_margins[0]
            || draws_lines[active_charset]
            || self.screen().alternate_screen())
    }

    /// Row and column, from 0. The column is past the edge when the next character would wrap.
    pub fn cursor(&mut self) -> (u16, u16) {
        self.flush();
        self.screen().cursor_position()
    }

    fn emit(&mut self, text: std::fmt::Arguments) {
        let _ = self.pending.write_fmt(text);
    }

    fn pass_on(&mut self, params: &Params, intermediates: &[u8], action: char) {
        let (private, trailing): (Vec<u8>, Vec<u8>) =
            intermediates.iter().partition(|byte| **byte >= b'<');
        self.pending.extend(b"\x1b[".iter().chain(&private));
        for (index, param) in params.iter().enumerate() {
            for (part, number) in param.iter().enumerate() {
                let separator = if part > 0 {
                    ":"
                } else if index > 0 {
                    ";"
                } else {
                    ""
                };
                self.emit(format_args!("{separator}{number}"));
            }
        }
        self.pending.extend(trailing);
        self.emit(format_args!("{action}"));
    }

    fn tab_stops(&mut self) -> &mut BTreeSet<u16> {
        self.modes
            .tab_stops
            .get_or_insert_with(|| (8..1000).step_by(8).collect())
    }

    fn tab(&mut self, count: u16, forward: bool) {
        let column = self.cursor().1;
        let last = self.size().cols - 1;
        let skipped = usize::from(count.max(1)) - 1;
        let stops = self.tab_stops();
        let target = if forward {
            stops
                .range(column + 1..)
                .nth(skipped)
                .map_or(last, |stop| last.min(*stop))
        } else {
            stops
                .range(..column)
                .nth_back(skipped)
                .map_or(0, |stop| *stop)
        };
        self.emit(format_args!("\x1b[{}G", target + 1));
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

    /// Carries out `act`, which may take the cursor to another row.
    fn move_cursor(&mut self, by: Move, act: impl FnOnce(&mut Self)) {
        let from = self.cursor().0;
        act(self);
        let to = self.cursor().0;
        let is_end_of_clearing = to == 0 && self.printed == self.wiped_at;
        let is_within_line =
            by == Move::Relative && (to..from).all(|row| self.screen().row_wrapped(row));
        if !is_end_of_clearing && !is_within_line && !self.screen().alternate_screen() {
            self.painting.note_move(by, from, to);
        }
    }

    fn save_cursor(&mut self) {
        self.painting.save();
        self.pending.extend(b"\x1b7");
    }

    fn restore_cursor(&mut self) {
        self.painting.restore();
        self.move_cursor(Move::Relative, |terminal| terminal.pending.extend(b"\x1b8"));
    }

    fn set_private_mode(&mut self, mode: u16, on: bool) {
        let action = if on { 'h' } else { 'l' };
        match mode {
            7 => self.modes.no_autowrap = !on,
            1004 => self.modes.reports_focus = on,
            // A line editor turns bracketed paste on for each prompt.
            2004 if on => {
                self.painting.end();
                self.pending.extend(b"\x1b[?2004h");
            }
            1048 => self.emit(format_args!("\x1b{}", if on { 7 } else { 8 })),
            47 | 1047 | 1049 => {
                self.flush();
                if on && !self.screen().alternate_screen() {
                    self.covered_lines = self.screen().contents();
                }
                self.painting.end();
                // dialog leaves an alternate screen that it is not on. To restore the cursor would put
                // the next lines over its picture.
                if !on && !self.screen().alternate_screen() {
                    return;
                }
                let clear = if mode == 1047 && on { "\x1b[2J" } else { "" };
                self.emit(format_args!(
                    "\x1b[?{}{action}{clear}",
                    if mode == 1049 { 1049 } else { 47 }
                ));
            }
            _ => self.emit(format_args!("\x1b[?{mode}{action}")),
        }
    }
}

impl vte::Perform for Terminal {
    fn print(&mut self, c: char) {
        self.printed += 1;
        self.effects += 1;
        let c = match c {
            '_'..='~' if self.modes.draws_lines[self.modes.active_charset] => {
                LINE_DRAWING[c as usize - '_' as usize]
            }
            // vt100 drops the replacement character, which would hide that there was a byte.
            '\u{fffd}' => '?',
            _ => c,
        };
        if self.modes.no_autowrap || self.modes.inserts {
            let width = c.width().unwrap_or(0) as u16;
            let cols = self.size().cols;
            if self.modes.no_autowrap && self.cursor().1 + width > cols {
                self.emit(format_args!("\x1b[{}G", cols.saturating_sub(width) + 1));
            }
            if self.modes.inserts && width > 0 {
                self.emit(format_args!("\x1b[{width}@"));
            }
        }
        self.pending
            .extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
    }

    fn execute(&mut self, byte: u8) {
        self.effects += 1;
        match byte {
            0x0e => self.modes.active_charset = 1,
            0x0f => self.modes.active_charset = 0,
            b'\t' if self.modes.tab_stops.is_some() => self.tab(1, true),
            b'\n' if self.painting.has_begun() => {
                let row = self.cursor().0;
                self.painting.note_line_feed(row);
                self.pending.push(byte);
            }
            0x08..=0x0d => self.pending.push(byte),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignore: bool, byte: u8) {
        self.effects += 1;
        match (intermediates, byte) {
            (b"(", _) => self.modes.draws_lines[0] = byte == b'0',
            (b")", _) => self.modes.draws_lines[1] = byte == b'0',
            (b"", b'D') => self.pending.push(b'\n'),
            (b"", b'E') => self.pending.extend(b"\r\n"),
            (b"", b'H') => {
                let column = self.cursor().1;
                self.tab_stops().insert(column);
            }
            (b"", b'c') => {
                self.keep_before_clearing();
                self.modes = Modes::default();
                self.pending.extend(b"\x1bc");
            }
            (b"", b'7') => self.save_cursor(),
            (b"", b'8') => self.restore_cursor(),
            (b"", b'M') => {
                self.move_cursor(Move::Relative, |terminal| terminal.pending.extend(b"\x1bM"))
            }
            (b"", b'=') => self.pending.extend(b"\x1b="),
            // A curses program gives the keypad back as it leaves.
            (b"", b'>') => {
                self.painting.end();
                self.pending.extend(b"\x1b>");
            }
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: char) {
        self.effects += 1;
        let mut numbers = params.iter().filter_map(|param| param.first().copied());
        let first = params.iter().flatten().next().copied().unwrap_or(0);
        if ignore || self.answer_csi(intermediates, action, first) {
            return;
        }
        match (intermediates, action) {
            (b"?", 'h' | 'l') => {
                for mode in numbers {
                    self.set_private_mode(mode, action == 'h');
                }
            }
            (b"", 'h' | 'l') if numbers.any(|mode| mode == 4) => self.modes.inserts = action == 'h',
            (b"", 's') => self.save_cursor(),
            (b"", 'u') => self.restore_cursor(),
            (b"", 'A' | 'F') => self.move_cursor(Move::Relative, |terminal| {
                terminal.pass_on(params, b"", action)
            }),
            (b"", 'H' | 'f' | 'd') => self.move_cursor(Move::Absolute, |terminal| {
                terminal.pass_on(params, b"", action)
            }),
            (b"", 'I' | 'Z') => self.tab(first, action == 'I'),
            (b"", 'a') => self.emit(format_args!("\x1b[{first}C")),
            (b"", 'e') => self.emit(format_args!("\x1b[{first}B")),
            (b"", 'g') => {
                let column = self.cursor().1;
                self.tab_stops()
                    .retain(|stop| first != 3 && *stop != column);
            }
            (b"!", 'p') => {
                self.modes = Modes {
                    has_margins: self.modes.has_margins,
                    ..Modes::default()
                };
                self.pending.extend(b"\x1b[m\x1b[?25h\x1b[?1l\x1b>");
            }
            (b"", 'J') => {
                if first == 2 || (first == 0 && self.cursor() == (0, 0)) {
                    self.keep_before_clearing();
                }
                self.pass_on(params, intermediates, action);
            }
            (b"", 'r') => {
                self.flush();
                let bottom = params
                    .iter()
                    .nth(1)
                    .and_then(|param| param.first())
                    .map_or(0, |row| *row);
                let is_partial = first > 1 || (bottom != 0 && bottom < self.size().rows);
                self.modes.has_margins[usize::from(self.screen().alternate_screen())] = is_partial;
                self.pass_on(params, intermediates, action);
            }
            _ => self.pass_on(params, intermediates, action),
        }
    }

    fn osc_dispatch(&mut self, params: &[&[u8]], bell_terminated: bool) {
        self.effects += 1;
        self.answer_osc(params, bell_terminated);
    }
}
