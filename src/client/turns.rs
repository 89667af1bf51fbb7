//! The turns that are running, in any conversation, and stopping them from outside.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::config::Paths;
use crate::os::channel::Channel;
use crate::os::{self, socket};
use crate::protocol::VERSION;
use crate::protocol::host::{FromHost, Live, Op};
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
    host: Channel,
}

/// Starts no host: a turn whose host has died is not running.
pub fn running(paths: &Paths, store: &Store) -> Result<Vec<Turn>> {
    let mut turns = Vec::new();
    for conversation in store.conversations()? {
        let path = paths.host_socket(&conversation.id);
        if path.exists()
            && let Some(started_ms) = store.turn_started_ms(&conversation.id)?
            && let Ok(stream) = socket::connect(&path)
        {
            let mut host = Channel::new(stream);
            let _ = host.send(&Op::Hello {
                version: VERSION,
                after: None,
                attended: false,
            });
            let welcome = os::is_readable(&host, WELCOME_LIMIT)?
                .then(|| host.recv())
                .flatten();
            let is_alone = matches!(
                welcome,
                Some(FromHost::Live(Live::Welcome {
                    other_clients: 0,
                    ..
                }))
            );
            turns.push(Turn {
                conversation,
                started_ms,
                is_alone,
                host,
            });
        }
    }
    Ok(turns)
}

impl Turn {
    /// As Esc would, but no waiting message starts another. Returns once it has ended.
    pub fn stop(&mut self, store: &Store) -> Result<()> {
        let (id, asked) = (&self.conversation.id, Instant::now());
        self.host.post(&Op::Unqueue);
        self.host.post(&Op::Interrupt);
        while self.host.is_open() && store.turn_started_ms(id)? == Some(self.started_ms) {
            ensure!(
                asked.elapsed() < STOP_LIMIT,
                "the turn of {id} does not stop; look for its perch-host process with ps"
            );
            std::thread::sleep(STOP_PAUSE);
            self.host.fill();
        }
        Ok(())
    }
}
