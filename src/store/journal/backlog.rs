//! The events that the database does not hold yet.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use anyhow::Result;
use tokio::sync::Notify;

use crate::protocol::ConversationId;
use crate::protocol::event::Record;
use crate::store::events::StoredEvent;
use crate::store::{Store, Transaction};

/// It is empty between writes, unless the disk is full or another program holds the database.
#[derive(Default)]
pub struct Backlog {
    events: RefCell<Vec<StoredEvent>>,
    stuck_since: Cell<Option<Instant>>,
    got_stuck: Notify,
}

impl Backlog {
    pub fn push(&self, record: &Record) -> Result<()> {
        self.events.borrow_mut().push(StoredEvent::of(record)?);
        self.stuck_since
            .update(|since| since.map(|_| Instant::now()));
        Ok(())
    }

    /// Whether the last attempt to save failed.
    pub fn is_stuck(&self) -> bool {
        self.stuck_since().is_some()
    }

    /// When an event last came that could not be saved.
    pub fn stuck_since(&self) -> Option<Instant> {
        self.stuck_since.get()
    }

    pub async fn stuck(&self) {
        while !self.is_stuck() {
            self.got_stuck.notified().await;
        }
    }

    /// Adds all events to the transaction, and commits it. After a failure they are all still here.
    pub fn save(
        &self,
        store: &Store,
        conversation: &ConversationId,
        transaction: Result<Transaction>,
    ) -> Result<()> {
        let mut events = self.events.borrow_mut();
        let saved = transaction.and_then(|transaction| {
            for event in events.iter() {
                store.append(conversation, event)?;
            }
            Ok(transaction.commit()?)
        });

        if saved.is_ok() {
            events.clear();
            self.stuck_since.set(None);
        } else if !events.is_empty() && !self.is_stuck() {
            self.stuck_since.set(Some(Instant::now()));
            self.got_stuck.notify_one();
        }
        saved
    }

    pub fn after(&self, seq: u64) -> Vec<StoredEvent> {
        let events = self.events.borrow();
        let later = events.iter().filter(|event| event.seq() > seq);
        later.cloned().collect()
    }
}
