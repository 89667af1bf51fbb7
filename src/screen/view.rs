//! The screen as frames for a person's terminal.

use vt100::{Cell, Screen};

use super::Emulator;
use super::terminal::Terminal;

/// What one attached terminal shows now.
///
/// Frames are drawn from cells and modes, so nothing that a program wrote reaches the terminal as
/// an escape code, and a slow viewer simply gets fewer of them.
#[derive(Default)]
pub struct Viewer {
    shown: Option<Screen>,
    /// The terminal's counts when `shown` was taken.
    printed: u64,
    effects: u64,
    reports_focus: bool,
}

impl Viewer {
    /// `send` gets what has changed, if anything has, before the slower work of remembering it.
    pub fn update(&mut self, emulator: &Emulator, send: impl FnOnce(String)) {
        let screen = emulator.terminal.screen();
        let mut frame = match &self.shown {
            Some(shown) if shown.size() == screen.size() => self
                .echo(shown, &emulator.terminal)
                .unwrap_or_else(|| difference(shown, screen)),
            _ => screen.state_formatted(),
        };
        let reports_focus = emulator.terminal.modes.reports_focus;
        if std::mem::replace(&mut self.reports_focus, reports_focus) != reports_focus {
            frame += if reports_focus {
                "\x1b[?1004h"
            } else {
                "\x1b[?1004l"
            };
        }
        if !frame.is_empty() {
            send(frame);
        }
        self.shown = Some(screen.clone());
        self.printed = emulator.terminal.printed;
        self.effects = emulator.terminal.effects;
    }

    /// The frame when all that happened is a little ASCII within one row, as when a key is echoed.
    /// Comparing every cell would take a quarter of the time until the person sees it.
    fn echo(&self, shown: &Screen, terminal: &Terminal) -> Option<String> {
        let count = terminal.printed.checked_sub(self.printed)?;
        let (row, start) = shown.cursor_position();
        let screen = terminal.screen();
        let end = start.checked_add(count.try_into().ok()?)?;
        let is_only_printing = terminal.effects == self.effects + count && !terminal.modes.inserts;
        if !is_only_printing
            || screen.cursor_position() != (row, end)
            || end >= terminal.size().cols
        {
            return None;
        }
        let narrow = |cell: &&Cell| !cell.is_wide() && !cell.is_wide_continuation();
        (start..end)
            .map(|column| {
                shown.cell(row, column).filter(narrow)?;
                Some(screen.cell(row, column)?.contents()).filter(|text| text.len() == 1)
            })
            .collect()
    }

    /// After the terminal was resized, and so may show anything.
    pub fn forget(&mut self) {
        self.shown = None;
    }
}

/// When vt100 changes the end of a wrapped row, it can blank the unchanged start of the next one, so
/// those rows are drawn again.
fn difference(shown: &Screen, screen: &Screen) -> String {
    let mut frame = screen.state_diff(shown);
    let rows = screen.size().0.get();
    let last_column = screen.size().1.get() - 1;
    let has_changed = |row, column| screen.cell(row, column) != shown.cell(row, column);
    let is_at_risk = |row: u16| {
        row.checked_sub(1).is_some_and(|above| {
            screen.row_wrapped(above)
                && (last_column.saturating_sub(1)..=last_column)
                    .any(|column| has_changed(above, column))
                && !has_changed(row, 0)
        })
    };
    if (0..rows).any(is_at_risk) {
        for (row, text) in (0..).zip(screen.rows_formatted(0, last_column)) {
            if is_at_risk(row) {
                frame += &format!("\x1b[{}H\x1b[m{text}", row + 1);
            }
        }
        frame += "\x1b[m";
        frame += &screen.cursor_state_formatted();
        frame += &screen.attributes_formatted();
    }
    frame
}
