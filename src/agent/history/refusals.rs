//! The events that led to a refusal, where the person then went on with a new message.
//!
//! Left in, they would get each later request refused too. Until the new message they stay, for a
//! retry with another model. At first that is what came after the last reply. If the next turn is
//! refused too, it is all of both turns.

use std::ops::Range;

use crate::protocol::event::{Event, Record};

#[derive(Default)]
pub struct Refusals {
    withheld: Vec<Range<u64>>,
    /// What the latest refusal withholds if a new message follows it.
    pending: Option<Range<u64>>,
    after_last_reply: u64,
    turn_start: u64,
    is_in_turn: bool,
    /// The start of the first of the turns that were refused in a row.
    first_refused_turn: Option<u64>,
}

impl Refusals {
    pub fn take(&mut self, record: &Record) {
        match &record.event {
            Event::Assistant(reply) if reply.refused => {
                let earlier_turn = self.first_refused_turn;
                let earlier_turn = earlier_turn.filter(|start| *start < self.turn_start);
                self.pending = Some(earlier_turn.unwrap_or(self.after_last_reply)..record.seq);
                self.first_refused_turn.get_or_insert(self.turn_start);
            }
            Event::Assistant(reply) => {
                self.after_last_reply = record.seq + 1;
                self.pending = None;
                if reply.calls.is_empty() {
                    self.first_refused_turn = None;
                }
            }
            Event::UserMessage(_) => {
                self.withheld.extend(self.pending.take());
                if !self.is_in_turn {
                    self.is_in_turn = true;
                    self.turn_start = record.seq;
                }
            }
            Event::TurnEnded { .. } => self.is_in_turn = false,
            _ => {}
        }
    }

    pub fn withholds(&self, seq: u64) -> bool {
        self.withheld.iter().any(|stretch| stretch.contains(&seq))
    }
}
