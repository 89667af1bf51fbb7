//! The model's history, folded from the conversation's events.

use std::collections::BTreeMap;
use std::ops::Range;

use super::repair::Omissions;
use crate::protocol::approval::{Decider, Verdict};
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::model::{Message, Reply, ToolResult};
use crate::protocol::{AgentId, CallId, SessionId};
use crate::provider::Item;
use crate::store::Journal;

/// An image's bytes say little about its tokens.
const IMAGE_BYTES: usize = 5000;
const ITEM_OVERHEAD_BYTES: usize = 16;
const IMAGE_LEFT_OUT: &str =
    "\n[An image is left out here, since your server does not take it. You have not seen it.]";
const CALLS_WITHHELD: &str =
    "Turns that ended in a refusal are left out here. Their calls may have changed files.";
const RESULT_WITHHELD: &str =
    "The call was carried out. Its result is left out, since the reply to it was refused.";

#[derive(Default)]
pub struct History {
    pub items: Vec<Item>,
    /// The event at which each item starts.
    pub seqs: Vec<u64>,
    pub lacks_images: bool,
    /// Where the person's own words start in the last item, if they are in it and have not been sent.
    words_start: Option<usize>,
}

impl History {
    pub fn of(records: &[Record], agent: Option<AgentId>) -> Self {
        Self::without(records, agent, &Omissions::default())
    }

    pub fn without(records: &[Record], agent: Option<AgentId>, omissions: &Omissions) -> Self {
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
        let (refused, mut has_withheld_calls) = (refused_stretches(own()), false);
        for Record { seq, event, .. } in own()
            .skip_while(|record| compacted.is_some_and(|(_, keep_from)| record.seq < keep_from))
        {
            let was_refused = || refused.iter().any(|stretch| stretch.contains(seq));
            match event {
                Event::Assistant(reply)
                    if was_refused() && !reply.calls.is_empty() && !has_withheld_calls =>
                {
                    has_withheld_calls = true;
                    history.add_note(*seq, CALLS_WITHHELD);
                }
                Event::UserMessage(_) | Event::Note { .. } | Event::Assistant(_)
                    if was_refused() => {}
                Event::UserMessage(message)
                    if !message.images.is_empty() && omissions.has_images_at(*seq) =>
                {
                    history.lacks_images = true;
                    history.add_message(*seq, &format!("{}{IMAGE_LEFT_OUT}", message.text).into());
                }
                Event::UserMessage(message) => history.add_message(*seq, message),
                Event::Note { text } => history.add_note(*seq, text),
                Event::Assistant(reply)
                    if !reply.refused
                        && (!reply.text.trim().is_empty() || !reply.calls.is_empty()) =>
                {
                    let replay = reply
                        .replay
                        .clone()
                        .filter(|_| !omissions.has_reasoning_at(*seq));
                    let sent = Reply {
                        text: reply.text.clone(),
                        calls: reply.calls.clone(),
                        replay,
                        ..Reply::default()
                    };
                    history.push(*seq, Item::Assistant(sent));
                    // Each call has its place at once, so pairs hold whatever comes, and in whatever order.
                    reply
                        .calls
                        .iter()
                        .for_each(|call| history.push(*seq, Item::Result(cut_off(&call.id, None))));
                }
                Event::ToolResult(result) if was_refused() => history.put_result(ToolResult {
                    text: RESULT_WITHHELD.to_owned(),
                    image: None,
                    ..result.clone()
                }),
                Event::ToolResult(result)
                    if result.image.is_some() && omissions.has_images_at(*seq) =>
                {
                    history.lacks_images = true;
                    let text = format!("{}{IMAGE_LEFT_OUT}", result.text);
                    history.put_result(ToolResult {
                        call_id: result.call_id.clone(),
                        text,
                        image: None,
                        ..*result
                    });
                }
                Event::ToolResult(result) => history.put_result(result.clone()),
                Event::Trimmed { results } => results
                    .iter()
                    .for_each(|result| history.put_result(result.clone())),
                // What has been sent is only added to, so that the server's cache of it holds.
                Event::Assistant(_) | Event::TurnEnded { .. } => history.words_start = None,
                _ => {}
            }
        }
        history
    }

    pub fn has_images(&self) -> bool {
        self.items.iter().any(has_image)
    }

    fn put_result(&mut self, result: ToolResult) {
        let is_its_place = |item: &&mut Item| matches!(item, Item::Result(place) if place.call_id == result.call_id);
        if let Some(place) = self.items.iter_mut().rev().find(is_its_place) {
            *place = Item::Result(result);
        }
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
        let note = format!(
            "[From perch, not the person]\n{}\n[End of note]",
            text.trim_end()
        );
        if let (Some(start), Some(Item::User(message))) =
            (&mut self.words_start, self.items.last_mut())
        {
            message.text.insert_str(*start, &format!("{note}\n\n"));
            *start += note.len() + 2;
        } else {
            self.add_message(seq, &note.into());
            self.words_start = None;
        }
    }
}

/// The events that led to a refusal, where the person then went on with a new message. Left in, they
/// would get each later request refused too. Until then they stay, for a retry with another model.
///
/// At first that is what came after the last reply. If the next turn is refused too, it is all of both turns.
pub fn refused_stretches<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<Range<u64>> {
    let mut stretches = Vec::new();
    let (mut after_reply, mut turn_start, mut is_between_turns) = (0, 0, true);
    // The start of the first of the turns that were refused in a row, and what the latest one leaves out.
    let (mut run_start, mut pending) = (None, None);
    for Record { seq, event, .. } in records {
        match event {
            Event::Assistant(reply) if reply.refused => {
                let start = run_start
                    .filter(|start| *start < turn_start)
                    .unwrap_or(after_reply);
                pending = Some(start..*seq);
                run_start.get_or_insert(turn_start);
            }
            Event::Assistant(reply) => {
                (after_reply, pending) = (seq + 1, None);
                run_start = run_start.filter(|_| !reply.calls.is_empty());
            }
            Event::UserMessage(_) => {
                stretches.extend(pending.take());
                if std::mem::take(&mut is_between_turns) {
                    turn_start = *seq;
                }
            }
            Event::TurnEnded { .. } => is_between_turns = true,
            _ => {}
        }
    }
    stretches
}

pub fn has_image(item: &Item) -> bool {
    match item {
        Item::User(message) => !message.images.is_empty(),
        Item::Result(result) => result.image.is_some(),
        Item::Assistant(_) => false,
    }
}

/// The agent's look at the workspace, unless it has taken none since its last compaction.
pub fn briefing(records: &[Record], agent: Option<AgentId>) -> Option<String> {
    records
        .iter()
        .rev()
        .filter(|record| record.agent == agent)
        .find_map(|record| match &record.event {
            Event::Briefing { text } => Some(Some(text.clone())),
            Event::Compacted { .. } => Some(None),
            _ => None,
        })?
}

/// Roughly what the item adds to a request.
pub fn bytes(item: &Item) -> usize {
    ITEM_OVERHEAD_BYTES
        + match item {
            Item::User(message) => message.text.len() + message.images.len() * IMAGE_BYTES,
            Item::Assistant(reply) => {
                reply.text.len()
                    + reply
                        .calls
                        .iter()
                        .map(|call| call.name.len() + call.arguments.len())
                        .sum::<usize>()
            }
            Item::Result(result) => result.text.len() + result.image.iter().count() * IMAGE_BYTES,
        }
}

fn cut_off(call_id: &CallId, session: Option<SessionId>) -> ToolResult {
    let session =
        session.map(|id| format!(" It started session {id}; poll that to see how it went."));
    let text = format!(
        "Interrupted: perch stopped before this call returned, so it may have run in part.{}",
        session.unwrap_or_default()
    );
    ToolResult {
        call_id: call_id.clone(),
        text,
        failed: true,
        image: None,
    }
}

/// What the main agent said last in its latest turn.
pub fn last_answer(records: &[Record]) -> String {
    let turn = records
        .iter()
        .rev()
        .filter(|record| record.agent.is_none())
        .take_while(|record| record.event != Event::TurnStarted);
    turn.filter_map(|record| {
        if let Event::Assistant(reply) = &record.event {
            Some(reply.text.clone())
        } else {
            None
        }
    })
    .next()
    .unwrap_or_default()
}

/// The messages that wait for the main agent's next step.
pub fn queued(records: &[Record]) -> Vec<Message> {
    let recent = records.iter().rev().take_while(|record| {
        !matches!(record.event, Event::QueueEmptied | Event::UserMessage(_))
            || record.agent.is_some()
    });
    let mut waiting: Vec<Message> = recent
        .filter_map(|record| {
            if let Event::Queued(message) = &record.event {
                Some(message.clone())
            } else {
                None
            }
        })
        .collect();
    waiting.reverse();
    waiting
}

/// Ends the calls, the cards and the turn that a host which died has left without an end.
pub fn close_what_was_left_open(journal: &Journal) {
    let (mut calls, mut cards, mut is_in_turn) = (BTreeMap::new(), BTreeMap::new(), false);
    for Record { agent, event, .. } in journal.records().iter() {
        match event {
            Event::Assistant(reply) => calls.extend(
                reply
                    .calls
                    .iter()
                    .map(|call| ((*agent, call.id.clone()), None)),
            ),
            Event::SessionStarted {
                session,
                call_id: Some(id),
            } => _ = calls.insert((*agent, id.clone()), Some(session.id)),
            Event::ToolResult(result) => _ = calls.remove(&(*agent, result.call_id.clone())),
            Event::ApprovalRequested { card } => _ = cards.insert(card.id, *agent),
            Event::ApprovalSettled { card, .. } => _ = cards.remove(card),
            Event::TurnStarted | Event::TurnEnded { .. } => {
                is_in_turn = *event == Event::TurnStarted
            }
            _ => {}
        }
    }
    cards.into_iter().for_each(|(card, agent)| {
        journal.record(
            agent,
            Event::ApprovalSettled {
                card,
                verdict: Verdict::refused_by(Decider::Withdrawn),
            },
        )
    });
    calls.into_iter().for_each(|((agent, id), session)| {
        journal.record(agent, Event::ToolResult(cut_off(&id, session)))
    });
    if is_in_turn {
        journal.record(
            None,
            Event::TurnEnded {
                outcome: TurnOutcome::Interrupted,
            },
        );
    }
}
