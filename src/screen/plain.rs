//! Output from a pipe as a person would see it: no escape codes, and a progress bar as its last state.

/// How far right a cursor move may go, so that a few bytes can't demand a long line.
const MAX_MOVED_COLUMN: usize = 500;

pub fn clean(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    // Line by line, so that a stray escape in binary data can hide no more than its own line.
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match std::str::from_utf8(line) {
            Ok(line)
                if !line
                    .chars()
                    .any(|c| c.is_control() && c != '\n' && c != '\t') =>
            {
                text.push_str(line)
            }
            _ => {
                let mut drawn = Line::default();
                vte::Parser::new().advance(&mut drawn, String::from_utf8_lossy(line).as_bytes());
                text.extend(drawn.cells);
                text.extend(line.ends_with(b"\n").then_some('\n'));
            }
        }
    }
    text
}

#[derive(Default)]
struct Line {
    cells: Vec<char>,
    column: usize,
}

impl Line {
    fn put(&mut self, c: char) {
        if self.cells.len() <= self.column {
            self.cells.resize(self.column + 1, ' ');
        }
        self.cells[self.column] = c;
        self.column += 1;
    }
}

impl vte::Perform for Line {
    fn print(&mut self, c: char) {
        if !c.is_control() {
            self.put(c);
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.column = 0,
            0x08 => self.column = self.column.saturating_sub(1),
            b'\t' => self.put('\t'),
            // A separator, as in `find -print0`.
            0 => self.put('␀'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, _: &[u8], _: bool, action: char) {
        let first = usize::from(params.iter().flatten().next().copied().unwrap_or(0));
        match (action, first) {
            ('K', 0) => self.cells.truncate(self.column),
            ('K', _) => self.cells.clear(),
            ('G', _) => self.column = first.clamp(1, MAX_MOVED_COLUMN) - 1,
            ('C', _) => {
                self.column = self
                    .column
                    .max((self.column + first.max(1)).min(MAX_MOVED_COLUMN))
            }
            ('D', _) => self.column = self.column.saturating_sub(first.max(1)),
            _ => {}
        }
    }
}
