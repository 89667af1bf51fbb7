//! What is new in a session, as the model is told it.

use std::rc::Rc;
use std::time::Duration;

use super::output::{self, Excerpt};
use super::{Budget, Lookup, Origin, Session, Stop, Wait, picture};
use crate::os::signal;
use crate::protocol::event::Report;
use crate::protocol::receipt::Receipt;
use crate::protocol::session::{Exit, Input, State, Status};
use crate::protocol::{SessionId, text};

/// How much of the output the transcript keeps; the rest is in the session's log.
const TRANSCRIPT_BYTES: usize = 4096;

/// One account of a session, from which both the model's text and the transcript's entry are drawn.
pub struct Update {
    session: SessionId,
    status: Rc<Status>,
    /// The state line is the first.
    facts: Vec<String>,
    output: String,
    wall_time: Duration,
}

impl Update {
    /// Takes all that is new, which then counts as heard. `receipts` are all of the session's.
    pub async fn take(
        session: &Session,
        status: &Rc<Status>,
        receipts: &[Receipt],
        budget: Budget,
        lookup: Option<&Lookup>,
    ) -> Self {
        let excerpt = match lookup {
            Some(lookup) => look_up(session, status, lookup, budget).await,
            None => take_output(session, status, budget).await,
        };

        let id = session.info().id;
        let mut facts = vec![state_line(id, status)];
        facts.extend(cause_of_end(
            status,
            session.timeout_ms(),
            session.was_stopped_by_person(),
        ));
        facts.extend(state_facts(id, status));
        facts.extend(session.heard().take_facts(status, receipts));
        facts.extend(excerpt.facts);

        Self {
            session: id,
            status: Rc::clone(status),
            facts,
            output: excerpt.text,
            wall_time: Duration::ZERO,
        }
    }

    /// For a second run, whose result also tells why there was one.
    pub fn after(mut self, first_run: Self) -> Self {
        self.facts.extend(first_run.facts.into_iter().skip(1));
        self
    }

    pub fn add_fact(&mut self, fact: impl Into<String>) {
        self.facts.push(fact.into());
    }

    /// Says how long the wait took, and why it ended where the state does not.
    pub fn explain(&mut self, wait: &Wait, stop: Stop, wall_time: Duration) {
        self.wall_time = wall_time;
        if let Some(reason) = reason_for(stop, &self.status, wait.pattern.is_some()) {
            self.facts.insert(1, reason.to_owned());
        }
        if wait.limit.was_capped {
            let limit_ms = wait.limit.after.as_millis();
            self.add_fact(format!("One call waits for at most {limit_ms} ms."));
        }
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

    /// Whether the output is a full-screen program's screen.
    pub fn is_screen(&self) -> bool {
        self.status.screen().is_some()
    }

    pub fn output_for_transcript(&self) -> String {
        text::tail(&self.output, TRANSCRIPT_BYTES).to_owned()
    }

    /// For news that no call asked for.
    pub fn as_note(&self, session: &Session) -> String {
        let whose = match session.origin() {
            Origin::Person => ", which the person ran",
            Origin::MainAgent | Origin::SubAgent(_) => "",
        };
        let label = session.info().label();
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
            changed: status.changes.summary.clone(),
        }
    }
}

fn state_line(id: SessionId, status: &Status) -> String {
    match status.exit {
        Some(exit) => format!("Process exited with code {}", exit.code()),
        None if status.has_ended() => {
            format!("Process lost: what ran session {id} died, and how it ended is unknown")
        }
        None => format!("Process running with session ID {id}"),
    }
}

/// For a session that did not end by itself.
fn cause_of_end(status: &Status, timeout_ms: Option<u64>, by_person: bool) -> Option<String> {
    if status.timed_out {
        let run_ms = status.run_ms.min(timeout_ms.unwrap_or(u64::MAX));
        return Some(format!("Timed out after {run_ms} ms, and was killed."));
    }
    let cause = match status.state {
        State::Killed if by_person => "The person stopped it.",
        State::Killed => "The session was killed.",
        State::Lost if status.exit.is_some() => "Its sandbox died, so the session is lost.",
        State::Lost | State::Running | State::Exited => return None,
    };
    Some(cause.to_owned())
}

/// These are told each time, for as long as they hold.
fn state_facts(id: SessionId, status: &Status) -> Vec<String> {
    const UNREACHABLE: &str = "Its machine, or the process that keeps it, can't be reached at the \
        moment. It goes on, and input is sent when the link is back.";

    let mut facts = Vec::new();
    if status.is_unreachable {
        facts.push(UNREACHABLE.to_owned());
    }
    if !status.holds.is_empty() {
        facts.push("Held for approval.".to_owned());
    }
    if let Some(Exit::Signal(number)) = status.exit {
        let name = signal::name(number).unwrap_or("unnamed");
        facts.push(format!("Ended by signal {number} ({name})."));
    }
    if status.exit.is_some() && !status.has_ended() {
        let programs = text::one_line(&status.left_running.join(", "), 200);
        facts.push(format!("Left running with session ID {id}: {programs}"));
    }
    facts
}

fn reason_for(stop: Stop, status: &Status, has_pattern: bool) -> Option<&'static str> {
    Some(match (stop, status.input) {
        (Stop::Interrupted, _) if status.has_ended() => "The person interrupted the turn.",
        (Stop::Interrupted, _) => "The person interrupted the wait. The process was not stopped.",
        (Stop::Matched, _) => "Matched wait_for.",
        (_, Input::Password) => {
            "Waiting for a password. Ask the person to attach to this session and type it."
        }
        (Stop::Exited, _) => return None,
        (_, Input::Blocked) | (Stop::WantsInput, _) => "Waiting for input.",
        _ if has_pattern => "wait_for has not matched yet.",
        _ => return None,
    })
}

/// Earlier output, which leaves the mark where it is.
async fn look_up(session: &Session, status: &Status, lookup: &Lookup, budget: Budget) -> Excerpt {
    let folder = session.handle().folder.clone();
    let lookup = lookup.clone();
    let read = move |status: &Status| lookup.read(&folder, status, budget);
    let mut excerpt = output::without_blocking(status, 0, read)
        .await
        .unwrap_or_default();

    // Nothing else will tell of it, once the end has been told.
    let heard = session.heard().mark().at;
    if status.has_ended() && heard.bytes < status.logged.bytes {
        let fact = format!("The output from line {} on is new.", heard.lines + 1);
        excerpt.facts.insert(0, fact);
    }
    excerpt
}

/// The new lines, the screen, or the lines that have left a painted screen and then that screen.
async fn take_output(session: &Session, status: &Status, budget: Budget) -> Excerpt {
    // The lines that the alternate screen covers are told when they show again.
    let mut excerpt = match status.full_screen {
        Some(_) => Excerpt::default(),
        None => take_lines(session, status, budget).await,
    };

    let mut heard = session.heard();
    if let Some(screen) = status.screen() {
        let mut facts = vec![picture::summary(screen)];
        let shown = if heard.has_screen(screen) {
            "(screen unchanged)".to_owned()
        } else {
            facts.extend(picture::highlights(screen));
            picture::trimmed(screen)
        };
        excerpt.facts.splice(..0, facts);
        excerpt.text = match excerpt.text.trim_end() {
            "" => shown,
            lines => format!("{lines}\n[the screen now]\n{shown}"),
        };
    }
    heard.set_screen(status.screen());
    excerpt
}

async fn take_lines(session: &Session, status: &Status, budget: Budget) -> Excerpt {
    let id = session.info().id;
    let folder = session.handle().folder.clone();
    let mark = session.heard().mark().clone();
    let start = mark.at.bytes;
    let read = move |status: &Status| mark.read(&folder, status, id, budget);

    let Some((excerpt, next)) = output::without_blocking(status, start, read).await else {
        return Excerpt::default();
    };
    session.heard().set_mark(next);
    excerpt
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: SessionId = SessionId(7);

    fn status(state: State, exit: Option<Exit>) -> Status {
        Status {
            state,
            exit,
            ..Status::default()
        }
    }

    fn update(facts: &[&str]) -> Update {
        Update {
            session: ID,
            status: Rc::default(),
            facts: facts.iter().map(|fact| fact.to_string()).collect(),
            output: "done\n".to_owned(),
            wall_time: Duration::from_millis(1500),
        }
    }

    #[test]
    fn a_second_run_has_its_own_state_and_the_first_ones_receipts() {
        let update = update(&["exited with 0"]).after(update(&["exited with 1", "denied"]));
        assert_eq!(
            update.header(),
            "Wall time: 1.500 seconds\nexited with 0\ndenied\nOutput:\n"
        );
    }

    #[test]
    fn the_state_line_tells_running_from_exited_and_lost() {
        let table = [
            (State::Running, None, "Process running with session ID 7"),
            (
                State::Running,
                Some(Exit::Code(2)),
                "Process exited with code 2",
            ),
            (
                State::Killed,
                Some(Exit::Signal(9)),
                "Process exited with code 137",
            ),
            (State::Lost, None, "Process lost:"),
        ];
        for (state, exit, start) in table {
            let line = state_line(ID, &status(state, exit));
            assert!(line.starts_with(start), "{line}");
        }
    }

    #[test]
    fn a_kill_is_put_down_to_its_cause() {
        let mut killed = status(State::Killed, Some(Exit::Signal(9)));
        let cause =
            |status: &Status, by_person| cause_of_end(status, Some(100), by_person).unwrap();
        assert_eq!(cause(&killed, true), "The person stopped it.");
        assert_eq!(cause(&killed, false), "The session was killed.");

        killed.timed_out = true;
        killed.run_ms = 130;
        assert_eq!(
            cause(&killed, false),
            "Timed out after 100 ms, and was killed."
        );
    }

    #[test]
    fn the_end_of_a_wait_is_explained_only_where_the_state_does_not() {
        let table = [
            (Stop::Exited, Input::NotWanted, true, None),
            (Stop::Yielded, Input::Polled, false, None),
            (
                Stop::Yielded,
                Input::NotWanted,
                true,
                Some("wait_for has not matched yet."),
            ),
            (
                Stop::Yielded,
                Input::Blocked,
                true,
                Some("Waiting for input."),
            ),
            (
                Stop::Matched,
                Input::Password,
                true,
                Some("Matched wait_for."),
            ),
        ];
        for (stop, input, has_pattern, reason) in table {
            let status = Status {
                input,
                ..Status::default()
            };
            assert_eq!(
                reason_for(stop, &status, has_pattern),
                reason,
                "{stop:?} {input:?}"
            );
        }
    }
}
