//! What the model has been told of a session, and the words for what it has not.

use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::output::{self, Excerpt};
use super::{Budget, Mark, Origin, Session, Stop, Wait};
use crate::protocol::event::Report;
use crate::protocol::receipt::{Receipt, Retry};
use crate::protocol::session::{Exit, FullScreen, Input, Port, State, Status};
use crate::protocol::text;

/// How much of a result's output the transcript keeps; the rest is in the session's log.
const REPORTED_BYTES: usize = 4096;

/// Kept in the ledger, so that a new host neither repeats nor skips anything.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    pub origin: Origin,
    pub mark: Mark,
    pub screen: Option<FullScreen>,
    pub exit: bool,
    pub end: bool,
    pub person_inputs: u64,
    /// The count of each receipt when the model last heard of it.
    pub receipts: Vec<u64>,
    pub retry: Option<Retry>,
    /// A denial inferred from the output. It is kept, since after a grant it could not be inferred again.
    pub inferred: Option<Receipt>,
    /// The same counts for the transcript.
    pub recorded: Vec<u64>,
    pub ports: Vec<Port>,
    /// Warnings that the transcript already has.
    pub warnings: Vec<String>,
    /// Lines that wait to be told.
    pub remarks: Vec<String>,
    /// The person started it, and the model does not know yet.
    pub is_unannounced: bool,
    /// Why an exit is not worth waking the agent for.
    pub stopped_by_person: bool,
}

/// One account of a session, from which both the model's text and the transcript's entry are drawn.
pub struct Telling {
    pub report: Report,
    state: String,
    facts: Vec<String>,
    output: Option<String>,
}

impl Telling {
    /// Takes all that is new, which then counts as told. `receipts` are all of the session's.
    pub fn take(session: &Session, receipts: &[Receipt], budget: Budget, from_line: Option<u64>) -> Self {
        let (status, folder) = (session.handle.status(), &session.handle.folder);
        session.with_told(|told| {
            let mut facts = Vec::new();
            let state = state_line(session, &status, told, &mut facts);
            for (index, receipt) in receipts.iter().enumerate() {
                if told.receipts.get(index) != Some(&receipt.count) {
                    facts.extend(receipt.lines());
                }
            }
            facts.append(&mut told.remarks);
            facts.extend(
                status
                    .ports
                    .iter()
                    .filter(|port| !told.ports.contains(port) && !status.has_ended())
                    .map(Port::to_string),
            );
            if status.person_inputs != told.person_inputs {
                facts.push("The person typed in this session.".to_owned());
            }
            let Excerpt { text, cut } = match from_line {
                Some(first) => output::from_line(folder, &status, first, budget),
                None => {
                    let (mut excerpt, next) = told.mark.read(folder, &status, budget);
                    if let Some(screen) = &status.full_screen {
                        let is_same = told.screen.as_ref() == Some(screen);
                        facts.extend(describe(screen, is_same));
                        excerpt.text =
                            if is_same { "(screen unchanged)".to_owned() } else { screen.text.clone() };
                        excerpt.cut = None;
                    } else {
                        told.mark = next;
                    }
                    told.screen.clone_from(&status.full_screen);
                    excerpt
                }
            };
            facts.extend(cut);
            told.receipts = receipts.iter().map(|receipt| receipt.count).collect();
            told.is_unannounced = false;
            told.ports.clone_from(&status.ports);
            (told.exit, told.end, told.person_inputs) =
                (status.exit.is_some(), status.has_ended(), status.person_inputs);
            let report =
                Report { output: Some(text::tail(&text, REPORTED_BYTES).to_owned()), ..Report::of(&status) };
            Self { report, state, facts, output: Some(text).filter(|text| !text.is_empty()) }
        })
    }

    pub fn into_facts(self) -> Vec<String> {
        self.facts
    }

    pub fn add_fact(&mut self, fact: impl Into<String>) {
        self.facts.push(fact.into());
    }

    /// Says why the wait ended, where the state does not.
    pub fn explain(&mut self, wait: &Wait, stop: Stop, status: &Status) {
        if wait.limit.was_capped {
            self.add_fact(format!("One call waits for at most {} ms.", wait.limit.after.as_millis()));
        }
        let reason = match (stop, status.input) {
            (Stop::Interrupted, _) if status.has_ended() => "The person interrupted the turn.",
            (Stop::Interrupted, _) => "The person interrupted the wait. The process was not stopped.",
            (Stop::Matched, _) => "Matched wait_for.",
            (_, Input::Password) => {
                "Waiting for a password. Ask the person to attach to this session and type it."
            }
            (Stop::Exited, _) => return,
            (_, Input::Blocked) | (Stop::WantsInput, _) => "Waiting for input.",
            _ if wait.pattern.is_some() => "wait_for has not matched yet.",
            _ => return,
        };
        self.facts.insert(0, reason.to_owned());
    }

    pub fn as_result(&self, wall_time: Duration) -> String {
        format!(
            "Wall time: {:.3} seconds\n{}Output:\n{}",
            wall_time.as_secs_f64(),
            self.lines(),
            self.output.as_deref().unwrap_or_default()
        )
    }

    /// For news that no call asked for.
    pub fn as_note(&self, session: &Session) -> String {
        let whose = if session.origin() == Origin::Person { ", which the person ran" } else { "" };
        let output = self.output.as_ref().map(|output| format!("Output:\n{}\n", output.trim_end()));
        format!("Session {}{whose}:\n{}{}", session.info.label(), self.lines(), output.unwrap_or_default())
    }

    fn lines(&self) -> String {
        std::iter::once(&self.state).chain(&self.facts).fold(String::new(), |mut lines, line| {
            let _ = writeln!(lines, "{line}");
            lines
        })
    }
}

impl Report {
    pub fn of(status: &Status) -> Self {
        Self {
            call_id: None,
            state: status.state,
            exit: status.exit,
            timed_out: status.timed_out,
            run_ms: status.run_ms,
            output: None,
            is_screen: status.full_screen.is_some(),
        }
    }
}

fn state_line(session: &Session, status: &Status, told: &Told, facts: &mut Vec<String>) -> String {
    let id = session.info.id;
    match status.state {
        _ if status.timed_out => facts.push(format!(
            "Timed out after {} ms, and was killed.",
            status.run_ms.min(session.timeout_ms.unwrap_or(u64::MAX))
        )),
        State::Killed if told.stopped_by_person => facts.push("The person stopped it.".to_owned()),
        State::Killed => facts.push("The session was killed.".to_owned()),
        State::Lost if status.exit.is_some() => {
            facts.push("Its sandbox died, so the session is lost.".to_owned())
        }
        _ => {}
    }
    if status.is_unreachable {
        facts.push("Its machine can't be reached at the moment. It goes on there, and input is sent when the link is back.".to_owned());
    }
    if !status.holds.is_empty() {
        facts.push("Held for approval.".to_owned());
    }
    match status.exit {
        None if status.has_ended() => {
            format!("Process lost: what ran session {id} died, and how it ended is unknown")
        }
        None => format!("Process running with session ID {id}"),
        Some(exit) => {
            if let Exit::Signal(number) = exit {
                facts.push(format!(
                    "Ended by signal {number} ({}).",
                    signal_hook::low_level::signal_name(number).unwrap_or("unnamed")
                ));
            }
            if !status.has_ended() {
                facts.push(format!(
                    "Left running with session ID {id}: {}",
                    text::one_line(&status.left_running.join(", "), 200)
                ));
            }
            format!("Process exited with code {}", exit.code())
        }
    }
}

fn describe(screen: &FullScreen, is_same: bool) -> Vec<String> {
    let cursor = screen
        .cursor
        .map_or("cursor hidden".to_owned(), |(row, column)| format!("cursor at row {row}, column {column}"));
    let summary = format!("Full-screen program, {}x{}, {cursor}.", screen.size.cols, screen.size.rows);
    let highlighted = screen
        .highlighted
        .iter()
        .filter(|_| !is_same)
        .map(|(row, text)| format!("Highlighted in row {row}: {text}"));
    std::iter::once(summary).chain(highlighted).collect()
}
