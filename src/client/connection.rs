//! A connection to a host, for a client with no async runtime.

use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::exchange::Exchange;
use super::greeting::{self, Welcomed};
use crate::config::Paths;
use crate::os::channel::Channel;
use crate::protocol::host::{Op, OpId, Role, ToClient};
use crate::protocol::{ConversationId, role};

/// A host that owes a message and is silent for this long is stopped or stuck.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// Each operation that is sent gets exactly one [`ToClient::Response`], even if the host stops.
pub struct Connection {
    channel: Channel,
    exchange: Exchange,
}

impl Connection {
    /// Starts a host if there is none. It first sends the events after `after`, if that is given,
    /// and then `Live::Overview`.
    pub fn open(
        paths: &Paths,
        conversation: &ConversationId,
        after: Option<u64>,
        role: Role,
    ) -> Result<Self> {
        greeting::reach_host(paths, conversation, after, role).map(Self::from)
    }

    /// For a conversation that has no host yet. The new one is the caller's to wait for.
    pub fn with_own_host(paths: &Paths, conversation: &ConversationId) -> Result<(Self, Child)> {
        let (stream, host) = greeting::spawn_host(paths, conversation)?;
        let welcomed = greeting::greet(Channel::new(stream), None, Role::Script, SILENCE_LIMIT)?;
        Ok((welcomed.context("the host does not answer")?.into(), host))
    }

    /// Never waits. What the socket does not take goes out with a later [`transfer`](Self::transfer).
    pub fn send(&mut self, op: Op) -> OpId {
        let (op_id, requests) = self.exchange.start(op);
        for request in &requests {
            self.channel.post(request);
        }
        op_id
    }

    /// What to poll.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Sends and takes in what it can without waiting.
    pub fn transfer(&mut self) {
        self.channel.transfer();
    }

    /// The next message that has been taken in.
    pub fn pop(&mut self) -> Option<ToClient> {
        while let Some(message) = self.channel.pop() {
            if let Some(message) = self.exchange.receive(message) {
                return Some(message);
            }
        }
        if self.is_open() {
            None
        } else {
            self.exchange.give_up_on_next()
        }
    }

    /// Waits for a message that is due, such as the next of a replay. `None` once the host has gone.
    pub fn recv(&mut self) -> Result<Option<ToClient>> {
        let deadline = Instant::now() + SILENCE_LIMIT;
        while let Ok(Some(message)) = self.channel.recv_by(deadline) {
            if let Some(message) = self.exchange.receive(message) {
                return Ok(Some(message));
            }
        }
        ensure!(
            !self.is_open(),
            "the conversation's host does not answer; {}",
            role::how_to_find(role::HOST)
        );
        Ok(self.exchange.give_up_on_next())
    }

    /// Waits for the response, and passes over all else.
    pub fn perform(&mut self, op: Op) -> Result<()> {
        let op_id = self.send(op);
        while let Some(message) = self.recv()? {
            if let ToClient::Response(response) = message
                && response.op_id == op_id
            {
                return response.outcome.into_result();
            }
        }
        Ok(())
    }

    /// False once the host has gone. What it sent before can still be popped.
    pub fn is_open(&self) -> bool {
        self.channel.is_open()
    }

    /// Whether the host is of version 1, which lets any client's message join any turn.
    pub fn has_old_host(&self) -> bool {
        !self.exchange.host_responds()
    }
}

impl From<Welcomed> for Connection {
    fn from(welcomed: Welcomed) -> Self {
        Self {
            channel: welcomed.channel,
            exchange: Exchange::new(welcomed.version),
        }
    }
}
