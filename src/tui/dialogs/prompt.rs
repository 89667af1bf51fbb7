//! A question with an answer of one line, and a function for that answer.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::config::Action;
use crate::tui::editor::Editor;
use crate::tui::frame;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::layers::{Layer, Outcome, Slot};
use crate::tui::text::{self, plain, span};
use crate::tui::view::Context;

pub struct Prompt<F> {
    title: String,
    hint: &'static str,
    line: Editor,
    is_secret: bool,
    on_answer: F,
}

impl<F: Fn(&str, &mut Context)> Prompt<F> {
    pub fn new(title: impl Into<String>, hint: &'static str, on_answer: F) -> Self {
        Self {
            title: title.into(),
            hint,
            line: Editor::default(),
            is_secret: false,
            on_answer,
        }
    }

    /// Shows dots for what is typed.
    pub fn secret(mut self) -> Self {
        self.is_secret = true;
        self
    }
}

impl<F: Fn(&str, &mut Context) + 'static> Layer for Prompt<F> {
    fn slot(&self) -> Slot {
        Slot::Dialog
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        frame::place_dialog(free, 1)
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let theme = &cx.window.theme;
        let hint = span(self.hint, theme.faint);
        let line = frame::draw_dialog(buffer, area, &self.title, hint, theme);
        let field = frame::draw_prompt(buffer, line, theme);

        if self.is_secret {
            let dots = "•".repeat(self.line.text().chars().count());
            return Some(text::draw(buffer, field, &[plain(dots)]).as_position());
        }
        Some(self.line.draw(buffer, field))
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        match &key.stroke {
            Stroke::Action(Action::Interrupt | Action::Cancel) => Outcome::Closed,
            Stroke::Action(Action::Submit) => {
                (self.on_answer)(self.line.text().trim(), cx);
                Outcome::Closed
            }
            stroke => {
                self.line.edit_line(stroke);
                Outcome::Taken
            }
        }
    }
}
