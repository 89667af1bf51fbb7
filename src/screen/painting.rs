//! Whether a program paints the ordinary screen, or only prints lines on it.

use std::ops::RangeInclusive;

use vt100::Screen;

use super::highlight;

/// How the terminal hands input to the program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Lines,
    Keys,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    /// Up from where the cursor was, as menus, line editors and progress bars all do.
    Relative,
    /// To a row by its number, which only a program that owns the screen can do.
    Absolute,
}

/// The rows that a program has gone back over.
#[derive(Clone, Copy)]
struct Canvas {
    by: Move,
    top: u16,
    bottom: u16,
}

#[derive(Default)]
pub struct Painting {
    canvas: Option<Canvas>,
    /// A status line is drawn between saving and restoring the cursor, and leaves the rest as it was.
    saved: Option<Canvas>,
}

impl Painting {
    pub fn has_begun(&self) -> bool {
        self.canvas.is_some()
    }

    pub fn end(&mut self) {
        self.canvas = None;
    }

    pub fn note_move(&mut self, by: Move, from: u16, to: u16) {
        if to == from || (by == Move::Relative && to > from) {
            return;
        }
        let canvas = self.canvas.get_or_insert(Canvas {
            by,
            top: to,
            bottom: to,
        });
        canvas.top = canvas.top.min(from.min(to));
        canvas.bottom = canvas.bottom.max(from.max(to));
        if by == Move::Absolute {
            canvas.by = by;
        }
    }

    /// Lines flow again once they go on below what was painted.
    pub fn note_line_feed(&mut self, from: u16) {
        self.canvas.take_if(|canvas| from >= canvas.bottom);
    }

    pub fn save(&mut self) {
        self.saved = self.canvas;
    }

    pub fn restore(&mut self) {
        self.canvas = self.saved;
    }

    /// The rows of a menu that is drawn again in place.
    pub fn redrawn_rows(&self) -> Option<RangeInclusive<u16>> {
        self.canvas
            .filter(|canvas| canvas.by == Move::Relative)
            .map(|canvas| canvas.top..=canvas.bottom)
    }

    /// A progress bar takes no keys, and a shell or a REPL shows its cursor after a prompt, at the end.
    pub fn is_shown_on(&self, screen: &Screen, reading: Reading) -> bool {
        let by = self.canvas.map(|canvas| canvas.by);
        if by == Some(Move::Absolute) || reading == Reading::Lines {
            return by == Some(Move::Absolute);
        }
        let cursor_row = screen.cursor_position().0;
        let has_text =
            |row: u16| highlight::cells(screen, row).any(|cell| !cell.contents().trim().is_empty());
        let is_at_prompt = !screen.hide_cursor() && has_text(cursor_row);
        let has_text_below = || {
            let next_line = (cursor_row..)
                .find(|row| !screen.row_wrapped(*row))
                .unwrap_or(cursor_row)
                + 1;
            let rows_below = (next_line..screen.size().0.get())
                .filter(|row| has_text(*row))
                .count();
            // A REPL may preview its answer in the row below its prompt.
            rows_below > usize::from(is_at_prompt)
        };
        let has_highlight = || !highlight::by_ground(screen).is_empty();
        match self.redrawn_rows() {
            _ if has_text_below() => true,
            Some(rows) => {
                !is_at_prompt
                    || highlight::by_ground(screen)
                        .iter()
                        .any(|(row, _)| rows.contains(&(row - 1)))
            }
            None => !is_at_prompt && has_highlight(),
        }
    }
}
