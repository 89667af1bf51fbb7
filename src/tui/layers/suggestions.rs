//! Suggestions for the `/command`, the setting or the `@file` that is being typed.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Event, Layer, Outcome, Slot, take_bottom};
use crate::config::{Action, completion};
use crate::protocol::guidance::Command;
use crate::protocol::mention;
use crate::tui::commands;
use crate::tui::editor::Version;
use crate::tui::effect::Effect;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::picker::{Item, Picker, rank};
use crate::tui::view::Context;

const MAX_SUGGESTIONS: usize = 50;
const MAX_ROWS: usize = 7;
const SET: &str = "/set ";

#[derive(Default)]
pub struct Suggestions {
    offer: Option<Offer>,
    /// The draft that `offer` was made for.
    made_for: Option<Version>,
    files: Vec<String>,
    /// Those that the host makes a message of.
    prompts: Vec<Command>,
    /// The `@` or `/` that the word being typed starts with.
    sign: Option<char>,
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

    pub fn set_prompts(&mut self, prompts: Vec<Command>) {
        if self.prompts != prompts {
            self.prompts = prompts;
            self.made_for = None;
        }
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

        let is_setting = editor.len() == SET.len() + word.len()
            && editor.starts_with(SET)
            && cx.chat.draft.is_typed();

        // Files come and go, so each mention and each command lists them afresh.
        let sign = word
            .chars()
            .next()
            .filter(|sign| *sign == '@' || is_whole_draft);
        match sign {
            _ if sign == self.sign => {}
            Some('@') => cx.request(Effect::LoadFiles),
            Some('/') => cx.request(Effect::LoadCommands),
            _ => {}
        }
        self.sign = sign;

        let items = match word.split_at_checked(1) {
            _ if is_setting => matching_settings(&word),
            Some(("/", name)) if is_whole_draft => matching_commands(&self.prompts, name),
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

/// One that is typed in full comes first, so that Enter runs it and no longer one.
fn matching_commands(prompts: &[Command], typed: &str) -> Vec<Item<String>> {
    let own = |name: &str, of: &commands::Command| Command::new(name, of.arguments, of.help);
    let mut all = Vec::from_iter(commands::TABLE.iter().map(|one| own(one.name, one)));
    for (other, _) in commands::OTHER_NAMES
        .iter()
        .filter(|(other, _)| *other == typed)
    {
        all.extend(commands::find(other).map(|one| own(other, one)));
    }
    for prompt in prompts {
        let mut prompt = prompt.clone();
        match all.iter_mut().find(|one| one.name == prompt.name) {
            Some(same) if ["init", "review"].contains(&&*prompt.name) => *same = prompt,
            _ => {
                if commands::find(&prompt.name).is_some() {
                    prompt.name.insert_str(0, "prompts:");
                }
                all.push(prompt);
            }
        }
    }

    let last_part = |one: &Command| one.name.rsplit(':').next().unwrap_or_default().to_owned();
    all.retain(|one| one.name.starts_with(typed) || last_part(one).starts_with(typed));
    all.sort_by_key(|one| (one.name != typed, last_part(one) != typed));
    let item = |one: &Command| {
        let label = format!("/{} {}", one.name, one.arguments);
        Item::new(label, &one.help, format!("/{} ", one.name))
    };
    all.iter().map(item).collect()
}

fn matching_settings(typed: &str) -> Vec<Item<String>> {
    let mut all = completion::complete(typed);
    all.sort_by_key(|one| one != typed);
    all.iter()
        .map(|one| Item::new(one, "", one.clone()))
        .collect()
}

fn matching_files(files: &[String], query: &str) -> Vec<Item<String>> {
    rank(files.iter(), query)
        .into_iter()
        .take(MAX_SUGGESTIONS)
        .map(|index| Item::new(&files[index], "", mention::of(&files[index])))
        .collect()
}
