//! The turns that are running, in any conversation, and stopping them from outside.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::greeting;
use super::{Connection, Role};
use crate::config::Paths;
use crate::os::channel::Channel;
use crate::os::socket::Stream;
use crate::protocol::host::Op;
use crate::protocol::role;
use crate::store::{Conversation, Store};

/// For a host that is stopped, or busy.
const WELCOME_LIMIT: Duration = Duration::from_secs(2);
const STOP_LIMIT: Duration = Duration::from_secs(30);
const STOP_PAUSE: Duration = Duration::from_millis(10);

pub struct Turn {
    pub conversation: Conversation,
    pub started_ms: u64,
    /// No client is connected to it.
    pub is_alone: bool,
    /// `None` for a host that does not answer.
    host: Option<Connection>,
}

/// Starts no host: a turn whose host has died is not running.
pub fn running(paths: &Paths, store: &Store) -> Result<Vec<Turn>> {
    let mut turns = Vec::new();
    for conversation in store.conversations()? {
        let socket = paths.host_socket(&conversation.id);
        if socket.exists()
            && let Some(started_ms) = store.turn_started_ms(&conversation.id)?
            && let Ok(stream) = Stream::connect(&socket)
        {
            let welcomed =
                greeting::greet(Channel::new(stream), None, Role::Script, WELCOME_LIMIT)?;
            turns.push(Turn {
                conversation,
                started_ms,
                is_alone: welcomed
                    .as_ref()
                    .is_some_and(|host| host.other_clients == 0),
                host: welcomed.map(Connection::from),
            });
        }
    }
    Ok(turns)
}

impl Turn {
    /// As Esc would, but no waiting message starts another. Returns once it has ended.
    pub fn stop(&mut self, store: &Store) -> Result<()> {
        let id = &self.conversation.id;
        let stuck = || {
            format!(
                "the turn of {id} does not stop; {}",
                role::how_to_find(role::HOST)
            )
        };
        let host = self.host.as_mut().with_context(stuck)?;
        host.send(Op::Unqueue);
        host.send(Op::Interrupt);

        let asked = Instant::now();
        while host.is_open() && store.turn_started_ms(id)? == Some(self.started_ms) {
            ensure!(asked.elapsed() < STOP_LIMIT, stuck());
            std::thread::sleep(STOP_PAUSE);
            host.transfer();
        }
        Ok(())
    }
}
