//! One conversation's events: numbered, stored, and sent to whoever listens.
//!
//! None is kept in memory once it is stored. A part of the host that needs something of them folds
//! them as a [`Follower`].

mod backlog;
mod listeners;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

pub use listeners::{Follower, Listener};

use super::Store;
use super::events::StoredEvent;
use crate::os::{self, wire};
use crate::protocol::event::{Event, Level, Record};
use crate::protocol::host::{Live, ToClient};
use crate::protocol::{AgentId, ConversationId};
use backlog::Backlog;
use listeners::Listeners;

/// Another perch holds the database for far less. Past this the host goes on, and saves later.
const LOCK_WAIT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// Long enough for a person to read the error and free some room.
const WORTH_WAITING: Duration = Duration::from_secs(60 * 60);

pub struct Journal {
    store: Store,
    conversation: ConversationId,
    last_seq: Cell<u64>,
    backlog: Backlog,
    listeners: Listeners,
    is_in_transaction: Cell<bool>,
    last_failure: RefCell<String>,
}

/// Some events, as the lines that a client is sent.
pub struct Page {
    pub last_seq: u64,
    pub lines: Vec<u8>,
}

impl Journal {
    pub fn open(store: Store, conversation: ConversationId) -> Result<Self> {
        Ok(Self {
            last_seq: Cell::new(store.last_seq(&conversation)?),
            store,
            conversation,
            backlog: Backlog::default(),
            listeners: Listeners::default(),
            is_in_transaction: Cell::new(false),
            last_failure: RefCell::default(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn conversation(&self) -> &ConversationId {
        &self.conversation
    }

    pub fn is_empty(&self) -> bool {
        self.last_seq.get() == 0
    }

    pub fn next_seq(&self) -> u64 {
        self.last_seq.get() + 1
    }

    pub fn record(&self, agent: Option<AgentId>, event: Event) {
        let record = Record {
            seq: self.next_seq(),
            time_ms: os::now_ms(),
            agent,
            event,
        };
        self.last_seq.set(record.seq);
        self.together(|| {
            self.check("an event", self.backlog.push(&record));
            self.listeners.announce(record);
        });
    }

    /// Makes one transaction of the events that `work` records and all else that it writes to the
    /// store. Clients are written to only once the host's thread is free, and so after the commit.
    pub fn together<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_in_transaction.replace(true) {
            return work();
        }
        let wait = if self.backlog.is_stuck() {
            Duration::ZERO
        } else {
            LOCK_WAIT
        };
        let transaction = self.store.begin(wait);
        // With the lock there is nobody to wait for, and without it there has been enough waiting.
        let value = self.store.waiting_at_most(Duration::ZERO, work);

        self.is_in_transaction.set(false);
        let saved = self
            .backlog
            .save(&self.store, &self.conversation, transaction);
        self.check("the conversation", saved);
        value
    }

    /// Tries again to save what could not be saved. Tells whether all is saved now.
    pub fn save_backlog(&self) -> bool {
        if self.backlog.is_stuck() {
            self.together(|| {});
        }
        !self.backlog.is_stuck()
    }

    /// Whether the last transaction failed, and took with it all that was not an event.
    pub fn is_behind(&self) -> bool {
        self.backlog.is_stuck()
    }

    /// Whether a host that has nothing else to do should stay for events that could not be saved.
    pub fn has_fresh_backlog(&self) -> bool {
        let since = self.backlog.stuck_since();
        since.is_some_and(|since| since.elapsed() < WORTH_WAITING)
    }

    /// Returns when events that could not be saved at first have been.
    pub async fn backlog_saved(&self) {
        self.backlog.stuck().await;
        while !self.save_backlog() {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        let text = text.into();
        self.record(None, Event::Notice { level, text });
    }

    pub fn live(&self, live: Live) {
        self.listeners.tell_clients(&ToClient::Live(live));
    }

    /// Shows a failed write to the store, but not the same one again and again.
    pub fn check(&self, what: &str, written: Result<()>) {
        let Err(error) = written else { return };
        let text = format!("Could not save {what}: {error:#}");
        if self.last_failure.replace(text.clone()) != text {
            tracing::error!("{text}");
            let level = Level::Error;
            self.live(Live::Reply { level, text });
        }
    }

    /// The client is sent all that happens from now on.
    pub fn listen(&self, client: Listener) {
        self.listeners.add_client(client);
    }

    /// The follower is given each event from now on, for as long as it lives.
    pub fn follow(&self, follower: &Rc<impl Follower + 'static>) {
        let follower = Rc::downgrade(follower);
        self.listeners.add_follower(follower);
    }

    /// The next few events after the one numbered `seq`, and none when that is the last.
    pub fn records_after(&self, seq: u64) -> Result<Vec<Record>> {
        let events = self.events_after(seq)?;
        Ok(events.iter().map(StoredEvent::record).collect())
    }

    /// The same for a client's replay. A client that has had the last page misses nothing if it
    /// is given to [`Self::listen`] before the next `await`.
    pub fn page_after(&self, seq: u64) -> Result<Option<Page>> {
        let events = self.events_after(seq)?;
        let mut lines = Vec::new();
        for event in &events {
            lines.extend(wire::encode(&event.for_client())?);
        }
        Ok(events.last().map(|last| Page {
            last_seq: last.seq(),
            lines,
        }))
    }

    fn events_after(&self, seq: u64) -> Result<Vec<StoredEvent>> {
        let stored = self.store.events_after(&self.conversation, seq)?;
        if stored.is_empty() {
            return Ok(self.backlog.after(seq));
        }
        Ok(stored)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::os::wire::Inbox;

    /// A journal of a new conversation, with its database in `folder`.
    fn journal_in(folder: &Path) -> Journal {
        let store = Store::open(&folder.join("perch.db")).unwrap();
        let conversation = store
            .create_conversation(&folder.display().to_string().into(), &[])
            .unwrap();
        Journal::open(store, conversation.id).unwrap()
    }

    fn note(text: &str) -> Event {
        let text = text.to_owned();
        Event::Note { text }
    }

    fn replayed(journal: &Journal) -> Vec<Record> {
        let mut inbox = Inbox::default();
        let mut records = Vec::new();
        let mut after = 0;
        while let Some(page) = journal.page_after(after).unwrap() {
            after = page.last_seq;
            inbox.push(&page.lines).unwrap();
            while let Some(ToClient::Record(record)) = inbox.pop() {
                records.push(record);
            }
        }
        records
    }

    #[test]
    fn events_that_belong_together_are_seen_together() {
        let folder = tempfile::tempdir().unwrap();
        let journal = journal_in(folder.path());
        let other = Store::open(&folder.path().join("perch.db")).unwrap();
        let seen = || other.records(journal.conversation()).unwrap().len();

        journal.together(|| {
            journal.record(None, note("one"));
            journal.record(None, note("two"));
            assert_eq!(seen(), 0);
        });
        assert_eq!(seen(), 2);
    }

    #[test]
    fn a_locked_database_holds_nothing_up_and_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let journal = journal_in(folder.path());
        let other = Store::open(&folder.path().join("perch.db")).unwrap();
        journal.record(None, note("saved"));

        let lock = other.begin(Duration::ZERO).unwrap();
        journal.record(None, note("waits"));
        journal.record(None, note("waits too"));
        assert!(!journal.save_backlog());
        assert_eq!(replayed(&journal).len(), 3);

        drop(lock);
        assert!(journal.save_backlog());
        let stored = other.records(journal.conversation()).unwrap();
        assert_eq!(stored, replayed(&journal));
        assert_eq!(stored[2].event, note("waits too"));
    }

    #[test]
    fn a_long_replay_comes_in_pages_and_damage_hides_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let journal = journal_in(folder.path());
        for _ in 0..20 {
            journal.record(None, note(&"x".repeat(100_000)));
        }
        let damage = "UPDATE events SET record = '{\"seq\": 2, ' || char(10) WHERE seq = 2";
        journal.store.db.execute(damage, []).unwrap();

        assert!(journal.page_after(0).unwrap().unwrap().last_seq < 20);
        let records = replayed(&journal);
        let numbers: Vec<u64> = records.iter().map(|record| record.seq).collect();
        assert_eq!(numbers, Vec::from_iter(1..=20));
        assert_eq!(records[1].event, Event::Unknown);
    }
}
