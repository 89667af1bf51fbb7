//! Which entry each call, session and receipt belongs to.

use std::collections::HashMap;

use super::activity::{Activity, Source};
use super::entries::{Entries, Kind};
use crate::protocol::event::{Level, Report};
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::receipt::Receipt;
use crate::protocol::session::SessionInfo;
use crate::protocol::text::one_line;
use crate::protocol::tool::Action;
use crate::protocol::{AgentId, CallId, SessionId};

/// A call's heading has this much of a sub-agent's task.
const MATCHED_TASK_CHARS: usize = 200;

#[derive(Default)]
pub struct Calls {
    open: HashMap<(Option<AgentId>, CallId), usize>,
    sessions: HashMap<SessionId, Places>,
}

#[derive(Clone, Copy)]
struct Places {
    /// The entry that started the session.
    started: usize,
    /// The entry that shows its output now.
    shown: usize,
}

/// The entries, and the agent whose event is being applied to them.
pub struct Target<'a> {
    pub entries: &'a mut Entries,
    pub agent: Option<AgentId>,
}

impl Target<'_> {
    fn push(&mut self, activity: Activity) -> usize {
        let kind = Kind::Activity(Box::new(activity));
        self.entries.push(self.agent, kind)
    }
}

impl Calls {
    /// Gives the session that the call turns to, if that is a known one.
    pub fn open(&mut self, mut target: Target, call: ToolCall) -> Option<SessionId> {
        let key = (target.agent, call.id.clone());
        let session = call.action().session();
        let index = target.push(Activity::of_call(call));
        self.open.insert(key, index);

        self.sessions.get_mut(&session?)?.shown = index;
        session
    }

    /// The first waiting call that has this task is the one that started the sub-agent.
    pub fn start_sub_agent(&self, entries: &mut Entries, agent: AgentId, task: &str) {
        let start = one_line(task, MATCHED_TASK_CHARS);
        let is_its_call = |index: &usize| {
            matches!(entries.get(*index), Kind::Activity(call) if !call.has_sub_agent
                && call.heading.action == Action::Other
                && call.heading.subject.contains(start.trim_end_matches('…')))
        };
        let index = self.open.values().copied().filter(is_its_call).min();
        if let Some((index, call)) = index.zip(entries.change_activity(index)) {
            call.has_sub_agent = true;
            entries.gather(agent, index);
        }
    }

    pub fn finish(&mut self, target: Target, result: ToolResult) {
        let index = self.open.remove(&(target.agent, result.call_id.clone()));
        if let Some(activity) = target.entries.change_activity(index) {
            activity.finish(result);
        }
    }

    /// `call` is `None` for the person's own command.
    pub fn start(&mut self, mut target: Target, session: &SessionInfo, call: Option<CallId>) {
        let key = call.map(|id| (target.agent, id));
        let open = key.as_ref().and_then(|key| self.open.get(key)).copied();
        let index = match (open, target.entries.change_activity(open)) {
            (Some(index), Some(waiting)) if waiting.session.is_none() => index,
            (_, first_attempt) => {
                if let Some(first_attempt) = first_attempt {
                    first_attempt.is_open = false;
                }
                let source = match key {
                    Some(_) => Source::SecondAttempt,
                    None => Source::Person,
                };
                target.push(Activity::of_command(&session.command, source))
            }
        };

        if let Some(activity) = target.entries.change_activity(Some(index)) {
            activity.start(session);
        }
        if let Some(key) = key {
            self.open.insert(key, index);
        }
        let places = Places {
            started: index,
            shown: index,
        };
        self.sessions.insert(session.id, places);
    }

    pub fn report(&self, target: Target, session: SessionId, report: Report) {
        let Target { entries, agent } = target;
        let started = self.sessions.get(&session).map(|places| places.started);
        let key = report.call_id.clone().map(|id| (agent, id));
        let waiting = key.and_then(|key| self.open.get(&key).copied());

        if let Some(call) = entries.change_activity(waiting) {
            call.update(report.clone());
            // The command's own entry keeps its output, and learns only how it stands.
            if let Some(command) = entries.change_activity(started) {
                let changed = command.report.as_ref().and_then(|own| own.changed.clone());
                command.update(Report {
                    output: None,
                    changed,
                    ..report
                });
            }
        } else if let Some(command) = entries.change_activity(started) {
            let is_news = !command.is_open;
            command.update(report);
            if let Some(notice) = command.ending_notice(session).filter(|_| is_news) {
                entries.push(None, Kind::Notice(Level::Info, notice));
            }
        }
    }

    pub fn show_progress(&self, entries: &mut Entries, session: SessionId, output: String) {
        let shown = self.sessions.get(&session).map(|places| places.shown);
        if let Some(activity) = entries.change_activity(shown) {
            activity.show_progress(output);
        }
    }

    /// It goes under its command while that is being waited on, and otherwise where the person is
    /// looking. A recount takes the place of the earlier one.
    pub fn add_receipt(&self, target: Target, receipt: Numbered, is_recount: bool) {
        let Target { entries, agent } = target;
        let places = receipt.session.and_then(|id| self.sessions.get(&id));

        let since_start = places.map_or(0, |places| places.started)..entries.len();
        let mut since_start = since_start.take_while(|_| is_recount);
        let earlier = since_start.find(|index| receipt.is_in(entries.get(*index)));
        let is_current = |index: &usize| match entries.get(*index) {
            Kind::Activity(activity) if activity.is_open => true,
            _ => index + 1 == entries.len(),
        };
        let current = places.map(|places| places.shown).filter(is_current);

        match earlier.or(current).map(|index| entries.change(index)) {
            Some(Kind::Activity(activity)) => {
                activity.receipts.insert(receipt.index, receipt.receipt);
            }
            Some(kind) => *kind = Kind::Receipt(receipt),
            None => {
                entries.push(agent, Kind::Receipt(receipt));
            }
        }
    }
}

/// A receipt, with its place among those of its session.
pub struct Numbered {
    pub session: Option<SessionId>,
    pub index: usize,
    pub receipt: Receipt,
}

impl Numbered {
    fn is_in(&self, kind: &Kind) -> bool {
        match kind {
            Kind::Receipt(known) => known.session == self.session && known.index == self.index,
            Kind::Activity(activity) => {
                activity.session == self.session && activity.receipts.contains_key(&self.index)
            }
            _ => false,
        }
    }
}
