//! The stream to the exec server: started when it is needed, watched by heartbeats, and started again.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, timeout};

use super::copy::Missing;
use super::opening::{self, Opening};
use super::relay::Relay;
use super::route::{CONNECT_LIMIT, Pipes, Route};
use super::scripts::{self, Said, Script};
use crate::os::wire::{self, Inbox};
use crate::protocol::machine::{FromServer, ToServer};
use crate::protocol::{VERSION, text};

pub(super) const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE_LIMIT: Duration = Duration::from_secs(7);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MAX_PLATFORM_CHARS: usize = 60;
const NEEDS: &str = "the command must work with no prompt, and this release of perch must be \
    installed there; `binary` says where";

/// How the exec server is started.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// By its name, which needs no shell there, and works with a key that is tied to that command.
    Direct,
    /// By a shell that looks for the copy.
    Search,
}

pub(super) async fn maintain(relay: Rc<Relay>, route: Route) {
    let mut pause = FIRST_PAUSE;
    let mut way = Way::Direct;
    while relay.until_needed().await {
        let outcome = run_link(&relay, &route, way).await;
        relay.on_link_lost();
        pause = match outcome {
            Ok(worked) => {
                way = worked;
                FIRST_PAUSE
            }
            Err(error) => {
                let name = &route.name;
                relay.fail_questions(|| match error.downcast_ref::<Missing>() {
                    Some(missing) => missing.clone().into(),
                    None => anyhow!("can't reach the environment {name}: {error:#}"),
                });
                LONGEST_PAUSE.min(pause * 2)
            }
        };
        let _ = timeout(pause, relay.until_asked()).await;
    }
}

/// Returns when the link drops, with the way that it came up. Fails if it never did.
async fn run_link(relay: &Relay, route: &Route, first: Way) -> Result<Way> {
    let binary = route.environment.binary.as_deref();
    if first == Way::Direct {
        let words = [binary.unwrap_or("perch"), "exec-server"];
        let talk = async |pipes| converse(relay, route, pipes).await;
        match route.visit(&words, talk).await? {
            Ok(()) => return Ok(Way::Direct),
            Err(complaint) if binary.is_some() => bail!("{complaint} ({NEEDS})"),
            // Only a shell that answers can tell a missing perch from a machine that is away.
            Err(_) => {}
        }
    }
    let talk = async |pipes| search(relay, route, pipes).await;
    match route.visit(scripts::SHELL, talk).await? {
        Ok(()) => Ok(Way::Search),
        Err(complaint) => bail!("{complaint} ({NEEDS})"),
    }
}

async fn search(relay: &Relay, route: &Route, mut pipes: Pipes) -> Result<Option<()>> {
    match Script::find().start(&mut pipes).await? {
        Some(Said::Found) => converse(relay, route, pipes).await,
        Some(Said::Missing { platform }) => bail!(Missing {
            name: route.name.clone(),
            platform: text::one_line(&platform, MAX_PLATFORM_CHARS),
        }),
        _ => Ok(None),
    }
}

/// `None` if the stream ended with no greeting from a server.
async fn converse(relay: &Relay, route: &Route, pipes: Pipes) -> Result<Option<()>> {
    let opening = Opening {
        version: VERSION,
        owner: route.owner.clone(),
        workspace: route.workspace.clone(),
        settings: route.settings.clone(),
    };
    let (outbox, queue) = mpsc::unbounded_channel();
    tokio::select! {
        greeted = listen(relay, pipes.stdout, pipes.inbox, outbox) => greeted,
        never = speak(pipes.stdin, opening, queue) => match never {},
    }
}

/// Returns when the stream ends, falls silent or is no longer needed.
async fn listen(
    relay: &Relay,
    mut stdout: ChildStdout,
    mut inbox: Inbox,
    outbox: UnboundedSender<ToServer>,
) -> Result<Option<()>> {
    let greeting = timeout(CONNECT_LIMIT, inbox.read(&mut stdout)).await;
    match greeting.context("it did not answer in time")? {
        Some(FromServer::Hello {
            version,
            release,
            forwards_ports,
        }) => {
            opening::check_server(version, &release)?;
            if forwards_ports {
                relay.doors().on_link_up(outbox.clone());
            }
        }
        Some(FromServer::Refused { reason }) => bail!(reason),
        _ => return Ok(None),
    }

    relay.on_link_up(outbox);
    while let Ok(Some(message)) = timeout(SILENCE_LIMIT, inbox.read(&mut stdout)).await {
        relay.on_message(message);
        if relay.is_retired() {
            break;
        }
    }
    Ok(Some(()))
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
