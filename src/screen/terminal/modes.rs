//! The modes that a program sets, resets and asks about, by their numbers in xterm's ctlseqs.

use std::collections::{BTreeMap, BTreeSet};

use vt100::{MouseProtocolEncoding, MouseProtocolMode};

use super::Terminal;
use super::cursor::Page;

/// The modes that vt100 does not keep.
#[derive(Default)]
pub struct Modes {
    pub reports_focus: bool,
    pub inserts: bool,
    pub(super) no_autowrap: bool,
    /// Origin mode. vt100 is never put in it, and is given rows of the whole screen.
    pub(super) counts_from_margin: bool,
    pub(super) line_feed_returns: bool,
    backs_over_wrapped_rows: bool,
    pub(super) backs_over_any_row: bool,
    pub(super) charsets: Charsets,
    /// `None` is every eighth column.
    pub(super) tab_stops: Option<BTreeSet<u16>>,
    /// Those that are set of the modes which have nothing to act on.
    idle: BTreeSet<u16>,
    /// What XTSAVE was asked to keep.
    saved: BTreeMap<u16, bool>,
}

#[derive(Clone, Copy, Default)]
pub struct Charsets {
    /// Whether G0 and G1 hold line drawing.
    pub holds_lines: [bool; 2],
    pub active: usize,
}

/// An answer to DECRQM. Programs rely on it, so only a mode that is honoured is `Set` or `Reset`.
#[derive(Clone, Copy, PartialEq)]
pub enum ModeState {
    Unknown = 0,
    Set = 1,
    Reset = 2,
    AlwaysSet = 3,
    AlwaysReset = 4,
}

/// Smooth scrolling, and two modes of the printer. There is no motion to smooth and no printer, so
/// remembering them is all that there is to do.
const IDLE_MODES: [u16; 3] = [4, 18, 19];

impl From<bool> for ModeState {
    fn from(is_set: bool) -> Self {
        if is_set { Self::Set } else { Self::Reset }
    }
}

impl Charsets {
    pub fn draws_lines(self) -> bool {
        self.holds_lines[self.active]
    }
}

impl Modes {
    pub(super) fn prints_plainly(&self) -> bool {
        !(self.no_autowrap
            || self.inserts
            || self.charsets.draws_lines()
            || self.tab_stops.is_some())
    }

    pub(super) fn wraps_backwards(&self) -> bool {
        (self.backs_over_wrapped_rows || self.backs_over_any_row) && !self.no_autowrap
    }
}

impl Terminal {
    pub fn ansi_mode(&self, mode: u16) -> ModeState {
        match mode {
            4 => self.modes.inserts.into(),
            20 => self.modes.line_feed_returns.into(),
            // The terminal itself never echoes.
            12 => ModeState::AlwaysSet,
            // A locked keyboard, visible controls, and the modes of terminals that edit forms.
            1..=3 | 5 | 7 | 10 | 11 | 13..=19 => ModeState::AlwaysReset,
            _ => ModeState::Unknown,
        }
    }

    pub(super) fn set_ansi_mode(&mut self, mode: u16, on: bool) {
        match mode {
            4 => self.modes.inserts = on,
            20 => self.modes.line_feed_returns = on,
            _ => {}
        }
    }

    pub fn private_mode(&mut self, mode: u16) -> ModeState {
        self.flush();
        let screen = self.screen();
        ModeState::from(match mode {
            1 => screen.application_cursor(),
            6 => self.modes.counts_from_margin,
            7 => !self.modes.no_autowrap,
            9 => screen.mouse_protocol_mode() == MouseProtocolMode::Press,
            25 => !screen.hide_cursor(),
            45 => self.modes.backs_over_wrapped_rows,
            47 | 1047 | 1049 => screen.alternate_screen(),
            66 => screen.application_keypad(),
            1000 => screen.mouse_protocol_mode() == MouseProtocolMode::PressRelease,
            1002 => screen.mouse_protocol_mode() == MouseProtocolMode::ButtonMotion,
            1003 => screen.mouse_protocol_mode() == MouseProtocolMode::AnyMotion,
            1004 => self.modes.reports_focus,
            1005 => screen.mouse_protocol_encoding() == MouseProtocolEncoding::Utf8,
            1006 => screen.mouse_protocol_encoding() == MouseProtocolEncoding::Sgr,
            1045 => self.modes.backs_over_any_row,
            1048 => self.has_saved_cursor(),
            2004 => screen.bracketed_paste(),
            _ if IDLE_MODES.contains(&mode) => self.modes.idle.contains(&mode),
            // There is no VT52 mode.
            2 => return ModeState::AlwaysSet,
            // 132 columns, reverse video, national characters, panning, and a backspace key that sends BS.
            3 | 5 | 42 | 60 | 67 => return ModeState::AlwaysReset,
            _ => return ModeState::Unknown,
        })
    }

    pub(super) fn set_private_mode(&mut self, mode: u16, on: bool) {
        match mode {
            6 => {
                self.modes.counts_from_margin = on;
                self.address(0, 0);
            }
            7 => self.modes.no_autowrap = !on,
            45 => self.modes.backs_over_wrapped_rows = on,
            47 | 1047 | 1049 if on => self.enter_alternate_screen(mode),
            47 | 1047 | 1049 => self.leave_alternate_screen(mode),
            66 => self.pending.extend(if on { b"\x1b=" } else { b"\x1b>" }),
            1004 => self.modes.reports_focus = on,
            1045 => self.modes.backs_over_any_row = on,
            1048 if on => self.save_cursor(),
            1048 => self.restore_cursor(),
            // A line editor turns bracketed paste on for each prompt.
            2004 if on => {
                self.painting.end();
                self.pending.extend(b"\x1b[?2004h");
            }
            _ if IDLE_MODES.contains(&mode) && on => _ = self.modes.idle.insert(mode),
            _ if IDLE_MODES.contains(&mode) => _ = self.modes.idle.remove(&mode),
            _ => self.emit(format_args!("\x1b[?{mode}{}", if on { 'h' } else { 'l' })),
        }
    }

    pub(super) fn save_private_mode(&mut self, mode: u16) {
        if let state @ (ModeState::Set | ModeState::Reset) = self.private_mode(mode) {
            self.modes.saved.insert(mode, state == ModeState::Set);
        }
    }

    pub(super) fn restore_private_mode(&mut self, mode: u16) {
        // Setting a mode again could clear the screen or move the cursor.
        if let Some(&on) = self.modes.saved.get(&mode)
            && self.private_mode(mode) != on.into()
        {
            self.set_private_mode(mode, on);
        }
    }

    /// RIS.
    pub(super) fn reset(&mut self) {
        self.keep_before_clearing();
        (self.modes, self.pages) = Default::default();
        self.pending.extend(b"\x1bc");
        self.flush();
    }

    /// DECSTR. As in xterm, it turns autowrap on, and leaves the tab stops and what is reported alone.
    pub(super) fn reset_softly(&mut self) {
        let before = std::mem::take(&mut self.modes);
        self.modes = Modes {
            reports_focus: before.reports_focus,
            line_feed_returns: before.line_feed_returns,
            tab_stops: before.tab_stops,
            idle: before.idle,
            saved: before.saved,
            ..Modes::default()
        };
        self.reset_page();
        self.pending.extend(b"\x1b[m\x1b[?25h\x1b[?1l\x1b>");
    }

    fn enter_alternate_screen(&mut self, mode: u16) {
        self.flush();
        if !self.screen().alternate_screen() {
            self.covered_lines = self.screen().contents();
        }
        self.painting.end();
        if mode == 1049 {
            self.save_cursor();
            self.pages[1] = Page::default();
            self.pending.extend(b"\x1b[?1049h");
        } else {
            let clear = if mode == 1047 { "\x1b[2J" } else { "" };
            self.emit(format_args!("\x1b[?47h{clear}"));
        }
        self.flush();
    }

    fn leave_alternate_screen(&mut self, mode: u16) {
        self.flush();
        self.painting.end();
        // dialog leaves an alternate screen that it is not on. To restore the cursor would put the
        // next lines over its picture.
        if !self.screen().alternate_screen() {
            return;
        }
        self.pending.extend(b"\x1b[?47l");
        self.flush();
        if mode == 1049 {
            self.restore_cursor();
        }
    }
}
