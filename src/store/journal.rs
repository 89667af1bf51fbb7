//! One conversation's events: numbered, stored, and sent to whoever listens.

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::mpsc::UnboundedSender;

use super::Store;
use crate::os::{self, wire};
use crate::protocol::event::{Event, Level, Record};
use crate::protocol::host::{FromHost, Live};
use crate::protocol::{AgentId, ConversationId};

/// Takes encoded messages.
pub type Listener = UnboundedSender<Rc<[u8]>>;

pub struct Journal {
    pub store: Store,
    pub conversation: ConversationId,
    records: RefCell<Vec<Record>>,
    /// Events that the store refused, which are offered again with the next one.
    unsaved: RefCell<Vec<Record>>,
    listeners: RefCell<Vec<Listener>>,
    last_failure: RefCell<String>,
}

impl Journal {
    pub fn open(store: Store, conversation: ConversationId) -> Result<Self> {
        let records = RefCell::new(store.records(&conversation)?);
        Ok(Self {
            store,
            conversation,
            records,
            unsaved: RefCell::default(),
            listeners: RefCell::default(),
            last_failure: RefCell::default(),
        })
    }

    pub fn records(&self) -> Ref<'_, Vec<Record>> {
        self.records.borrow()
    }

    pub fn next_seq(&self) -> u64 {
        self.records().last().map_or(1, |record| record.seq + 1)
    }

    pub fn record(&self, agent: Option<AgentId>, event: Event) {
        let record = Record {
            seq: self.next_seq(),
            time_ms: os::now_ms(),
            agent,
            event,
        };
        let mut failure = None;
        self.unsaved.borrow_mut().push(record.clone());
        self.unsaved.borrow_mut().retain(|record| {
            failure = failure
                .take()
                .or_else(|| self.store.append(&self.conversation, record).err());
            failure.is_some()
        });
        self.records.borrow_mut().push(record.clone());
        self.broadcast(&FromHost::Record(record));
        self.check("the conversation", failure.map_or(Ok(()), Err));
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.record(
            None,
            Event::Notice {
                level,
                text: text.into(),
            },
        );
    }

    pub fn live(&self, live: Live) {
        self.broadcast(&FromHost::Live(live));
    }

    /// Shows a failed write to the store, but not the same one again and again.
    pub fn check(&self, what: &str, written: Result<()>) {
        let Err(error) = written else { return };
        let text = format!("Could not save {what}: {error:#}");
        if self.last_failure.replace(text.clone()) != text {
            tracing::error!("{text}");
            self.live(Live::Reply {
                level: Level::Error,
                text,
            });
        }
    }

    /// Sends the events after `after`, if that is given, and then all that happens.
    pub fn subscribe(&self, listener: Listener, after: Option<u64>) {
        for record in self
            .records()
            .iter()
            .filter(|record| after.is_some_and(|after| record.seq > after))
        {
            Self::send(&listener, &FromHost::Record(record.clone()));
        }
        self.listeners.borrow_mut().push(listener);
    }

    pub fn send(listener: &Listener, message: &FromHost) {
        let _ = wire::encode(message).map(|line| listener.send(line.into()));
    }

    fn broadcast(&self, message: &FromHost) {
        if let Ok(line) = wire::encode(message).map(Rc::<[u8]>::from) {
            self.listeners
                .borrow_mut()
                .retain(|listener| listener.send(Rc::clone(&line)).is_ok());
        }
    }
}
