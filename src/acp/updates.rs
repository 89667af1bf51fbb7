//! A conversation's events as the protocol's session updates.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    self, AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ContentChunk, Cost,
    Diff, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionUpdate, Terminal, TerminalId,
    ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
    UnstructuredCommandInput, UsageUpdate,
};
use serde_json::Value;

use crate::client::commands;
use crate::protocol::event::{Event, Record};
use crate::protocol::guidance::Command;
use crate::protocol::host::Live;
use crate::protocol::model::{PlanStep, Reply, StepStatus, ToolCall, ToolResult};
use crate::protocol::slash;
use crate::protocol::text::fenced;
use crate::protocol::tool::{Action, Heading, Outcome, Reading};
use crate::protocol::{AgentId, CallId, SessionId, text};

const TITLE_CHARS: usize = 200;

#[derive(Default)]
pub struct Updates {
    workspace: PathBuf,
    /// Whether the reply that is coming has been sent in pieces.
    was_streamed: bool,
    /// The calls that are open, each with the diffs or the terminal that it shows.
    calls: HashMap<ToolCallId, Vec<ToolCallContent>>,
    sessions: HashMap<SessionId, ToolCallId>,
    /// Terminals whose session has not been heard of yet.
    terminals: HashMap<SessionId, TerminalId>,
    window_tokens: u64,
    used_tokens: u64,
    /// Of the requests whose cost is known.
    cost_usd: Option<f64>,
}

impl Updates {
    pub fn new(workspace: PathBuf) -> Self {
        Self {
            workspace,
            ..Self::default()
        }
    }

    pub fn of_live(&mut self, live: Live) -> Option<SessionUpdate> {
        self.was_streamed |= matches!(live, Live::TextDelta { .. } | Live::ReasoningDelta { .. });
        match live {
            Live::TextDelta { text } => chunk(text).map(SessionUpdate::AgentMessageChunk),
            Live::ReasoningDelta { text } => chunk(text).map(SessionUpdate::AgentThoughtChunk),
            Live::Reply { text, .. } => remark(&text),
            Live::Diff { text, .. } if text.is_empty() => remark("The agent has changed no file."),
            Live::Diff { text, .. } => {
                chunk(fenced("diff", &text)).map(SessionUpdate::AgentMessageChunk)
            }
            Live::Commands { commands } => Some(available(commands)),
            Live::Progress { session, output } => {
                let id = self.sessions.get(&session)?;
                let shows_nothing_else = self.calls.get(id)?.is_empty();
                shows_nothing_else.then(|| update(id, None, vec![verbatim(&output)]))
            }
            _ => None,
        }
    }

    pub fn of_window(&mut self, tokens: u64) -> Option<SessionUpdate> {
        let earlier = std::mem::replace(&mut self.window_tokens, tokens);
        self.usage().filter(|_| earlier != tokens)
    }

    fn usage(&self) -> Option<SessionUpdate> {
        let cost = self.cost_usd.map(|amount| Cost::new(amount, "USD"));
        let usage = UsageUpdate::new(self.used_tokens, self.window_tokens).cost(cost);
        (self.used_tokens > 0 && self.window_tokens > 0)
            .then_some(SessionUpdate::UsageUpdate(usage))
    }

    pub fn of_record(&mut self, record: Record) -> Vec<SessionUpdate> {
        let agent = record.agent;
        let update = match record.event {
            Event::UserMessage(message) if agent.is_none() => {
                chunk(message.text).map(SessionUpdate::UserMessageChunk)
            }
            Event::Assistant(reply) => return self.of_reply(agent, reply),
            Event::SessionStarted {
                session,
                call_id: Some(id),
            } => {
                self.sessions.insert(session.id, unique(agent, &id));
                let terminal = self.terminals.remove(&session.id);
                terminal.and_then(|terminal| self.of_terminal(session.id, terminal))
            }
            Event::FileChanged {
                path,
                diff,
                call_id: Some(id),
            } => {
                // An update replaces all of a call's content, so the diffs go with its result.
                if let Some(content) = self.calls.get_mut(&unique(agent, &id)) {
                    content.push(as_diff(self.workspace.join(path), &diff).into());
                }
                None
            }
            Event::ToolResult(result) => Some(self.of_result(agent, result)),
            Event::Plan { steps } => {
                let entries = steps.into_iter().map(plan_entry).collect();
                Some(SessionUpdate::Plan(Plan::new(entries)))
            }
            Event::Receipt { receipt, .. } if receipt.count == 1 => {
                remark(&receipt.lines().join(" "))
            }
            Event::Usage(usage) => {
                if let Some(cost) = usage.cost_usd {
                    *self.cost_usd.get_or_insert(0.0) += cost;
                }
                if agent.is_none() && usage.errand.is_none() {
                    self.used_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
                }
                self.usage()
            }
            Event::Notice { text, .. } => remark(&text),
            Event::TurnEnded { .. } => {
                self.was_streamed = false;
                None
            }
            _ => None,
        };
        update.into_iter().collect()
    }

    pub fn of_terminal(
        &mut self,
        session: SessionId,
        terminal: TerminalId,
    ) -> Option<SessionUpdate> {
        let Some(id) = self.sessions.get(&session) else {
            self.terminals.insert(session, terminal);
            return None;
        };
        let content = self.calls.get_mut(id)?;
        content.push(ToolCallContent::Terminal(Terminal::new(terminal)));
        Some(update(id, None, content.clone()))
    }

    fn of_reply(&mut self, agent: Option<AgentId>, reply: Reply) -> Vec<SessionUpdate> {
        let mut updates = Vec::new();
        if agent.is_none() && !std::mem::take(&mut self.was_streamed) {
            updates.extend(chunk(reply.reasoning).map(SessionUpdate::AgentThoughtChunk));
            updates.extend(chunk(reply.text).map(SessionUpdate::AgentMessageChunk));
        }
        for call in reply.calls {
            let id = unique(agent, &call.id);
            self.calls.insert(id.clone(), Vec::new());
            updates.push(announce(id, call));
        }
        updates
    }

    fn of_result(&mut self, agent: Option<AgentId>, result: ToolResult) -> SessionUpdate {
        let id = unique(agent, &result.call_id);
        let mut content = self.calls.remove(&id).unwrap_or_default();
        match &result.outcome {
            Some(Outcome::Summary { text }) => content.push(verbatim(text)),
            _ if content.is_empty() || result.failed => content.push(verbatim(&result.text)),
            _ => {}
        }

        let status = if result.failed {
            ToolCallStatus::Failed
        } else {
            ToolCallStatus::Completed
        };
        update(&id, Some(status), content)
    }
}

/// A call's id is its own only within one agent's history.
fn unique(agent: Option<AgentId>, id: &CallId) -> ToolCallId {
    match agent {
        Some(agent) => ToolCallId::new(format!("{agent}/{id}")),
        None => ToolCallId::new(id.to_string()),
    }
}

fn announce(id: ToolCallId, call: ToolCall) -> SessionUpdate {
    let as_written = || Heading::new(Action::Other, &call.name, "");
    let heading = call.heading.unwrap_or_else(as_written);
    let kind = match heading.action {
        Action::Run | Action::Wait { .. } | Action::Use { .. } => ToolKind::Execute,
        Action::Read => ToolKind::Read,
        Action::Edit => ToolKind::Edit,
        Action::Plan | Action::Other => ToolKind::Other,
    };
    let reading = heading.taken_as.unwrap_or_else(|| {
        let written = serde_json::from_str(&call.arguments);
        Reading::new(&call.name, written.unwrap_or_default())
    });
    let title = match heading.action {
        Action::Run => heading.subject,
        _ => format!("{} {}", reading.tool, heading.subject),
    };

    let call = schema::ToolCall::new(id, text::one_line(&title, TITLE_CHARS))
        .kind(kind)
        .status(ToolCallStatus::InProgress)
        .raw_input(Value::Object(reading.fields));
    SessionUpdate::ToolCall(call)
}

fn update(
    id: &ToolCallId,
    status: Option<ToolCallStatus>,
    content: Vec<ToolCallContent>,
) -> SessionUpdate {
    let fields = ToolCallUpdateFields::new().status(status).content(content);
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.clone(), fields))
}

/// `prompts` are those that the host makes a message of.
fn available(prompts: Vec<Command>) -> SessionUpdate {
    let mut all: Vec<Command> = commands::all().chain([slash::PLAN.into()]).collect();
    for mut prompt in prompts {
        if all.iter().any(|own| own.name == prompt.name) {
            prompt.name.insert_str(0, "prompts:");
        }
        all.push(prompt);
    }

    let describe = |command: Command| {
        let hint = Some(command.arguments).filter(|hint| !hint.is_empty());
        let input = hint
            .map(|hint| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint)));
        AvailableCommand::new(command.name, command.help).input(input)
    };
    SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(
        all.into_iter().map(describe).collect(),
    ))
}

fn plan_entry(step: PlanStep) -> PlanEntry {
    let status = match step.status {
        StepStatus::Pending => PlanEntryStatus::Pending,
        StepStatus::InProgress => PlanEntryStatus::InProgress,
        StepStatus::Completed => PlanEntryStatus::Completed,
    };
    PlanEntry::new(step.step, PlanEntryPriority::Medium, status)
}

fn chunk(text: String) -> Option<ContentChunk> {
    (!text.is_empty()).then(|| ContentChunk::new(text.into()))
}

/// perch's own words, set apart from the model's.
pub fn remark(text: &str) -> Option<SessionUpdate> {
    let text = format!("\n\n{}", fenced("text", &text::visible(text)));
    chunk(text).map(SessionUpdate::AgentMessageChunk)
}

/// Editors read text as Markdown, which could hide part of a command.
pub fn verbatim(text: &str) -> ToolCallContent {
    fenced("text", &text::visible(text)).into()
}

/// The lines of a unified diff as they were, for a file that was there, and as they are.
fn as_diff(path: PathBuf, diff: &str) -> Diff {
    let side = |sign: char| -> String {
        let lines = diff.split_inclusive('\n').skip(2);
        let lines = lines.filter_map(|line| line.strip_prefix([' ', sign]));
        lines.collect()
    };
    let was_there = !diff.starts_with("--- /dev/null");
    Diff::new(path, side('+')).old_text(was_there.then(|| side('-')))
}
