//! The far end: it answers queries, starts keepers and passes their messages on. It keeps nothing
//! itself, so when the link drops it simply exits, and the next one finds the keepers again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, mpsc};

use super::super::handle::{deliver, status_on_disk};
use super::super::{Backend, Local};
use super::link::HEARTBEAT;
use crate::config::Paths;
use crate::keeper::log::Log;
use crate::os::lock::{self, Holder};
use crate::os::wire::{self, Inbox};
use crate::os::{self, socket};
use crate::protocol::VERSION;
use crate::protocol::keeper::{FromKeeper, Launch, ToKeeper, files};
use crate::protocol::machine::{FromServer, ToServer};
use crate::protocol::session::Spec;

const PIECE_BYTES: u64 = 64 << 10;
const MISSED_HEARTBEATS: u32 = 30;
const STARTING_PAUSE: Duration = Duration::from_millis(5);
/// An ended session that nobody has come back for is removed after this long.
const UNCLAIMED: Duration = Duration::from_secs(30 * 24 * 3600);

struct Server {
    local: Local,
    folder: PathBuf,
    /// Bounded, so that a slow link makes keepers send fewer updates.
    outbox: mpsc::Sender<FromServer>,
    channels: RefCell<HashMap<u64, mpsc::UnboundedSender<ToKeeper>>>,
    /// How much of each session's output has been sent.
    mirrored: RefCell<HashMap<String, Rc<Mutex<u64>>>>,
}

/// Serves on standard input and output. Must run inside a `LocalSet`.
pub async fn serve() -> Result<()> {
    let (mut stdin, mut stdout, mut inbox) =
        (tokio::io::stdin(), tokio::io::stdout(), Inbox::default());
    let Some(opening) = inbox.read(&mut stdin).await else {
        return Ok(());
    };
    let (outbox, mut queue) = mpsc::channel(8);
    let server = Server::open(opening, outbox.clone()).map(Rc::new);
    let release = env!("CARGO_PKG_VERSION").to_owned();
    outbox
        .send(server.as_ref().map_or_else(
            |error| FromServer::Refused {
                reason: format!("{error:#}"),
            },
            |_| FromServer::Hello {
                version: VERSION,
                release,
            },
        ))
        .await?;
    let answers = async {
        // A start-up file may have printed something with no line break after it.
        stdout.write_all(b"\n").await?;
        while let Some(message) = queue.recv().await {
            stdout.write_all(&wire::encode(&message)?).await?;
            stdout.flush().await?;
        }
        Ok(())
    };
    let requests = async {
        while let Ok(Some(request)) =
            tokio::time::timeout(HEARTBEAT * MISSED_HEARTBEATS, inbox.read(&mut stdin)).await
        {
            if let Ok(server) = &server {
                server.take(request);
            }
        }
    };
    tokio::select! { written = answers => written, () = requests => Ok(()) }
}

impl Server {
    fn open(opening: ToServer, outbox: mpsc::Sender<FromServer>) -> Result<Self> {
        let ToServer::Open {
            version,
            owner,
            workspace,
            settings,
        } = opening
        else {
            bail!("the first message was not the opening")
        };
        ensure!(
            version <= VERSION,
            "it has perch {}, which is too old; install the same release on both",
            env!("CARGO_PKG_VERSION")
        );
        ensure!(
            is_plain_name(&owner),
            "the conversation's name is not valid"
        );
        let paths = Paths::prepare()?;
        let wanted = paths.expand(&workspace, &paths.home);
        let workspace = wanted
            .canonicalize()
            .with_context(|| format!("can't work in {}", wanted.display()))?;
        let (local, folder) = (
            Local::new(
                &paths,
                &owner,
                &workspace,
                &serde_json::from_value(settings)?,
            )?,
            paths.served(),
        );
        os::create_private_dir(&folder)?;
        for session in folder.read_dir()?.flatten().map(|entry| entry.path()) {
            let age = session
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > UNCLAIMED) && !has_keeper(&session) {
                let _ = std::fs::remove_dir_all(session);
            }
        }
        Ok(Self {
            local,
            folder,
            outbox,
            channels: RefCell::default(),
            mirrored: RefCell::default(),
        })
    }

    fn take(self: &Rc<Self>, request: ToServer) {
        let server = Rc::clone(self);
        match request {
            ToServer::Ask { id, query } => {
                tokio::task::spawn_local(async move {
                    server
                        .send(FromServer::Answer {
                            id,
                            answer: server
                                .local
                                .answer(query)
                                .await
                                .map_err(|error| format!("{error:#}")),
                        })
                        .await
                });
            }
            ToServer::Join {
                channel,
                session,
                spec,
                mirrored,
            } if is_plain_name(&session) => {
                let (sender, queue) = mpsc::unbounded_channel();
                self.channels.borrow_mut().insert(channel, sender);
                self.mirrored
                    .borrow_mut()
                    .entry(session.clone())
                    .or_insert_with(|| Rc::new(mirrored.into()));
                let started = spec
                    .map(|spec| self.start(*spec, &self.folder.join(&session)))
                    .transpose();
                tokio::task::spawn_local(async move {
                    server
                        .relay(channel, &session, started.map(Option::flatten), queue)
                        .await
                });
            }
            ToServer::Send { channel, message } => {
                _ = self
                    .channels
                    .borrow()
                    .get(&channel)
                    .map(|sender| sender.send(message))
            }
            ToServer::Close { channel } => _ = self.channels.borrow_mut().remove(&channel),
            ToServer::Forget { session }
                if is_plain_name(&session) && !has_keeper(&self.folder.join(&session)) =>
            {
                self.mirrored.borrow_mut().remove(&session);
                let _ = std::fs::remove_dir_all(self.folder.join(session));
            }
            // When the queue is full, what is in it is the sign of life.
            ToServer::Ping => _ = self.outbox.try_send(FromServer::Pong),
            ToServer::Open { .. } | ToServer::Join { .. } | ToServer::Forget { .. } => {}
        }
    }

    /// `None` when an earlier link got as far as starting it: making its folder is what decides.
    fn start(&self, spec: Spec, folder: &Path) -> Result<Option<(UnixStream, Launch)>> {
        match std::fs::create_dir(folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Ok(None),
            made => made?,
        }
        // This may be a later server than the one that made the sandbox ready.
        spec.sandbox
            .as_ref()
            .map(|_| self.local.abilities())
            .transpose()?;
        let (command, stream, launch) = self.local.keeper(spec, folder)?;
        tokio::process::Command::from(command)
            .spawn()
            .context("starting a keeper")?;
        Ok(Some((stream, launch)))
    }

    async fn relay(
        &self,
        channel: u64,
        session: &str,
        started: Result<Option<(UnixStream, Launch)>>,
        queue: mpsc::UnboundedReceiver<ToKeeper>,
    ) {
        let folder = self.folder.join(session);
        // A peer leaves as soon as it hears of the end, which is before the keeper has gone.
        let mut is_ending = started.is_err();
        let (stream, launch) = match started {
            Ok(Some((stream, launch))) => (Some(stream), Some(launch)),
            Ok(None) => (connect(&folder).await, None),
            Err(error) => {
                self.send(FromServer::Message {
                    channel,
                    message: FromKeeper::CouldNotStart {
                        reason: format!("{error:#}"),
                    },
                })
                .await;
                (None, None)
            }
        };
        if let Some(Ok(stream)) = stream
            .filter(|stream| stream.set_nonblocking(true).is_ok())
            .map(tokio::net::UnixStream::from_std)
        {
            let ((mut reader, writer), mut inbox) = (stream.into_split(), Inbox::default());
            // Left to end by itself, since a task that is dropped could cut a piece of output in two.
            let delivering = tokio::task::spawn_local(deliver(writer, launch, queue));
            while let Some(message) = inbox.read(&mut reader).await {
                match &message {
                    FromKeeper::Status { status, .. } => {
                        is_ending = status.has_ended();
                        self.mirror(session, status.logged.bytes).await;
                    }
                    FromKeeper::CouldNotStart { .. } => is_ending = true,
                    FromKeeper::Frame { .. } => {}
                }
                self.send(FromServer::Message { channel, message }).await;
            }
            delivering.abort();
        }
        if is_ending || self.channels.borrow().contains_key(&channel) {
            while has_keeper(&folder) {
                tokio::time::sleep(STARTING_PAUSE).await;
            }
            self.mirror(session, u64::MAX).await;
            self.send(FromServer::Ended {
                session: session.to_owned(),
                status: Box::new(status_on_disk(&folder)),
            })
            .await;
        }
    }

    async fn mirror(&self, session: &str, up_to: u64) {
        let Some(mirrored) = self.mirrored.borrow().get(session).cloned() else {
            return;
        };
        let mut offset = mirrored.lock().await;
        let Some(log) = (*offset < up_to).then(|| Log::open(&self.folder.join(session))) else {
            return;
        };
        while *offset < up_to.min(log.end()) {
            let (after_gap, kept) = (log.start_after_gap(*offset), log.kept_from(*offset));
            *offset = kept.end.min(kept.start + PIECE_BYTES);
            self.send(FromServer::Output {
                session: session.to_owned(),
                after_gap,
                bytes: log.read(kept.start..*offset),
            })
            .await;
        }
    }

    async fn send(&self, message: FromServer) {
        let _ = self.outbox.send(message).await;
    }
}

async fn connect(folder: &Path) -> Option<UnixStream> {
    loop {
        match socket::connect(&folder.join(files::SOCKET)) {
            Err(_) if has_keeper(folder) => tokio::time::sleep(STARTING_PAUSE).await,
            connected => return connected.ok(),
        }
    }
}

fn has_keeper(folder: &Path) -> bool {
    lock::holder(&folder.join(files::LOCK)).is_ok_and(|holder| holder == Holder::Alive)
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
