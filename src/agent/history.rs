//! The model's history, folded from the conversation's events.

use std::collections::BTreeMap;

use crate::protocol::approval::{Decider, Verdict};
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::model::{Message, ToolResult};
use crate::protocol::{AgentId, CallId, SessionId};
use crate::provider::Item;
use crate::store::Journal;

/// An image's bytes say little about its tokens.
const IMAGE_BYTES: usize = 5000;
const ITEM_OVERHEAD_BYTES: usize = 16;

#[derive(Default)]
pub struct History {
    pub items: Vec<Item>,
    /// The event at which each item starts.
    pub seqs: Vec<u64>,
    /// Where the person's own words start in the last item, if they are in it.
    words_start: Option<usize>,
}

impl History {
    pub fn of(records: &[Record], agent: Option<AgentId>) -> Self {
        let own = || records.iter().filter(|record| record.agent == agent);
        let mut history = Self::default();
        let compacted = own().rev().find_map(|record| {
            if let Event::Compacted { summary, keep_from } = &record.event {
                Some((summary, *keep_from))
            } else {
                None
            }
        });
        if let Some((summary, _)) = compacted {
            history.add_note(0, summary);
        }
        for Record { seq, event, .. } in
            own().skip_while(|record| compacted.is_some_and(|(_, keep_from)| record.seq < keep_from))
        {
            match event {
                Event::UserMessage(message) => history.add_message(*seq, message),
                Event::Note { text } => history.add_note(*seq, text),
                Event::Assistant(reply) if !reply.text.trim().is_empty() || !reply.calls.is_empty() => {
                    history.push(*seq, Item::Assistant(reply.clone()));
                    // Each call has its place at once, so pairs hold whatever comes, and in whatever order.
                    reply
                        .calls
                        .iter()
                        .for_each(|call| history.push(*seq, Item::Result(cut_off(&call.id, None))));
                }
                Event::ToolResult(result) => {
                    let is_its_place = |item: &&mut Item| matches!(item, Item::Result(place) if place.call_id == result.call_id);
                    history
                        .items
                        .iter_mut()
                        .rev()
                        .find(is_its_place)
                        .into_iter()
                        .for_each(|place| *place = Item::Result(result.clone()));
                }
                _ => {}
            }
        }
        history
    }

    fn push(&mut self, seq: u64, item: Item) {
        self.items.push(item);
        self.seqs.push(seq);
        self.words_start = None;
    }

    /// Some servers insist that the two sides take turns, so messages in a row are joined.
    fn add_message(&mut self, seq: u64, message: &Message) {
        let start = match self.items.last_mut() {
            Some(Item::User(earlier)) => {
                earlier.text.extend(["\n\n", &message.text]);
                earlier.images.extend_from_slice(&message.images);
                earlier.text.len() - message.text.len()
            }
            _ => {
                self.push(seq, Item::User(message.clone()));
                0
            }
        };
        self.words_start = Some(start);
    }

    /// There is one system message, at the start, so perch's own words come marked in the person's.
    /// The person keeps the last word.
    fn add_note(&mut self, seq: u64, text: &str) {
        let note = format!("[From perch, not the person]\n{}\n[End of note]", text.trim_end());
        if let (Some(start), Some(Item::User(message))) = (&mut self.words_start, self.items.last_mut()) {
            message.text.insert_str(*start, &format!("{note}\n\n"));
            *start += note.len() + 2;
        } else {
            self.add_message(seq, &note.into());
            self.words_start = None;
        }
    }
}

/// Roughly what the item adds to a request.
pub fn bytes(item: &Item) -> usize {
    ITEM_OVERHEAD_BYTES
        + match item {
            Item::User(message) => message.text.len() + message.images.len() * IMAGE_BYTES,
            Item::Assistant(reply) => {
                reply.text.len()
                    + reply.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
            }
            Item::Result(result) => result.text.len() + result.image.iter().count() * IMAGE_BYTES,
        }
}

fn cut_off(call_id: &CallId, session: Option<SessionId>) -> ToolResult {
    let session = session.map(|id| format!(" It started session {id}; poll that to see how it went."));
    let text = format!(
        "Interrupted: perch stopped before this call returned, so it may have run in part.{}",
        session.unwrap_or_default()
    );
    ToolResult { call_id: call_id.clone(), text, failed: true, image: None }
}

/// What the main agent said last in its latest turn.
pub fn last_answer(records: &[Record]) -> String {
    let turn = records
        .iter()
        .rev()
        .filter(|record| record.agent.is_none())
        .take_while(|record| record.event != Event::TurnStarted);
    turn.filter_map(
        |record| if let Event::Assistant(reply) = &record.event { Some(reply.text.clone()) } else { None },
    )
    .next()
    .unwrap_or_default()
}

/// The messages that wait for the main agent's next step.
pub fn queued(records: &[Record]) -> Vec<Message> {
    let recent = records.iter().rev().take_while(|record| {
        !matches!(record.event, Event::QueueEmptied | Event::UserMessage(_)) || record.agent.is_some()
    });
    let mut waiting: Vec<Message> = recent
        .filter_map(
            |record| if let Event::Queued(message) = &record.event { Some(message.clone()) } else { None },
        )
        .collect();
    waiting.reverse();
    waiting
}

/// Ends the calls, the cards and the turn that a host which died has left without an end.
pub fn close_what_was_left_open(journal: &Journal) {
    let (mut calls, mut cards, mut is_in_turn) = (BTreeMap::new(), BTreeMap::new(), false);
    for Record { agent, event, .. } in journal.records().iter() {
        match event {
            Event::Assistant(reply) => {
                calls.extend(reply.calls.iter().map(|call| ((*agent, call.id.clone()), None)))
            }
            Event::SessionStarted { session, call_id: Some(id) } => {
                _ = calls.insert((*agent, id.clone()), Some(session.id))
            }
            Event::ToolResult(result) => _ = calls.remove(&(*agent, result.call_id.clone())),
            Event::ApprovalRequested { card } => _ = cards.insert(card.id, *agent),
            Event::ApprovalSettled { card, .. } => _ = cards.remove(card),
            Event::TurnStarted | Event::TurnEnded { .. } => is_in_turn = *event == Event::TurnStarted,
            _ => {}
        }
    }
    cards.into_iter().for_each(|(card, agent)| {
        journal
            .record(agent, Event::ApprovalSettled { card, verdict: Verdict::refused_by(Decider::Withdrawn) })
    });
    calls
        .into_iter()
        .for_each(|((agent, id), session)| journal.record(agent, Event::ToolResult(cut_off(&id, session))));
    if is_in_turn {
        journal.record(None, Event::TurnEnded { outcome: TurnOutcome::Interrupted });
    }
}
