//! What the window knows of all conversations, and the person's place among them.

use crate::client::roll::{Entry, State};
use crate::protocol::{ConversationId, Workspace};

#[derive(Default)]
pub struct Roster {
    /// Those that need the person come first.
    entries: Vec<Entry>,
    /// On the board.
    pub selected: Option<ConversationId>,
    /// The person has answered the selected one's card, and goes on to the next that needs them.
    pub is_answering: bool,
    /// Where a new task starts.
    pub folder: Option<Workspace>,
    pub wants_worktree: bool,
    /// Esc leads from the board to a conversation.
    pub has_way_back: bool,
}

impl Roster {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The selection stays on its conversation, or else in its place.
    pub fn refill(&mut self, entries: Vec<Entry>) {
        let place = self.index();
        self.entries = entries;
        let needs_person = |entry: &Entry| entry.state() == State::NeedsYou;
        match self.selected() {
            None => self.select(place.unwrap_or(0)),
            Some(entry) if self.is_answering && !needs_person(entry) => {
                self.is_answering = false;
                if self.entries.first().is_some_and(needs_person) {
                    self.select(0);
                }
            }
            Some(_) => {}
        }
    }

    pub fn index(&self) -> Option<usize> {
        let mut entries = self.entries.iter();
        entries.position(|entry| Some(&entry.conversation.id) == self.selected.as_ref())
    }

    pub fn selected(&self) -> Option<&Entry> {
        self.entries.get(self.index()?)
    }

    /// Past the end is the last.
    pub fn select(&mut self, index: usize) {
        let entry = self.entries.get(index).or(self.entries.last());
        self.selected = entry.map(|entry| entry.conversation.id.clone());
        self.is_answering = false;
    }

    pub fn others(&self, own: Option<&ConversationId>) -> impl Iterator<Item = &Entry> {
        let own = own.cloned();
        let all = self.entries.iter();
        all.filter(move |entry| Some(&entry.conversation.id) != own.as_ref())
    }

    /// "2 need you", if any but `own` does.
    pub fn call_for_help(&self, own: Option<&ConversationId>) -> Option<String> {
        let others = self.others(own);
        match others
            .filter(|entry| entry.state() == State::NeedsYou)
            .count()
        {
            0 => None,
            1 => Some("1 needs you".to_owned()),
            number => Some(format!("{number} need you")),
        }
    }
}
