//! Finding or starting a conversation's host, and exchanging versions with it.

use std::io;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::config::Paths;
use crate::os::channel::Channel;
use crate::os::process;
use crate::os::socket::Stream;
use crate::protocol::host::{Live, Op, Role, ToClient, VERSION};
use crate::protocol::{ConversationId, role};

/// For a host that is just starting or just leaving. It may have to wait 10 s for the database.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const CONNECT_PAUSE: Duration = Duration::from_millis(10);
/// Hosts that hang up without a word for this long are failing to start.
const RETRY_LIMIT: Duration = Duration::from_secs(10);

/// A connection that its host has welcomed.
pub struct Welcomed {
    pub channel: Channel,
    pub version: u32,
    pub other_clients: usize,
}

/// Starts a host if there is none.
pub fn reach_host(
    paths: &Paths,
    conversation: &ConversationId,
    after: Option<u64>,
    role: Role,
) -> Result<Welcomed> {
    let started = Instant::now();
    loop {
        let stream = Stream::connect(&paths.host_socket(conversation))
            .or_else(|_| start_host(paths, conversation))
            .context("can't start the conversation's host")?;
        if let Some(welcomed) = greet(Channel::new(stream), after, role, CONNECT_LIMIT)? {
            return Ok(welcomed);
        }

        ensure!(
            started.elapsed() < RETRY_LIMIT,
            "the conversation's host does not answer; see the log in {}",
            paths.logs().display()
        );
        std::thread::sleep(CONNECT_PAUSE);
    }
}

/// `None` if the host hangs up, or says nothing within `limit`.
pub fn greet(
    mut channel: Channel,
    after: Option<u64>,
    role: Role,
    limit: Duration,
) -> Result<Option<Welcomed>> {
    channel.post(&Op::Hello {
        version: VERSION,
        after,
        attended: role == Role::Person,
        watching: false,
    });
    match channel.recv_within(limit).ok().flatten() {
        Some(ToClient::Live(Live::Welcome {
            version,
            other_clients,
            ..
        })) => Ok(Some(Welcomed {
            channel,
            version,
            other_clients,
        })),
        Some(ToClient::Live(Live::Refused { reason })) => bail!(reason),
        _ => Ok(None),
    }
}

fn start_host(paths: &Paths, conversation: &ConversationId) -> io::Result<Stream> {
    let (stream, mut host) = spawn_host(paths, conversation)?;
    std::thread::spawn(move || host.wait());
    Ok(stream)
}

pub fn spawn_host(paths: &Paths, conversation: &ConversationId) -> io::Result<(Stream, Child)> {
    let (near, far) = Stream::pair()?;
    let mut command = process::role_command(role::HOST);
    command
        .arg(&conversation.0)
        .arg(serde_json::to_string(paths)?)
        .stdin(far)
        .stdout(Stdio::null())
        .stderr(Stdio::null());

    Ok((near, process::as_detached(&mut command).spawn()?))
}
