//! A host's connection to one keeper.

use std::cell::Cell;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};

use crate::keeper::{self, log::Log};
use crate::os::wire::{self, Inbox};
use crate::protocol::VERSION;
use crate::protocol::keeper::{FromKeeper, Launch, ToKeeper};
use crate::protocol::session::{State, Status};

const REFRESH_LIMIT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Handle {
    pub folder: PathBuf,
    latest: watch::Receiver<Latest>,
    outbox: mpsc::UnboundedSender<ToKeeper>,
    sent: Rc<Cell<u64>>,
    awaited: Rc<Cell<u64>>,
    watchers: Rc<Cell<usize>>,
    on_carried: Rc<CarrySlot>,
}

/// While one is held, new output counts as a change of status.
pub struct Watching<'a>(&'a Handle);

type CarrySlot = Cell<Option<Box<dyn FnOnce(&str)>>>;

#[derive(Default)]
struct Latest {
    /// How many of our messages the status reflects.
    handled: u64,
    status: Rc<Status>,
    could_not_start: Option<String>,
}

impl Handle {
    /// With no stream, the keeper has gone and all that is known is on disk.
    pub(super) fn new(folder: &Path, stream: Option<UnixStream>, launch: Option<Launch>) -> Self {
        let (publisher, latest) = watch::channel(Latest::default());
        let (outbox, queue) = mpsc::unbounded_channel();
        let handle = Self {
            folder: folder.to_owned(),
            latest,
            outbox,
            sent: Rc::default(),
            awaited: Rc::default(),
            watchers: Rc::default(),
            on_carried: Rc::default(),
        };
        handle.send(ToKeeper::Subscribe { version: VERSION });
        let (folder, on_carried) = (folder.to_owned(), Rc::clone(&handle.on_carried));
        tokio::task::spawn_local(async move {
            let stream = stream.filter(|stream| stream.set_nonblocking(true).is_ok());
            if let Some(Ok(stream)) = stream.map(tokio::net::UnixStream::from_std) {
                let (reader, writer) = stream.into_split();
                tokio::select! {
                    () = follow(reader, &publisher, &on_carried) => {}
                    () = deliver(writer, launch, queue) => {}
                }
            }
            publisher.send_modify(|latest| {
                if !latest.status.has_ended() {
                    latest.status = Rc::new(status_on_disk(&folder));
                }
                latest.handled = u64::MAX;
            });
        });
        handle
    }

    pub fn send(&self, message: ToKeeper) {
        // The one message that the keeper counts and does not answer.
        if !matches!(message, ToKeeper::Watch { on: false }) {
            self.awaited.set(self.sent.get() + 1);
        }
        self.sent.set(self.sent.get() + 1);
        let _ = self.outbox.send(message);
    }

    /// `take` gets what the command carried, before anything that waits on it is woken.
    pub(super) fn on_carried(&self, take: impl FnOnce(&str) + 'static) {
        self.on_carried.set(Some(Box::new(take)));
    }

    pub fn watch(&self) -> Watching<'_> {
        self.watchers.set(self.watchers.get() + 1);
        self.send(ToKeeper::Watch { on: true });
        Watching(self)
    }

    /// The status with all the output so far, unless the keeper is stuck.
    pub async fn refresh(&self) {
        let _watching = self.watch();
        let _ = tokio::time::timeout(REFRESH_LIMIT, self.until(|_| true)).await;
    }

    pub fn status(&self) -> Rc<Status> {
        Rc::clone(&self.latest.borrow().status)
    }

    /// Returns once the program runs, or with the reason why it does not.
    pub async fn started(&self) -> Result<(), String> {
        let mut latest = self.latest.clone();
        let _ = latest.wait_for(|latest| latest.handled > 0).await;
        latest.borrow().could_not_start.clone().map_or(Ok(()), Err)
    }

    /// The first status that reflects all that was sent so far and satisfies `condition`, or the last one.
    pub async fn until(&self, mut condition: impl FnMut(&Rc<Status>) -> bool) -> Rc<Status> {
        let (mut latest, sent) = (self.latest.clone(), self.awaited.get());
        let _ = latest
            .wait_for(|latest| {
                latest.status.has_ended() || (latest.handled >= sent && condition(&latest.status))
            })
            .await;
        self.status()
    }

    /// The first status after `previous`, or the last one.
    pub async fn after(&self, previous: &Rc<Status>) -> Rc<Status> {
        self.until(|status| !Rc::ptr_eq(status, previous)).await
    }

    pub async fn ended(&self) -> Rc<Status> {
        self.until(|_| false).await
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        if self.0.watchers.replace(self.0.watchers.get() - 1) == 1 {
            self.0.send(ToKeeper::Watch { on: false });
        }
    }
}

/// For a keeper that has gone: what it left, or else `lost`.
pub(super) fn status_on_disk(folder: &Path) -> Status {
    keeper::final_status(folder).unwrap_or_else(|| Status {
        state: State::Lost,
        logged: Log::open(folder).end_position(),
        ..Status::default()
    })
}

async fn follow(
    mut reader: tokio::net::unix::OwnedReadHalf,
    publisher: &watch::Sender<Latest>,
    on_carried: &CarrySlot,
) {
    let mut inbox = Inbox::default();
    while let Some(message) = inbox.read(&mut reader).await {
        match message {
            FromKeeper::Status {
                handled, status, ..
            } => {
                if let Some(carried) = &status.carried {
                    on_carried.take().into_iter().for_each(|take| take(carried));
                }
                publisher.send_replace(Latest {
                    handled,
                    status: Rc::from(status),
                    could_not_start: None,
                });
            }
            FromKeeper::CouldNotStart { reason } => {
                return publisher.send_modify(|latest| latest.could_not_start = Some(reason));
            }
            FromKeeper::Frame { .. } => {}
        }
    }
}

/// Goes on after a failed write, since what the keeper said last is still to be read.
pub(super) async fn deliver(
    mut writer: tokio::net::unix::OwnedWriteHalf,
    launch: Option<Launch>,
    mut queue: mpsc::UnboundedReceiver<ToKeeper>,
) {
    let mut bytes = launch
        .and_then(|launch| wire::encode(&launch).ok())
        .unwrap_or_default();
    let mut messages = Vec::new();
    while queue.recv_many(&mut messages, 16).await > 0 {
        bytes.extend(
            messages
                .drain(..)
                .flat_map(|message| wire::encode(&message).unwrap_or_default()),
        );
        let _ = writer.write_all(&std::mem::take(&mut bytes)).await;
    }
}
