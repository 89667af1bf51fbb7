//! What one agent's next request is made from, folded from its events as they come.

mod items;
mod old_results;
mod refusals;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

pub use items::{Items, bytes, has_image};

use super::repair::Omissions;
use crate::protocol::AgentId;
use crate::protocol::event::{Event, Record};
use crate::protocol::model::{PlanStep, Reply, ToolCall, ToolResult};
use crate::store::Follower;
use old_results::OldResults;
use refusals::Refusals;

pub struct History {
    agent: Option<AgentId>,
    kept: RefCell<Kept>,
}

#[derive(Default)]
struct Kept {
    summary: Option<String>,
    /// Those that shape a request, since the summary.
    records: Vec<Record>,
    /// The few from before the summary that the next one may quote.
    landmarks: Vec<Record>,
    refusals: Refusals,
    old_results: OldResults,
    briefing: Option<String>,
}

/// What a summary quotes, so that it does not depend on the model's notes.
#[derive(Debug, Default, PartialEq)]
pub struct Landmarks {
    pub first_message: Option<String>,
    /// `None` if that is the first.
    pub latest_message: Option<String>,
    pub plan: Option<Vec<PlanStep>>,
}

impl History {
    /// Of the main agent, for `None`.
    pub fn new(agent: Option<AgentId>) -> Self {
        let kept = RefCell::default();
        Self { agent, kept }
    }

    pub fn agent(&self) -> Option<AgentId> {
        self.agent
    }

    pub fn items(&self, omissions: &Omissions) -> Items {
        let kept = self.kept.borrow();
        Items::of(
            kept.summary.as_deref(),
            &kept.records,
            &kept.refusals,
            omissions,
        )
    }

    pub fn is_empty(&self) -> bool {
        self.items(&Omissions::default()).is_empty()
    }

    /// The look at the workspace, unless none has been taken since the last summary.
    pub fn briefing(&self) -> Option<String> {
        self.kept.borrow().briefing.clone()
    }

    /// Whether a note that the model still has holds these words.
    pub fn has_noted(&self, words: &str) -> bool {
        let has_them =
            |record: &Record| matches!(&record.event, Event::Note { text } if text.contains(words));
        self.kept.borrow().records.iter().any(has_them)
    }

    pub fn latest_message_seq(&self) -> Option<u64> {
        let kept = self.kept.borrow();
        let latest = kept.records.iter().rfind(|record| is_message(record));
        latest.map(|record| record.seq)
    }

    pub fn landmarks_before(&self, seq: u64) -> Landmarks {
        let mut landmarks = Landmarks::default();
        for record in self.kept.borrow().landmarks_before(seq) {
            match record.event {
                Event::UserMessage(message) if landmarks.first_message.is_none() => {
                    landmarks.first_message = Some(message.for_model().to_owned());
                }
                Event::UserMessage(message) => {
                    landmarks.latest_message = Some(message.for_model().to_owned());
                }
                Event::Plan { steps } => landmarks.plan = Some(steps),
                _ => {}
            }
        }
        landmarks
    }
}

impl Follower for History {
    fn follow(&self, record: &Record) {
        if record.agent == self.agent {
            self.kept.borrow_mut().take(record);
        }
    }
}

impl Kept {
    fn take(&mut self, record: &Record) {
        self.refusals.take(record);
        self.old_results.take(&record.event);
        match &record.event {
            Event::Assistant(reply) => self.records.push(Record {
                event: Event::Assistant(as_sent_back(reply)),
                ..*record
            }),
            Event::ToolResult(result) => self.records.push(Record {
                event: Event::ToolResult(self.old_results.complete(result)),
                ..*record
            }),
            Event::UserMessage(_)
            | Event::Note { .. }
            | Event::Plan { .. }
            | Event::TurnEnded { .. } => self.records.push(record.clone()),
            Event::Trimmed { results } => {
                for result in results {
                    self.replace_result(result);
                }
            }
            Event::Briefing { text } => self.briefing = Some(text.clone()),
            Event::Compacted { summary, keep_from } => {
                self.landmarks = self.landmarks_before(*keep_from);
                self.records.retain(|record| record.seq >= *keep_from);
                self.summary = Some(summary.clone());
                self.briefing = None;
            }
            _ => {}
        }
    }

    fn replace_result(&mut self, new: &ToolResult) {
        for record in self.records.iter_mut().rev() {
            if let Event::ToolResult(old) = &mut record.event
                && old.call_id == new.call_id
            {
                *old = new.clone();
                return;
            }
        }
    }

    /// The first message, the latest one and the latest plan, without images.
    fn landmarks_before(&self, seq: u64) -> Vec<Record> {
        let all = self.landmarks.iter().chain(&self.records);
        let earlier = all.filter(|record| record.seq < seq && !self.refusals.withholds(record.seq));
        let mut messages = earlier.clone().filter(|record| is_message(record));
        let mut plans = earlier.filter(|record| matches!(record.event, Event::Plan { .. }));

        let found = [messages.next(), messages.next_back(), plans.next_back()];
        let mut landmarks: Vec<Record> = found.into_iter().flatten().cloned().collect();
        for record in &mut landmarks {
            if let Event::UserMessage(message) = &mut record.event {
                message.images = Vec::new();
            }
        }
        landmarks
    }
}

fn is_message(record: &Record) -> bool {
    matches!(record.event, Event::UserMessage(_))
}

/// Without what only clients read.
fn as_sent_back(reply: &Reply) -> Reply {
    let bare = |call: &ToolCall| ToolCall::new(call.id.clone(), &call.name, &call.arguments);
    Reply {
        text: reply.text.clone(),
        calls: reply.calls.iter().map(bare).collect(),
        replay: reply.replay.clone(),
        refused: reply.refused,
        ..Reply::default()
    }
}
