//! Text kept in small pieces, so that an edit copies one of them and a look reads one or two.

use std::ops::Range;

const MAX_PIECE_BYTES: usize = 4096;

/// Offsets are in bytes. One that falls inside a character stands for that character's start.
#[derive(Default)]
pub struct Pieces {
    /// In order, and none is empty.
    pieces: Vec<Piece>,
    newlines: usize,
    #[cfg(test)]
    pub bytes_touched: std::cell::Cell<usize>,
}

struct Piece {
    start: usize,
    text: String,
    newlines: usize,
}

impl Piece {
    fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// The place in this piece that is nearest to `offset`.
    fn local(&self, offset: usize) -> usize {
        self.text
            .floor_char_boundary(offset.saturating_sub(self.start))
    }

    fn part(&self, range: &Range<usize>) -> &str {
        &self.text[self.local(range.start)..self.local(range.end)]
    }
}

impl Pieces {
    pub fn len(&self) -> usize {
        self.pieces.last().map_or(0, Piece::end)
    }

    pub fn newlines(&self) -> usize {
        self.newlines
    }

    pub fn slice(&self, range: Range<usize>) -> String {
        let pieces = &self.pieces[self.indexes(&range)];
        let text: String = pieces.iter().map(|piece| piece.part(&range)).collect();
        self.count_work(text.len());
        text
    }

    /// The start of the character that `offset` is in.
    pub fn char_start(&self, offset: usize) -> usize {
        match self.pieces.get(self.index_of(offset)) {
            Some(piece) => piece.start + piece.local(offset),
            None => 0,
        }
    }

    /// The line that `offset` is in, without its line break.
    pub fn line_around(&self, offset: usize) -> Range<usize> {
        let start = self.newline_before(offset).map_or(0, |found| found + 1);
        let end = self.newline_from(offset).unwrap_or(self.len());
        start..end
    }

    fn newline_before(&self, offset: usize) -> Option<usize> {
        let earlier = self.pieces.iter().take(self.index_of(offset) + 1).rev();
        earlier
            .filter(|piece| piece.newlines > 0)
            .find_map(|piece| {
                let part = piece.part(&(0..offset));
                self.count_work(part.len());
                Some(piece.start + part.rfind('\n')?)
            })
    }

    fn newline_from(&self, offset: usize) -> Option<usize> {
        let later = self.pieces.iter().skip(self.index_of(offset));
        later.filter(|piece| piece.newlines > 0).find_map(|piece| {
            let part = piece.part(&(offset..usize::MAX));
            self.count_work(part.len());
            Some(piece.end() - part.len() + part.find('\n')?)
        })
    }

    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let indexes = self.indexes(&range);
        let old = &self.pieces[indexes.clone()];
        let before = old
            .first()
            .map_or("", |first| first.part(&(0..range.start)));
        let after = old
            .last()
            .map_or("", |last| last.part(&(range.end..usize::MAX)));

        let joined = [before, new, after].concat();
        self.count_work(joined.len());
        self.pieces.splice(indexes, split(&joined));
        self.renumber();
    }

    /// This visits every piece, but a draft at its limit has only about a thousand.
    fn renumber(&mut self) {
        let mut start = 0;
        self.newlines = 0;
        for piece in &mut self.pieces {
            piece.start = start;
            start = piece.end();
            self.newlines += piece.newlines;
        }
    }

    fn index_of(&self, offset: usize) -> usize {
        let count = self.pieces.partition_point(|piece| piece.start <= offset);
        count.saturating_sub(1)
    }

    fn indexes(&self, range: &Range<usize>) -> Range<usize> {
        let end = self.index_of(range.end) + 1;
        self.index_of(range.start)..end.min(self.pieces.len())
    }

    fn count_work(&self, _bytes: usize) {
        #[cfg(test)]
        self.bytes_touched.update(|total| total + _bytes);
    }
}

/// Into pieces of about one size, so that typing into a full piece leaves no crumbs.
fn split(mut rest: &str) -> Vec<Piece> {
    let count = rest.len().div_ceil(MAX_PIECE_BYTES).max(1);
    let size = rest.len().div_ceil(count);

    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (text, later) = rest.split_at(rest.ceil_char_boundary(size));
        pieces.push(Piece {
            start: 0,
            text: text.to_owned(),
            newlines: text.matches('\n').count(),
        });
        rest = later;
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 64,
            ..Default::default()
        })]

        #[test]
        fn edits_give_what_they_give_in_one_string(
            edits in proptest::collection::vec(
                (0..20_000usize, 0..6000usize, "[a漢\n]{0,3}", 0..3000usize),
                1..12,
            ),
        ) {
            let mut pieces = Pieces::default();
            let mut whole = String::new();
            for (start, length, word, times) in edits {
                let end = whole.floor_char_boundary(start + length);
                let range = whole.floor_char_boundary(start)..end;
                pieces.replace(range.clone(), &word.repeat(times));
                whole.replace_range(range.clone(), &word.repeat(times));

                let (before, after) = whole.split_at(range.start);
                let line_start = before.rfind('\n').map_or(0, |found| found + 1);
                let line_end = before.len() + after.find('\n').unwrap_or(after.len());
                prop_assert_eq!(pieces.line_around(range.start), line_start..line_end);
                prop_assert_eq!(pieces.newlines(), whole.matches('\n').count());
                prop_assert_eq!(&pieces.slice(0..pieces.len()), &whole);
            }
        }
    }
}
