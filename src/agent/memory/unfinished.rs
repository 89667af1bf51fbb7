//! What a host that died has left without an end.

use std::collections::BTreeMap;

use crate::protocol::approval::{Decider, Verdict};
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::model::ToolResult;
use crate::protocol::tool::Outcome;
use crate::protocol::{AgentId, CallId, CardId, SessionId};
use crate::store::Journal;

#[derive(Default)]
pub struct Unfinished {
    /// Each with the session that it started.
    calls: BTreeMap<(Option<AgentId>, CallId), Option<SessionId>>,
    cards: BTreeMap<CardId, Option<AgentId>>,
    is_in_turn: bool,
}

impl Unfinished {
    pub fn take(&mut self, record: &Record) {
        let agent = record.agent;
        match &record.event {
            Event::Assistant(reply) => {
                for call in &reply.calls {
                    self.calls.insert((agent, call.id.clone()), None);
                }
            }
            Event::SessionStarted {
                session,
                call_id: Some(id),
            } => {
                self.calls.insert((agent, id.clone()), Some(session.id));
            }
            Event::ToolResult(result) => {
                self.calls.remove(&(agent, result.call_id.clone()));
            }
            Event::ApprovalRequested { card } => {
                self.cards.insert(card.id, agent);
            }
            Event::ApprovalSettled { card, .. } => {
                self.cards.remove(card);
            }
            Event::TurnStarted => self.is_in_turn = true,
            Event::TurnEnded { .. } => self.is_in_turn = false,
            _ => {}
        }
    }

    pub fn finish(self, journal: &Journal) {
        if self.cards.is_empty() && self.calls.is_empty() && !self.is_in_turn {
            return;
        }
        journal.together(|| {
            for (card, agent) in self.cards {
                let verdict = Verdict::refused_by(Decider::Withdrawn);
                journal.record(agent, Event::ApprovalSettled { card, verdict });
            }
            for ((agent, id), session) in self.calls {
                journal.record(agent, Event::ToolResult(cut_off(id, session)));
            }
            if self.is_in_turn {
                let outcome = TurnOutcome::Interrupted;
                journal.record(None, Event::TurnEnded { outcome });
            }
        });
    }
}

/// The result of a call that never returned.
pub fn cut_off(call: CallId, session: Option<SessionId>) -> ToolResult {
    let mut text =
        "Interrupted: perch stopped before this call returned, so it may have run in part."
            .to_owned();
    if let Some(id) = session {
        text += &format!(" It started session {id}; poll that to see how it went.");
    }
    let error = text.clone();
    ToolResult {
        failed: true,
        outcome: Some(Outcome::Failed { error }),
        ..ToolResult::new(call, text)
    }
}
