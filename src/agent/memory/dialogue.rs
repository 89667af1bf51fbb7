//! Where the person and the main agent stand with each other.

use std::collections::VecDeque;

use crate::protocol::changes::{Ancestor, Turn};
use crate::protocol::event::{Event, Record};
use crate::protocol::model::Message;
use crate::protocol::text;

/// What the reviewer is shown of the person's messages.
const RECENT_MESSAGES: usize = 10;
const MESSAGE_BYTES: usize = 4000;

#[derive(Default)]
pub struct Dialogue {
    recent_messages: VecDeque<String>,
    queued: Vec<Message>,
    last_answer: String,
    awaits_reply: bool,
    turn: Turn,
    ancestors: Vec<Ancestor>,
}

impl Dialogue {
    pub fn take(&mut self, record: &Record) {
        // A sub-agent's task was written by the agent, and its answer is for the agent.
        if record.agent.is_some() {
            return;
        }
        match &record.event {
            Event::UserMessage(message) => {
                if self.recent_messages.len() == RECENT_MESSAGES {
                    self.recent_messages.pop_front();
                }
                let start = text::head(&message.text, MESSAGE_BYTES);
                self.recent_messages.push_back(start.to_owned());
                self.queued.clear();
                self.awaits_reply = true;
                self.turn += 1;
            }
            Event::Forked { ancestors } => self.ancestors.clone_from(ancestors),
            Event::Note { .. } => self.awaits_reply = true,
            Event::Queued(message) => self.queued.push(message.clone()),
            Event::QueueEmptied => self.queued.clear(),
            Event::TurnStarted => self.last_answer.clear(),
            Event::Assistant(reply) => {
                self.last_answer.clone_from(&reply.text);
                if reply.is_worth_sending_back() {
                    self.awaits_reply = !reply.calls.is_empty();
                }
            }
            _ => {}
        }
    }

    pub fn turn(&self) -> Turn {
        self.turn
    }

    pub fn ancestors(&self) -> &[Ancestor] {
        &self.ancestors
    }

    pub fn has_message(&self) -> bool {
        !self.recent_messages.is_empty()
    }

    /// The start of each, the oldest first.
    pub fn recent_messages(&self) -> &VecDeque<String> {
        &self.recent_messages
    }

    /// The messages that wait for the main agent's next step.
    pub fn queued(&self) -> &[Message] {
        &self.queued
    }

    pub fn last_answer(&self) -> &str {
        &self.last_answer
    }

    pub fn awaits_reply(&self) -> bool {
        self.awaits_reply
    }
}
