//! Finding text in a viewport, in any case.

use super::{Blocks, Place, Viewport};
use crate::tui::text::Row;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Earlier,
    Later,
}

impl Viewport {
    /// Goes to the next match, from the last one or from the window. Tells whether there is one.
    pub fn search(&mut self, blocks: &mut dyn Blocks, needle: &str, direction: Direction) -> bool {
        let is_new = self.needle != needle.to_lowercase();
        self.needle = needle.to_lowercase();
        if needle.is_empty() {
            return true;
        }
        let Some(found) = self.next_match(blocks, direction, is_new) else {
            return false;
        };

        self.found = Some(found);
        self.top = Some(self.moved(blocks, found, -(self.area.height as isize / 3)));
        true
    }

    pub fn end_search(&mut self) {
        self.needle.clear();
        self.found = None;
    }

    /// A new needle may match in the row where the old one did.
    fn next_match(
        &self,
        blocks: &mut dyn Blocks,
        direction: Direction,
        is_new: bool,
    ) -> Option<Place> {
        let edge = match direction {
            Direction::Earlier => self.shown.last(),
            Direction::Later => self.shown.first(),
        };
        let from = self.found.or(edge.copied())?;
        let is_ahead = |row: usize| match direction {
            _ if row == from.row => is_new,
            Direction::Earlier => row < from.row,
            Direction::Later => row > from.row,
        };

        // All the way round, and so the first block twice.
        let count = blocks.count();
        for step in 0..=count {
            let unwrapped = match direction {
                Direction::Earlier => from.block + count - step,
                Direction::Later => from.block + step,
            };
            let block = unwrapped.checked_rem(count)?;
            let rows = self.matching_rows(blocks, block, direction);
            if let Some(row) = rows.into_iter().find(|row| step > 0 || is_ahead(*row)) {
                return Some(Place { block, row });
            }
        }
        None
    }

    fn matching_rows(
        &self,
        blocks: &mut dyn Blocks,
        block: usize,
        direction: Direction,
    ) -> Vec<usize> {
        if !blocks.reveal(block, &self.needle) {
            return Vec::new();
        }
        let rows = blocks.rows(block, self.width());
        let mut hits: Vec<usize> = (0..rows.len())
            .filter(|row| !matches(&rows[*row], &self.needle).is_empty())
            .collect();

        // The match is wrapped over two rows, or is in markup that is not shown.
        if hits.is_empty() {
            hits.push(0);
        }
        if direction == Direction::Earlier {
            hits.reverse();
        }
        hits
    }
}

/// The graphemes that are part of a match, each with its column.
pub fn matches<'r>(row: &'r Row, needle: &str) -> Vec<(usize, &'r str)> {
    let mut found = Vec::new();
    if needle.is_empty() {
        return found;
    }
    let graphemes: Vec<_> = row.graphemes().collect();
    for start in 0..graphemes.len() {
        let rest = &graphemes[start..];
        found.extend(&rest[..match_length(rest, needle).unwrap_or(0)]);
    }
    found
}

fn match_length(graphemes: &[(usize, &str)], mut needle: &str) -> Option<usize> {
    for (index, (_, grapheme)) in graphemes.iter().enumerate() {
        needle = needle.strip_prefix(&grapheme.to_lowercase())?;
        if needle.is_empty() {
            return Some(index + 1);
        }
    }
    None
}
