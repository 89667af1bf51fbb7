//! A window onto a long list of blocks, of which only the visible ones are ever laid out.
//! It scrolls, searches and selects.

mod search;
mod selection;

use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use search::Direction;
pub use selection::Released;

use super::input::Mouse;
use super::text::{Row, cells};
use super::theme::REVERSED;
use crate::config::Action;
use selection::Selection;

const WHEEL_ROWS: isize = 3;

pub trait Blocks {
    fn count(&self) -> usize;
    fn rows(&mut self, index: usize, width: usize) -> Rc<[Row]>;
    /// Whether the block holds `needle`, which is in lower case. If so, it unfolds to show it.
    fn reveal(&mut self, index: usize, needle: &str) -> bool;
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    block: usize,
    row: usize,
}

#[derive(Default)]
pub struct Viewport {
    /// `None` follows the end.
    top: Option<Place>,
    area: Rect,
    shown: Vec<Place>,
    selection: Option<Selection>,
    needle: String,
    found: Option<Place>,
}

impl Viewport {
    pub fn at_start() -> Self {
        Self {
            top: Some(Place::default()),
            ..Self::default()
        }
    }

    /// For other blocks, in the place where one was drawn.
    pub fn at_start_in(area: Rect) -> Self {
        Self {
            area,
            ..Self::at_start()
        }
    }

    /// The block of each row, as it was last drawn.
    pub fn shown_blocks(&self) -> impl Iterator<Item = usize> {
        self.shown.iter().map(|place| place.block)
    }

    /// That of the search's match.
    pub fn found_block(&self) -> Option<usize> {
        Some(self.found?.block)
    }

    pub fn put_at_top(&mut self, block: usize) {
        self.top = Some(Place { block, row: 0 });
    }

    /// Scrolls no further than it must.
    pub fn bring_into_view(&mut self, blocks: &mut dyn Blocks, block: usize) {
        let (start, end) = (
            Place { block, row: 0 },
            Place {
                block: block + 1,
                row: 0,
            },
        );
        let highest = self.moved(blocks, end, -(self.area.height as isize));
        self.top = Some(self.clamp_top(blocks).max(highest).min(start));
    }

    /// Where it was last drawn.
    pub fn area(&self) -> Rect {
        self.area
    }

    pub fn is_at_end(&self) -> bool {
        self.top.is_none()
    }

    pub fn go_to_end(&mut self) {
        self.top = None;
    }

    /// Does nothing for an action that does not scroll.
    pub fn apply(&mut self, action: Action, blocks: &mut dyn Blocks) {
        let page = self.area.height.saturating_sub(2).max(1) as isize;
        match action {
            Action::Up => self.scroll(blocks, -1),
            Action::Down => self.scroll(blocks, 1),
            Action::PageUp => self.scroll(blocks, -page),
            Action::PageDown => self.scroll(blocks, page),
            Action::Top => self.top = Some(Place::default()),
            Action::Bottom => self.go_to_end(),
            _ => {}
        }
    }

    pub fn on_mouse(
        &mut self,
        mouse: Mouse,
        at: Position,
        blocks: &mut dyn Blocks,
    ) -> Option<Released> {
        match mouse {
            Mouse::WheelUp => self.scroll(blocks, -WHEEL_ROWS),
            Mouse::WheelDown => self.scroll(blocks, WHEEL_ROWS),
            Mouse::Press => self.press(at),
            Mouse::Drag => self.drag(blocks, at),
            Mouse::Release => return self.release(blocks),
        }
        None
    }

    fn width(&self) -> usize {
        self.area.width.into()
    }

    /// `by` rows on from `place`, or back, as far as there are any.
    fn moved(&self, blocks: &mut dyn Blocks, place: Place, by: isize) -> Place {
        let count = blocks.count();
        let mut height = |block| blocks.rows(block, self.width()).len() as isize;
        let mut block = place.block;
        let mut row = place.row as isize + by;
        while row < 0 && block > 0 {
            block -= 1;
            row += height(block);
        }
        while block < count && row >= height(block) {
            row -= height(block);
            block += 1;
        }
        let row = row.max(0) as usize;
        Place { block, row }
    }

    /// Gives the top row, after raising it if the window would end in a gap.
    fn clamp_top(&mut self, blocks: &mut dyn Blocks) -> Place {
        let end = Place {
            block: blocks.count(),
            row: 0,
        };
        let lowest = self.moved(blocks, end, -(self.area.height as isize));
        self.top.take_if(|top| *top >= lowest);

        let width = self.width();
        if let Some(top) = &mut self.top {
            let last_row = blocks.rows(top.block, width).len().saturating_sub(1);
            top.row = top.row.min(last_row);
        }
        self.top.unwrap_or(lowest)
    }

    fn scroll(&mut self, blocks: &mut dyn Blocks, by: isize) {
        let top = self.clamp_top(blocks);
        self.top = Some(self.moved(blocks, top, by));
        self.clamp_top(blocks);
    }

    pub fn draw(&mut self, blocks: &mut dyn Blocks, buffer: &mut Buffer, area: Rect) {
        self.area = area;
        self.shown.clear();
        let top = self.clamp_top(blocks);

        let mut lines = area.rows();
        for block in top.block..blocks.count() {
            let rows = blocks.rows(block, self.width());
            let first = if block == top.block { top.row } else { 0 };
            for row in first..rows.len() {
                let Some(line) = lines.next() else { return };
                let place = Place { block, row };
                self.draw_row(&rows[row], place, buffer, line);
                self.shown.push(place);
            }
        }
    }

    fn draw_row(&self, row: &Row, place: Place, buffer: &mut Buffer, line: Rect) {
        row.draw(buffer, line);

        let mut marked = search::matches(row, &self.needle);
        if let Some(selection) = self.selection {
            marked.extend(selection.part_of(row, place));
        }
        for (column, grapheme) in marked {
            let own_cells = Rect {
                x: line.x.saturating_add(column as u16),
                width: cells(grapheme) as u16,
                ..line
            };
            buffer.set_style(own_cells.intersection(line), REVERSED);
        }
    }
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
