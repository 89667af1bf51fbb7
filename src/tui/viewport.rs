//! A window onto a long list of blocks, of which only the visible ones are ever laid out.
//! It scrolls, searches and selects.

use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::text::{Row, cells};
use super::theme::REVERSED;

pub trait Blocks {
    fn count(&self) -> usize;
    fn rows(&mut self, index: usize, width: usize) -> Rc<[Row]>;
    /// Whether the block holds `needle`, which is in lower case. If so, it unfolds to show it.
    fn reveal(&mut self, index: usize, needle: &str) -> bool;
}

/// A block, and a row in it.
type Place = (usize, usize);

#[derive(Default)]
pub struct Viewport {
    /// `None` follows the end.
    top: Option<Place>,
    pub area: Rect,
    shown: Vec<Place>,
    /// Where the drag began and where it is now, each with its column.
    selection: Option<[(Place, usize); 2]>,
    needle: String,
    found: Option<Place>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Earlier,
    Later,
}

impl Viewport {
    pub fn at_start() -> Self {
        Self {
            top: Some((0, 0)),
            ..Self::default()
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.top.is_none()
    }

    pub fn go_to_start(&mut self) {
        self.top = Some((0, 0));
    }

    pub fn go_to_end(&mut self) {
        self.top = None;
    }

    pub fn page(&self) -> isize {
        self.area.height.saturating_sub(2).max(1) as isize
    }

    fn width(&self) -> usize {
        self.area.width.into()
    }

    /// `by` rows on from `place`, or back, as far as there are any.
    fn moved(&self, blocks: &mut dyn Blocks, (mut block, row): Place, by: isize) -> Place {
        let mut row = row as isize + by;
        while row < 0 && block > 0 {
            block -= 1;
            row += blocks.rows(block, self.width()).len() as isize;
        }
        while block < blocks.count() && row >= blocks.rows(block, self.width()).len() as isize {
            row -= blocks.rows(block, self.width()).len() as isize;
            block += 1;
        }
        (block, row.max(0) as usize)
    }

    /// The top row, which is never so low that the window ends in a gap.
    fn settle(&mut self, blocks: &mut dyn Blocks) -> Place {
        let end = (blocks.count(), 0);
        let lowest = self.moved(blocks, end, -(self.area.height as isize));
        self.top = self.top.filter(|top| *top < lowest).map(|(block, row)| {
            (
                block,
                row.min(blocks.rows(block, self.width()).len().saturating_sub(1)),
            )
        });
        self.top.unwrap_or(lowest)
    }

    pub fn scroll(&mut self, blocks: &mut dyn Blocks, by: isize) {
        let top = self.settle(blocks);
        self.top = Some(self.moved(blocks, top, by));
        self.settle(blocks);
    }

    pub fn draw(&mut self, blocks: &mut dyn Blocks, buffer: &mut Buffer, area: Rect) {
        self.area = area;
        let (first, skipped) = self.settle(blocks);
        self.shown.clear();
        let mut lines = area.rows();
        for block in first..blocks.count() {
            for (index, row) in blocks
                .rows(block, self.width())
                .iter()
                .enumerate()
                .skip(if block == first { skipped } else { 0 })
            {
                let Some(line) = lines.next() else { return };
                row.draw(buffer, line);
                for (column, grapheme) in
                    self.selected(row, (block, index)).chain(self.matched(row))
                {
                    buffer.set_style(
                        Rect {
                            x: line.x.saturating_add(column as u16),
                            width: cells(grapheme) as u16,
                            ..line
                        }
                        .intersection(line),
                        REVERSED,
                    );
                }
                self.shown.push((block, index));
            }
        }
    }

    fn matched<'r>(&self, row: &'r Row) -> Vec<(usize, &'r str)> {
        let graphemes: Vec<_> = row
            .graphemes()
            .filter(|_| !self.needle.is_empty())
            .collect();
        let length_at = |start: usize| {
            let mut text = String::new();
            let grows = |(_, grapheme): &&(usize, &str)| {
                text != self.needle
                    && (
                        text += &grapheme.to_lowercase(),
                        self.needle.starts_with(&text),
                    )
                        .1
            };
            let length = graphemes[start..].iter().take_while(grows).count();
            if text == self.needle { length } else { 0 }
        };
        (0..graphemes.len())
            .flat_map(|start| &graphemes[start..start + length_at(start)])
            .copied()
            .collect()
    }

    /// Goes to the next match, from the last one or from the window. Tells whether there is one.
    pub fn search(&mut self, blocks: &mut dyn Blocks, needle: &str, direction: Direction) -> bool {
        let is_new = self.needle != needle.to_lowercase();
        self.needle = needle.to_lowercase();
        let edge = if direction == Direction::Earlier {
            self.shown.last()
        } else {
            self.shown.first()
        };
        let Some(from) = self.found.or(edge.copied()).filter(|_| !needle.is_empty()) else {
            return needle.is_empty();
        };
        let count @ 1.. = blocks.count() else {
            return false;
        };
        // All the way round, and so the first block twice.
        for step in 0..=count {
            let block = if direction == Direction::Earlier {
                from.0 + count * 2 - step
            } else {
                from.0 + step
            } % count;
            if !blocks.reveal(block, &self.needle) {
                continue;
            }
            let rows = blocks.rows(block, self.width());
            let mut hits: Vec<usize> = (0..rows.len())
                .filter(|row| !self.matched(&rows[*row]).is_empty())
                .collect();
            if hits.is_empty() {
                hits.push(0);
            } else if direction == Direction::Earlier {
                hits.reverse();
            }
            let is_ahead = |row: &usize| {
                step > 0
                    || (is_new && *row == from.1)
                    || (*row != from.1 && (*row < from.1) == (direction == Direction::Earlier))
            };
            if let Some(row) = hits.into_iter().find(is_ahead) {
                self.found = Some((block, row));
                self.top = Some(self.moved(blocks, (block, row), -(self.area.height as isize / 3)));
                return true;
            }
        }
        false
    }

    pub fn end_search(&mut self) {
        (self.needle, self.found) = Default::default();
    }

    fn locate(&self, at: Position) -> Option<(Place, usize)> {
        let place = self
            .shown
            .get(usize::from(at.y.saturating_sub(self.area.y)))
            .or(self.shown.last())?;
        Some((*place, at.x.saturating_sub(self.area.x).into()))
    }

    pub fn press(&mut self, at: Position) {
        self.selection = self
            .locate(at)
            .filter(|_| self.area.contains(at))
            .map(|point| [point; 2]);
    }

    pub fn drag(&mut self, blocks: &mut dyn Blocks, at: Position) {
        if let Some(([start, _], end)) = self.selection.zip(self.locate(at)) {
            self.selection = Some([start, end]);
            self.scroll(
                blocks,
                isize::from(at.y >= self.area.bottom()) - isize::from(at.y <= self.area.y),
            );
        }
    }

    /// Ends the drag.
    pub fn release(&mut self, blocks: &mut dyn Blocks) -> Option<Released> {
        let [start, end] = self.selection?;
        let mut text = String::new();
        for block in start.min(end).0.0..=start.max(end).0.0.min(blocks.count().checked_sub(1)?) {
            for (index, row) in
                blocks
                    .rows(block, self.width())
                    .iter()
                    .enumerate()
                    .filter(|(index, _)| {
                        (start.min(end).0..=start.max(end).0).contains(&(block, *index))
                    })
            {
                text.extend(
                    self.selected(row, (block, index))
                        .map(|(_, grapheme)| grapheme),
                );
                text.extend((!row.is_wrapped && (block, index) < start.max(end).0).then_some('\n'));
            }
        }
        self.selection = None;
        Some(if start == end {
            Released::Click { block: start.0.0 }
        } else {
            Released::Selected(text)
        })
    }

    fn selected<'r>(
        &self,
        row: &'r Row,
        place: Place,
    ) -> impl Iterator<Item = (usize, &'r str)> + use<'r> {
        let range = self
            .selection
            .filter(|[start, end]| start != end)
            .map(|[start, end]| start.min(end)..=start.max(end));
        row.graphemes()
            .take(if range.is_some() { usize::MAX } else { 0 })
            .filter(move |(column, _)| {
                range
                    .as_ref()
                    .is_some_and(|range| range.contains(&(place, *column)))
            })
    }
}

pub enum Released {
    Click { block: usize },
    Selected(String),
}

/// Rows that are laid out already, as one block.
impl Blocks for Rc<[Row]> {
    fn count(&self) -> usize {
        1
    }

    fn rows(&mut self, _: usize, _: usize) -> Rc<[Row]> {
        Rc::clone(self)
    }

    fn reveal(&mut self, _: usize, _: &str) -> bool {
        false
    }
}
