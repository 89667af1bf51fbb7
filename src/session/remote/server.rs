//! The far end: it answers queries, starts keepers and passes their messages on. It keeps nothing
//! itself, so when the link drops it simply exits, and the next one finds the keepers again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncWriteExt, Stdin};
use tokio::sync::{Mutex, mpsc};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::link::HEARTBEAT;
use super::opening::{self, Opening, RELEASE};
use super::reported::Reported;
use crate::config::Paths;
use crate::keeper::log::Log;
use crate::os::socket::Stream;
use crate::os::wire::{self, Inbox};
use crate::os::{self, file, lock};
use crate::protocol::VERSION;
use crate::protocol::keeper::{FromKeeper, Launch, ToKeeper, Versioned, files};
use crate::protocol::machine::{FromServer, Query, ToServer};
use crate::protocol::session::Spec;
use crate::session::handle::connection::{deliver, next_message};
use crate::session::handle::status_on_disk;
use crate::session::{Local, backend, sweep};

const PIECE_BYTES: u64 = 64 << 10;
const MISSED_HEARTBEATS: u32 = 30;
/// Few, so that a slow link makes keepers send fewer updates.
const QUEUED_MESSAGES: usize = 8;
const STARTING_PAUSE: Duration = Duration::from_millis(5);
/// An ended session that nobody has come back for is removed after this long.
const UNCLAIMED: Duration = Duration::from_secs(30 * 24 * 3600);

type Requests = mpsc::UnboundedReceiver<ToKeeper>;

struct Server {
    local: Local,
    folder: PathBuf,
    outbox: mpsc::Sender<FromServer>,
    channels: RefCell<HashMap<u64, mpsc::UnboundedSender<ToKeeper>>>,
    /// How much of each session's output has been sent.
    mirrored: RefCell<HashMap<String, Rc<Mutex<u64>>>>,
    reported: Reported,
}

/// The keeper that a channel leads to.
enum Keeper {
    New(Stream, Box<Launch>),
    /// An earlier link or another channel started it. It may have gone since.
    Earlier,
    CouldNotStart(anyhow::Error),
}

/// Serves on standard input and output. Must run inside a `LocalSet`.
pub async fn serve() -> Result<()> {
    let mut stdin = tokio::io::stdin();
    let mut inbox = Inbox::default();
    let Some(opening) = inbox.read_or(&mut stdin).await else {
        return Ok(());
    };

    let (outbox, queue) = mpsc::channel(QUEUED_MESSAGES);
    let (flow_outbox, flows) = mpsc::unbounded_channel();
    let reported = Reported::new(flow_outbox);
    let server = check(opening).and_then(|opening| Server::open(opening, outbox.clone(), reported));
    let greeting = match &server {
        Ok(_) => FromServer::Hello {
            version: VERSION,
            release: RELEASE.to_owned(),
            forwards_ports: true,
        },
        Err(error) => FromServer::Refused {
            reason: format!("{error:#}"),
        },
    };
    outbox.send(greeting).await?;

    tokio::select! {
        written = write_messages(queue, flows) => written,
        () = read_requests(stdin, inbox, server.ok().map(Rc::new)) => Ok(()),
    }
}

/// The version is looked at first, since it may be why the rest can't be read.
fn check(opening: Result<Opening, Versioned>) -> Result<Opening> {
    let (Ok(Opening { version, .. }) | Err(Versioned { version })) = opening;
    opening::check_host(version)?;
    let Ok(opening) = opening else {
        bail!(
            "it has perch {RELEASE}, which can't read these settings; install the same release \
             on both"
        );
    };
    ensure!(
        is_plain_name(&opening.owner),
        "the conversation's name is not valid"
    );
    Ok(opening)
}

/// The two queues take turns, so neither a download nor a flood of output holds up the other.
async fn write_messages(
    mut queue: mpsc::Receiver<FromServer>,
    mut flows: mpsc::UnboundedReceiver<FromServer>,
) -> Result<()> {
    let mut stdout = tokio::io::stdout();
    // A start-up file may have printed something with no line break after it.
    stdout.write_all(b"\n").await?;
    loop {
        let message = tokio::select! {
            Some(message) = queue.recv() => message,
            Some(message) = flows.recv() => message,
            else => return Ok(()),
        };
        stdout.write_all(&wire::encode(&message)?).await?;
        stdout.flush().await?;
    }
}

/// With no server, it only waits for the host to read the refusal and leave.
async fn read_requests(mut stdin: Stdin, mut inbox: Inbox, server: Option<Rc<Server>>) {
    let silence_limit = HEARTBEAT * MISSED_HEARTBEATS;
    while let Ok(Some(request)) = timeout(silence_limit, inbox.read(&mut stdin)).await {
        if let Some(server) = &server {
            server.on_request(request);
        }
    }
}

impl Server {
    fn open(
        opening: Opening,
        outbox: mpsc::Sender<FromServer>,
        reported: Reported,
    ) -> Result<Self> {
        let paths = Paths::prepare()?;
        let wanted = paths.expand(&opening.workspace, &paths.home);
        let workspace = os::canonical(&wanted)
            .with_context(|| format!("can't work in {}", wanted.display()))?;
        let local = Local::new(&paths, &opening.owner, &workspace, &opening.settings)?;

        sweep::remove_old_copies(&paths);
        let folder = paths.served();
        os::create_private_dir(&folder)?;
        for session in file::list(&folder) {
            if file::age(&session) > Some(UNCLAIMED) && !has_keeper(&session) {
                let _ = std::fs::remove_dir_all(session);
            }
        }

        Ok(Self {
            local,
            folder,
            outbox,
            channels: RefCell::default(),
            mirrored: RefCell::default(),
            reported,
        })
    }

    fn on_request(self: &Rc<Self>, request: ToServer) {
        match request {
            ToServer::Ask { id, query } => _ = spawn_local(Rc::clone(self).answer(id, query)),
            ToServer::Join {
                channel,
                session,
                spec,
                mirrored,
            } => self.join(channel, session, spec, mirrored),
            ToServer::Send { channel, message } => {
                if let Some(keeper) = self.channels.borrow().get(&channel) {
                    let _ = keeper.send(message);
                }
            }
            ToServer::Close { channel } => _ = self.channels.borrow_mut().remove(&channel),
            ToServer::Forget { session } => self.forget(&session),
            ToServer::Connect { tunnel, port } => self.reported.connect(tunnel, port),
            ToServer::Flow { tunnel, flow } => self.reported.on_flow(tunnel, flow),
            // When the queue is full, what is in it is the sign of life.
            ToServer::Ping => _ = self.outbox.try_send(FromServer::Pong),
        }
    }

    async fn answer(self: Rc<Self>, id: u64, query: Query) {
        let answer = backend::answer(&self.local, query).await;
        let answer = answer.map_err(|error| format!("{error:#}"));
        self.send(FromServer::Answer { id, answer }).await;
    }

    fn join(
        self: &Rc<Self>,
        channel: u64,
        session: String,
        spec: Option<Box<Spec>>,
        mirrored: u64,
    ) {
        if !is_plain_name(&session) {
            return;
        }
        let (sender, requests) = mpsc::unbounded_channel();
        self.channels.borrow_mut().insert(channel, sender);
        self.mirrored
            .borrow_mut()
            .entry(session.clone())
            .or_insert_with(|| Rc::new(Mutex::new(mirrored)));

        let keeper = match spec {
            Some(spec) => self
                .start(*spec, &self.folder.join(&session))
                .unwrap_or_else(Keeper::CouldNotStart),
            None => Keeper::Earlier,
        };
        spawn_local(Rc::clone(self).serve_channel(channel, session, keeper, requests));
    }

    fn forget(&self, session: &str) {
        let folder = self.folder.join(session);
        if is_plain_name(session) && !has_keeper(&folder) {
            self.mirrored.borrow_mut().remove(session);
            let _ = std::fs::remove_dir_all(folder);
        }
    }

    /// Whoever makes the folder starts the session, so it starts once however often it is asked for.
    fn start(&self, spec: Spec, folder: &Path) -> Result<Keeper> {
        match std::fs::create_dir(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(Keeper::Earlier),
            made => made?,
        }
        if spec.sandbox.is_some() {
            // This may be a later server than the one that made the sandbox ready.
            self.local.abilities()?;
        }
        let (stream, launch) = self.local.start_keeper(spec, folder)?;
        Ok(Keeper::New(stream, Box::new(launch)))
    }

    async fn serve_channel(
        self: Rc<Self>,
        channel: u64,
        session: String,
        keeper: Keeper,
        requests: Requests,
    ) {
        let folder = self.folder.join(&session);
        let heard_of_end = match keeper {
            Keeper::New(stream, launch) => {
                self.relay(channel, &session, stream, Some(*launch), requests)
                    .await
            }
            Keeper::Earlier => match connect(&folder).await {
                Some(stream) => self.relay(channel, &session, stream, None, requests).await,
                None => false,
            },
            Keeper::CouldNotStart(error) => {
                let reason = format!("{error:#}");
                let message = FromKeeper::CouldNotStart { reason };
                self.send(FromServer::Message { channel, message }).await;
                true
            }
        };

        // A peer leaves as soon as it hears of the end, which is before the keeper has gone.
        if heard_of_end || self.channels.borrow().contains_key(&channel) {
            while has_keeper(&folder) {
                sleep(STARTING_PAUSE).await;
            }
            self.send_output(&session, u64::MAX).await;
            let status = Box::new(status_on_disk(&folder));
            self.reported.follow(&session, &status);
            self.send(FromServer::Ended { session, status }).await;
        }
    }

    /// Passes messages both ways until one side leaves. Tells whether the session has ended.
    async fn relay(
        &self,
        channel: u64,
        session: &str,
        stream: Stream,
        launch: Option<Launch>,
        requests: Requests,
    ) -> bool {
        let Ok(stream) = stream.into_async() else {
            return false;
        };
        let (mut reader, writer) = stream.into_split();
        // A task of its own, since a select that it won could cut a piece of output in two.
        let delivering = spawn_local(deliver(writer, launch, requests));

        let mut inbox = Inbox::default();
        let mut has_ended = false;
        while let Some(message) = next_message(&mut inbox, &mut reader).await {
            match &message {
                FromKeeper::Status { status, .. } => {
                    has_ended = status.has_ended();
                    self.reported.follow(session, status);
                    self.send_output(session, status.logged.bytes).await;
                }
                FromKeeper::CouldNotStart { .. } => has_ended = true,
                FromKeeper::Frame { .. } => {}
            }
            self.send(FromServer::Message { channel, message }).await;
        }
        delivering.abort();
        has_ended
    }

    async fn send_output(&self, session: &str, up_to: u64) {
        let Some(mirrored) = self.mirrored.borrow().get(session).cloned() else {
            return;
        };
        let mut offset = mirrored.lock().await;
        if *offset >= up_to {
            return;
        }

        let log = Log::open(&self.folder.join(session));
        while *offset < up_to.min(log.end()) {
            let after_gap = log.start_after_gap(*offset);
            let kept = log.kept_from(*offset);
            *offset = kept.end.min(kept.start + PIECE_BYTES);
            let output = FromServer::Output {
                session: session.to_owned(),
                after_gap,
                bytes: log.read(kept.start..*offset),
            };
            self.send(output).await;
        }
    }

    async fn send(&self, message: FromServer) {
        let _ = self.outbox.send(message).await;
    }
}

/// Waits for a keeper that is just starting.
async fn connect(folder: &Path) -> Option<Stream> {
    loop {
        match Stream::connect(&folder.join(files::SOCKET)) {
            Err(_) if has_keeper(folder) => sleep(STARTING_PAUSE).await,
            connected => return connected.ok(),
        }
    }
}

fn has_keeper(folder: &Path) -> bool {
    lock::is_held(&folder.join(files::LOCK))
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
