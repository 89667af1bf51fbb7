//! Taking queued messages back. The host may send them first, so only its events say what came of it.
//!
//! The host empties the queue in two ways. It sends the messages: a `UserMessage` for each, and then
//! `QueueEmptied`. Or a client takes them back: `QueueEmptied` alone.

use std::time::{Duration, Instant};

use crate::protocol::event::{Event, Record};

/// A host that is stuck must not keep the keyboard from the person.
const MAX_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Queue {
    unsent: Vec<String>,
    is_being_sent: bool,
    /// When this client asked for the messages, if it has had no answer.
    asked_at: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub enum TakeBack {
    Done(Vec<String>),
    TooLate,
}

impl Queue {
    pub(super) fn ask_back(&mut self, now: Instant) {
        self.asked_at = Some(now);
    }

    /// Until then the next keys have to wait, since they are meant for the text that comes back.
    pub fn wait_deadline(&self, now: Instant) -> Option<Instant> {
        let deadline = self.asked_at? + MAX_WAIT;
        (now < deadline).then_some(deadline)
    }

    /// Gives the answer to `ask_back`, if this is it.
    pub(super) fn on_record(&mut self, record: &Record) -> Option<TakeBack> {
        match &record.event {
            Event::Queued(message) => {
                // A host that died while it was sending left that unfinished.
                self.is_being_sent = false;
                self.unsent.push(message.text.clone());
            }
            Event::UserMessage(_) if record.agent.is_none() && !self.unsent.is_empty() => {
                self.unsent.clear();
                self.is_being_sent = true;
            }
            Event::QueueEmptied if self.is_being_sent => self.is_being_sent = false,
            Event::QueueEmptied => {
                let messages = std::mem::take(&mut self.unsent);
                self.asked_at.take()?;
                return Some(if messages.is_empty() {
                    TakeBack::TooLate
                } else {
                    TakeBack::Done(messages)
                });
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What comes of asking for the queued message "a", when the host's next events are these.
    fn answers(events: Vec<Event>) -> Vec<TakeBack> {
        let record = |event| Record {
            seq: 1,
            time_ms: 0,
            agent: None,
            event,
        };
        let mut queue = Queue::default();
        queue.on_record(&record(queued("a")));
        queue.ask_back(Instant::now());
        events
            .into_iter()
            .filter_map(|event| queue.on_record(&record(event)))
            .collect()
    }

    fn queued(text: &str) -> Event {
        Event::Queued(text.to_owned().into())
    }

    #[test]
    fn a_message_is_sent_or_given_back_and_never_both() {
        use Event::QueueEmptied;
        let sent = || Event::UserMessage("a".to_owned().into());
        let back = |text: &str| TakeBack::Done(vec![text.to_owned()]);
        let cases = [
            (vec![QueueEmptied], back("a")),
            (vec![QueueEmptied, queued("b"), QueueEmptied], back("a")),
            (vec![sent(), QueueEmptied, QueueEmptied], TakeBack::TooLate),
            (
                vec![sent(), QueueEmptied, queued("b"), QueueEmptied],
                back("b"),
            ),
            (vec![sent(), queued("b"), QueueEmptied], back("b")),
        ];
        for (events, expected) in cases {
            assert_eq!(answers(events), [expected]);
        }
    }
}
