//! A conversation's events as the protocol's session updates.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::client::export::fenced;
use crate::protocol::approval::{Answer, Card};
use crate::protocol::event::{Event, Record};
use crate::protocol::host::Live;
use crate::protocol::model::ToolCall;
use crate::protocol::{AgentId, CallId, SessionId, text};
use crate::tools::{self, Arguments};

#[derive(Default)]
pub struct Updates {
    workspace: PathBuf,
    /// Whether the reply that is coming has been sent in pieces.
    was_streamed: bool,
    /// The calls that are open, each with the diffs or the terminal that it shows.
    calls: HashMap<CallId, Vec<Value>>,
    sessions: HashMap<SessionId, CallId>,
    /// Terminals whose session has not been heard of yet.
    terminals: HashMap<SessionId, Value>,
}

impl Updates {
    pub fn new(workspace: PathBuf) -> Self {
        Self {
            workspace,
            ..Self::default()
        }
    }

    pub fn of_live(&mut self, live: Live) -> Option<Value> {
        self.was_streamed |= matches!(live, Live::TextDelta { .. } | Live::ReasoningDelta { .. });
        match live {
            Live::TextDelta { text } => chunk("agent_message_chunk", &text),
            Live::ReasoningDelta { text } => chunk("agent_thought_chunk", &text),
            Live::Reply { text, .. } => remark(&text),
            Live::Progress { session, output } => {
                let id = self
                    .sessions
                    .get(&session)
                    .filter(|id| self.calls.get(id).is_some_and(Vec::is_empty))?;
                Some(
                    json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "content": [verbatim(&output)]}),
                )
            }
            _ => None,
        }
    }

    pub fn of_record(&mut self, Record { event, agent, .. }: Record) -> Vec<Value> {
        let update = match event {
            Event::UserMessage(message) if agent.is_none() => {
                chunk("user_message_chunk", &message.text)
            }
            Event::Assistant(reply) => {
                let is_new = agent.is_none() && !std::mem::take(&mut self.was_streamed);
                let words = [
                    chunk("agent_thought_chunk", &reply.reasoning),
                    chunk("agent_message_chunk", &reply.text),
                ]
                .into_iter()
                .flatten()
                .filter(|_| is_new);
                self.calls.extend(
                    reply
                        .calls
                        .iter()
                        .map(|call| (unique(agent, &call.id), Vec::new())),
                );
                return words
                    .chain(reply.calls.iter().map(|call| announce(agent, call)))
                    .collect();
            }
            Event::SessionStarted {
                session,
                call_id: Some(id),
            } => {
                self.sessions.insert(session.id, unique(agent, &id));
                self.terminals
                    .remove(&session.id)
                    .and_then(|terminal| self.of_terminal(session.id, terminal))
            }
            Event::FileChanged {
                path,
                diff,
                call_id: Some(id),
            } => {
                let (old, new) = sides(&diff);
                let diff = json!({"type": "diff", "path": self.workspace.join(path), "oldText": old, "newText": new});
                // An update replaces all of a call's content, so the diffs go together with its result.
                self.calls
                    .entry(unique(agent, &id))
                    .and_modify(|content| content.push(diff));
                None
            }
            Event::ToolResult(result) => {
                let id = unique(agent, &result.call_id);
                let mut content = self.calls.remove(&id).unwrap_or_default();
                content
                    .extend((content.is_empty() || result.failed).then(|| verbatim(&result.text)));
                Some(
                    json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": if result.failed { "failed" } else { "completed" }, "content": content}),
                )
            }
            Event::Plan { steps } => {
                let entries: Vec<Value> = steps
                    .iter()
                    .map(|step| json!({"content": step.step, "priority": "medium", "status": step.status}))
                    .collect();
                Some(json!({"sessionUpdate": "plan", "entries": entries}))
            }
            Event::Receipt { receipt, .. } if receipt.count == 1 => {
                remark(&receipt.lines().join(" "))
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

    pub fn of_terminal(&mut self, session: SessionId, terminal: Value) -> Option<Value> {
        let Some(id) = self.sessions.get(&session) else {
            self.terminals.insert(session, terminal);
            return None;
        };
        let content = self.calls.get_mut(id)?;
        content.push(json!({"type": "terminal", "terminalId": terminal}));
        Some(json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "content": content}))
    }

    /// A card is a call of its own, so that all of it is shown whatever it belongs to.
    pub fn of_card(&self, Card { id, question }: &Card) -> Value {
        let facts: Vec<String> = [format!("In {}", question.cwd.display())]
            .into_iter()
            .chain(question.reason.clone())
            .chain(question.warnings.clone())
            .collect();
        json!({"toolCallId": format!("card_{id}"), "title": text::visible(&question.title), "content": [verbatim(&question.subject), verbatim(&facts.join("\n"))]})
    }
}

pub fn options(card: &Card) -> Vec<Value> {
    let kind = |answer| match answer {
        Answer::Once => "allow_once",
        Answer::Conversation | Answer::Project => "allow_always",
        Answer::No => "reject_once",
    };
    card.question.choices.iter().map(|choice| json!({"optionId": choice.answer.key(), "name": text::capitalized(&choice.effect), "kind": kind(choice.answer)})).collect()
}

/// A call's id is its own only within one agent's history.
fn unique(agent: Option<AgentId>, id: &CallId) -> CallId {
    agent.map_or_else(|| id.clone(), |agent| CallId(format!("{agent}/{}", id.0)))
}

fn announce(agent: Option<AgentId>, call: &ToolCall) -> Value {
    let (name, arguments) = tools::understand(call).unwrap_or((&call.name, Arguments::default()));
    let arguments = Value::Object(arguments.0);
    let kind = match name {
        "exec_command" | "write_stdin" => "execute",
        "read_file" => "read",
        "edit_file" | "apply_patch" => "edit",
        _ => "other",
    };
    let title = arguments["cmd"].as_str().map_or_else(
        || format!("{name} {}", arguments["path"].as_str().unwrap_or_default()),
        String::from,
    );
    json!({"sessionUpdate": "tool_call", "toolCallId": unique(agent, &call.id), "title": text::one_line(&title, 200), "kind": kind, "status": "in_progress", "rawInput": arguments})
}

fn chunk(kind: &str, text: &str) -> Option<Value> {
    (!text.is_empty())
        .then(|| json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}}))
}

/// perch's own words, set apart from the model's.
pub fn remark(text: &str) -> Option<Value> {
    chunk(
        "agent_message_chunk",
        &format!("\n\n{}", fenced("text", &text::visible(text))),
    )
}

/// Editors read text as Markdown, which could hide part of a command.
fn verbatim(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": fenced("text", &text::visible(text))}})
}

/// The lines of a diff as they were, for a file that was there, and as they are.
fn sides(diff: &str) -> (Option<String>, String) {
    let side = |sign: char| {
        diff.split_inclusive('\n')
            .skip(2)
            .filter_map(|line| line.strip_prefix([' ', sign]))
            .collect()
    };
    (
        (!diff.starts_with("--- /dev/null")).then(|| side('-')),
        side('+'),
    )
}
