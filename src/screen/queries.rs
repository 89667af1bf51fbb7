//! Answers to a program's questions about its terminal. They never go to a real one.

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
                let (row, column) = self.addressed_cursor();
                let private = if intermediates.is_empty() { "" } else { "?" };
                format!("\x1b[{private}{};{}R", row + 1, size.cols.min(column + 1))
            }
            (b"", 't', 18) => format!("\x1b[8;{};{}t", size.rows, size.cols),
            (b"", 't', 19) => format!("\x1b[9;{};{}t", size.rows, size.cols),
            // No printer, no keys to define, and a keyboard of unknown language.
            (b"?", 'n', 15) => "\x1b[?13n".to_owned(),
            (b"?", 'n', 25) => "\x1b[?21n".to_owned(),
            (b"?", 'n', 26) => "\x1b[?27;0n".to_owned(),
            (b"$", 'p', mode) => format!("\x1b[{mode};{}$y", self.ansi_mode(mode) as u8),
            (b"?$", 'p', mode) => format!("\x1b[?{mode};{}$y", self.private_mode(mode) as u8),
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
}
