//! Selecting text in a viewport with the mouse.

use ratatui::layout::Position;

use super::{Blocks, Place, Viewport};
use crate::tui::text::Row;

pub enum Released {
    Click { block: usize },
    Selected(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    place: Place,
    column: usize,
}

#[derive(Clone, Copy)]
pub struct Selection {
    /// Where the drag began.
    anchor: Point,
    pointer: Point,
}

impl Selection {
    fn is_click(self) -> bool {
        self.anchor == self.pointer
    }

    fn first(self) -> Point {
        self.anchor.min(self.pointer)
    }

    fn last(self) -> Point {
        self.anchor.max(self.pointer)
    }

    /// The selected graphemes of one row, each with its column.
    pub(super) fn part_of(self, row: &Row, place: Place) -> Vec<(usize, &str)> {
        if self.is_click() {
            return Vec::new();
        }
        let range = self.first()..=self.last();
        row.graphemes()
            .filter(|&(column, _)| range.contains(&Point { place, column }))
            .collect()
    }

    fn text(self, blocks: &mut dyn Blocks, width: usize) -> String {
        let first = self.first().place;
        let last = self.last().place;

        let mut text = String::new();
        for block in first.block..blocks.count().min(last.block + 1) {
            for (index, row) in blocks.rows(block, width).iter().enumerate() {
                let place = Place { block, row: index };
                for (_, grapheme) in self.part_of(row, place) {
                    text += grapheme;
                }
                if (first..last).contains(&place) && !row.is_wrapped {
                    text.push('\n');
                }
            }
        }
        text
    }
}

impl Viewport {
    fn locate(&self, at: Position) -> Option<Point> {
        let line = usize::from(at.y.saturating_sub(self.area.y));
        Some(Point {
            place: *self.shown.get(line).or(self.shown.last())?,
            column: at.x.saturating_sub(self.area.x).into(),
        })
    }

    pub(super) fn press(&mut self, at: Position) {
        let point = self.locate(at).filter(|_| self.area.contains(at));
        self.selection = point.map(|point| Selection {
            anchor: point,
            pointer: point,
        });
    }

    /// At the top or the bottom edge it also scrolls.
    pub(super) fn drag(&mut self, blocks: &mut dyn Blocks, at: Position) {
        if let Some(point) = self.locate(at)
            && let Some(selection) = &mut self.selection
        {
            selection.pointer = point;
            let down = isize::from(at.y >= self.area.bottom());
            let up = isize::from(at.y <= self.area.y);
            self.scroll(blocks, down - up);
        }
    }

    pub(super) fn release(&mut self, blocks: &mut dyn Blocks) -> Option<Released> {
        let selection = self.selection.take()?;
        Some(if selection.is_click() {
            let block = selection.anchor.place.block;
            Released::Click { block }
        } else {
            Released::Selected(selection.text(blocks, self.width()))
        })
    }
}
