//! Suggestions for the `/command` or the `@file` that is being typed.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Event, Layer, Outcome, Slot, take_bottom};
use crate::config::Action;
use crate::protocol::mention;
use crate::tui::commands;
use crate::tui::editor::Version;
use crate::tui::effect::Effect;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::picker::{Item, Picker, rank};
use crate::tui::view::Context;

const MAX_SUGGESTIONS: usize = 50;
const MAX_ROWS: usize = 7;

#[derive(Default)]
pub struct Suggestions {
    offer: Option<Offer>,
    /// The draft that `offer` was made for.
    made_for: Option<Version>,
    files: Vec<String>,
    is_in_mention: bool,
}

struct Offer {
    word: String,
    place: Range<usize>,
    picker: Picker<String>,
}

impl Suggestions {
    pub fn set_files(&mut self, files: Vec<String>) {
        self.files = files;
        self.made_for = None;
    }

    fn follow_draft(&mut self, cx: &mut Context) {
        let editor = cx.chat.draft.editor();
        if self.made_for.replace(editor.version()) == Some(editor.version()) {
            return;
        }
        let typed = editor
            .word_before_cursor()
            .filter(|_| cx.chat.draft.is_typed());
        let (place, word) = typed.unwrap_or_default();
        let is_whole_draft = word.len() == editor.len();

        // Files come and go, so each mention lists them afresh.
        let is_mention = word.starts_with('@');
        if is_mention && !self.is_in_mention {
            cx.request(Effect::LoadFiles);
        }
        self.is_in_mention = is_mention;

        let items = match word.split_at_checked(1) {
            Some(("/", name)) if is_whole_draft => matching_commands(name),
            Some(("@", query)) => matching_files(&self.files, query),
            _ => Vec::new(),
        };
        self.offer = (!items.is_empty()).then(|| Offer {
            word,
            place,
            picker: Picker::new(items),
        });
    }
}

impl Layer for Suggestions {
    fn slot(&self) -> Slot {
        Slot::Composer
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        let count = self.offer.as_ref().map_or(0, |offer| offer.picker.count());
        take_bottom(free, count.min(MAX_ROWS).min(usize::from(free.height) / 2))
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        self.offer
            .as_ref()?
            .picker
            .draw(buffer, area, &cx.window.theme);
        None
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        // The card above may have just given a key back to the draft.
        self.follow_draft(cx);
        let Some(offer) = &mut self.offer else {
            return Outcome::Passed;
        };

        let is_taken = match key.stroke {
            Stroke::Action(action @ (Action::Up | Action::Down)) => offer.picker.apply(action),
            Stroke::Action(Action::Interrupt) => {
                self.offer = None;
                !cx.chat.is_working()
            }
            Stroke::Action(action @ (Action::Complete | Action::Submit)) => {
                let chosen = offer.picker.selected().cloned().unwrap_or_default();
                cx.chat
                    .draft
                    .editor_mut()
                    .replace(offer.place.clone(), &chosen);
                // Enter also runs a command, and sends a message whose last word was complete already.
                let is_ready = chosen.starts_with('/') || offer.word == chosen.trim_end();
                action == Action::Complete || !is_ready
            }
            _ => false,
        };
        if is_taken {
            Outcome::Taken
        } else {
            Outcome::Passed
        }
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        if let Event::Changed = event {
            self.follow_draft(cx);
        }
        Outcome::Passed
    }
}

fn matching_commands(typed: &str) -> Vec<Item<String>> {
    commands::TABLE
        .iter()
        .filter(|command| command.name.starts_with(typed))
        .map(|command| {
            let label = format!("/{} {}", command.name, command.arguments);
            Item::new(label, command.help, format!("/{} ", command.name))
        })
        .collect()
}

fn matching_files(files: &[String], query: &str) -> Vec<Item<String>> {
    rank(files.iter(), query)
        .into_iter()
        .take(MAX_SUGGESTIONS)
        .map(|index| Item::new(&files[index], "", mention::of(&files[index])))
        .collect()
}
