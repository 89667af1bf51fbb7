//! Answers to a program's questions about its terminal. They never go to a real one.

use vt100::{MouseProtocolEncoding, MouseProtocolMode};

use super::terminal::Terminal;

impl Terminal {
    /// Whether the sequence was a query.
    pub(super) fn answer_csi(&mut self, intermediates: &[u8], action: char, first: u16) -> bool {
        let size = self.size();
        let reply = match (intermediates, action, first) {
            // A VT220 with colour.
            (b"", 'c', 0) => "\x1b[?62;22c".to_owned(),
            (b">", 'c', 0) => "\x1b[>1;10;0c".to_owned(),
            (b">", 'q', 0) => format!("\x1bP>|perch {}\x1b\\", env!("CARGO_PKG_VERSION")),
            (b"", 'n', 5) => "\x1b[0n".to_owned(),
            (b"" | b"?", 'n', 6) => {
                let (row, column) = self.cursor();
                let private = if intermediates.is_empty() { "" } else { "?" };
                format!("\x1b[{private}{};{}R", row + 1, size.cols.min(column + 1))
            }
            (b"", 't', 18) => format!("\x1b[8;{};{}t", size.rows, size.cols),
            (b"?$", 'p', mode) => {
                let state = self
                    .private_mode(mode)
                    .map_or(0, |on| if on { 1 } else { 2 });
                format!("\x1b[?{mode};{state}$y")
            }
            _ => return false,
        };
        self.replies.extend(reply.as_bytes());
        true
    }

    pub(super) fn answer_osc(&mut self, params: &[&[u8]], bell_terminated: bool) {
        // Light on dark, whoever is attached, so that a program's choice stays right for the next.
        let (number, colour) = match params {
            [b"10", b"?"] => (10, "e5e5/e5e5/e5e5"),
            [b"11", b"?"] => (11, "0000/0000/0000"),
            [b"12", b"?"] => (12, "e5e5/e5e5/e5e5"),
            _ => return,
        };
        let end = if bell_terminated { "\x07" } else { "\x1b\\" };
        self.replies
            .extend(format!("\x1b]{number};rgb:{colour}{end}").as_bytes());
    }

    fn private_mode(&mut self, mode: u16) -> Option<bool> {
        self.flush();
        let screen = self.screen();
        Some(match mode {
            1 => screen.application_cursor(),
            7 => !self.modes.no_autowrap,
            25 => !screen.hide_cursor(),
            47 | 1047 | 1049 => screen.alternate_screen(),
            1000 => screen.mouse_protocol_mode() == MouseProtocolMode::PressRelease,
            1002 => screen.mouse_protocol_mode() == MouseProtocolMode::ButtonMotion,
            1003 => screen.mouse_protocol_mode() == MouseProtocolMode::AnyMotion,
            1004 => self.modes.reports_focus,
            1006 => screen.mouse_protocol_encoding() == MouseProtocolEncoding::Sgr,
            2004 => screen.bracketed_paste(),
            _ => return None,
        })
    }
}
