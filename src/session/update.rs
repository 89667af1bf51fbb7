//! What the model has been told of a session, and the words for what it has not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::output::Excerpt;
use super::{Budget, Lookup, Mark, Origin, Session, Stop, Wait, picture};
use crate::protocol::event::Report;
use crate::protocol::receipt::{Receipt, Retry};
use crate::protocol::session::{DroppedInput, Exit, FullScreen, Input, Port, State, Status};
use crate::protocol::{SessionId, text};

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
    pub dropped_input: DroppedInput,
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
pub struct Update {
    pub report: Report,
    session: SessionId,
    /// The state line is the first.
    facts: Vec<String>,
    output: String,
    wall_time: Duration,
}

impl Update {
    /// Takes all that is new, which then counts as told. `receipts` are all of the session's.
    pub fn take(
        session: &Session,
        receipts: &[Receipt],
        budget: Budget,
        lookup: Option<&Lookup>,
    ) -> Self {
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
            facts.extend(input_facts(&status, told.dropped_input));
            told.dropped_input = status.dropped_input;
            let Excerpt { text, cut } = match lookup {
                Some(lookup) => {
                    // Nothing else will tell of it, once the end has been told.
                    if status.has_ended() && told.mark.at.bytes < status.logged.bytes {
                        facts.push(format!(
                            "The output from line {} on is new.",
                            told.mark.at.lines + 1
                        ));
                    }
                    lookup.read(folder, &status, budget)
                }
                None => take_output(session, &status, told, budget, &mut facts),
            };
            facts.extend(cut);
            told.receipts = receipts.iter().map(|receipt| receipt.count).collect();
            told.is_unannounced = false;
            told.ports.clone_from(&status.ports);
            (told.exit, told.end, told.person_inputs) = (
                status.exit.is_some(),
                status.has_ended(),
                status.person_inputs,
            );
            let report = Report {
                output: Some(text::tail(&text, REPORTED_BYTES).to_owned()),
                ..Report::of(&status)
            };
            facts.insert(0, state);
            Self {
                report,
                session: session.info.id,
                facts,
                output: text,
                wall_time: Duration::ZERO,
            }
        })
    }

    pub fn into_facts(mut self) -> Vec<String> {
        self.facts.split_off(1)
    }

    pub fn add_fact(&mut self, fact: impl Into<String>) {
        self.facts.push(fact.into());
    }

    /// Says why the wait ended, where the state does not.
    pub fn explain(&mut self, wait: &Wait, stop: Stop, status: &Status) {
        if wait.limit.was_capped {
            self.add_fact(format!(
                "One call waits for at most {} ms.",
                wait.limit.after.as_millis()
            ));
        }
        let reason = match (stop, status.input) {
            (Stop::Interrupted, _) if status.has_ended() => "The person interrupted the turn.",
            (Stop::Interrupted, _) => {
                "The person interrupted the wait. The process was not stopped."
            }
            (Stop::Matched, _) => "Matched wait_for.",
            (_, Input::Password) => {
                "Waiting for a password. Ask the person to attach to this session and type it."
            }
            (Stop::Exited, _) => return,
            (_, Input::Blocked) | (Stop::WantsInput, _) => "Waiting for input.",
            _ if wait.pattern.is_some() => "wait_for has not matched yet.",
            _ => return,
        };
        self.facts.insert(1, reason.to_owned());
    }

    pub fn set_wall_time(&mut self, wall_time: Duration) {
        self.wall_time = wall_time;
    }

    pub fn session(&self) -> SessionId {
        self.session
    }

    /// The state of the session, then one line for each other thing worth knowing.
    pub fn facts(&self) -> &[String] {
        &self.facts
    }

    /// All that comes before the output in a tool's result.
    pub fn header(&self) -> String {
        let seconds = self.wall_time.as_secs_f64();
        let facts = self.facts.join("\n");
        format!("Wall time: {seconds:.3} seconds\n{facts}\nOutput:\n")
    }

    pub fn output(&self) -> &str {
        &self.output
    }

    /// For news that no call asked for.
    pub fn as_note(&self, session: &Session) -> String {
        let whose = match session.origin() {
            Origin::Person => ", which the person ran",
            Origin::MainAgent | Origin::SubAgent(_) => "",
        };
        let label = session.info.label();
        let mut note = format!("Session {label}{whose}:\n{}\n", self.facts.join("\n"));
        if !self.output.is_empty() {
            note += &format!("Output:\n{}\n", self.output.trim_end());
        }
        note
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
            is_screen: status.screen().is_some(),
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

fn input_facts(status: &Status, told: DroppedInput) -> Vec<String> {
    let now = status.dropped_input;
    let amounts = [
        (
            now.past_limit.saturating_sub(told.past_limit),
            "were not sent: 4 MiB of earlier input was still unread. Send them again once that is read.",
        ),
        (
            now.past_line_limit.saturating_sub(told.past_line_limit),
            "were dropped from lines too long for the terminal. Use a file, or stdin without tty.",
        ),
        (
            now.never_read.saturating_sub(told.never_read),
            "or more were never read: the program ended or closed its input.",
        ),
        (
            status.queued_input,
            "are queued until the program reads them.",
        ),
    ];
    let facts = amounts.into_iter().filter(|(bytes, _)| *bytes > 0);
    facts
        .map(|(bytes, fate)| format!("{bytes} bytes of input {fate}"))
        .collect()
}

/// The new lines, the screen, or the lines that have left a painted screen and then that screen.
fn take_output(
    session: &Session,
    status: &Status,
    told: &mut Told,
    budget: Budget,
    facts: &mut Vec<String>,
) -> Excerpt {
    let mut excerpt = Excerpt::default();
    // The lines that the alternate screen covers are told when they show again.
    if status.full_screen.is_none() {
        (excerpt, told.mark) =
            told.mark
                .read(&session.handle.folder, status, session.info.id, budget);
    }
    let earlier = std::mem::replace(&mut told.screen, status.screen().cloned());
    let Some(screen) = status.screen() else {
        return excerpt;
    };
    facts.push(picture::summary(screen));
    let shown = if earlier.as_ref() == Some(screen) {
        "(screen unchanged)".to_owned()
    } else {
        facts.extend(picture::highlights(screen));
        picture::trimmed(screen)
    };
    excerpt.text = match excerpt.text.trim_end() {
        "" => shown,
        lines => format!("{lines}\n[the screen now]\n{shown}"),
    };
    excerpt
}
