//! Long text over the whole screen: a session's output, a diff, or help.

use std::rc::Rc;

use super::text::{Break, Row, Sheet, diff, markdown, plain};
use super::theme::Theme;
use super::viewport::{Blocks, Viewport};
use crate::protocol::SessionId;
use crate::protocol::text;

/// A longer line is laid out in pieces, so that one screenful never costs more than a few.
const MAX_PIECE_BYTES: usize = 16 << 10;
const MAX_FOLLOWED_BYTES: usize = 64 << 20;

pub struct Pager {
    pub title: String,
    pub view: Viewport,
    pub pages: Pages,
    /// The session that it follows.
    pub session: Option<SessionId>,
}

pub struct Pages {
    format: Format,
    blocks: Vec<String>,
    /// How many of the blocks can no longer change, and their size.
    settled: (usize, usize),
    /// A block, a width, and the rows that they gave.
    last_laid_out: Option<(usize, usize, Rc<[Row]>)>,
    theme: Theme,
}

#[derive(Clone, Copy)]
pub enum Format {
    Output,
    Markdown,
    Diff,
}

impl Pager {
    pub fn of_text(title: impl Into<String>, format: Format, text: String, theme: Theme) -> Self {
        let pages = Pages {
            format,
            blocks: vec![text],
            settled: (0, 0),
            last_laid_out: None,
            theme,
        };
        Self {
            title: title.into(),
            view: Viewport::at_start(),
            pages,
            session: None,
        }
    }

    pub fn of_session(title: String, session: SessionId, theme: Theme) -> Self {
        Self {
            view: Viewport::default(),
            session: Some(session),
            ..Self::of_text(title, Format::Output, String::new(), theme)
        }
    }
}

impl Pages {
    /// `finished` lines are added for good, and `unfinished` ones replace those of the last time.
    pub fn extend(&mut self, finished: &str, unfinished: &str) {
        if self.settled.1 > MAX_FOLLOWED_BYTES {
            self.blocks.drain(..self.settled.0 / 2);
            self.settled = (self.settled.0 - self.settled.0 / 2, self.settled.1 / 2);
        }
        self.blocks.truncate(self.settled.0);
        self.blocks.extend(pieces(finished));
        (self.settled, self.last_laid_out) =
            ((self.blocks.len(), self.settled.1 + finished.len()), None);
        self.blocks.extend(pieces(unfinished));
    }
}

/// Runs of whole lines, so that a million short ones are not a million strings.
fn pieces(mut rest: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let start = text::head(rest, MAX_PIECE_BYTES);
        let length = start
            .match_indices('\n')
            .take(32)
            .last()
            .map_or(start.len(), |(index, _)| index + 1);
        let piece;
        (piece, rest) = rest.split_at(length);
        (length > 0).then(|| piece.strip_suffix('\n').unwrap_or(piece).to_owned())
    })
}

impl Blocks for Pages {
    fn count(&self) -> usize {
        self.blocks.len()
    }

    fn rows(&mut self, index: usize, width: usize) -> Rc<[Row]> {
        let cached = self
            .last_laid_out
            .take()
            .filter(|(block, columns, _)| (*block, *columns) == (index, width));
        let laid_out = cached.unwrap_or_else(|| {
            let (mut sheet, text) = (Sheet::new(width), &self.blocks[index]);
            match self.format {
                Format::Output => sheet.write(vec![plain(text)], Break::Anywhere),
                Format::Markdown => markdown::render(&mut sheet, text, &self.theme),
                Format::Diff => diff::render(&mut sheet, text, true, &self.theme),
            }
            (index, width, sheet.rows.into())
        });
        Rc::clone(&self.last_laid_out.insert(laid_out).2)
    }

    fn reveal(&mut self, index: usize, needle: &str) -> bool {
        self.blocks[index].to_lowercase().contains(needle)
    }
}
