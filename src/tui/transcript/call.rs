//! What the transcript knows of one tool call, or of one of the person's commands.

use std::collections::BTreeMap;

use crate::protocol::SessionId;
use crate::protocol::event::Report;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::receipt::Receipt;
use crate::protocol::session::{Exit, SessionInfo, State};
use crate::protocol::text;
use crate::tools::{self, Arguments};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verb {
    Run,
    RunAgain,
    RunByPerson,
    /// Its own event shows what it did, so it appears only while it runs or if it fails.
    Quiet(&'static str),
    /// Its result is folded away.
    Other(String),
    /// Its result is a session's output.
    OnSession(&'static str),
}

pub struct Activity {
    pub verb: Verb,
    pub subject: String,
    pub session: Option<SessionId>,
    pub is_unsandboxed: bool,
    /// Something is waiting on it.
    pub is_open: bool,
    pub report: Option<Report>,
    pub output: String,
    pub is_screen: bool,
    pub error: Option<String>,
    pub receipts: BTreeMap<usize, Receipt>,
}

impl Activity {
    pub fn new(verb: Verb, subject: String) -> Self {
        Self {
            verb,
            subject,
            session: None,
            is_unsandboxed: false,
            is_open: true,
            report: None,
            output: String::new(),
            is_screen: false,
            error: None,
            receipts: BTreeMap::new(),
        }
    }

    pub fn of_call(call: &ToolCall) -> Self {
        let (name, arguments) =
            tools::understand(call).unwrap_or((&call.name, Arguments::default()));
        let field = |name| arguments.text(name).ok().flatten();
        let or_empty = |name| field(name).unwrap_or_default();
        let id = arguments
            .number("session_id")
            .ok()
            .flatten()
            .filter(|_| name == "write_stdin");
        let session = id.and_then(|id| id.try_into().ok()).map(SessionId);
        let (verb, subject) = match name {
            "exec_command" => (
                Verb::Run,
                field("cmd").unwrap_or_else(|| call.arguments.clone()),
            ),
            "write_stdin" if session.is_none() => {
                (Verb::Other("List sessions".to_owned()), String::new())
            }
            "write_stdin" => match (field("chars"), field("signal")) {
                (Some(chars), _) => (
                    Verb::OnSession("Type"),
                    text::visible(&chars).replace('\n', "⏎"),
                ),
                (None, Some(signal)) => (Verb::OnSession("Signal"), signal),
                (None, None) if field("search").is_some() => {
                    (Verb::OnSession("Search output"), or_empty("search"))
                }
                (None, None) => (
                    Verb::OnSession(if field("from_line").is_some() {
                        "Read output"
                    } else {
                        "Wait"
                    }),
                    or_empty("wait_for"),
                ),
            },
            "read_file" => (Verb::Other("Read".to_owned()), or_empty("path")),
            "edit_file" => (Verb::Quiet("Edit"), or_empty("path")),
            "apply_patch" => (Verb::Quiet("Patch"), String::new()),
            "update_plan" => (Verb::Quiet("Plan"), String::new()),
            "spawn_agent" => (
                Verb::Other("Sub-agent".to_owned()),
                text::one_line(&or_empty("task"), 200),
            ),
            name => (
                Verb::Other(name.to_owned()),
                text::one_line(&call.arguments, 200),
            ),
        };
        Self {
            session,
            ..Self::new(verb, subject)
        }
    }

    pub fn start(&mut self, info: &SessionInfo) {
        (self.session, self.is_unsandboxed) = (Some(info.id), !info.sandboxed);
        self.subject.clone_from(&info.command);
    }

    pub fn update(&mut self, report: &Report) {
        if let Some(output) = &report.output {
            (self.output, self.is_screen) = (output.clone(), report.is_screen);
        }
        self.is_open &= self.verb != Verb::RunByPerson || report.state == State::Running;
        self.report = Some(report.clone());
    }

    pub fn finish(&mut self, result: &ToolResult) {
        self.is_open = false;
        if result.failed {
            // Its receipts have entries of their own.
            self.error = result
                .text
                .trim_start_matches("Error: ")
                .split("\nSandbox ")
                .next()
                .map(text::capitalized);
        } else if matches!(self.verb, Verb::Other(_)) {
            self.output.clone_from(&result.text);
        }
    }

    pub fn command(&self) -> Option<&str> {
        matches!(self.verb, Verb::Run | Verb::RunAgain | Verb::RunByPerson).then_some(&self.subject)
    }

    /// How it ended, once it has.
    pub fn ending(&self) -> Option<String> {
        let report = self.report.as_ref()?;
        Some(match (report.state, report.exit) {
            _ if report.timed_out => "timed out".to_owned(),
            (State::Killed | State::Lost, _) => report.state.to_string(),
            (_, Some(Exit::Signal(number))) => format!("signal {number}"),
            (_, exit) => format!("exit {}", exit?.code()),
        })
    }

    /// For an end that nothing was waiting on, and that the person did not ask for.
    pub fn ending_notice(&self, session: SessionId) -> Option<String> {
        self.report
            .as_ref()
            .filter(|report| report.timed_out || report.state != State::Killed)?;
        Some(format!(
            "Session {session} ({}) has ended: {}.",
            text::one_line(&self.subject, 40),
            self.ending()?
        ))
    }
}
