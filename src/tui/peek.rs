//! A live view of one session inside perch's own screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier, Style};

use super::input::{PASTE_END, PASTE_START};
use super::text::{self, plain};
use super::theme::Theme;
use crate::protocol::session::Size;
use crate::protocol::text::last_lines;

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

/// Shows the part around the cursor when the screen is larger than the area.
fn draw_screen(
    screen: &vt100::Screen,
    buffer: &mut Buffer,
    area: Rect,
    theme: &Theme,
) -> Option<Position> {
    let (cursor_row, cursor_column) = screen.cursor_position();
    let top = (cursor_row + 1).saturating_sub(area.height);
    let left = (cursor_column + 1).saturating_sub(area.width);

    for Position { x, y } in area.positions() {
        if let Some(cell) = screen.cell(top + y - area.y, left + x - area.x)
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

    let has_cursor = !screen.hide_cursor() && !area.is_empty();
    has_cursor.then(|| Position::new(area.x + cursor_column - left, area.y + cursor_row - top))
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
