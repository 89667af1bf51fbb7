//! Waiting on a session until something happens that the caller should hear of.

use std::time::Duration;

use regex::Regex;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::pattern::Scan;
use super::{Session, Yield, progress};
use crate::protocol::session::{Input, Status};
use crate::store::Journal;

/// A quick command prints what is waited for just before it exits, and the exit is the better answer.
const EXIT_GRACE: Duration = Duration::from_millis(20);
/// A command that has run for less than this may be such a one.
const QUICK_RUN_MS: u64 = 150;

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
    /// An interrupt ends only the wait. The command goes on, and one that is held stays held.
    pub async fn on(
        &self,
        session: &Session,
        journal: &Journal,
        cancel: &CancellationToken,
    ) -> Stop {
        let handle = session.handle();
        let _watching = handle.watch();
        tokio::select! {
            biased;
            stop = self.follow(session, journal) => stop,
            () = cancel.cancelled() => {
                handle.refresh().await;
                Stop::Interrupted
            }
        }
    }

    async fn follow(&self, session: &Session, journal: &Journal) -> Stop {
        let handle = session.handle();
        let start = session.heard().mark().clone();
        let pattern = self.pattern.as_ref();
        let mut scan = pattern.map(|pattern| Scan::new(pattern, session, &self.prompted));

        let mut status = handle.until(|_| true).await;
        let mut deadline = Instant::now() + self.limit.after;
        let mut next_progress = Instant::now() + progress::INTERVAL;
        let mut has_progress = true;
        loop {
            if let Some(stop) = self.reason_to_stop(session, &status, scan.as_mut()).await {
                return stop;
            }

            let is_held = !status.holds.is_empty();
            let asleep_since = Instant::now();
            tokio::select! {
                next = handle.after(&status) => {
                    status = next;
                    has_progress = true;
                }
                () = sleep_until(deadline), if !is_held => return Stop::Yielded,
                () = sleep_until(next_progress), if has_progress => {
                    journal.live(session.progress(&status, &start));
                    next_progress = Instant::now() + progress::INTERVAL;
                    has_progress = false;
                }
            }
            // The clock stands still while the person is being asked.
            if is_held {
                deadline += asleep_since.elapsed();
            }
        }
    }

    async fn reason_to_stop(
        &self,
        session: &Session,
        status: &Status,
        scan: Option<&mut Scan<'_>>,
    ) -> Option<Stop> {
        let has_new_exit = status.exit.is_some() && !session.heard().has_exit();
        // What the command left running may yet print what is waited for.
        if status.has_ended() || (has_new_exit && scan.is_none()) {
            return Some(Stop::Exited);
        }

        if let Some(scan) = scan
            && scan.finds_match(status).await
        {
            let is_quick =
                matches!(self.prompted, Prompted::Launch) && status.run_ms < QUICK_RUN_MS;
            let exit = session.handle().until(|status| status.exit.is_some());
            let has_exited = is_quick && timeout(EXIT_GRACE, exit).await.is_ok();
            return Some(if has_exited {
                Stop::Exited
            } else {
                Stop::Matched
            });
        }

        let person_has_typed = session.heard().lacks_typing(status);
        self.is_ended_by_input(status, person_has_typed)
            .then_some(Stop::WantsInput)
    }

    /// Whether the wish for input is news, or at least makes waiting pointless.
    fn is_ended_by_input(&self, status: &Status, person_has_typed: bool) -> bool {
        let is_news = person_has_typed || !matches!(self.prompted, Prompted::Nothing);
        let wants = match status.input {
            Input::NotWanted => false,
            Input::Blocked => true,
            Input::Password => is_news,
            Input::Polled => is_news && self.pattern.is_none(),
        };
        wants && !status.person_is_typing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(prompted: Prompted, pattern: Option<&str>) -> Wait {
        Wait {
            limit: Yield::resolve(None, None),
            pattern: pattern.map(|pattern| Regex::new(pattern).unwrap()),
            prompted,
        }
    }

    fn wanting(input: Input) -> Status {
        Status {
            input,
            ..Status::default()
        }
    }

    #[test]
    fn a_wish_for_input_ends_a_wait_if_it_is_news_or_nothing_else_can_happen() {
        let table = [
            (Prompted::Launch, None, Input::NotWanted, false),
            (Prompted::Launch, None, Input::Polled, true),
            (Prompted::Launch, Some("ready"), Input::Polled, false),
            (Prompted::Launch, Some("ready"), Input::Password, true),
            (Prompted::Nothing, None, Input::Polled, false),
            (Prompted::Nothing, None, Input::Password, false),
            (Prompted::Nothing, Some("ready"), Input::Blocked, true),
        ];
        for (prompted, pattern, input, ends) in table {
            let wait = wait(prompted, pattern);
            assert_eq!(
                wait.is_ended_by_input(&wanting(input), false),
                ends,
                "{pattern:?} {input:?}"
            );
        }
    }

    #[test]
    fn a_poll_ends_once_the_person_has_finished_typing() {
        let poll = wait(Prompted::Nothing, None);
        let mut status = wanting(Input::Polled);
        assert!(poll.is_ended_by_input(&status, true));

        status.person_is_typing = true;
        assert!(!poll.is_ended_by_input(&status, true));
    }
}
