//! The pager's text, in blocks that are laid out one at a time.

use std::rc::Rc;

use crate::protocol::text;
use crate::tui::text::{Break, Row, Sheet, markdown, plain};
use crate::tui::theme::Theme;
use crate::tui::viewport::Blocks;

/// A longer line is laid out in pieces, so that one screenful never costs more than a few.
const MAX_BLOCK_BYTES: usize = 16 << 10;
const MAX_BLOCK_LINES: usize = 32;
const MAX_FOLLOWED_BYTES: usize = 64 << 20;

pub struct Pages {
    format: Format,
    blocks: Vec<String>,
    /// How many of the blocks can no longer change.
    finished_blocks: usize,
    finished_bytes: usize,
    last_layout: Option<Layout>,
    theme: Theme,
}

struct Layout {
    block: usize,
    width: usize,
    rows: Rc<[Row]>,
}

#[derive(Clone, Copy)]
pub enum Format {
    Output,
    Markdown,
}

impl Pages {
    pub fn new(format: Format, text: String, theme: Theme) -> Self {
        Self {
            format,
            blocks: vec![text],
            finished_blocks: 0,
            finished_bytes: 0,
            last_layout: None,
            theme,
        }
    }

    /// `finished` lines are added for good, and `unfinished` ones replace those of the last time.
    pub fn extend(&mut self, finished: &str, unfinished: &str) {
        self.blocks.truncate(self.finished_blocks);
        if self.finished_bytes > MAX_FOLLOWED_BYTES {
            self.blocks.drain(..self.finished_blocks / 2);
            self.finished_bytes /= 2;
        }

        self.add(finished);
        self.finished_blocks = self.blocks.len();
        self.finished_bytes += finished.len();

        self.add(unfinished);
        self.last_layout = None;
    }

    /// As runs of whole lines, so that a million short ones are not a million strings.
    fn add(&mut self, mut rest: &str) {
        while !rest.is_empty() {
            let start = text::head(rest, MAX_BLOCK_BYTES);
            let last_break = start.match_indices('\n').take(MAX_BLOCK_LINES).last();
            let length = last_break.map_or(start.len(), |(index, _)| index + 1);

            let (block, later) = rest.split_at(length);
            self.blocks
                .push(block.strip_suffix('\n').unwrap_or(block).to_owned());
            rest = later;
        }
    }
}

impl Blocks for Pages {
    fn count(&self) -> usize {
        self.blocks.len()
    }

    fn rows(&mut self, block: usize, width: usize) -> Rc<[Row]> {
        if let Some(layout) = &self.last_layout
            && layout.block == block
            && layout.width == width
        {
            return Rc::clone(&layout.rows);
        }

        let mut sheet = Sheet::new(width);
        let text = &self.blocks[block];
        match self.format {
            Format::Output => sheet.write(vec![plain(text)], Break::Anywhere),
            Format::Markdown => markdown::render(&mut sheet, text, &self.theme),
        }
        let rows = sheet.rows.into();
        Rc::clone(&self.last_layout.insert(Layout { block, width, rows }).rows)
    }

    fn reveal(&mut self, block: usize, needle: &str) -> bool {
        self.blocks[block].to_lowercase().contains(needle)
    }
}
