//! A client's ends of the sockets: to a conversation's host, and straight to a session's keeper.

pub mod export;
pub mod keepers;
pub mod manage;
pub mod mentions;
pub mod stream;
pub mod turns;

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::config::Paths;
use crate::os::channel::Channel;
use crate::os::{process, socket};
use crate::protocol::host::{FromHost, Live, Op};
use crate::protocol::{ConversationId, VERSION, role};

/// For a host that is just starting or just leaving.
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const CONNECT_PAUSE: Duration = Duration::from_millis(10);

/// Connects to the conversation's host, and starts one if there is none. The host first sends the
/// events after `after`, if that is given, and then `Live::Overview`.
pub fn connect(
    paths: &Paths,
    conversation: &ConversationId,
    after: Option<u64>,
    attended: bool,
) -> Result<Channel> {
    let started = Instant::now();
    loop {
        let stream = socket::connect(&paths.host_socket(conversation))
            .or_else(|_| start_host(paths, conversation));
        let mut channel = Channel::new(stream.context("can't start the conversation's host")?);
        let _ = channel.send(&Op::Hello {
            version: VERSION,
            after,
            attended,
        });
        match channel.recv() {
            Some(FromHost::Live(Live::Welcome { .. })) => return Ok(channel),
            Some(FromHost::Live(Live::Refused { reason })) => bail!(reason),
            _ => ensure!(
                started.elapsed() < CONNECT_LIMIT,
                "the conversation's host does not answer; see the log in {}",
                paths.logs().display()
            ),
        }
        std::thread::sleep(CONNECT_PAUSE);
    }
}

fn start_host(paths: &Paths, conversation: &ConversationId) -> std::io::Result<UnixStream> {
    let (near, far) = UnixStream::pair()?;
    let mut command = process::role_command(role::HOST);
    command
        .arg(&conversation.0)
        .arg(serde_json::to_string(paths)?)
        .stdin(OwnedFd::from(far))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut host = process::without_terminal(&mut command).spawn()?;
    std::thread::spawn(move || host.wait());
    Ok(near)
}
