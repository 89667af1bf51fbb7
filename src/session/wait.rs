//! Waiting on a session until something happens that the caller should hear of.

use std::time::Duration;

use regex::Regex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{Budget, Mark, Session, Yield};
use crate::policy::gates::EARLY_WINDOW_MS;
use crate::protocol::host::Live;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::session::{Input, Status};
use crate::protocol::text;
use crate::store::Journal;

/// Also how long a command runs before any is sent, so that a quick one costs nothing.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(60);
/// A quick command prints what is waited for just before it exits, and the exit is the better answer.
const EXIT_GRACE: Duration = Duration::from_millis(20);
const PROGRESS_BUDGET: Budget = Budget(4096);
/// A pattern can match across this many bytes.
const SCAN_OVERLAP: u64 = 16 << 10;

pub struct Wait {
    pub limit: Yield,
    pub pattern: Option<Regex>,
    pub prompted: Prompted,
}

/// What the caller did just before.
pub enum Prompted {
    Launch,
    /// Empty for a signal, or the end of input.
    Typed(String),
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Exited,
    Matched,
    WantsInput,
    Yielded,
    Interrupted,
}

impl Wait {
    pub async fn on(
        &self,
        session: &Session,
        journal: &Journal,
        cancel: &CancellationToken,
    ) -> Stop {
        let handle = &session.handle;
        let _watching = handle.watch();
        let stop = tokio::select! {
            biased;
            stop = self.follow(session, journal) => stop,
            () = cancel.cancelled() => Stop::Interrupted,
        };
        if stop == Stop::Interrupted {
            let holds = handle.status().holds.clone();
            holds.iter().for_each(|hold| {
                handle.send(ToKeeper::Settle {
                    hold: hold.id,
                    allow: false,
                })
            });
            handle.refresh().await;
        }
        stop
    }

    async fn follow(&self, session: &Session, journal: &Journal) -> Stop {
        let handle = &session.handle;
        let (start, exit_was_told, inputs) =
            session.with_told(|told| (told.mark.clone(), told.exit, told.person_inputs));
        let mut scanned = start.clone();
        let mut status = handle.until(|_| true).await;
        let mut deadline = Instant::now() + self.limit.after;
        let (mut next_progress, mut has_progress) = (Instant::now() + PROGRESS_INTERVAL, true);
        loop {
            if status.has_ended()
                || (status.exit.is_some() && !exit_was_told && self.pattern.is_none())
            {
                return Stop::Exited;
            } else if self.matches(session, &status, &mut scanned) {
                let exit = tokio::time::timeout(
                    EXIT_GRACE,
                    handle.until(|status| status.exit.is_some() && !exit_was_told),
                );
                let is_young =
                    matches!(self.prompted, Prompted::Launch) && status.run_ms < EARLY_WINDOW_MS;
                return if is_young && exit.await.is_ok() {
                    Stop::Exited
                } else {
                    Stop::Matched
                };
            } else if self.is_answered_by(&status, inputs) {
                return Stop::WantsInput;
            }
            // The clock stands still while the person is being asked.
            let (is_held, paused_at) = (!status.holds.is_empty(), Instant::now());
            tokio::select! {
                next = handle.after(&status) => (status, has_progress) = (next, true),
                () = sleep_until(deadline), if !is_held => return Stop::Yielded,
                () = sleep_until(next_progress), if has_progress => {
                    journal.live(Live::Progress { session: session.info.id, output: session.recent_output(&status, &start) });
                    (next_progress, has_progress) = (Instant::now() + PROGRESS_INTERVAL, false);
                }
            }
            if is_held {
                deadline += paused_at.elapsed();
            }
        }
    }

    /// Whether the wish for input is news, or at least makes waiting pointless.
    fn is_answered_by(&self, status: &Status, person_inputs: u64) -> bool {
        let is_news =
            !matches!(self.prompted, Prompted::Nothing) || status.person_inputs != person_inputs;
        let wants = match status.input {
            Input::NotWanted => false,
            Input::Blocked => true,
            Input::Password => is_news,
            Input::Polled => is_news && self.pattern.is_none(),
        };
        wants && !status.person_is_typing
    }

    fn matches(&self, session: &Session, status: &Status, scanned: &mut Mark) -> bool {
        let Some(pattern) = &self.pattern else {
            return false;
        };
        if let Some(screen) = &status.full_screen {
            let is_new = session.with_told(|told| told.screen.as_ref() != Some(screen));
            return (is_new || matches!(self.prompted, Prompted::Nothing))
                && pattern.is_match(&screen.text);
        }
        let output = scanned.text_since(&session.handle.folder, status);
        let found = match &self.prompted {
            Prompted::Typed(typed) if session.info.tty => {
                pattern.is_match(&without_echo(&output, typed, &scanned.seen))
            }
            _ => pattern.is_match(&output),
        };
        if status.logged.bytes > scanned.at.bytes + 2 * SCAN_OVERLAP {
            *scanned = Mark {
                at: status.logged,
                ..Mark::default()
            };
            scanned.at.bytes -= SCAN_OVERLAP;
        }
        found
    }
}

/// A pattern should match the program's answer, and neither the question nor the prompt before it.
fn without_echo(output: &str, typed: &str, seen: &str) -> String {
    let mut echoes = typed
        .split(['\r', '\n'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .peekable();
    let old_prompt = seen
        .lines()
        .last()
        .filter(|prompt| !prompt.is_empty() && output.starts_with(prompt));
    let is_answer = |(index, line): &(usize, &str)| {
        let is_echo = echoes
            .next_if(|echo| line.trim_end().ends_with(echo))
            .is_some();
        let is_half_echoed = *index == 0 && old_prompt.is_some() && echoes.peek().is_some();
        !is_echo && !is_half_echoed
    };
    output
        .split_inclusive('\n')
        .enumerate()
        .filter(is_answer)
        .map(|(_, line)| line)
        .collect()
}

impl Session {
    /// Keeps the transcript's entry live, for a command that no call waits on.
    pub async fn show_progress(&self, journal: &Journal) {
        let _watching = self.handle.watch();
        let mut status = self.handle.until(|_| true).await;
        while !status.has_ended() {
            journal.live(Live::Progress {
                session: self.info.id,
                output: self.recent_output(&status, &Mark::default()),
            });
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            status = self.handle.after(&status).await;
        }
    }

    /// The end of what came after `start`, for the person to watch.
    pub fn recent_output(&self, status: &Status, start: &Mark) -> String {
        if let Some(screen) = status.screen() {
            return screen.text.clone();
        }
        let mut from = start.clone();
        if let Some(recent) = status
            .logged
            .bytes
            .checked_sub(SCAN_OVERLAP)
            .filter(|recent| *recent > from.at.bytes)
        {
            (from.at.bytes, from.seen) = (recent, String::new());
        }
        text::tail(
            &from.text_since(&self.handle.folder, status),
            PROGRESS_BUDGET.0,
        )
        .to_owned()
    }
}
