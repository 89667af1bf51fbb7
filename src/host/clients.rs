//! The clients that are connected.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::os::wire;
use crate::protocol::event::Level;
use crate::protocol::host::{Live, OpId, Outcome, Response, Role, Terms, ToClient};
use crate::protocol::text::capitalized;
use crate::store::Listener;

/// Never used twice by one host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub(super) u64);

#[derive(Default)]
pub struct Clients {
    connected: RefCell<BTreeMap<ClientId, Role>>,
    /// The people whose windows show the conversation.
    looking: RefCell<BTreeSet<ClientId>>,
    /// They count for nothing else.
    watchers: RefCell<Vec<Listener>>,
    admitted: Cell<u64>,
    has_had_person: Cell<bool>,
}

pub struct Client {
    id: ClientId,
    role: Role,
    outbox: Listener,
    /// For the turn that takes its next message.
    terms: RefCell<Terms>,
    has_sent_message: Cell<bool>,
    is_detached: Cell<bool>,
    /// Cancelled once it has interrupted or gone, and so no longer wants what it is in line for.
    patience: CancellationToken,
}

impl Clients {
    pub fn add(&self, role: Role, outbox: Listener) -> Client {
        let id = ClientId(self.admitted.get());
        self.admitted.update(|count| count + 1);
        self.connected.borrow_mut().insert(id, role);
        self.set_looking(id, role == Role::Person);
        Client::new(id, role, outbox)
    }

    pub fn add_watcher(&self, outbox: Listener) -> Client {
        let mut watchers = self.watchers.borrow_mut();
        watchers.retain(|watcher| !watcher.is_closed());
        watchers.push(outbox.clone());
        Client::new(ClientId(u64::MAX), Role::Script, outbox)
    }

    pub fn tell_watchers(&self, live: Live) {
        let mut watchers = self.watchers.borrow_mut();
        if !watchers.is_empty()
            && let Ok(line) = wire::encode(&ToClient::Live(live))
        {
            let line = Rc::<[u8]>::from(line);
            watchers.retain(|watcher| watcher.send(Rc::clone(&line)).is_ok());
        }
    }

    pub fn remove(&self, id: ClientId) {
        self.connected.borrow_mut().remove(&id);
        self.set_looking(id, false);
    }

    pub fn has(&self, id: ClientId) -> bool {
        self.connected.borrow().contains_key(&id)
    }

    pub fn set_looking(&self, id: ClientId, is_looking: bool) {
        let mut looking = self.looking.borrow_mut();
        match is_looking {
            true => looking.insert(id),
            false => looking.remove(&id),
        };
    }

    pub fn is_anyone_looking(&self) -> bool {
        !self.looking.borrow().is_empty()
    }

    pub fn count(&self) -> usize {
        self.connected.borrow().len()
    }

    pub fn people(&self) -> usize {
        let connected = self.connected.borrow();
        let people = connected.values().filter(|role| **role == Role::Person);
        people.count()
    }

    /// True once: the first time that it is asked while a person is connected.
    pub fn take_first_visit(&self) -> bool {
        self.people() > 0 && !self.has_had_person.replace(true)
    }
}

impl Client {
    fn new(id: ClientId, role: Role, outbox: Listener) -> Self {
        Self {
            id,
            role,
            outbox,
            terms: RefCell::default(),
            has_sent_message: Cell::new(false),
            is_detached: Cell::new(false),
            patience: CancellationToken::new(),
        }
    }

    pub fn detach(&self) {
        self.is_detached.set(true);
    }

    pub fn is_detached(&self) -> bool {
        self.is_detached.get()
    }

    pub fn id(&self) -> ClientId {
        self.id
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// The host was started for it, a moment ago.
    pub fn is_first(&self) -> bool {
        self.id == ClientId(0)
    }

    pub fn listener(&self) -> Listener {
        self.outbox.clone()
    }

    pub fn set_terms(&self, terms: Terms) {
        self.terms.replace(terms);
    }

    pub fn has_terms(&self) -> bool {
        *self.terms.borrow() != Terms::default()
    }

    pub fn note_message(&self) {
        self.has_sent_message.set(true);
    }

    pub fn take_terms(&self) -> Terms {
        self.terms.take()
    }

    pub fn has_sent_message(&self) -> bool {
        self.has_sent_message.get()
    }

    pub fn patience(&self) -> &CancellationToken {
        &self.patience
    }

    /// `None` if it goes first.
    pub async fn while_there<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            () = self.outbox.closed() => None,
        }
    }

    pub fn show(&self, live: Live) {
        self.send(&ToClient::Live(live));
    }

    pub fn say(&self, level: Level, text: impl Into<String>) {
        let text = text.into();
        self.show(Live::Reply { level, text });
    }

    /// Gives an operation its one answer. A client of version 1 sends no id, and hears only of a refusal.
    pub fn respond(&self, op_id: Option<OpId>, performed: Result<()>) {
        let outcome = match performed {
            Ok(()) => Outcome::Done,
            Err(error) => Outcome::refused(format!("{error:#}")),
        };
        match (op_id, outcome) {
            (Some(op_id), outcome) => self.send(&ToClient::Response(Response { op_id, outcome })),
            (None, Outcome::Refused { reason }) => self.say(Level::Error, capitalized(&reason)),
            (None, Outcome::Done) => {}
        }
    }

    fn send(&self, message: &ToClient) {
        if let Ok(line) = wire::encode(message) {
            let _ = self.outbox.send(line.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use serde_json::{Value, json};
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    #[test]
    fn people_are_counted_as_they_come_and_go() {
        let clients = Clients::default();
        let script = clients.add(Role::Script, unbounded_channel().0);
        assert!(script.is_first() && !clients.take_first_visit());

        let person = clients.add(Role::Person, unbounded_channel().0);
        assert_eq!([clients.count(), clients.people()], [2, 1]);
        assert!(clients.take_first_visit() && !clients.take_first_visit());

        clients.remove(person.id());
        assert_eq!([clients.count(), clients.people()], [1, 0]);
    }

    #[test]
    fn an_answer_takes_the_form_that_its_client_can_read() {
        let done = json!({"response": {"op_id": 1, "status": "done"}});
        let refused = json!({"response": {"op_id": 1, "status": "refused", "reason": "no"}});
        let reply = json!({"live": {"type": "reply", "level": "error", "text": "No"}});
        let cases = [
            (Some(OpId(1)), Ok(()), Some(done)),
            (Some(OpId(1)), Err(anyhow!("no")), Some(refused)),
            (None, Ok(()), None),
            (None, Err(anyhow!("no")), Some(reply)),
        ];
        for (op_id, performed, expected) in cases {
            let (outbox, mut sent) = unbounded_channel();
            let client = Clients::default().add(Role::Script, outbox);
            client.respond(op_id, performed);

            let line = sent.try_recv().ok();
            let message = line.map(|line| serde_json::from_slice::<Value>(&line).unwrap());
            assert_eq!(message, expected);
            assert!(sent.is_empty());
        }
    }
}
