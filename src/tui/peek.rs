//! A live view of one session inside perch's own screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier, Style};

use super::input::{PASTE_END, PASTE_START};
use super::text::{self, plain};
use super::theme::Theme;
use crate::protocol::session::Size;
use crate::protocol::text::last_lines;

/// vim has a status line, and a command line under it.
const STATUS_ROWS: usize = 2;

#[derive(Default)]
pub struct Peek {
    /// Rebuilt from a PTY's frames.
    screen: Option<vt100::Parser>,
    /// The end of a pipe's output.
    tail: String,
}

impl Peek {
    pub fn take_frame(&mut self, frame: &str, size: Size) {
        // The first frame after a change of size is a whole one.
        let (rows, cols) = crate::screen::dimensions(size);
        self.screen
            .take_if(|parser| parser.screen().size() != (rows, cols));
        self.screen
            .get_or_insert_with(|| vt100::Parser::new(rows, cols, 0))
            .process(frame.as_bytes());
    }

    pub fn set_tail(&mut self, tail: String) {
        self.tail = tail;
    }

    /// A paste as the program asked for it: in brackets, or bare.
    pub fn paste(&self, text: &str) -> Vec<u8> {
        let bytes = text.replace('\n', "\r").into_bytes();
        if self.screen().is_some_and(vt100::Screen::bracketed_paste) {
            [PASTE_START, &bytes, PASTE_END].concat()
        } else {
            bytes
        }
    }

    pub fn adapt_keys(&self, keys: &mut [u8]) {
        if let Some(screen) = self.screen() {
            crate::screen::adapt_cursor_keys(screen, keys);
        }
    }

    fn screen(&self) -> Option<&vt100::Screen> {
        self.screen.as_ref().map(vt100::Parser::screen)
    }

    /// Gives the cursor's place.
    pub fn draw(&self, buffer: &mut Buffer, area: Rect, theme: &Theme) -> Option<Position> {
        if let Some(screen) = self.screen() {
            return draw_screen(screen, buffer, area, theme);
        }
        let tail = last_lines(&self.tail, area.height.into());
        for (line, row) in tail.lines().zip(area.rows()) {
            text::draw(buffer, row, &[plain(line)]);
        }
        None
    }
}

/// A screen that is larger than the area keeps its cursor and its last rows, which have the status.
fn draw_screen(
    screen: &vt100::Screen,
    buffer: &mut Buffer,
    area: Rect,
    theme: &Theme,
) -> Option<Position> {
    let (cursor_row, cursor_column) = screen.cursor_position();
    let texts = Vec::from_iter(screen.rows(0, screen.size().1.get()));
    let rows = rows_to_show(&texts, cursor_row.into(), area.height.into());
    let first_status = rows.len().saturating_sub(STATUS_ROWS);

    let mut cursor = None;
    for (index, (row, line)) in rows.into_iter().zip(area.rows()).enumerate() {
        let row = row as u16;
        let left = if index >= first_status && row != cursor_row {
            0
        } else {
            (cursor_column + 1).saturating_sub(area.width)
        };
        for Position { x, y } in line.positions() {
            if let Some(cell) = screen.cell(row, left + x - area.x)
                && !cell.is_wide_continuation()
            {
                let symbol = if cell.has_contents() {
                    cell.contents()
                } else {
                    " "
                };
                let room = usize::from(area.right() - x);
                buffer.set_stringn(x, y, symbol, room, style_of(cell, theme));
            }
        }
        if row == cursor_row && !area.is_empty() {
            cursor = Some(Position::new(area.x + cursor_column - left, line.y));
        }
    }
    cursor.filter(|_| !screen.hide_cursor())
}

/// At most `height` of a screen's rows, in their order.
fn rows_to_show(texts: &[String], cursor: usize, height: usize) -> Vec<usize> {
    let is_filler = |row: usize| row != cursor && ["", "~"].contains(&texts[row].trim());
    let last = (0..texts.len()).rfind(|row| !is_filler(*row));
    let is_status = |row: usize| last.is_some_and(|last| row <= last && row + STATUS_ROWS > last);

    // The empty rows at the end of the text go first, then the text below the cursor, then the top.
    let text_end = (0..texts.len()).rfind(|row| !is_filler(*row) && !is_status(*row));
    let mut rows = Vec::from_iter(0..texts.len());
    rows.sort_by_key(|&row| match row {
        _ if row == cursor => (0, 0),
        _ if is_filler(row) && text_end.is_none_or(|end| row > end) => (4, row),
        _ if is_status(row) => (1, texts.len() - row),
        _ if row < cursor => (2, cursor - row),
        _ => (3, row),
    });
    rows.truncate(height);
    rows.sort();
    rows
}

fn style_of(cell: &vt100::Cell, theme: &Theme) -> Style {
    let mut looks = Modifier::empty();
    looks.set(Modifier::BOLD, cell.bold());
    looks.set(Modifier::DIM, cell.dim());
    looks.set(Modifier::ITALIC, cell.italic());
    looks.set(Modifier::UNDERLINED, cell.underline());
    looks.set(Modifier::REVERSED, cell.inverse());

    let colour = |colour| match colour {
        vt100::Color::Idx(index) if theme.has_colour => Color::Indexed(index),
        vt100::Color::Rgb(red, green, blue) if theme.has_colour => Color::Rgb(red, green, blue),
        _ => Color::Reset,
    };
    Style::new()
        .add_modifier(looks)
        .fg(colour(cell.fgcolor()))
        .bg(colour(cell.bgcolor()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cropped_screen_keeps_its_cursor_and_its_status() {
        // One letter is one row.
        let cases = [
            ("abcdefST", 0, 4, "abST"),
            ("abcdefST", 4, 4, "deST"),
            ("ab~~~~ST", 7, 4, "abST"),
            ("ab~~~~~S", 0, 4, "ab~S"),
            ("abc     ", 2, 2, "bc"),
            ("abcdefST", 3, 1, "d"),
            ("a c  ", 0, 9, "a c  "),
        ];
        for (screen, cursor, height, expected) in cases {
            let texts = Vec::from_iter(screen.chars().map(String::from));
            let rows = rows_to_show(&texts, cursor, height);
            let shown = String::from_iter(rows.into_iter().map(|row| texts[row].as_str()));
            assert_eq!(shown, expected, "{screen} {cursor}");
        }
    }
}
