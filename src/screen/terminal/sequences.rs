//! What each character, control and escape sequence does.

use unicode_width::UnicodeWidthChar;
use vte::Params;

use super::Terminal;
use crate::screen::painting::Move;

/// What DEC special graphics shows for `_` to `~`.
const LINE_DRAWING: [char; 32] = [
    ' ', '◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺', '⎻', '─',
    '⎼', '⎽', '├', '┤', '┴', '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
];

impl Terminal {
    /// Gives vt100 a sequence that it knows. Each change of colour comes here, so it does no formatting.
    fn pass_on(&mut self, params: &Params, intermediates: &[u8], action: char) {
        let private_count = intermediates
            .iter()
            .take_while(|byte| **byte >= b'<')
            .count();
        let (private, trailing) = intermediates.split_at(private_count);
        self.pending.extend_from_slice(b"\x1b[");
        self.pending.extend_from_slice(private);
        for (index, param) in params.iter().enumerate() {
            for (part, number) in param.iter().enumerate() {
                match (index, part) {
                    (0, 0) => {}
                    (_, 0) => self.pending.push(b';'),
                    _ => self.pending.push(b':'),
                }
                push_decimal(&mut self.pending, *number);
            }
        }
        self.pending.extend_from_slice(trailing);
        self.pending.push(action as u8);
    }

    /// DECALN.
    fn show_alignment_pattern(&mut self) {
        let size = self.size();
        self.keep_before_clearing();
        self.modes.counts_from_margin = false;
        self.set_margins(0, 0);
        self.pending.extend(b"\x1b[m\x1b[2J");
        for row in 1..=size.rows {
            self.emit(format_args!("\x1b[{row}H{}", "E".repeat(size.cols.into())));
        }
        self.pending.extend(b"\x1b[H");
    }
}

fn push_decimal(bytes: &mut Vec<u8>, number: u16) {
    if number >= 10 {
        push_decimal(bytes, number / 10);
    }
    bytes.push(b'0' + (number % 10) as u8);
}

impl vte::Perform for Terminal {
    fn print(&mut self, c: char) {
        self.printed += 1;
        self.effects += 1;
        let c = match c {
            '_'..='~' if self.modes.charsets.draws_lines() => {
                LINE_DRAWING[c as usize - '_' as usize]
            }
            // vt100 drops the replacement character, which would hide that there was a byte.
            '\u{fffd}' => '?',
            // It widens the character before it, and vt100 panics where there is no second column.
            '\u{fe0f}' if self.size().cols == 1 => return,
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
            0x08 if self.modes.wraps_backwards() => self.move_back_over_rows(1),
            b'\t' if self.modes.tab_stops.is_some() => self.tab_forward(1),
            0x08 | b'\t' | b'\r' => self.pending.push(byte),
            b'\n' | 0x0b | 0x0c => {
                if self.painting.has_begun() {
                    let row = self.cursor().0;
                    self.painting.note_line_feed(row);
                }
                self.pending.push(b'\n');
                if self.modes.line_feed_returns {
                    self.pending.push(b'\r');
                }
            }
            0x0e => self.modes.charsets.active = 1,
            0x0f => self.modes.charsets.active = 0,
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignore: bool, byte: u8) {
        self.effects += 1;
        match (intermediates, byte) {
            (b"(", _) => self.modes.charsets.holds_lines[0] = byte == b'0',
            (b")", _) => self.modes.charsets.holds_lines[1] = byte == b'0',
            (b"#", b'8') => self.show_alignment_pattern(),
            (b"", b'D') => self.pending.push(b'\n'),
            (b"", b'E') => self.pending.extend(b"\r\n"),
            (b"", b'H') => self.set_tab_stop(),
            (b"", b'M') => self.noting_move(Move::Relative, Self::reverse_index),
            // DECID, the older way to ask for the device attributes.
            (b"", b'Z') => _ = self.answer_csi(b"", 'c', 0),
            (b"", b'c') => self.reset(),
            (b"", b'7') => self.begin_aside(),
            (b"", b'8') => self.end_aside(),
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
        let numbers = || params.iter().filter_map(|param| param.first().copied());
        let first = numbers().next().unwrap_or(0);
        let second = || numbers().nth(1).unwrap_or(0);
        let count = first.max(1);
        if ignore || self.answer_csi(intermediates, action, first) {
            return;
        }
        match (intermediates, action) {
            (b"", 'h' | 'l') => numbers().for_each(|mode| self.set_ansi_mode(mode, action == 'h')),
            (b"?", 'h' | 'l') => {
                numbers().for_each(|mode| self.set_private_mode(mode, action == 'h'))
            }
            (b"?", 's') => numbers().for_each(|mode| self.save_private_mode(mode)),
            (b"?", 'r') => numbers().for_each(|mode| self.restore_private_mode(mode)),
            (b"!", 'p') => self.reset_softly(),
            (b"", 's') => self.begin_aside(),
            (b"", 'u') => self.end_aside(),
            (b"", 'r') => self.set_margins(first, second()),
            (b"", 'A' | 'F') => {
                self.noting_move(Move::Relative, |terminal| terminal.move_up(count));
                if action == 'F' {
                    self.pending.push(b'\r');
                }
            }
            (b"", 'B' | 'E') => {
                self.move_down(count);
                if action == 'E' {
                    self.pending.push(b'\r');
                }
            }
            (b"", 'D') if self.modes.wraps_backwards() => self.move_back_over_rows(count),
            (b"", 'H' | 'f') => self.noting_move(Move::Absolute, |terminal| {
                terminal.address(count - 1, second().saturating_sub(1))
            }),
            (b"", 'd') => self.noting_move(Move::Absolute, |terminal| {
                let column = terminal.cursor().1;
                terminal.address(count - 1, column)
            }),
            (b"", 'e') => {
                let (row, column) = self.addressed_cursor();
                self.address(row.saturating_add(count), column);
            }
            (b"", 'a') => self.emit(format_args!("\x1b[{count}C")),
            (b"", 'I') => self.tab_forward(count),
            (b"", 'Z') => self.tab_back(count),
            (b"", 'g') if first == 0 => self.clear_tab_stop(),
            (b"", 'g') if first == 3 => self.clear_tab_stops(),
            (b"", 'L' | 'M') => {
                if self.is_within_margins() {
                    self.pass_on(params, intermediates, action);
                    self.pending.push(b'\r');
                }
            }
            (b"", 'J') => {
                if first == 2 || (first == 0 && self.cursor() == (0, 0)) {
                    self.keep_before_clearing();
                }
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
