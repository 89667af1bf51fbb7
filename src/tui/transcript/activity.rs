//! What the transcript knows of one tool call, or of one of the person's commands.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::look::Look;
use crate::protocol::event::Report;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::receipt::Receipt;
use crate::protocol::session::{Exit, SessionInfo, State};
use crate::protocol::tool::{Action, Heading, Outcome};
use crate::protocol::{SessionId, text};

pub struct Activity {
    pub heading: Heading,
    pub source: Source,
    pub session: Option<SessionId>,
    pub is_unsandboxed: bool,
    /// Something is waiting on it.
    pub is_open: bool,
    pub report: Option<Report>,
    pub body: Body,
    pub error: Option<String>,
    pub receipts: BTreeMap<usize, Receipt>,
    /// It has started a sub-agent, so its result is that one's answer.
    pub has_sub_agent: bool,
    look: OnceCell<Option<Look>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Call,
    /// A call's command, run again after a denial.
    SecondAttempt,
    Person,
}

/// What is shown under the heading.
pub enum Body {
    Nothing,
    /// Other entries say what was done, so not even the heading is shown.
    Recorded,
    /// Only once it is unfolded.
    Folded(String),
    Summary(String),
    Output(String),
    Screen(String),
}

impl Activity {
    pub fn of_call(call: ToolCall) -> Self {
        let as_written = || Heading::new(Action::Other, &call.name, "");
        let mut heading = call.heading.unwrap_or_else(as_written);
        heading.taken_as = None;
        Self::new(heading, Source::Call)
    }

    pub fn of_command(command: &str, source: Source) -> Self {
        Self::new(Heading::new(Action::Run, "Run", command), source)
    }

    fn new(heading: Heading, source: Source) -> Self {
        Self {
            session: heading.action.session(),
            heading,
            source,
            is_unsandboxed: false,
            is_open: true,
            report: None,
            body: Body::Nothing,
            error: None,
            receipts: BTreeMap::new(),
            has_sub_agent: false,
            look: OnceCell::new(),
        }
    }

    pub fn start(&mut self, session: &SessionInfo) {
        self.session = Some(session.id);
        self.is_unsandboxed = !session.sandboxed;
        if self.is_command() {
            self.heading.subject.clone_from(&session.command);
        }
    }

    pub fn update(&mut self, mut report: Report) {
        match report.output.take() {
            Some(screen) if report.is_screen => self.body = Body::Screen(screen),
            Some(output) => self.body = Body::Output(output),
            None => {}
        }
        // No result comes for the person's own command.
        if self.source == Source::Person && report.state != State::Running {
            self.is_open = false;
        }
        self.report = Some(report);
    }

    pub fn show_progress(&mut self, output: String) {
        match &mut self.body {
            _ if !self.is_open => {}
            Body::Screen(screen) => *screen = output,
            body => *body = Body::Output(output),
        }
    }

    pub fn finish(&mut self, result: ToolResult) {
        self.is_open = false;
        match result.outcome_of(self.heading.action) {
            Some(Outcome::Failed { error }) => self.error = Some(text::capitalized(&error)),
            Some(Outcome::Recorded) => self.body = Body::Recorded,
            Some(Outcome::File | Outcome::Text) => self.body = Body::Folded(result.text),
            Some(Outcome::Summary { text }) => self.body = Body::Summary(text),
            // The session's report has brought the output.
            Some(Outcome::Session { .. }) | None => {}
        }
    }

    pub fn look(&self) -> Option<&Look> {
        let of_call = || Look::of(&self.heading).filter(|_| self.source == Source::Call);
        self.look.get_or_init(of_call).as_ref()
    }

    /// Whether a look has come to something that the person should see.
    pub fn is_notable(&self) -> bool {
        let exit = self.report.as_ref().and_then(|report| report.exit);
        let found_nothing = self.look() == Some(&Look::Search) && exit == Some(Exit::Code(1));
        let has_changed = self.report.as_ref().is_some_and(|it| it.changed.is_some());
        let is_left_running = self.is_running() && !self.is_open;
        self.has_failed() && !found_nothing
            || has_changed
            || is_left_running
            || !self.receipts.is_empty()
    }

    pub fn is_command(&self) -> bool {
        self.heading.action == Action::Run
    }

    pub fn is_running(&self) -> bool {
        match &self.report {
            Some(report) => report.state == State::Running && self.is_command(),
            None => self.is_open,
        }
    }

    pub fn has_failed(&self) -> bool {
        let is_failure = |report: &Report| {
            report.state == State::Lost || report.exit.is_some_and(|exit| exit != Exit::Code(0))
        };
        self.error.is_some() || self.report.as_ref().is_some_and(is_failure)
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
        let report = self.report.as_ref()?;
        if report.state == State::Killed && !report.timed_out {
            return None;
        }
        let command = text::one_line(&self.heading.subject, 40);
        let ending = self.ending()?;
        Some(format!(
            "Session {session} ({command}) has ended: {ending}."
        ))
    }
}

impl Body {
    pub fn text(&self) -> &str {
        match self {
            Self::Nothing | Self::Recorded => "",
            Self::Folded(text) | Self::Summary(text) | Self::Output(text) | Self::Screen(text) => {
                text
            }
        }
    }
}
