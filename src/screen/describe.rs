//! A screen, as the model reads it.

use super::highlight;
use super::terminal::Terminal;
use crate::protocol::session::FullScreen;

const MAX_HIGHLIGHTED_ROWS: usize = 12;

pub fn describe(terminal: &Terminal) -> FullScreen {
    let screen = terminal.screen();
    let size = terminal.size();
    let rows: Vec<String> = screen
        .rows(0, size.cols)
        .map(|row| row.trim_end().to_owned())
        .collect();
    let (row, column) = screen.cursor_position();
    let mut highlighted = highlight::by_ground(screen);
    if let Some(rows) = terminal
        .painting
        .redrawn_rows()
        .filter(|_| highlighted.is_empty())
    {
        highlighted = highlight::by_ink(screen, rows);
    }
    // Buttons and the newest lines are at the bottom.
    if highlighted.len() > MAX_HIGHLIGHTED_ROWS {
        highlighted.drain(MAX_HIGHLIGHTED_ROWS / 2..highlighted.len() - MAX_HIGHLIGHTED_ROWS / 2);
    }
    FullScreen {
        text: rows.join("\n").trim_end().to_owned(),
        size,
        cursor: (!screen.hide_cursor()).then_some((row + 1, size.cols.min(column + 1))),
        highlighted,
    }
}
