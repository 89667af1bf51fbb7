//! One connection to a far keeper, and the requests that it must send again on a new link.
//!
//! A request is kept until a status shows that it was handled. The keeper numbers each
//! connection's requests, and passes over input that it has had.

use std::collections::VecDeque;
use std::mem::discriminant;

use tokio::sync::mpsc;

use crate::os::{self, wire};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::session::Spec;

pub struct Peer {
    session: String,
    /// Until it is known to have started.
    spec: Option<Spec>,
    /// Names this connection to the keeper, across links.
    stream: String,
    outbox: mpsc::Sender<Vec<u8>>,
    handled: u64,
    unhandled: VecDeque<ToKeeper>,
    /// Handled requests that hold only for one connection, the latest of each kind.
    standing: Vec<ToKeeper>,
}

impl Peer {
    pub fn new(session: String, spec: Option<Spec>, outbox: mpsc::Sender<Vec<u8>>) -> Self {
        Self {
            session,
            spec,
            stream: os::random_hex(8),
            outbox,
            handled: 0,
            unhandled: VecDeque::new(),
            standing: Vec::new(),
        }
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    pub fn spec_to_start(&self) -> Option<&Spec> {
        self.spec.as_ref()
    }

    pub fn request_count(&self) -> u64 {
        self.handled + self.unhandled.len() as u64
    }

    pub fn on_request(&mut self, request: ToKeeper) {
        self.unhandled.push_back(request);
    }

    /// A status has come that reflects the first `handled` requests.
    pub fn on_handled(&mut self, handled: u64) {
        self.spec = None;
        while self.handled < handled
            && let Some(request) = self.unhandled.pop_front()
        {
            self.handled += 1;
            self.standing
                .retain(|earlier| discriminant(earlier) != discriminant(&request));
            if request.holds_for_connection() {
                self.standing.push(request);
            }
        }
    }

    /// What brings a new connection to where the last one was.
    pub fn requests_to_resume(&self) -> Vec<ToKeeper> {
        let mut requests = vec![ToKeeper::Resume {
            stream: self.stream.clone(),
            handled: self.handled - self.standing.len() as u64,
        }];
        requests.extend(self.standing.iter().cloned());
        requests.extend(self.unhandled.iter().cloned());
        requests
    }

    /// Tells whether there was room for it.
    pub fn pass_on(&self, message: &FromKeeper) -> bool {
        let line = wire::encode(message).unwrap_or_default();
        self.outbox.try_send(line).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_link_gets_what_still_holds_and_what_was_not_handled_under_the_same_numbers() {
        let (outbox, _queue) = mpsc::channel(1);
        let mut peer = Peer::new("abc".to_owned(), None, outbox);
        peer.on_request(ToKeeper::Watch { on: true });
        peer.on_request(ToKeeper::CloseStdin);
        peer.on_request(ToKeeper::Watch { on: false });
        peer.on_request(ToKeeper::Kill);
        peer.on_handled(3);

        assert_eq!(peer.request_count(), 4);
        assert!(matches!(
            peer.requests_to_resume()[..],
            [
                ToKeeper::Resume { handled: 2, .. },
                ToKeeper::Watch { on: false },
                ToKeeper::Kill
            ]
        ));
    }
}
