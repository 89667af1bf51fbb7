//! Emulation is slower than a PTY, so plain lines that are certain to scroll away skip it.

use memchr::{memchr_iter, memrchr_iter};

use super::Emulator;

const BLOCK_BYTES: usize = 32;

impl Emulator {
    pub(super) fn feed_skipping_floods(&mut self, mut bytes: &[u8]) {
        let rows = usize::from(self.size().rows);
        let mut searched = 0;
        while rows > 1 && searched < bytes.len() {
            let end = searched + plain_length(&bytes[searched..]);
            let run = &bytes[searched..end];
            // The last screenful draws the screen.
            match memrchr_iter(b'\n', run).nth(rows) {
                Some(last) => {
                    self.emulate(&bytes[..searched]);
                    self.skip_once_sure(&run[..=last]);
                    self.emulate(&run[last + 1..]);
                    bytes = &bytes[end..];
                    searched = 0;
                }
                None => searched = end + 1,
            }
        }
        self.emulate(bytes);
    }

    /// Emulates lines until the cursor is on a blank last row, which takes at most a screenful.
    fn skip_once_sure(&mut self, lines: &[u8]) {
        let rows = self.size().rows;
        let printed = self.terminal.printed;
        let mut start = 0;
        for end in memchr_iter(b'\n', lines).take(usize::from(rows) + 1) {
            self.emulate(&lines[start..=end]);
            start = end + 1;
            // The parser prints only outside an escape sequence, and plain text starts none.
            if self.terminal.printed > printed
                && self.terminal.scrolls_plainly()
                && self.terminal.cursor() == (rows - 1, 0)
                && self.cursor_line().is_empty()
            {
                return self.skip(&lines[start..]);
            }
        }
        self.emulate(&lines[start..]);
    }

    fn skip(&mut self, lines: &[u8]) {
        self.emulate(format!("\x1b[{}S\x1b[H", self.size().rows - 1).as_bytes());
        self.terminal.painting.end();
        let history = self.terminal.history();
        let mut start = 0;
        for end in memchr_iter(b'\r', lines).chain([lines.len()]) {
            history.push(&lines[start..end]);
            start = end + 1;
        }
    }
}

/// How much of the start is printable ASCII and whole line endings.
fn plain_length(bytes: &[u8]) -> usize {
    let is_plain = |before: u8, byte: u8, after: u8| {
        (b' '..=b'~').contains(&byte)
            | (byte == b'\r') & (after == b'\n')
            | (byte == b'\n') & (before == b'\r')
    };
    let is_plain_at = |index: usize| {
        let neighbour = |index: usize| bytes.get(index).copied().unwrap_or(0);
        bytes.get(index).is_some_and(|byte| {
            is_plain(
                neighbour(index.wrapping_sub(1)),
                *byte,
                neighbour(index + 1),
            )
        })
    };
    let mut length = usize::from(is_plain_at(0));
    // With no branch inside a block, the compiler tests all of its bytes at once.
    while let Some(block) = length
        .checked_sub(1)
        .and_then(|start| bytes[start..].first_chunk::<{ BLOCK_BYTES + 2 }>())
        && (0..BLOCK_BYTES).fold(true, |all, index| {
            all & is_plain(block[index], block[index + 1], block[index + 2])
        })
    {
        length += BLOCK_BYTES;
    }
    while is_plain_at(length) {
        length += 1;
    }
    length
}
