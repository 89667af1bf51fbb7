//! What a host keeps of a conversation's events besides the model's history. None of it grows with them.

mod dialogue;
mod lessons;
mod spending;
mod unfinished;

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use anyhow::Result;

use dialogue::Dialogue;
pub use lessons::Lessons;
pub use spending::Spending;
pub use unfinished::cut_off;

use super::history::History;
use crate::protocol::event::Record;
use crate::store::{Follower, Journal};
use unfinished::Unfinished;

#[derive(Default)]
pub struct Memory {
    dialogue: RefCell<Dialogue>,
    lessons: RefCell<Lessons>,
    spending: RefCell<Spending>,
}

/// What a new host makes of the stored events. It follows the journal from then on.
pub struct Recovered {
    memory: Rc<Memory>,
    history: Rc<History>,
}

impl Memory {
    pub fn dialogue(&self) -> Ref<'_, Dialogue> {
        self.dialogue.borrow()
    }

    pub fn lessons(&self) -> Ref<'_, Lessons> {
        self.lessons.borrow()
    }

    pub fn spending(&self) -> Ref<'_, Spending> {
        self.spending.borrow()
    }
}

impl Follower for Memory {
    fn follow(&self, record: &Record) {
        self.dialogue.borrow_mut().take(record);
        self.lessons.borrow_mut().take(record);
        self.spending.borrow_mut().take(&record.event);
    }
}

impl Recovered {
    /// Also ends the calls, the cards and the turn that a host which died has left without an end.
    pub fn from(journal: &Journal) -> Result<Self> {
        let memory = Rc::new(Memory::default());
        let history = Rc::new(History::new(None));
        let mut unfinished = Unfinished::default();

        let mut page = journal.records_after(0)?;
        while let Some(last) = page.last() {
            for record in &page {
                memory.follow(record);
                history.follow(record);
                unfinished.take(record);
            }
            page = journal.records_after(last.seq)?;
        }

        journal.follow(&memory);
        journal.follow(&history);
        unfinished.finish(journal);
        Ok(Self { memory, history })
    }

    pub(super) fn into_parts(self) -> (Rc<Memory>, Rc<History>) {
        (self.memory, self.history)
    }
}
