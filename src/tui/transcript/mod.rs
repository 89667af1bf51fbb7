//! The transcript: a fold of the conversation's events, the same live and replayed.

mod call;
mod render;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::text::Row;
use super::theme::Theme;
use super::viewport::Blocks;
use crate::protocol::approval::{Card, Verdict};
use crate::protocol::event::{Cause, Event, Level, Record, TurnOutcome};
use crate::protocol::model::{Message, PlanStep};
use crate::protocol::receipt::Receipt;
use crate::protocol::{AgentId, CallId, SessionId, text};
use call::{Activity, Verb};

pub struct Transcript {
    entries: Vec<Entry>,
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
    pub receipts: BTreeMap<(Option<SessionId>, u64), Receipt>,
    /// The session that an agent or the person turned to last.
    pub latest_session: Option<SessionId>,
    open_calls: HashMap<(Option<AgentId>, CallId), usize>,
    /// The entry that started each session, and the one that now shows its output.
    sessions: HashMap<SessionId, (usize, usize)>,
    /// The entries of the reasoning and the text that are being streamed.
    streaming: [Option<usize>; 2],
    is_all_unfolded: bool,
}

struct Entry {
    kind: Kind,
    agent: Option<AgentId>,
    /// Set by a click or a search.
    is_unfolded: Option<bool>,
    layout: Option<(usize, Rc<[Row]>)>,
}

enum Kind {
    /// What was streamed and then void.
    Nothing,
    Person(Message),
    Reasoning(String),
    Answer(String),
    Activity(Box<Activity>),
    Receipt(Option<SessionId>, usize, Receipt),
    Change {
        path: String,
        diff: String,
    },
    Settled(Card, Verdict),
    Plan(Vec<PlanStep>),
    Notice(Level, String),
}

#[derive(Clone, Copy)]
pub enum Stream {
    Reasoning,
    Text,
}

impl Transcript {
    pub fn new(theme: Theme) -> Self {
        Self {
            entries: Vec::new(),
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
            open_calls: HashMap::new(),
            sessions: HashMap::new(),
            streaming: [None; 2],
            is_all_unfolded: false,
        }
    }

    pub fn apply(
        &mut self,
        Record {
            seq,
            time_ms,
            agent,
            event,
        }: Record,
    ) {
        self.last_seq = seq;
        match event {
            Event::UserMessage(message) if agent.is_none() => {
                self.typed.push(message.text.clone());
                self.push(None, Kind::Person(message));
            }
            Event::Queued(message) => self.queued.push(message),
            Event::QueueEmptied => self.queued.clear(),
            Event::TurnStarted => self.turn_started_ms = Some(time_ms),
            Event::Assistant(reply) => {
                if agent.is_none() {
                    for (stream, text) in [
                        (Stream::Reasoning, reply.reasoning),
                        (Stream::Text, reply.text),
                    ] {
                        *self.streamed(stream) = text;
                    }
                    self.streaming = [None; 2];
                }
                for call in reply.calls {
                    let activity = Activity::of_call(&call);
                    let session = activity.session;
                    let index = self.push(agent, Kind::Activity(Box::new(activity)));
                    self.open_calls.insert((agent, call.id), index);
                    if let Some((_, shown)) = session.and_then(|id| self.sessions.get_mut(&id)) {
                        (*shown, self.latest_session) = (index, session);
                    }
                }
            }
            Event::ToolResult(result) => {
                let index = self.open_calls.remove(&(agent, result.call_id.clone()));
                self.activity(index)
                    .into_iter()
                    .for_each(|activity| activity.finish(&result));
            }
            Event::SessionStarted { session, call_id } => {
                let key = call_id.map(|id| (agent, id));
                let open = key
                    .as_ref()
                    .and_then(|key| self.open_calls.get(key))
                    .copied();
                let first_run = open.filter(|index| {
                    self.activity(Some(*index))
                        .is_some_and(|activity| activity.session.is_none())
                });
                self.activity(open.filter(|_| first_run.is_none()))
                    .into_iter()
                    .for_each(|earlier| earlier.is_open = false);
                let verb = if key.is_some() {
                    Verb::RunAgain
                } else {
                    Verb::RunByPerson
                };
                self.typed
                    .extend(key.is_none().then(|| format!("!{}", session.command)));
                let index = first_run.unwrap_or_else(|| {
                    self.push(
                        agent,
                        Kind::Activity(Box::new(Activity::new(verb, session.command.clone()))),
                    )
                });
                self.activity(Some(index))
                    .into_iter()
                    .for_each(|activity| activity.start(&session));
                self.open_calls.extend(key.map(|key| (key, index)));
                self.sessions.insert(session.id, (index, index));
                self.latest_session = Some(session.id);
            }
            Event::SessionReport { session, report } => {
                let (started, waiting) = (
                    self.sessions.get(&session).map(|(started, _)| *started),
                    report
                        .call_id
                        .clone()
                        .and_then(|id| self.open_calls.get(&(agent, id)).copied()),
                );
                if let Some(activity) =
                    self.activity(started.filter(|_| started != waiting && waiting.is_some()))
                {
                    activity.update(&crate::protocol::event::Report {
                        output: None,
                        ..report.clone()
                    });
                }
                let ended_unseen = self.activity(waiting.or(started)).map(|activity| {
                    let is_news = waiting.is_none() && !activity.is_open;
                    activity.update(&report);
                    is_news.then(|| activity.ending_notice(session)).flatten()
                });
                ended_unseen
                    .flatten()
                    .into_iter()
                    .for_each(|text| self.notice(Level::Info, text));
            }
            Event::Receipt {
                session,
                index,
                receipt,
            } => self.add_receipt(agent, session, index, receipt, seq),
            Event::ApprovalRequested { card } => self.cards.push(card),
            Event::ApprovalSettled { card, verdict } => {
                if let Some(position) = self.cards.iter().position(|known| known.id == card) {
                    let card = self.cards.remove(position);
                    self.push(agent, Kind::Settled(card, verdict));
                }
            }
            Event::FileChanged { path, diff, .. } => {
                _ = self.push(
                    agent,
                    Kind::Change {
                        path: path.to_string_lossy().into_owned(),
                        diff,
                    },
                )
            }
            Event::Plan { steps } => _ = self.push(agent, Kind::Plan(steps)),
            Event::Usage(usage) => {
                self.cost_usd += usage.cost_usd.unwrap_or(0.0);
                if agent.is_none() && usage.errand.is_none() {
                    self.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
                }
            }
            Event::Trimmed { results } if agent.is_none() => {
                let results = text::count(results.len(), "old tool result");
                self.notice(
                    Level::Info,
                    format!("Made room by dropping {results}, which the model can read again."),
                );
            }
            Event::Compacted { .. } if agent.is_none() => {
                self.context_tokens = 0;
                self.notice(
                    Level::Info,
                    "Compacted: the model now has notes in place of the older messages.",
                );
            }
            Event::Notice { level, text } => self.notice(level, text),
            Event::TurnEnded { outcome } => {
                (self.turn_started_ms, self.streaming) = (None, [None; 2]);
                match outcome {
                    TurnOutcome::Completed => {}
                    TurnOutcome::Interrupted => self.notice(Level::Warning, "Interrupted."),
                    TurnOutcome::Failed { error, cause } => {
                        let next = match cause {
                            None => "Your message is kept: /retry tries again.",
                            Some(Cause::Refusal) => {
                                "A new message goes on without what led to that; /retry sends it again, as to another /model."
                            }
                            Some(_) => "/retry goes on.",
                        };
                        self.notice(
                            Level::Error,
                            format!("{}. {next}", text::capitalized(error.trim_end_matches('.'))),
                        );
                    }
                }
            }
            Event::UserMessage(_)
            | Event::Compacted { .. }
            | Event::Trimmed { .. }
            | Event::LeftOut { .. }
            | Event::Adapted { .. }
            | Event::Briefing { .. }
            | Event::Note { .. }
            | Event::Unknown => {}
        }
    }

    /// It goes under its command while that is being waited on, and otherwise where the person is looking.
    fn add_receipt(
        &mut self,
        agent: Option<AgentId>,
        session: Option<SessionId>,
        index: usize,
        receipt: Receipt,
        seq: u64,
    ) {
        let is_recount = self
            .receipts
            .insert(
                (session, session.map_or(seq, |_| index as u64)),
                receipt.clone(),
            )
            .is_some();
        let (started, shown) = session
            .and_then(|id| self.sessions.get(&id).copied())
            .unzip();
        let holds_it = |kind: &Kind| match kind {
            Kind::Receipt(known, known_index, _) => (*known, *known_index) == (session, index),
            Kind::Activity(activity) => {
                activity.session == session && activity.receipts.contains_key(&index)
            }
            _ => false,
        };
        let earlier = (started.unwrap_or(0)..self.entries.len())
            .filter(|_| is_recount)
            .find(|entry| holds_it(&self.entries[*entry].kind));
        let is_current = |shown: &usize| {
            *shown + 1 == self.entries.len()
                || matches!(&self.entries[*shown].kind, Kind::Activity(activity) if activity.is_open)
        };
        match earlier
            .or(shown.filter(is_current))
            .map(|entry| self.changed(entry))
        {
            Some(Kind::Activity(activity)) => _ = activity.receipts.insert(index, receipt),
            Some(kind) => *kind = Kind::Receipt(session, index, receipt),
            None => _ = self.push(agent, Kind::Receipt(session, index, receipt)),
        }
    }

    pub fn notice(&mut self, level: Level, text: impl Into<String>) {
        self.push(None, Kind::Notice(level, text.into()));
    }

    pub fn streamed(&mut self, stream: Stream) -> &mut String {
        let index = self.streaming[stream as usize].unwrap_or_else(|| {
            self.push(
                None,
                [Kind::Reasoning, Kind::Answer][stream as usize](String::new()),
            )
        });
        self.streaming[stream as usize] = Some(index);
        match self.changed(index) {
            Kind::Reasoning(text) | Kind::Answer(text) => text,
            _ => unreachable!("only reasoning and answers are streamed"),
        }
    }

    pub fn void_stream(&mut self) {
        std::mem::take(&mut self.streaming)
            .into_iter()
            .flatten()
            .for_each(|index| *self.changed(index) = Kind::Nothing);
    }

    pub fn show_progress(&mut self, session: SessionId, output: String) {
        let index = self.sessions.get(&session).map(|(_, shown)| *shown);
        self.activity(index)
            .filter(|activity| activity.is_open)
            .into_iter()
            .for_each(|activity| activity.output.clone_from(&output));
    }

    pub fn answers(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.entries.iter().filter_map(|entry| {
            if let Kind::Answer(text) = &entry.kind {
                Some(text.as_str()).filter(|text| !text.is_empty())
            } else {
                None
            }
        })
    }

    pub fn last_command(&self) -> Option<&str> {
        self.entries.iter().rev().find_map(|entry| {
            if let Kind::Activity(activity) = &entry.kind {
                activity.command()
            } else {
                None
            }
        })
    }

    pub fn toggle(&mut self, index: usize) {
        if let Some(entry) = self.entries.get_mut(index) {
            (entry.is_unfolded, entry.layout) = (
                Some(!entry.is_unfolded.unwrap_or(self.is_all_unfolded)),
                None,
            );
        }
    }

    pub fn toggle_all(&mut self) {
        self.is_all_unfolded = !self.is_all_unfolded;
        self.entries
            .iter_mut()
            .for_each(|entry| (entry.is_unfolded, entry.layout) = (None, None));
    }

    pub fn set_theme(&mut self, theme: Theme) {
        self.theme = theme;
        self.entries
            .iter_mut()
            .for_each(|entry| entry.layout = None);
    }

    fn push(&mut self, agent: Option<AgentId>, kind: Kind) -> usize {
        self.entries.push(Entry {
            kind,
            agent,
            is_unfolded: None,
            layout: None,
        });
        self.entries.len() - 1
    }

    fn changed(&mut self, index: usize) -> &mut Kind {
        self.entries[index].layout = None;
        &mut self.entries[index].kind
    }

    fn activity(&mut self, index: Option<usize>) -> Option<&mut Activity> {
        if let Kind::Activity(activity) = self.changed(index?) {
            Some(activity)
        } else {
            None
        }
    }
}

impl Blocks for Transcript {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn rows(&mut self, index: usize, width: usize) -> Rc<[Row]> {
        let entry = &mut self.entries[index];
        let cached = entry
            .layout
            .take()
            .filter(|(laid_out_for, _)| *laid_out_for == width);
        let layout = cached.unwrap_or_else(|| {
            (
                width,
                entry
                    .render(
                        width,
                        entry.is_unfolded.unwrap_or(self.is_all_unfolded),
                        &self.theme,
                    )
                    .into(),
            )
        });
        Rc::clone(&entry.layout.insert(layout).1)
    }

    fn reveal(&mut self, index: usize, needle: &str) -> bool {
        let entry = &mut self.entries[index];
        let holds_it = entry
            .kind
            .texts()
            .iter()
            .any(|text| text.to_lowercase().contains(needle));
        if holds_it && entry.is_unfolded != Some(true) {
            (entry.is_unfolded, entry.layout) = (Some(true), None);
        }
        holds_it
    }
}

#[cfg(test)]
impl Transcript {
    pub fn laid_out_entries(&self) -> usize {
        self.entries
            .iter()
            .filter(|entry| entry.layout.is_some())
            .count()
    }
}
