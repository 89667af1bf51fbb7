//! The stream to the exec server: started when it is needed, watched by heartbeats, and started again.

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, timeout};

use super::opening::{self, Opening};
use super::relay::Relay;
use crate::config::{Environment, MachineSettings};
use crate::os::process;
use crate::os::wire::{self, Inbox};
use crate::protocol::machine::{FromServer, ToServer};
use crate::protocol::{VERSION, text};

pub(super) const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE_LIMIT: Duration = Duration::from_secs(7);
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const KEPT_ERROR_BYTES: usize = 600;

/// All that is needed to reach an environment.
pub struct Route {
    pub name: String,
    pub environment: Environment,
    pub workspace: PathBuf,
    pub owner: String,
    pub settings: MachineSettings,
    /// Kept from the command that reaches it.
    pub key_variables: Vec<String>,
}

/// How far a link got.
enum Reached {
    /// The command ended with no greeting from a server.
    Nobody,
    Server,
}

pub(super) async fn maintain(relay: Rc<Relay>, route: Route) {
    let mut pause = FIRST_PAUSE;
    while relay.until_needed().await {
        let outcome = run_link(&relay, &route).await;
        relay.on_link_lost();
        pause = match outcome {
            Ok(()) => FIRST_PAUSE,
            Err(error) => {
                let name = &route.name;
                relay.fail_questions(&format!("can't reach the environment {name}: {error:#}"));
                LONGEST_PAUSE.min(pause * 2)
            }
        };
        let _ = timeout(pause, relay.until_asked()).await;
    }
}

/// Returns when the link drops. Fails if it never came up.
async fn run_link(relay: &Relay, route: &Route) -> Result<()> {
    let mut child = spawn(route)?;
    let stdin = child.stdin.take().context("it has no input")?;
    let stdout = child.stdout.take().context("it has no output")?;
    let mut stderr = child.stderr.take().context("it has no error output")?;

    let opening = Opening {
        version: VERSION,
        owner: route.owner.clone(),
        workspace: route.workspace.clone(),
        settings: route.settings.clone(),
    };
    let (outbox, queue) = mpsc::unbounded_channel();
    let mut errors = Vec::new();
    let reached = tokio::select! {
        reached = listen(relay, stdout, outbox) => reached,
        never = keep_last_errors(&mut stderr, &mut errors) => match never {},
        never = speak(stdin, opening, queue) => match never {},
    };

    if let Ok(Reached::Nobody) = reached {
        let mut rest = stderr.take(KEPT_ERROR_BYTES as u64);
        let _ = timeout(HEARTBEAT, rest.read_to_end(&mut errors)).await;
    }
    let _ = timeout(HEARTBEAT, child.kill()).await;

    match reached? {
        Reached::Server => Ok(()),
        Reached::Nobody => bail!(
            "{} (the command must work with no prompt, and this release of perch must be \
             installed there; `binary` says where)",
            text::one_line(&String::from_utf8_lossy(&errors), KEPT_ERROR_BYTES)
        ),
    }
}

fn spawn(route: &Route) -> Result<Child> {
    let words = &route.environment.command.0;
    let (program, arguments) = words.split_first().context("its command is empty")?;
    let binary = route.environment.binary.as_deref().unwrap_or("perch");

    let mut command = std::process::Command::new(program);
    command.args(arguments).args([binary, "exec-server"]);
    for name in &route.key_variables {
        command.env_remove(name);
    }
    process::without_terminal(&mut command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    tokio::process::Command::from(command)
        .spawn()
        .with_context(|| format!("can't run {program}"))
}

/// Returns when the stream ends, falls silent or is no longer needed.
async fn listen(
    relay: &Relay,
    mut stdout: ChildStdout,
    outbox: UnboundedSender<ToServer>,
) -> Result<Reached> {
    let mut inbox = Inbox::default();
    let greeting = timeout(CONNECT_LIMIT, inbox.read(&mut stdout)).await;
    match greeting.context("it did not answer in time")? {
        Some(FromServer::Hello { version, release }) => opening::check_server(version, &release)?,
        Some(FromServer::Refused { reason }) => bail!(reason),
        _ => return Ok(Reached::Nobody),
    }

    relay.on_link_up(outbox);
    while let Ok(Some(message)) = timeout(SILENCE_LIMIT, inbox.read(&mut stdout)).await {
        relay.on_message(message);
        if relay.is_retired() {
            break;
        }
    }
    Ok(Reached::Server)
}

async fn keep_last_errors(stderr: &mut ChildStderr, errors: &mut Vec<u8>) -> Infallible {
    while let Ok(1..) = stderr.read_buf(errors).await {
        errors.drain(..errors.len().saturating_sub(KEPT_ERROR_BYTES));
    }
    std::future::pending().await
}

/// A broken stream shows on the listening side.
async fn speak(
    mut stdin: ChildStdin,
    opening: Opening,
    mut queue: UnboundedReceiver<ToServer>,
) -> Infallible {
    write(&mut stdin, &opening).await;
    let mut beats = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    loop {
        let message = tokio::select! {
            Some(message) = queue.recv() => message,
            _ = beats.tick() => ToServer::Ping,
        };
        write(&mut stdin, &message).await;
    }
}

async fn write(stdin: &mut ChildStdin, message: &impl Serialize) {
    let line = wire::encode(message).unwrap_or_default();
    if stdin.write_all(&line).await.is_err() {
        sleep(HEARTBEAT).await;
    }
}
