//! The transcript's entries, each with its rows as they were last laid out.

use std::rc::Rc;

use super::activity::Activity;
use super::calls::Numbered;
use crate::protocol::AgentId;
use crate::protocol::approval::{Card, Verdict};
use crate::protocol::event::Level;
use crate::protocol::model::{Message, PlanStep};
use crate::protocol::receipt::Receipt;
use crate::tui::text::Row;
use crate::tui::theme::Theme;

#[derive(Default)]
pub struct Entries {
    entries: Vec<Entry>,
    is_all_unfolded: bool,
}

struct Entry {
    kind: Kind,
    agent: Option<AgentId>,
    /// Set by a click or a search.
    is_unfolded: Option<bool>,
    layout: Option<Layout>,
}

struct Layout {
    width: usize,
    rows: Rc<[Row]>,
}

pub enum Kind {
    /// What was streamed and then void.
    Nothing,
    Person(Message),
    Reasoning(String),
    Answer(String),
    Activity(Box<Activity>),
    Receipt(Numbered),
    Change {
        path: String,
        diff: String,
    },
    Answered(Card, Verdict),
    Plan(Vec<PlanStep>),
    Notice(Level, String),
}

impl Entries {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Gives its index.
    pub fn push(&mut self, agent: Option<AgentId>, kind: Kind) -> usize {
        self.entries.push(Entry {
            kind,
            agent,
            is_unfolded: None,
            layout: None,
        });
        self.entries.len() - 1
    }

    pub fn get(&self, index: usize) -> &Kind {
        &self.entries[index].kind
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Kind> {
        self.entries.iter().map(|entry| &entry.kind)
    }

    /// It is laid out again when it is next shown.
    pub fn change(&mut self, index: usize) -> &mut Kind {
        let entry = &mut self.entries[index];
        entry.layout = None;
        &mut entry.kind
    }

    pub fn change_activity(&mut self, index: Option<usize>) -> Option<&mut Activity> {
        match self.change(index?) {
            Kind::Activity(activity) => Some(activity),
            _ => None,
        }
    }

    pub fn rows(&mut self, index: usize, width: usize, theme: &Theme) -> Rc<[Row]> {
        let entry = &mut self.entries[index];
        if let Some(layout) = &entry.layout
            && layout.width == width
        {
            return Rc::clone(&layout.rows);
        }
        let is_unfolded = entry.is_unfolded.unwrap_or(self.is_all_unfolded);
        let rows = entry.kind.render(entry.agent, width, is_unfolded, theme);
        let rows = rows.into();
        Rc::clone(&entry.layout.insert(Layout { width, rows }).rows)
    }

    pub fn toggle(&mut self, index: usize) {
        if let Some(entry) = self.entries.get_mut(index) {
            entry.is_unfolded = Some(!entry.is_unfolded.unwrap_or(self.is_all_unfolded));
            entry.layout = None;
        }
    }

    pub fn toggle_all(&mut self) {
        self.is_all_unfolded = !self.is_all_unfolded;
        for entry in &mut self.entries {
            entry.is_unfolded = None;
            entry.layout = None;
        }
    }

    /// Unfolds the entry if it holds `needle`, which is in lower case. Tells whether it does.
    pub fn reveal(&mut self, index: usize, needle: &str) -> bool {
        let entry = &mut self.entries[index];
        let texts = entry.kind.texts();
        let holds_it = texts
            .iter()
            .any(|text| text.to_lowercase().contains(needle));
        if holds_it && entry.is_unfolded != Some(true) {
            entry.is_unfolded = Some(true);
            entry.layout = None;
        }
        holds_it
    }

    pub fn forget_layouts(&mut self) {
        for entry in &mut self.entries {
            entry.layout = None;
        }
    }

    #[cfg(test)]
    pub fn laid_out(&self) -> usize {
        let layouts = self
            .entries
            .iter()
            .filter_map(|entry| entry.layout.as_ref());
        layouts.count()
    }
}

impl Kind {
    /// What a search looks through.
    fn texts(&self) -> Vec<String> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Person(message) => vec![message.text.clone()],
            Self::Reasoning(text)
            | Self::Answer(text)
            | Self::Notice(_, text)
            | Self::Change { diff: text, .. } => vec![text.clone()],
            Self::Activity(activity) => {
                let mut texts = vec![activity.heading.subject.clone()];
                texts.push(activity.body.text().to_owned());
                texts.extend(activity.error.clone());
                texts.extend(activity.receipts.values().flat_map(Receipt::lines));
                texts
            }
            Self::Receipt(numbered) => numbered.receipt.lines(),
            Self::Answered(card, verdict) => vec![card.question.title.clone(), verdict.to_string()],
            Self::Plan(steps) => steps.iter().map(|step| step.step.clone()).collect(),
        }
    }
}
