//! Collects the rows that scroll off the screen, as plain text.

use std::fmt;

use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

#[derive(Default)]
pub struct History {
    text: Vec<u8>,
    formatted: String,
}

impl History {
    pub fn push(&mut self, text: &[u8]) {
        self.text.extend_from_slice(text);
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.text)
    }
}

impl vt100::Callbacks for History {
    fn on_scroll(&mut self, row: RowContents<'_>, alternate: bool) {
        if alternate {
            return;
        }
        let mut state = BasicFormattedCaptureState::new();
        self.formatted.clear();
        let _ = row.write_formatted_basic(&mut self.formatted, &mut state);
        for part in basic_formatted_to_plain(&self.formatted) {
            self.text.extend_from_slice(part.as_bytes());
        }
        // Whether a row ended its line shows only in how the next one would begin.
        let mut next = StartsWithNewline(false);
        let _ = row.write_formatted_basic(&mut next, &mut state);
        if next.0 {
            self.text.push(b'\n');
        }
    }
}

struct StartsWithNewline(bool);

impl fmt::Write for StartsWithNewline {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = text.starts_with('\n');
        Err(fmt::Error)
    }
}
