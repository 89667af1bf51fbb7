//! The stream to the exec server: started when it is needed, watched by heartbeats, and started again.

use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::{sleep, timeout};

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

pub(super) async fn maintain(relay: Rc<Relay>, route: Route) {
    let mut pause = FIRST_PAUSE;
    while relay.until_needed().await {
        let (mut was_up, name) = (false, &route.name);
        let failure = match spawn(&route) {
            Ok(child) => converse(&relay, &route, child, &mut was_up).await,
            Err(error) => error,
        };
        relay.on_link_lost(
            (!was_up).then(|| format!("can't reach the environment {name}: {failure:#}")),
        );
        pause = if was_up {
            FIRST_PAUSE
        } else {
            LONGEST_PAUSE.min(pause * 2)
        };
        let _ = timeout(pause, relay.until_asked()).await;
    }
}

fn spawn(
    Route {
        environment,
        key_variables,
        ..
    }: &Route,
) -> Result<Child> {
    let (program, arguments) = environment
        .command
        .0
        .split_first()
        .context("its command is empty")?;
    let mut command = std::process::Command::new(program);
    command.args(arguments).args([
        environment.binary.as_deref().unwrap_or("perch"),
        "exec-server",
    ]);
    key_variables
        .iter()
        .for_each(|name| _ = command.env_remove(name));
    process::without_terminal(&mut command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    tokio::process::Command::from(command)
        .spawn()
        .with_context(|| format!("can't run {program}"))
}

/// Gives the reason why it ended.
async fn converse(
    relay: &Relay,
    route: &Route,
    mut child: Child,
    was_up: &mut bool,
) -> anyhow::Error {
    let (Some(stdin), Some(stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return anyhow!("its streams are missing");
    };
    let (mut said, (outbox, queue)) = (Vec::new(), mpsc::unbounded_channel());
    let settings = serde_json::to_value(&route.settings).unwrap_or_default();
    let _ = outbox.send(ToServer::Open {
        version: VERSION,
        owner: route.owner.clone(),
        workspace: route.workspace.clone(),
        settings,
    });
    let keep_errors = async {
        while stderr
            .read_buf(&mut said)
            .await
            .is_ok_and(|count| count > 0)
        {
            said.drain(..said.len().saturating_sub(KEPT_ERROR_BYTES));
        }
        std::future::pending().await
    };
    let heard = tokio::select! {
        heard = listen(relay, stdout, outbox, was_up) => heard,
        never = keep_errors => never,
        never = speak(stdin, queue) => never,
    };
    if heard.is_ok() {
        let _ = timeout(
            HEARTBEAT,
            stderr.take(KEPT_ERROR_BYTES as u64).read_to_end(&mut said),
        )
        .await;
    }
    let _ = child.kill().await;
    heard.err().unwrap_or_else(|| {
        let said = text::one_line(&String::from_utf8_lossy(&said), KEPT_ERROR_BYTES);
        anyhow!("{said} (the command must work with no prompt, and this release of perch must be installed there; `binary` says where)")
    })
}

/// Returns when the stream ends, and fails when it is of no use.
async fn listen(
    relay: &Relay,
    mut stdout: ChildStdout,
    outbox: mpsc::UnboundedSender<ToServer>,
    was_up: &mut bool,
) -> Result<()> {
    let mut inbox = Inbox::default();
    match timeout(CONNECT_LIMIT, inbox.read(&mut stdout))
        .await
        .context("it did not answer in time")?
    {
        Some(FromServer::Hello { version, release }) => {
            let own = env!("CARGO_PKG_VERSION");
            ensure!(
                version == VERSION,
                "it has perch {release}, which speaks protocol {version}, and this is {own}, with protocol {VERSION}; install the same release on both"
            );
        }
        Some(FromServer::Refused { reason }) => bail!(reason),
        _ => return Ok(()),
    }
    *was_up = true;
    relay.on_link_up(outbox);
    while let Some(message) = timeout(SILENCE_LIMIT, inbox.read(&mut stdout)).await? {
        relay.on_message(message);
        ensure!(!relay.is_retired(), "it is no longer needed");
    }
    Ok(())
}

/// Never returns: a broken stream shows on the listening side.
async fn speak(mut stdin: ChildStdin, mut queue: UnboundedReceiver<ToServer>) -> Result<()> {
    let mut beats = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
    loop {
        let message = tokio::select! {
            Some(message) = queue.recv() => message,
            _ = beats.tick() => ToServer::Ping,
        };
        if stdin
            .write_all(&wire::encode(&message).unwrap_or_default())
            .await
            .is_err()
        {
            sleep(HEARTBEAT).await;
        }
    }
}
