//! When a key counts as a card's answer: only with a pause on both sides, which no word has.

use std::time::{Duration, Instant};

use crate::protocol::approval::Answer;

const PAUSE_BEFORE: Duration = Duration::from_millis(500);
const PAUSE_AFTER: Duration = Duration::from_millis(500);
/// Before a key, for someone who is writing; and after one whose answer lasts, as "please" starts with.
const LONG_PAUSE: Duration = Duration::from_millis(1000);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arming {
    /// Keys go to the draft.
    Waiting {
        until: Instant,
    },
    Armed,
    /// The key counts if no other follows it.
    Pressed {
        key: char,
        counts_at: Instant,
        /// It was Enter on that key's choice, which is no start of a word.
        by_enter: bool,
    },
}

impl Arming {
    pub fn waiting(now: Instant, is_drafting: bool) -> Self {
        let pause = if is_drafting {
            LONG_PAUSE
        } else {
            PAUSE_BEFORE
        };
        Self::Waiting { until: now + pause }
    }

    pub fn pressed(key: char, now: Instant, by_enter: bool) -> Self {
        let lasting = [Answer::Conversation, Answer::Project, Answer::AllProjects];
        let lasts = lasting.map(Answer::key).contains(&key);
        let pause = if lasts { LONG_PAUSE } else { PAUSE_AFTER };
        Self::Pressed {
            key,
            counts_at: now + pause,
            by_enter,
        }
    }

    /// The letter that was typed, and belongs in the draft if more follow.
    pub fn typed_key(self) -> Option<char> {
        self.pressed_key().filter(|_| {
            matches!(
                self,
                Self::Pressed {
                    by_enter: false,
                    ..
                }
            )
        })
    }

    pub fn pressed_key(self) -> Option<char> {
        match self {
            Self::Pressed { key, .. } => Some(key),
            Self::Waiting { .. } | Self::Armed => None,
        }
    }

    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Waiting { .. })
    }

    pub fn deadline(self) -> Option<Instant> {
        match self {
            Self::Waiting { until } => Some(until),
            Self::Armed => None,
            Self::Pressed { counts_at, .. } => Some(counts_at),
        }
    }

    /// Lets the key that was pressed count without its pause.
    pub fn confirm(&mut self, now: Instant) {
        if let Self::Pressed { counts_at, .. } = self {
            *counts_at = now;
        }
    }

    pub fn tick(&mut self, now: Instant) {
        if matches!(*self, Self::Waiting { until } if until <= now) {
            *self = Self::Armed;
        }
    }

    /// Gives the key that counts, as no other had followed it by then.
    pub fn on_silence(&mut self, until: Instant) -> Option<char> {
        match *self {
            Self::Pressed { key, counts_at, .. } if counts_at <= until => {
                *self = Self::Armed;
                Some(key)
            }
            _ => None,
        }
    }
}
