//! A list that typing narrows, and a function for the item that is chosen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::config::Action;
use crate::tui::editor::Editor;
use crate::tui::frame;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::layers::{Layer, Outcome, Slot, take_bottom};
use crate::tui::picker::{Item, Picker};
use crate::tui::text::span;
use crate::tui::view::Context;

const HINT: &str = "type to search · Enter chooses · Esc closes";

pub struct Menu<T> {
    title: String,
    query: Editor,
    picker: Picker<T>,
    on_choice: fn(&T, &mut Context),
}

impl<T> Menu<T> {
    pub fn new(
        title: impl Into<String>,
        items: impl IntoIterator<Item = Item<T>>,
        on_choice: fn(&T, &mut Context),
    ) -> Self {
        Self {
            title: title.into(),
            query: Editor::default(),
            picker: Picker::new(items.into_iter().collect()),
            on_choice,
        }
    }

    fn choose(&self, cx: &mut Context) {
        match self.picker.selected() {
            Some(value) => (self.on_choice)(value, cx),
            // What matches nothing was probably meant for the composer.
            None => cx.chat.draft.insert(self.query.text().trim()),
        }
    }
}

impl<T: 'static> Layer for Menu<T> {
    fn slot(&self) -> Slot {
        Slot::Dialog
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        frame::place_dialog(free, 1 + frame::list_rows(self.picker.count(), *free))
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let theme = &cx.window.theme;
        let mut line =
            frame::draw_dialog(buffer, area, &self.title, span(HINT, theme.faint), theme);

        let list_rows = line.height.saturating_sub(1).into();
        self.picker
            .draw(buffer, take_bottom(&mut line, list_rows), theme);

        let field = frame::draw_prompt(buffer, line, theme);
        Some(self.query.draw(buffer, field))
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        match &key.stroke {
            Stroke::Action(Action::Interrupt | Action::Cancel) => Outcome::Closed,
            Stroke::Char('/' | '!') if self.query.is_empty() => Outcome::ClosedAndPassed,
            Stroke::Action(Action::Submit) => {
                self.choose(cx);
                Outcome::Closed
            }
            Stroke::Action(action) if self.picker.apply(*action) => Outcome::Taken,
            stroke => {
                self.query.edit_line(stroke);
                self.picker.narrow(&self.query.text());
                Outcome::Taken
            }
        }
    }
}
