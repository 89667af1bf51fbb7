//! A piece of text being edited, with Emacs's motions. It moves and deletes by whole graphemes.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use unicode_segmentation::{GraphemeCursor, UnicodeSegmentation};

use super::text::{self, cells};
use crate::config::Action;
use crate::protocol::text::visible;

pub const MAX_DRAFT_BYTES: usize = 2 << 20;
const MAX_UNDO_STEPS: usize = 200;

#[derive(Default)]
pub struct Editor {
    text: String,
    cursor: usize,
    cut: String,
    /// Each takes back one change: the range that it wrote, and what was there.
    undo: Vec<(Range<usize>, String)>,
    width: usize,
    first_shown_row: usize,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub fn take(&mut self) -> String {
        let text = self.text.clone();
        self.set("");
        text
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let (old, end) = (self.text[range.clone()].to_owned(), range.start + new.len());
        // The letters of a word are one step.
        let is_letter =
            old.is_empty() && new.chars().count() == 1 && !new.contains(char::is_whitespace);
        match self
            .undo
            .last_mut()
            .filter(|(written, was)| is_letter && was.is_empty() && written.end == range.start)
        {
            Some((written, _)) => written.end = end,
            None if old == new => {}
            None => self.undo.push((range.start..end, old)),
        }
        self.undo
            .drain(..self.undo.len().saturating_sub(MAX_UNDO_STEPS));
        self.text.replace_range(range, new);
        self.cursor = end;
    }

    /// Tells whether the action was one that it could carry out.
    pub fn apply(&mut self, action: Action) -> bool {
        let (text, at) = (&self.text, self.cursor);
        let previous = GraphemeCursor::new(at, text.len(), true)
            .prev_boundary(text, 0)
            .ok()
            .flatten()
            .unwrap_or(0);
        let next = GraphemeCursor::new(at, text.len(), true)
            .next_boundary(text, 0)
            .ok()
            .flatten()
            .unwrap_or(text.len());
        let line = text[..at].rfind('\n').map_or(0, |index| index + 1)
            ..text[at..].find('\n').map_or(text.len(), |index| at + index);
        let word_start = || {
            text[..at]
                .unicode_word_indices()
                .next_back()
                .map_or(0, |(start, _)| start)
        };
        let word_end = || {
            text[at..]
                .unicode_word_indices()
                .next()
                .map_or(text.len(), |(start, word)| at + start + word.len())
        };
        match action {
            Action::Left => self.cursor = previous,
            Action::Right => self.cursor = next,
            Action::WordLeft => self.cursor = word_start(),
            Action::WordRight => self.cursor = word_end(),
            Action::LineStart => self.cursor = line.start,
            Action::LineEnd => self.cursor = line.end,
            Action::Up | Action::Down => return self.move_by_row(action == Action::Down),
            Action::Backspace => self.replace(previous..at, ""),
            Action::Delete => self.replace(at..next, ""),
            Action::CutWordLeft => self.cut_out(word_start()..at),
            Action::CutWordRight => self.cut_out(at..word_end()),
            Action::CutToStart => self.cut_out(line.start.min(previous)..at),
            Action::CutToEnd => self.cut_out(at..line.end.max(next)),
            Action::Yank if text.len() + self.cut.len() <= MAX_DRAFT_BYTES => {
                self.insert(&self.cut.clone())
            }
            Action::Undo => {
                if let Some((written, was)) = self.undo.pop() {
                    self.cursor = written.start + was.len();
                    self.text.replace_range(written, &was);
                }
            }
            _ => return false,
        }
        true
    }

    fn cut_out(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.text[range.clone()].to_owned();
            self.replace(range, "");
        }
    }

    fn move_by_row(&mut self, is_down: bool) -> bool {
        let rows = self.rows(self.width);
        let (row, column) = self.caret(&rows);
        let Some(target) = row
            .checked_add_signed(if is_down { 1 } else { -1 })
            .and_then(|row| rows.get(row))
        else {
            return false;
        };
        let mut stops = self.text[target.clone()]
            .grapheme_indices(true)
            .map(|(offset, _)| target.start + offset);
        let last = if self.text[target.end..].starts_with('\n') || target.end == self.text.len() {
            target.end
        } else {
            stops.clone().next_back().unwrap_or(target.start)
        };
        self.cursor = stops
            .find(|stop| shown_width(&self.text[target.start..*stop]) >= column)
            .unwrap_or(last);
        true
    }

    /// The bytes of each row. One column is kept free for the caret.
    pub fn rows(&self, width: usize) -> Vec<Range<usize>> {
        let (mut rows, mut start, mut used, mut after_space) = (Vec::new(), 0, 0, None);
        for (offset, grapheme) in self.text.grapheme_indices(true) {
            if grapheme == "\n" {
                rows.push(start..offset);
                (start, used, after_space) = (offset + 1, 0, None);
                continue;
            }
            while used + shown_width(grapheme) >= width.max(3) && offset > start {
                let end = after_space.take().unwrap_or(offset);
                rows.push(start..end);
                (start, used) = (end, shown_width(&self.text[end..offset]));
            }
            used += shown_width(grapheme);
            after_space = (grapheme == " ").then_some(offset + 1).or(after_space);
        }
        rows.push(start..self.text.len());
        rows
    }

    fn caret(&self, rows: &[Range<usize>]) -> (usize, usize) {
        let row = rows
            .iter()
            .rposition(|row| row.start <= self.cursor)
            .unwrap_or(0);
        (row, shown_width(&self.text[rows[row].start..self.cursor]))
    }

    /// Gives the place of the caret.
    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect) -> Position {
        self.width = area.width.into();
        let rows = self.rows(self.width);
        let ((row, column), height) = (self.caret(&rows), usize::from(area.height).max(1));
        self.first_shown_row = self
            .first_shown_row
            .clamp((row + 1).saturating_sub(height), row)
            .min(rows.len().saturating_sub(height));
        for (range, line) in rows[self.first_shown_row..].iter().zip(area.rows()) {
            text::draw(buffer, line, &[text::plain(&self.text[range.clone()])]);
        }
        Position::new(
            area.x.saturating_add(column as u16),
            area.y + (row - self.first_shown_row) as u16,
        )
    }
}

fn shown_width(text: &str) -> usize {
    match text.as_bytes() {
        [b' '..=b'~'] => 1,
        _ => visible(text).graphemes(true).map(cells).sum(),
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
        text.chars().for_each(|c| editor.insert(&c.to_string()));
        actions
            .iter()
            .for_each(|action| assert!(editor.apply(*action)));
        format!(
            "{}|{}",
            editor.before_cursor(),
            &editor.text[editor.cursor..]
        )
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
        assert_eq!(after("one two", &[CutToStart, Undo, Undo]), "one|");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_caret_stays_inside_at_any_width(text in "([a \n\t漢\u{202f}\u{1b}]|e\u{301}|👩‍👩‍👧){0,60}", width in 10..80u16, actions in proptest::collection::vec(proptest::sample::select(Action::TABLE), 0..20)) {
            let (mut editor, area) = (Editor::default(), Rect::new(0, 0, width, 3));
            editor.insert(&text);
            for (action, ..) in actions {
                editor.apply(action);
                prop_assert!(area.contains(editor.draw(&mut Buffer::empty(area), area)));
            }
        }
    }
}
