//! Emulation is slower than a PTY, so plain lines that are certain to scroll away skip it.

use memchr::{memchr_iter, memrchr_iter};

use super::Emulator;

impl Emulator {
    pub(super) fn feed_skipping_floods(&mut self, mut bytes: &[u8]) {
        let rows = usize::from(self.size().rows);
        let mut searched = 0;
        while rows > 1 && searched < bytes.len() {
            let end = searched + plain_length(&bytes[searched..]);
            let run = &bytes[searched..end];
            // One screenful settles the cursor on a blank last row, and another redraws the screen.
            let first = memchr_iter(b'\n', run).nth(rows - 1);
            match first.zip(memrchr_iter(b'\n', run).nth(rows)) {
                Some((first, last)) if first < last => {
                    self.emulate(&bytes[..searched]);
                    self.skip_if_sure(&run[..=first], &run[first + 1..=last]);
                    self.emulate(&run[last + 1..]);
                    (bytes, searched) = (&bytes[end..], 0);
                }
                _ => searched = end + 1,
            }
        }
        self.emulate(bytes);
    }

    fn skip_if_sure(&mut self, lead_in: &[u8], lines: &[u8]) {
        let printed = self.terminal.printed;
        self.emulate(lead_in);
        // The parser prints only outside an escape sequence, and plain text starts none.
        if self.terminal.printed == printed || !self.terminal.scrolls_plainly() {
            return self.emulate(lines);
        }
        self.emulate(format!("\x1b[{}S\x1b[H", self.size().rows - 1).as_bytes());
        let text: Vec<u8> = lines.iter().copied().filter(|byte| *byte != b'\r').collect();
        self.terminal.history().push(&text);
    }
}

/// How much of the start is printable ASCII and whole line endings.
fn plain_length(bytes: &[u8]) -> usize {
    let mut length = 0;
    loop {
        length += match bytes[length..] {
            [b' '..=b'~', ..] => 1,
            [b'\r', b'\n', ..] => 2,
            _ => return length,
        };
    }
}
