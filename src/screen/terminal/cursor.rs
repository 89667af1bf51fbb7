//! Where the cursor goes, within the margins, and what is saved with it. Rows and columns count from 0.

use super::Terminal;
use super::modes::Charsets;
use crate::screen::painting::Move;

/// What the ordinary and the alternate screen each have, and vt100 does not tell.
#[derive(Default)]
pub struct Page {
    /// `None` is the whole screen.
    margins: Option<Margins>,
    saved: Option<SavedCursor>,
}

/// The first and the last row that scroll.
#[derive(Clone, Copy, PartialEq)]
struct Margins {
    top: u16,
    bottom: u16,
}

/// vt100 keeps the position, because only it can put the cursor back past the edge.
#[derive(Clone)]
struct SavedCursor {
    /// vt100 has one saved set for both screens.
    attributes: String,
    charsets: Charsets,
    counts_from_margin: bool,
}

impl Page {
    pub fn drop_margins(&mut self) {
        self.margins = None;
    }
}

impl Terminal {
    /// Row and column. The column is past the edge when the next character would wrap.
    pub fn cursor(&mut self) -> (u16, u16) {
        self.flush();
        self.screen().cursor_position()
    }

    /// The cursor as the program addresses it, which in origin mode is from the top margin.
    pub fn addressed_cursor(&mut self) -> (u16, u16) {
        let (row, column) = self.cursor();
        (row.saturating_sub(self.addressable().top), column)
    }

    pub(super) fn address(&mut self, row: u16, column: u16) {
        let Margins { top, bottom } = self.addressable();
        self.go_to(top.saturating_add(row).min(bottom), column);
    }

    fn go_to(&mut self, row: u16, column: u16) {
        self.emit(format_args!(
            "\x1b[{};{}H",
            row + 1,
            column.saturating_add(1)
        ));
    }

    pub(super) fn move_up(&mut self, count: u16) {
        let (row, column) = self.cursor();
        let top = self.margins().top;
        let limit = if row >= top { top } else { 0 };
        self.go_to(row.saturating_sub(count).max(limit), column);
    }

    pub(super) fn move_down(&mut self, count: u16) {
        let (row, column) = self.cursor();
        let bottom = self.margins().bottom;
        let limit = if row <= bottom {
            bottom
        } else {
            self.whole_screen().bottom
        };
        self.go_to(row.saturating_add(count).min(limit), column);
    }

    pub(super) fn reverse_index(&mut self) {
        // On the first row vt100 would scroll, even margins that the cursor is not within.
        if self.cursor().0 == self.margins().top {
            self.pending.extend(b"\x1bM");
        } else {
            self.move_up(1);
        }
    }

    /// Moves left, and from the start of a row to the end of the one above where the modes allow.
    pub(super) fn move_back_over_rows(&mut self, mut count: u16) {
        let (mut row, mut column) = self.cursor();
        let Margins { top, bottom } = self.margins();
        while count > column {
            row = match row.checked_sub(1) {
                _ if self.modes.backs_over_any_row && row == top => bottom,
                Some(above) if self.modes.backs_over_any_row => above,
                Some(above) if row != top && self.screen().row_wrapped(above) => above,
                _ => break,
            };
            count -= column + 1;
            column = self.size().cols - 1;
        }
        self.go_to(row, column.saturating_sub(count));
    }

    /// Carries out `act`, which may take the cursor to another row, and tells the painting.
    pub(super) fn noting_move(&mut self, by: Move, act: impl FnOnce(&mut Self)) {
        let from = self.cursor().0;
        act(self);
        let to = self.cursor().0;
        let is_end_of_clearing = to == 0 && self.printed == self.wiped_at;
        let is_within_line =
            by == Move::Relative && (to..from).all(|row| self.screen().row_wrapped(row));
        if !is_end_of_clearing && !is_within_line && !self.screen().alternate_screen() {
            self.painting.note_move(by, from, to);
        }
    }

    /// Saves the cursor for something that is drawn elsewhere, such as a status line.
    pub(super) fn begin_aside(&mut self) {
        self.painting.save();
        self.save_cursor();
    }

    pub(super) fn end_aside(&mut self) {
        self.painting.restore();
        self.noting_move(Move::Relative, Self::restore_cursor);
    }

    pub(super) fn save_cursor(&mut self) {
        self.pending.extend(b"\x1b7");
        self.flush();
        self.page_mut().saved = Some(SavedCursor {
            attributes: self.screen().attributes_formatted(),
            charsets: self.modes.charsets,
            counts_from_margin: self.modes.counts_from_margin,
        });
    }

    pub(super) fn restore_cursor(&mut self) {
        let saved = self.page().saved.clone();
        match &saved {
            Some(saved) => self.emit(format_args!("\x1b8{}", saved.attributes)),
            None => self.pending.extend(b"\x1b[H\x1b[m"),
        }
        (self.modes.charsets, self.modes.counts_from_margin) = saved
            .map(|saved| (saved.charsets, saved.counts_from_margin))
            .unwrap_or_default();
    }

    pub(super) fn has_saved_cursor(&self) -> bool {
        self.page().saved.is_some()
    }

    /// DECSTBM, with its own numbers: rows count from 1, and 0 is the edge of the screen.
    pub(super) fn set_margins(&mut self, first_row: u16, last_row: u16) {
        let whole = self.whole_screen();
        let top = first_row.saturating_sub(1);
        let bottom = last_row.wrapping_sub(1).min(whole.bottom);
        if top < bottom {
            self.page_mut().margins = Some(Margins { top, bottom }).filter(|new| *new != whole);
            self.emit(format_args!("\x1b[{};{}r", top + 1, bottom + 1));
            self.address(0, 0);
        }
    }

    /// Drops the margins and the saved cursor, and leaves the cursor where it is.
    pub(super) fn reset_page(&mut self) {
        *self.page_mut() = Page::default();
        self.pending.extend(b"\x1b7\x1b[r\x1b8");
    }

    pub(super) fn has_margins(&self) -> bool {
        self.page().margins.is_some()
    }

    pub(super) fn is_within_margins(&mut self) -> bool {
        let Margins { top, bottom } = self.margins();
        (top..=bottom).contains(&self.cursor().0)
    }

    fn margins(&self) -> Margins {
        self.page().margins.unwrap_or(self.whole_screen())
    }

    fn addressable(&self) -> Margins {
        if self.modes.counts_from_margin {
            self.margins()
        } else {
            self.whole_screen()
        }
    }

    fn whole_screen(&self) -> Margins {
        Margins {
            top: 0,
            bottom: self.size().rows - 1,
        }
    }

    /// A change of screen is flushed at once, so this needs no flush.
    fn page(&self) -> &Page {
        &self.pages[usize::from(self.screen().alternate_screen())]
    }

    fn page_mut(&mut self) -> &mut Page {
        &mut self.pages[usize::from(self.screen().alternate_screen())]
    }
}
