//! Emulation is slower than a PTY, so simple lines that are certain to scroll away skip it.

use memchr::{memchr, memrchr_iter};

use super::{Emulator, simple_lines};

/// Whole simple lines, as the program wrote them and as the history is to have them.
#[derive(Clone, Copy)]
struct Lines<'a> {
    bytes: &'a [u8],
    text: &'a [u8],
}

impl<'a> Lines<'a> {
    /// The first line's bytes, and the other lines.
    fn split_first(self) -> Option<(&'a [u8], Self)> {
        let (first, bytes) = self.bytes.split_at(memchr(b'\n', self.bytes)? + 1);
        let text = &self.text[memchr(b'\n', self.text)? + 1..];
        Some((first, Self { bytes, text }))
    }

    /// `None` if that leaves no line.
    fn without_last(self, count: usize) -> Option<Self> {
        let cut = |lines: &'a [u8]| Some(&lines[..=memrchr_iter(b'\n', lines).nth(count)?]);
        Some(Self {
            bytes: cut(self.bytes)?,
            text: cut(self.text)?,
        })
    }

    fn last_printed(self) -> Option<char> {
        let end = self.text.iter().rposition(|byte| *byte != b'\n')?;
        let last = &self.text[end.saturating_sub(3)..=end];
        last.utf8_chunks().last()?.valid().chars().next_back()
    }
}

impl Emulator {
    pub(super) fn feed_skipping_floods(&mut self, bytes: &[u8]) {
        let size = self.size();
        if size.rows == 1 {
            return self.emulate(bytes);
        }
        let mut text = std::mem::take(&mut self.flood_text);
        let (mut fed, mut start) = (0, 0);
        loop {
            text.clear();
            let end = start + simple_lines::read(&bytes[start..], size.cols.into(), &mut text);
            let lines = Lines {
                bytes: &bytes[start..end],
                text: &text,
            };
            // The last screenful draws the screen.
            if let Some(scrolling) = lines.without_last(size.rows.into()) {
                self.emulate(&bytes[fed..start]);
                self.skip_once_sure(scrolling);
                fed = start + scrolling.bytes.len();
            }
            match memchr(b'\n', &bytes[end..]) {
                Some(length) => start = end + length + 1,
                None => break,
            }
        }
        self.flood_text = text;
        self.emulate(&bytes[fed..]);
    }

    /// Emulates lines until the cursor is on a blank last row, which takes at most a screenful.
    fn skip_once_sure(&mut self, mut lines: Lines) {
        let rows = self.size().rows;
        let printed = self.terminal.printed;
        for _ in 0..=rows {
            let Some((first, others)) = lines.split_first() else {
                break;
            };
            self.emulate(first);
            lines = others;
            // The parser prints only outside an escape sequence, and a simple line leaves none open.
            if self.terminal.printed > printed
                && self.terminal.scrolls_plainly()
                && self.terminal.cursor() == (rows - 1, 0)
                && self.cursor_line().is_empty()
            {
                return self.skip(lines);
            }
        }
        self.emulate(lines.bytes);
    }

    fn skip(&mut self, lines: Lines) {
        self.terminal.scroll_away(lines.last_printed());
        self.terminal.history().push(lines.text);
        self.emulate(&simple_lines::style_after(lines.bytes));
    }
}
