//! The transcript: a fold of the conversation's events, the same live and replayed.

mod activity;
mod calls;
mod entries;
mod look;
mod render;
mod render_activity;
mod render_group;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

use super::text::Row;
use super::theme::Theme;
use super::viewport::Blocks;
use crate::protocol::approval::{Card, Verdict};
use crate::protocol::event::{Cause, Event, Level, Record, TurnOutcome};
use crate::protocol::model::{Message, Reply, Usage};
use crate::protocol::receipt::Receipt;
use crate::protocol::{AgentId, CardId, SessionId, text};
use calls::{Calls, Numbered, Target};
use entries::{Entries, Kind};

pub struct Transcript {
    pub theme: Theme,
    pub last_seq: u64,
    /// When the turn that is running began.
    pub turn_started_ms: Option<u64>,
    pub cards: Vec<Card>,
    pub queued: Vec<Message>,
    pub context_tokens: u64,
    /// Of the requests whose cost is known.
    pub cost_usd: f64,
    /// The person's messages and commands, for the composer's history.
    pub typed: Vec<String>,
    /// By session and index. Those of a file tool have no session, and go by their event's number.
    pub receipts: BTreeMap<(Option<SessionId>, u64), Receipt>,
    /// The session that an agent or the person turned to last.
    pub latest_session: Option<SessionId>,
    entries: Entries,
    calls: Calls,
    /// The entry of each [`Stream`] that is coming in.
    streaming: [Option<usize>; 2],
}

#[derive(Clone, Copy)]
pub enum Stream {
    Reasoning,
    Text,
}

impl Transcript {
    pub fn new(theme: Theme) -> Self {
        Self {
            theme,
            last_seq: 0,
            turn_started_ms: None,
            cards: Vec::new(),
            queued: Vec::new(),
            context_tokens: 0,
            cost_usd: 0.0,
            typed: Vec::new(),
            receipts: BTreeMap::new(),
            latest_session: None,
            entries: Entries::default(),
            calls: Calls::default(),
            streaming: [None; 2],
        }
    }

    pub fn apply(&mut self, record: Record) {
        self.last_seq = record.seq;
        let agent = record.agent;
        let entries = &mut self.entries;
        let target = Target { entries, agent };

        match record.event {
            Event::UserMessage(message) => match agent {
                Some(agent) => self
                    .calls
                    .start_sub_agent(target.entries, agent, &message.text),
                None => {
                    self.typed.push(message.text.clone());
                    self.push(None, Kind::Person(message));
                }
            },
            Event::Queued(message) => self.queued.push(message),
            Event::QueueEmptied => self.queued.clear(),
            Event::TurnStarted => self.turn_started_ms = Some(record.time_ms),
            Event::Assistant(reply) => self.add_reply(agent, reply),
            Event::ToolResult(result) => self.calls.finish(target, result),
            Event::SessionStarted { session, call_id } => {
                if call_id.is_none() {
                    self.typed.push(format!("!{}", session.command));
                }
                self.latest_session = Some(session.id);
                self.calls.start(target, &session, call_id);
            }
            Event::SessionReport { session, report } => self.calls.report(target, session, report),
            Event::Receipt {
                session,
                index,
                receipt,
            } => {
                let key = (session, session.map_or(record.seq, |_| index as u64));
                let is_recount = self.receipts.insert(key, receipt.clone()).is_some();
                let receipt = Numbered {
                    session,
                    index,
                    receipt,
                };
                self.calls.add_receipt(target, receipt, is_recount);
            }
            Event::ApprovalRequested { card } => self.cards.push(card),
            Event::ApprovalSettled { card, verdict } => self.close_card(agent, card, verdict),
            Event::FileChanged { path, diff, .. } => {
                let path = path.to_string_lossy().into_owned();
                self.push(agent, Kind::Change { path, diff });
            }
            Event::Plan { steps } => self.push(agent, Kind::Plan(steps)),
            Event::Usage(usage) => self.add_usage(agent, usage),
            Event::Trimmed { results } if agent.is_none() => {
                let results = text::count(results.len(), "old tool result");
                let news =
                    format!("Made room by dropping {results}, which the model can read again.");
                self.notice(Level::Info, news);
            }
            Event::Compacted { .. } if agent.is_none() => {
                self.context_tokens = 0;
                let news = "Compacted: the model now has notes in place of the older messages.";
                self.notice(Level::Info, news);
            }
            Event::Notice { level, text } => self.notice(level, text),
            Event::TurnEnded { outcome } => self.end_turn(outcome),
            Event::Compacted { .. }
            | Event::Trimmed { .. }
            | Event::LeftOut { .. }
            | Event::Adapted { .. }
            | Event::Briefing { .. }
            | Event::Note { .. }
            | Event::Forked { .. }
            | Event::Unknown => {}
        }
    }

    fn add_reply(&mut self, agent: Option<AgentId>, reply: Reply) {
        if agent.is_none() {
            *self.streamed(Stream::Reasoning) = reply.reasoning;
            *self.streamed(Stream::Text) = reply.text;
            self.streaming = [None; 2];
        }
        for call in reply.calls {
            let entries = &mut self.entries;
            let session = self.calls.open(Target { entries, agent }, call);
            self.latest_session = session.or(self.latest_session);
        }
    }

    fn close_card(&mut self, agent: Option<AgentId>, id: CardId, verdict: Verdict) {
        if let Some(position) = self.cards.iter().position(|card| card.id == id) {
            let card = self.cards.remove(position);
            self.push(agent, Kind::Answered(card, verdict));
        }
    }

    fn add_usage(&mut self, agent: Option<AgentId>, usage: Usage) {
        self.cost_usd += usage.cost_usd.unwrap_or(0.0);
        if agent.is_none() && usage.errand.is_none() {
            self.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        }
    }

    fn end_turn(&mut self, outcome: TurnOutcome) {
        self.turn_started_ms = None;
        self.streaming = [None; 2];
        match outcome {
            TurnOutcome::Completed => {}
            TurnOutcome::Interrupted => self.notice(Level::Warning, "Interrupted."),
            TurnOutcome::Failed { error, cause } => {
                let next = match cause {
                    None => "Your message is kept: /retry tries again.",
                    Some(Cause::Refusal) => {
                        "A new message goes on without what led to that; \
                         /retry sends it again, as to another /model."
                    }
                    Some(_) => "/retry goes on.",
                };
                let error = text::capitalized(error.trim_end_matches('.'));
                self.notice(Level::Error, format!("{error}. {next}"));
            }
        }
    }

    pub fn notice(&mut self, level: Level, text: impl Into<String>) {
        self.push(None, Kind::Notice(level, text.into()));
    }

    pub fn streamed(&mut self, stream: Stream) -> &mut String {
        let empty = match stream {
            Stream::Reasoning => Kind::Reasoning(String::new()),
            Stream::Text => Kind::Answer(String::new()),
        };
        let index = &mut self.streaming[stream as usize];
        let index = *index.get_or_insert_with(|| self.entries.push(None, empty));
        match self.entries.change(index) {
            Kind::Reasoning(text) | Kind::Answer(text) => text,
            _ => unreachable!("only reasoning and answers are streamed"),
        }
    }

    pub fn void_stream(&mut self) {
        for index in std::mem::take(&mut self.streaming).into_iter().flatten() {
            *self.entries.change(index) = Kind::Nothing;
        }
    }

    pub fn show_progress(&mut self, session: SessionId, output: String) {
        self.calls.show_progress(&mut self.entries, session, output);
    }

    pub fn answers(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.entries.iter().filter_map(|kind| match kind {
            Kind::Answer(text) if !text.is_empty() => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn last_command(&self) -> Option<&str> {
        self.entries.iter().rev().find_map(|kind| match kind {
            Kind::Activity(activity) if activity.is_command() => Some(&*activity.heading.subject),
            _ => None,
        })
    }

    pub fn toggle(&mut self, index: usize) {
        self.entries.toggle(index);
    }

    pub fn toggle_all(&mut self) {
        self.entries.toggle_all();
    }

    pub fn set_theme(&mut self, theme: Theme) {
        self.theme = theme;
        self.entries.forget_layouts();
    }

    #[cfg(test)]
    pub fn laid_out_entries(&self) -> usize {
        self.entries.laid_out()
    }

    fn push(&mut self, agent: Option<AgentId>, kind: Kind) {
        self.entries.push(agent, kind);
    }
}

impl Blocks for Transcript {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn rows(&mut self, index: usize, width: usize) -> Rc<[Row]> {
        self.entries.rows(index, width, &self.theme)
    }

    fn reveal(&mut self, index: usize, needle: &str) -> bool {
        self.entries.reveal(index, needle)
    }
}
