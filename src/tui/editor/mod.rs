//! A piece of text being edited, with Emacs's motions. It moves and deletes by whole graphemes.
//!
//! A key reads and copies only the text near the cursor, and whatever it cuts or puts back.

mod pieces;
mod wrap;

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use unicode_segmentation::UnicodeSegmentation;

use super::keymap::Stroke;
use super::text;
use crate::config::Action;
use pieces::Pieces;
use wrap::{Wrapped, shown_width};

pub const MAX_DRAFT_BYTES: usize = 2 << 20;
const MAX_UNDO_STEPS: usize = 200;
/// A word or a grapheme that is longer than this counts as several.
const REACH_BYTES: usize = 4096;

#[derive(Default)]
pub struct Editor {
    text: Pieces,
    cursor: usize,
    cut: String,
    undo: Vec<Change>,
    edits: u64,
    /// As it was last drawn.
    width: usize,
    first_shown: usize,
}

struct Change {
    written: Range<usize>,
    replaced: String,
}

/// Differs after any edit or move.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Version {
    edits: u64,
    cursor: usize,
}

impl Editor {
    /// This copies all of it, so it is not for every key.
    pub fn text(&self) -> String {
        self.text.slice(0..self.len())
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn version(&self) -> Version {
        Version {
            edits: self.edits,
            cursor: self.cursor,
        }
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        self.text.slice(0..prefix.len()) == prefix
    }

    pub fn line_count(&self) -> usize {
        let last_line = self.text.line_around(self.len());
        self.text.newlines() + usize::from(!last_line.is_empty())
    }

    /// How many rows it takes at this width, counting no further than `limit`.
    pub fn row_count(&self, width: usize, limit: usize) -> usize {
        let text = &self.text;
        Wrapped { text, width }.rows_from(0).take(limit).count()
    }

    /// What stands between the last white space and the cursor, and where. `None` if it is very long.
    pub fn word_before_cursor(&self) -> Option<(Range<usize>, String)> {
        let before = self.near_before();
        let word = match before.rsplit_once(char::is_whitespace) {
            Some((_, word)) => word,
            None if before.len() == self.cursor => &before,
            None => return None,
        };
        Some((self.cursor - word.len()..self.cursor, word.to_owned()))
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.len(), text);
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    pub fn go_to_end(&mut self) {
        self.cursor = self.len();
    }

    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let replaced = self.text.slice(range.clone());
        if replaced != new {
            self.remember(range.start, new, replaced);
        }
        self.write(range, new);
    }

    fn write(&mut self, range: Range<usize>, new: &str) {
        self.cursor = range.start + new.len();
        self.text.replace(range, new);
        self.edits += 1;
    }

    /// The letters of a word are one step.
    fn remember(&mut self, start: usize, new: &str, replaced: String) {
        let written = start..start + new.len();
        let is_letter = replaced.is_empty() && new.parse().is_ok_and(|c: char| !c.is_whitespace());
        match self.undo.last_mut() {
            Some(last) if is_letter && last.replaced.is_empty() && last.written.end == start => {
                last.written.end = written.end;
            }
            _ => self.undo.push(Change { written, replaced }),
        }
        if self.undo.len() > MAX_UNDO_STEPS {
            self.undo.remove(0);
        }
    }

    /// For a field of one line, where a pasted line break is a space.
    pub fn edit_line(&mut self, stroke: &Stroke) {
        match stroke {
            Stroke::Action(action) => _ = self.apply(*action),
            Stroke::Char(c) => self.insert(&c.to_string()),
            Stroke::Paste(text) => self.insert(&text.trim().replace('\n', " ")),
            Stroke::Unbound => {}
        }
    }

    /// Tells whether the action was one that it could carry out.
    pub fn apply(&mut self, action: Action) -> bool {
        let at = self.cursor;
        match action {
            Action::Left => self.cursor = self.previous_grapheme(),
            Action::Right => self.cursor = self.next_grapheme(),
            Action::WordLeft => self.cursor = self.word_start(),
            Action::WordRight => self.cursor = self.word_end(),
            Action::LineStart => self.cursor = self.line().start,
            Action::LineEnd => self.cursor = self.line().end,
            Action::Up => {
                let row = self.wrapped().rows_before(at).next();
                return self.move_to_row(row);
            }
            Action::Down => {
                let row = self.wrapped().rows_from(at).nth(1);
                return self.move_to_row(row);
            }
            Action::Backspace => self.replace(self.previous_grapheme()..at, ""),
            Action::Delete => self.replace(at..self.next_grapheme(), ""),
            Action::CutWordLeft => self.cut_out(self.word_start()..at),
            Action::CutWordRight => self.cut_out(at..self.word_end()),
            Action::CutToStart => self.cut_out(self.line().start.min(self.previous_grapheme())..at),
            Action::CutToEnd => self.cut_out(at..self.line().end.max(self.next_grapheme())),
            Action::Yank if self.len() + self.cut.len() <= MAX_DRAFT_BYTES => {
                self.insert(&self.cut.clone());
            }
            Action::Undo => {
                if let Some(change) = self.undo.pop() {
                    self.write(change.written, &change.replaced);
                }
            }
            _ => return false,
        }
        true
    }

    fn near_before(&self) -> String {
        self.text
            .slice(self.cursor.saturating_sub(REACH_BYTES)..self.cursor)
    }

    fn near_after(&self) -> String {
        self.text.slice(self.cursor..self.cursor + REACH_BYTES)
    }

    fn previous_grapheme(&self) -> usize {
        self.cursor
            - self
                .near_before()
                .graphemes(true)
                .next_back()
                .map_or(0, str::len)
    }

    fn next_grapheme(&self) -> usize {
        self.cursor + self.near_after().graphemes(true).next().map_or(0, str::len)
    }

    fn word_start(&self) -> usize {
        let before = self.near_before();
        let word = before.unicode_word_indices().next_back();
        self.cursor - before.len() + word.map_or(0, |(start, _)| start)
    }

    fn word_end(&self) -> usize {
        let after = self.near_after();
        let word = after.unicode_word_indices().next();
        self.cursor + word.map_or(after.len(), |(start, word)| start + word.len())
    }

    fn line(&self) -> Range<usize> {
        self.text.line_around(self.cursor)
    }

    fn cut_out(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.text.slice(range.clone());
            self.replace(range, "");
        }
    }

    fn wrapped(&self) -> Wrapped<'_> {
        Wrapped {
            text: &self.text,
            width: self.width,
        }
    }

    /// Keeps the column, as far as the row reaches. Tells whether there is such a row.
    fn move_to_row(&mut self, row: Option<Range<usize>>) -> bool {
        let Some(row) = row else { return false };
        let own_row = self.wrapped().rows_from(self.cursor).next();
        let column = own_row.map_or(0, |own| self.column_in(&own));

        let mut used = 0;
        for (offset, grapheme) in self.text.slice(row.clone()).grapheme_indices(true) {
            self.cursor = row.start + offset;
            if used >= column {
                return true;
            }
            used += shown_width(grapheme);
        }
        // The end of a wrapped row is the start of the next one.
        if self.text.line_around(row.end).end == row.end {
            self.cursor = row.end;
        }
        true
    }

    fn column_in(&self, row: &Range<usize>) -> usize {
        shown_width(&self.text.slice(row.start..self.cursor))
    }

    /// Gives the place of the caret.
    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect) -> Position {
        self.width = area.width.into();
        let height = usize::from(area.height).max(1);
        let below: Vec<_> = self.wrapped().rows_from(self.cursor).take(height).collect();
        let mut above: Vec<_> = self
            .wrapped()
            .rows_before(self.cursor)
            .take(height - 1)
            .collect();

        // It scrolls only to keep the caret in sight, or to leave no gap at the end.
        let were_shown = above
            .iter()
            .filter(|row| row.start >= self.first_shown)
            .count();
        above.truncate(were_shown.max(height - below.len()));
        self.first_shown = above.last().or(below.first()).map_or(0, |row| row.start);

        for (row, line) in above.iter().rev().chain(&below).zip(area.rows()) {
            text::draw(buffer, line, &[text::plain(self.text.slice(row.clone()))]);
        }
        let column = below.first().map_or(0, |row| self.column_in(row));
        Position::new(
            area.x.saturating_add(column as u16),
            area.y + above.len() as u16,
        )
    }
}

#[cfg(test)]
impl Editor {
    /// How many bytes have been read or copied since the last call.
    pub fn take_work(&self) -> usize {
        self.text.bytes_touched.take()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn after(text: &str, actions: &[Action]) -> String {
        let mut editor = Editor {
            width: 40,
            ..Editor::default()
        };
        for c in text.chars() {
            editor.insert(&c.to_string());
        }
        for action in actions {
            assert!(editor.apply(*action));
        }
        format!("{}|{}", editor.near_before(), editor.near_after())
    }

    #[test]
    fn motions_cuts_and_undo_go_by_graphemes_and_words() {
        use Action::*;
        assert_eq!(after("a👩‍👩‍👧e\u{301}", &[Backspace, Backspace]), "a|");
        assert_eq!(
            after("one two", &[CutWordLeft, LineStart, Yank]),
            "two|one "
        );
        assert_eq!(after("漢字\nabc", &[Left, Up]), "漢|字\nabc");
        assert_eq!(after("a\n\nabc", &[Up, Up, Down, Down]), "a\n\n|abc");
        assert_eq!(after("one two", &[CutToStart, Undo, Undo]), "one|");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn the_caret_stays_inside_at_any_width(
            text in "([a \n\t漢\u{202f}\u{1b}]|e\u{301}|👩‍👩‍👧){0,60}",
            width in 10..80u16,
            actions in proptest::collection::vec(proptest::sample::select(Action::TABLE), 0..20),
        ) {
            let mut editor = Editor::default();
            let area = Rect::new(0, 0, width, 3);
            editor.insert(&text);
            for (action, ..) in actions {
                editor.apply(action);
                prop_assert!(area.contains(editor.draw(&mut Buffer::empty(area), area)));
            }
        }
    }
}
