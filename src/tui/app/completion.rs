//! Suggestions for the `/command` or the `@file` that is being typed.

use super::keys::Stroke;
use super::{App, Effect};
use crate::client::mentions;
use crate::config::Action;
use crate::tui::commands;
use crate::tui::picker::{Item, Picker, rank};

const MAX_SUGGESTIONS: usize = 50;

#[derive(Default)]
pub(super) struct Completion {
    /// Where the word starts, and what could replace it.
    pub offer: Option<(usize, Picker<String>)>,
    files: Vec<String>,
    is_in_mention: bool,
}

impl App {
    pub fn set_files(&mut self, files: Vec<String>) {
        self.completion.files = files;
        self.update_completion();
    }

    pub(super) fn update_completion(&mut self) {
        let typed = self.draft.before_cursor();
        let word = typed
            .rsplit(char::is_whitespace)
            .next()
            .filter(|_| self.recalled.is_none())
            .unwrap_or_default();
        let (start, completion) = (typed.len() - word.len(), &mut self.completion);
        // Files come and go, so each mention lists them afresh.
        if !std::mem::replace(&mut completion.is_in_mention, word.starts_with('@'))
            && completion.is_in_mention
        {
            self.effects.push(Effect::LoadFiles);
        }
        let items: Vec<Item<String>> = match word.split_at_checked(1) {
            Some(("/", name)) if word == self.draft.text() => {
                let matching = commands::TABLE
                    .iter()
                    .filter(|entry| entry.name.starts_with(name));
                matching
                    .map(|entry| {
                        Item::new(
                            format!("/{} {}", entry.name, entry.arguments),
                            entry.help,
                            format!("/{} ", entry.name),
                        )
                    })
                    .collect()
            }
            Some(("@", query)) => {
                let best = rank(completion.files.iter(), query)
                    .into_iter()
                    .take(MAX_SUGGESTIONS)
                    .map(|index| &completion.files[index]);
                best.map(|path| Item::new(path, "", mentions::mention(path)))
                    .collect()
            }
            _ => Vec::new(),
        };
        completion.offer = (!items.is_empty()).then(|| (start, Picker::new(items)));
    }

    pub(super) fn completion_takes(&mut self, stroke: &Stroke) -> bool {
        let (Some((start, picker)), Stroke::Action(action)) = (&mut self.completion.offer, stroke)
        else {
            return false;
        };
        let (range, chosen) = (
            *start..self.draft.before_cursor().len(),
            picker.selected().cloned().unwrap_or_default(),
        );
        match action {
            Action::Up | Action::Down => return picker.apply(*action),
            Action::Interrupt => self.completion.offer = None,
            Action::Complete | Action::Submit => {
                let was_whole = self.draft.text()[range.clone()] == *chosen.trim_end();
                self.draft.replace(range, &chosen);
                self.update_completion();
                // Enter also runs a command, and sends a message whose last word was complete already.
                return *action == Action::Complete || !(chosen.starts_with('/') || was_whole);
            }
            _ => return false,
        }
        self.transcript.turn_started_ms.is_none()
    }
}
