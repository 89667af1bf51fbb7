//! The transcript's entries, each with its rows as they were last laid out.

use std::collections::HashMap;
use std::rc::Rc;

use super::activity::Activity;
use super::calls::Numbered;
use super::render::Shown;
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
    /// The call that started each sub-agent.
    spawns: HashMap<AgentId, usize>,
    is_all_unfolded: bool,
}

struct Entry {
    kind: Kind,
    agent: Option<AgentId>,
    /// The entry that draws it: its sub-agent's call, or the first of its run of looking.
    owner: Option<usize>,
    /// Those that it draws.
    members: Vec<usize>,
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
        let index = self.entries.len();
        let run = kind.is_looking().then(|| self.open_run(agent)).flatten();
        self.entries.push(Entry {
            kind,
            agent,
            owner: None,
            members: Vec::new(),
            is_unfolded: None,
            layout: None,
        });

        if let Some((first, between)) = run {
            for member in between.into_iter().rev().chain([index]) {
                self.put_under(first, member);
            }
        } else if let Some(spawn) = agent.and_then(|agent| self.spawns.get(&agent)) {
            self.put_under(*spawn, index);
        }
        index
    }

    /// The first entry of the run of looking that the agent is in, and the thoughts since its last.
    fn open_run(&self, agent: Option<AgentId>) -> Option<(usize, Vec<usize>)> {
        let mut between = Vec::new();
        let all = self.entries.iter().enumerate().rev();
        for (index, entry) in all.filter(|(_, entry)| entry.agent == agent) {
            match &entry.kind {
                Kind::Nothing | Kind::Reasoning(_) => between.push(index),
                Kind::Answer(text) if text.trim().is_empty() => {}
                kind if kind.is_looking() => {
                    let first = entry.owner.filter(|owner| self.get(*owner).is_looking());
                    return Some((first.unwrap_or(index), between));
                }
                _ => return None,
            }
        }
        None
    }

    fn put_under(&mut self, owner: usize, member: usize) {
        if let Some(earlier) = self.entries[member].owner.replace(owner) {
            self.entries[earlier].members.retain(|one| *one != member);
        }
        self.entries[owner].members.push(member);
        self.change(member);
    }

    /// The agent's steps stand under that call from now on.
    pub fn gather(&mut self, agent: AgentId, spawn: usize) {
        self.spawns.insert(agent, spawn);
    }

    pub fn get(&self, index: usize) -> &Kind {
        &self.entries[index].kind
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Kind> {
        self.entries.iter().map(|entry| &entry.kind)
    }

    /// It is laid out again when it is next shown.
    pub fn change(&mut self, index: usize) -> &mut Kind {
        let mut next = Some(index);
        while let Some(entry) = next.map(|index| &mut self.entries[index]) {
            entry.layout = None;
            next = entry.owner;
        }
        &mut self.entries[index].kind
    }

    pub fn change_activity(&mut self, index: Option<usize>) -> Option<&mut Activity> {
        match self.change(index?) {
            Kind::Activity(activity) => Some(activity),
            _ => None,
        }
    }

    pub fn rows(&mut self, index: usize, width: usize, theme: &Theme) -> Rc<[Row]> {
        let entry = &self.entries[index];
        if entry.owner.is_some() {
            return Rc::default();
        }
        if let Some(layout) = &entry.layout
            && layout.width == width
        {
            return Rc::clone(&layout.rows);
        }
        let is_unfolded = entry.is_unfolded.unwrap_or(self.is_all_unfolded);
        let rows = self
            .shown(index)
            .render(entry.agent, width, is_unfolded, theme);
        let rows = rows.into();
        Rc::clone(
            &self.entries[index]
                .layout
                .insert(Layout { width, rows })
                .rows,
        )
    }

    fn shown(&self, index: usize) -> Shown<'_> {
        let entry = &self.entries[index];
        let members = entry.members.iter().map(|member| self.shown(*member));
        Shown {
            kind: &entry.kind,
            members: members.collect(),
        }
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
        let holds_it = self.entries[index].owner.is_none() && self.holds(index, needle);
        let entry = &mut self.entries[index];
        if holds_it && entry.is_unfolded != Some(true) {
            entry.is_unfolded = Some(true);
            entry.layout = None;
        }
        holds_it
    }

    fn holds(&self, index: usize, needle: &str) -> bool {
        let Entry { kind, members, .. } = &self.entries[index];
        let is_in = |text: &String| text.to_lowercase().contains(needle);
        kind.texts().iter().any(is_in) || members.iter().any(|one| self.holds(*one, needle))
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
    pub fn is_looking(&self) -> bool {
        matches!(self, Self::Activity(activity) if activity.look().is_some())
    }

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
