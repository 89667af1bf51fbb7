//! A connection that only watches. It starts no host, keeps none alive, and waits for none.

use std::time::{Duration, Instant};

use crate::config::Paths;
use crate::os::channel::Channel;
use crate::os::poll::{self, Source};
use crate::os::socket::Stream;
use crate::protocol::ConversationId;
use crate::protocol::host::{Live, Op, OpId, Request, ToClient, VERSION};

/// A host that owes an answer for this long is stopped or stuck.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Watch {
    channel: Channel,
    /// When it was asked something, and has said nothing since.
    asked: Option<Instant>,
    heard: Instant,
    has_old_host: bool,
}

impl Watch {
    /// `None` if there is no host. With `after`, the events after that one come too.
    pub fn open(paths: &Paths, id: &ConversationId, after: Option<u64>) -> Option<Self> {
        let mut channel = Channel::new(Stream::connect(&paths.host_socket(id)).ok()?);
        channel.post(&Op::Hello {
            version: VERSION,
            after,
            attended: false,
            watching: true,
        });
        Some(Self {
            channel,
            asked: Some(Instant::now()),
            heard: Instant::now(),
            has_old_host: false,
        })
    }

    pub fn send(&mut self, op: Op) {
        self.asked.get_or_insert_with(Instant::now);
        let op_id = Some(OpId(0));
        self.channel.post(&Request { op_id, op });
    }

    pub fn source(&self) -> Source<'_> {
        self.channel.source()
    }

    /// Sends and takes in what it can without waiting.
    pub fn transfer(&mut self) {
        self.channel.transfer();
    }

    pub fn pop(&mut self) -> Option<ToClient> {
        while !self.has_old_host {
            match self.channel.pop()? {
                ToClient::Live(Live::Welcome { can_be_watched, .. }) => {
                    self.has_old_host = !can_be_watched;
                }
                message => {
                    (self.asked, self.heard) = (None, Instant::now());
                    return Some(message);
                }
            }
        }
        None
    }

    /// `None` once the host has gone, or `limit` has passed.
    pub fn recv(&mut self, limit: Option<Duration>) -> Option<ToClient> {
        let started = Instant::now();
        loop {
            let message = self.pop();
            if message.is_some() || !self.is_open() {
                return message;
            }
            let left = match limit {
                Some(limit) => Some(limit.checked_sub(started.elapsed())?),
                None => None,
            };
            poll::wait([Some(self.source())], left).ok()?;
            self.transfer();
        }
    }

    /// False too for a host of an earlier release, which can't be watched.
    pub fn is_open(&self) -> bool {
        self.channel.is_open() && !self.has_old_host
    }

    pub fn has_old_host(&self) -> bool {
        self.has_old_host
    }

    /// When it counts as stuck, unless it answers first.
    pub fn answer_due(&self) -> Option<Instant> {
        self.asked.map(|asked| asked + PATIENCE)
    }

    pub fn heard(&self) -> Instant {
        self.heard
    }
}
