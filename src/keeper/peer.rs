//! One connection to a keeper: a host that follows the status, or a person who sees the screen.

use std::time::{Duration, Instant};

use crate::os::channel::Channel;
use crate::protocol::VERSION;
use crate::protocol::keeper::FromKeeper;
use crate::protocol::session::{Size, Status};
use crate::screen::{Emulator, Viewer};

/// During a flood, more updates than this would only slow the program down.
const UPDATE_INTERVAL: Duration = Duration::from_millis(8);

pub struct Peer {
    pub channel: Channel,
    pub handled: u64,
    /// Names the connections that this one goes on from.
    pub stream: Option<String>,
    pub is_subscribed: bool,
    pub is_watching: bool,
    pub viewer: Option<Viewer>,
    /// The most that it can show, if the screen is to fit that.
    pub size: Option<Size>,
    pending: Pending,
    next_update: Instant,
}

/// The most urgent change that a peer has not been sent yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pending {
    Nothing,
    Output,
    /// Goes out at once.
    News,
}

impl Peer {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            handled: 0,
            stream: None,
            is_subscribed: false,
            is_watching: false,
            viewer: None,
            size: None,
            pending: Pending::Nothing,
            next_update: Instant::now(),
        }
    }

    pub fn note(&mut self, change: Pending) {
        if change == Pending::News || self.is_watching || self.viewer.is_some() {
            self.pending = self.pending.max(change);
        }
    }

    pub fn count_request(&mut self, is_answered: bool) {
        self.handled += 1;
        // The echo of a key should not wait its turn.
        self.next_update = Instant::now();
        if is_answered {
            self.note(Pending::News);
        }
    }

    /// A peer that has not taken its last update gets no other, so it can stall nothing.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        match self.pending {
            _ if !self.channel.is_flushed() => None,
            Pending::Nothing => None,
            Pending::Output => Some(self.next_update),
            Pending::News => Some(now),
        }
    }

    pub fn wants_status(&self) -> bool {
        self.is_subscribed && (self.pending == Pending::News || self.is_watching)
    }

    pub fn update(&mut self, status: &Status, emulator: Option<&Emulator>) {
        if let Some((viewer, emulator)) = self.viewer.as_mut().zip(emulator) {
            viewer.update(emulator, |text| {
                self.channel.post(&FromKeeper::Frame {
                    text,
                    size: emulator.size(),
                })
            });
        }
        if self.wants_status() {
            self.channel.post(&FromKeeper::Status {
                version: VERSION,
                handled: self.handled,
                status: Box::new(status.clone()),
            });
        }
        if self.pending == Pending::Output {
            self.next_update = Instant::now() + UPDATE_INTERVAL;
        }
        self.pending = Pending::Nothing;
    }
}
