//! Searching the transcript, or the pager's text, as the person types.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::config::Action;
use crate::tui::editor::Editor;
use crate::tui::frame;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::layers::{Layer, Outcome, Slot};
use crate::tui::text::span;
use crate::tui::theme::Theme;
use crate::tui::view::Context;
use crate::tui::viewport::{Blocks, Direction, Viewport};

#[derive(Default)]
pub struct SearchBox {
    needle: Editor,
    has_no_match: bool,
}

impl SearchBox {
    pub fn place(free: &mut Rect) -> Rect {
        frame::place_dialog(free, 1)
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, theme: &Theme) -> Position {
        let hint = if self.has_no_match {
            span("no match", theme.warning)
        } else {
            span("Enter or ↑ earlier · ↓ later · Esc closes", theme.faint)
        };
        let line = frame::draw_dialog(buffer, area, "Search", hint, theme);
        let field = frame::draw_prompt(buffer, line, theme);
        self.needle.draw(buffer, field)
    }

    pub fn on_stroke(
        &mut self,
        stroke: &Stroke,
        viewport: &mut Viewport,
        blocks: &mut dyn Blocks,
    ) -> Outcome {
        let direction = match stroke {
            Stroke::Action(Action::Interrupt | Action::Cancel) => {
                viewport.end_search();
                return Outcome::Closed;
            }
            Stroke::Action(Action::Down) => Direction::Later,
            _ => Direction::Earlier,
        };
        self.needle.edit_line(stroke);
        self.has_no_match = !viewport.search(blocks, &self.needle.text(), direction);
        Outcome::Taken
    }
}

struct TranscriptSearch(SearchBox);

pub fn search_transcript(needle: &str, cx: &mut Context) {
    let mut search = TranscriptSearch(SearchBox::default());
    search.on_stroke(&Stroke::Paste(needle.to_owned()), cx);
    cx.push(search);
}

impl TranscriptSearch {
    fn on_stroke(&mut self, stroke: &Stroke, cx: &mut Context) -> Outcome {
        self.0
            .on_stroke(stroke, &mut cx.chat.viewport, &mut cx.chat.transcript)
    }
}

impl Layer for TranscriptSearch {
    fn slot(&self) -> Slot {
        Slot::Dialog
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        SearchBox::place(free)
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        Some(self.0.draw(buffer, area, &cx.window.theme))
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        self.on_stroke(&key.stroke, cx)
    }
}
