//! Breaking the editor's text into rows, starting from anywhere in it.
//!
//! Where a row breaks depends on all of the line before it. So a very long line is cut into
//! stretches, each of which starts a row, and only those around the cursor are laid out.

use std::iter::successors;
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::pieces::Pieces;
use crate::protocol::text::visible;
use crate::tui::text::cells;

const STRETCH_BYTES: usize = 2048;
/// How far back a stretch's start may move, to fall between words or graphemes.
const SLACK_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct Wrapped<'a> {
    pub text: &'a Pieces,
    pub width: usize,
}

impl Wrapped<'_> {
    /// The row that `offset` is in, and those after it.
    pub fn rows_from(self, offset: usize) -> impl Iterator<Item = Range<usize>> {
        let first = self.stretch_around(offset);
        let mut rows = self.rows_of(first.clone());
        let own = rows.iter().rposition(|row| row.start <= offset);
        rows.drain(..own.unwrap_or(0));

        let stretches = successors(Some(first), move |stretch| self.stretch_after(stretch));
        let later = stretches
            .skip(1)
            .flat_map(move |stretch| self.rows_of(stretch));
        rows.into_iter().chain(later)
    }

    /// The rows before the one that `offset` is in, the nearest first.
    pub fn rows_before(self, offset: usize) -> impl Iterator<Item = Range<usize>> {
        let stretches = successors(Some(self.stretch_around(offset)), move |stretch| {
            Some(self.stretch_around(stretch.start.checked_sub(1)?))
        });
        stretches
            .flat_map(move |stretch| self.rows_of(stretch).into_iter().rev())
            .filter(move |row| row.start <= offset)
            .skip(1)
    }

    fn stretch_after(self, stretch: &Range<usize>) -> Option<Range<usize>> {
        let ends_line = self.text.line_around(stretch.end).end == stretch.end;
        let next = stretch.end + usize::from(ends_line);
        (next <= self.text.len()).then(|| self.stretch_around(next))
    }

    fn stretch_around(self, offset: usize) -> Range<usize> {
        let line = self.text.line_around(self.text.char_start(offset));
        let count = line.len().div_ceil(STRETCH_BYTES).max(1);
        let start_of = |index: usize| match index {
            0 => line.start,
            _ if index >= count => line.end,
            _ => self.break_near(line.start + index * STRETCH_BYTES),
        };

        let mut index = ((offset - line.start) / STRETCH_BYTES).min(count - 1);
        if index + 1 < count && start_of(index + 1) <= offset {
            index += 1;
        }
        start_of(index)..start_of(index + 1)
    }

    fn break_near(self, offset: usize) -> usize {
        let start = self.text.char_start(offset - SLACK_BYTES);
        let before = self.text.slice(start..offset);
        let after_space = before.rfind(' ').map(|found| found + 1);
        let last_grapheme = before.grapheme_indices(true).next_back();
        start + after_space.unwrap_or(last_grapheme.map_or(0, |(found, _)| found))
    }

    /// One column is kept free for the caret.
    fn rows_of(self, stretch: Range<usize>) -> Vec<Range<usize>> {
        let text = self.text.slice(stretch.clone());
        let mut rows = Vec::new();
        let mut start = 0;
        let mut used = 0;
        let mut after_space = None;

        for (offset, grapheme) in text.grapheme_indices(true) {
            let needed = shown_width(grapheme);
            while used + needed >= self.width.max(3) && offset > start {
                let end = after_space.take().unwrap_or(offset);
                rows.push(stretch.start + start..stretch.start + end);
                start = end;
                used = shown_width(&text[end..offset]);
            }
            used += needed;
            if grapheme == " " {
                after_space = Some(offset + 1);
            }
        }

        rows.push(stretch.start + start..stretch.end);
        rows
    }
}

pub fn shown_width(text: &str) -> usize {
    match text.as_bytes() {
        [b' '..=b'~'] => 1,
        _ => visible(text).graphemes(true).map(cells).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_cover_long_lines_once_and_are_the_same_from_either_end() {
        let whole = [
            "漢e\u{301}".repeat(1500),
            String::new(),
            "some words ".repeat(600),
            "x".repeat(2 * STRETCH_BYTES),
            String::new(),
        ]
        .join("\n");
        let mut text = Pieces::default();
        text.replace(0..0, &whole);
        let wrapped = Wrapped {
            text: &text,
            width: 37,
        };

        let forward: Vec<_> = wrapped.rows_from(0).collect();
        let shown: String = forward.iter().map(|row| &whole[row.clone()]).collect();
        assert_eq!(shown, whole.replace('\n', ""));
        assert!(
            forward
                .iter()
                .all(|row| !whole[row.clone()].starts_with('\u{301}'))
        );

        let mut backward: Vec<_> = wrapped.rows_before(whole.len()).collect();
        backward.reverse();
        assert_eq!(backward, forward[..forward.len() - 1]);
    }
}
