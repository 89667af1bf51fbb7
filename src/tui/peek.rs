//! A live view of one session inside perch's own screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier, Style};

use super::input::{PASTE_END, PASTE_START};
use super::text::{self, plain};
use super::theme::Theme;
use crate::protocol::session::Size;

#[derive(Default)]
pub struct Peek {
    /// Rebuilt from a PTY's frames.
    screen: Option<vt100::Parser>,
    /// The end of a pipe's output.
    pub tail: String,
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

    /// A paste as the program asked for it: in brackets, or bare.
    pub fn paste(&self, text: &str) -> Vec<u8> {
        let bytes = text.replace('\n', "\r").into_bytes();
        if self
            .screen
            .as_ref()
            .is_some_and(|parser| parser.screen().bracketed_paste())
        {
            [PASTE_START, &bytes, PASTE_END].concat()
        } else {
            bytes
        }
    }

    pub fn adapt_keys(&self, keys: &mut [u8]) {
        self.screen
            .iter()
            .for_each(|parser| crate::screen::adapt_cursor_keys(parser.screen(), keys));
    }

    /// Shows the part around the cursor when the screen is larger. Gives the cursor's place.
    pub fn draw(&self, buffer: &mut Buffer, area: Rect, theme: &Theme) -> Option<Position> {
        let Some(screen) = self.screen.as_ref().map(vt100::Parser::screen) else {
            let lines = crate::protocol::text::last_lines(&self.tail, area.height.into()).lines();
            lines
                .zip(area.rows())
                .for_each(|(line, row)| _ = text::draw(buffer, row, &[plain(line)]));
            return None;
        };
        let (cursor_row, cursor_column) = screen.cursor_position();
        let (top, left) = (
            (cursor_row + 1).saturating_sub(area.height),
            (cursor_column + 1).saturating_sub(area.width),
        );
        for place in area.positions() {
            let Some(cell) = screen.cell(top + place.y - area.y, left + place.x - area.x) else {
                continue;
            };
            let colour = |colour| match colour {
                vt100::Color::Idx(index) if theme.has_colour => Color::Indexed(index),
                vt100::Color::Rgb(red, green, blue) if theme.has_colour => {
                    Color::Rgb(red, green, blue)
                }
                _ => Color::Reset,
            };
            let looks = [
                (cell.bold(), Modifier::BOLD),
                (cell.dim(), Modifier::DIM),
                (cell.italic(), Modifier::ITALIC),
                (cell.underline(), Modifier::UNDERLINED),
                (cell.inverse(), Modifier::REVERSED),
            ];
            let style = looks
                .into_iter()
                .filter(|(is_on, _)| *is_on)
                .fold(Style::new(), |style, (_, look)| style.add_modifier(look));
            let style = style.fg(colour(cell.fgcolor())).bg(colour(cell.bgcolor()));
            if !cell.is_wide_continuation() {
                buffer.set_stringn(
                    place.x,
                    place.y,
                    if cell.has_contents() {
                        cell.contents()
                    } else {
                        " "
                    },
                    (area.right() - place.x).into(),
                    style,
                );
            }
        }
        (!screen.hide_cursor() && !area.is_empty())
            .then(|| Position::new(area.x + cursor_column - left, area.y + cursor_row - top))
    }
}
