//! The keeper's clocks.

use std::time::{Duration, Instant};

use crate::protocol::session::Input;

const FIRST_PROBE: Duration = Duration::from_micros(500);
const FIRST_PROBE_WHILE_TYPING: Duration = Duration::from_millis(5);
const SLOWEST_WATCHED_PROBE: Duration = Duration::from_millis(250);
/// A prompt follows output or input closely, so an unwatched session is soon left in peace.
const LAST_UNWATCHED_PROBE: Duration = Duration::from_secs(2);
/// A program that polls may be between two steps of its answer.
const POLLING_PROOF: Duration = Duration::from_millis(25);

/// When to look whether the program wants input: soon after anything happens, then ever less often.
pub struct Probing {
    pub due: Option<Instant>,
    interval: Duration,
    polled_since: Option<Instant>,
}

impl Probing {
    pub fn soon() -> Self {
        Self::after(FIRST_PROBE)
    }

    /// Nothing is typed for the model while a person types, and a probe would delay their echo.
    pub fn after_echo() -> Self {
        Self::after(FIRST_PROBE_WHILE_TYPING)
    }

    fn after(interval: Duration) -> Self {
        Self {
            due: Some(Instant::now() + interval),
            interval,
            polled_since: None,
        }
    }

    /// Takes what a probe saw, and gives what can be relied on.
    pub fn conclude(&mut self, seen: Input, is_watched: bool) -> Input {
        let now = Instant::now();
        self.polled_since = (seen == Input::Polled).then(|| self.polled_since.unwrap_or(now));
        let unsure_until = self
            .polled_since
            .map(|since| since + POLLING_PROOF)
            .filter(|until| *until > now);

        self.interval = self.interval.mul_f32(1.5);
        if is_watched {
            self.interval = self.interval.min(SLOWEST_WATCHED_PROBE);
        }
        let next = (self.interval < LAST_UNWATCHED_PROBE).then_some(now + self.interval);
        self.due = match seen {
            Input::Blocked | Input::Password => None,
            Input::NotWanted | Input::Polled => unsure_until.or(next),
        };

        match unsure_until {
            Some(_) => Input::NotWanted,
            None => seen,
        }
    }
}

/// How long the command has run, less the time that it was held.
pub struct Stopwatch {
    counted: Duration,
    running_since: Option<Instant>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self {
            counted: Duration::ZERO,
            running_since: Some(Instant::now()),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.counted
            + self
                .running_since
                .map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn set_running(&mut self, running: bool) {
        if running != self.running_since.is_some() {
            *self = Self {
                counted: self.elapsed(),
                running_since: running.then(Instant::now),
            };
        }
    }

    /// When it will read `limit`, unless it is stopped.
    pub fn reaches(&self, limit: Duration) -> Option<Instant> {
        self.running_since?
            .checked_add(limit.saturating_sub(self.counted))
    }
}
