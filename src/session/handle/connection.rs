//! The task behind a handle, which talks to the keeper and notices when that is of no use.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, mpsc, watch};

use super::status_on_disk;
use crate::os::socket::{ReadHalf, Stream, WriteHalf};
use crate::os::wire::{self, Inbox};
use crate::protocol::keeper::{FromKeeper, Launch, ToKeeper, Versioned};
use crate::protocol::session::Status;
use crate::protocol::{VERSION, role};

const MESSAGES_PER_WRITE: usize = 16;

type OnCarried = Box<dyn FnOnce(&str)>;

/// What a connection and all the copies of its handle have in common.
pub(super) struct Shared {
    pub answer_limit: Duration,
    pub watchers: Cell<usize>,
    pub on_carried: Cell<Option<OnCarried>>,
    sent: Cell<u64>,
    awaited: Cell<u64>,
    request_was_sent: Notify,
}

#[derive(Default)]
pub(super) struct Latest {
    /// How many of our messages the status reflects.
    pub handled: u64,
    pub status: Rc<Status>,
    pub could_not_start: Option<String>,
    /// The status is not the keeper's own, but stands in for one that has not come.
    pub is_silent: bool,
}

pub(super) struct Connection {
    folder: PathBuf,
    publisher: watch::Sender<Latest>,
    shared: Rc<Shared>,
    trouble: Option<Trouble>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trouble {
    Silent,
    TooNew { version: u32 },
}

impl Shared {
    pub fn new(answer_limit: Duration) -> Self {
        Self {
            answer_limit,
            watchers: Cell::new(0),
            on_carried: Cell::new(None),
            sent: Cell::new(0),
            awaited: Cell::new(0),
            request_was_sent: Notify::new(),
        }
    }

    /// Numbers a message, as the keeper will.
    pub fn count(&self, message: &ToKeeper) {
        self.sent.update(|sent| sent + 1);
        if message.is_answered() {
            self.awaited.set(self.sent.get());
            self.request_was_sent.notify_one();
        }
    }

    /// The number of the last message that the keeper answers.
    pub fn awaited(&self) -> u64 {
        self.awaited.get()
    }
}

impl Connection {
    pub fn new(folder: &Path, publisher: watch::Sender<Latest>, shared: Rc<Shared>) -> Self {
        Self {
            folder: folder.to_owned(),
            publisher,
            shared,
            trouble: None,
        }
    }

    /// Ends with the keeper, or with the last handle.
    pub async fn run(
        mut self,
        stream: Option<Stream>,
        launch: Option<Launch>,
        queue: mpsc::UnboundedReceiver<ToKeeper>,
    ) {
        if let Some(Ok(stream)) = stream.map(Stream::into_async) {
            let (reader, writer) = stream.into_split();
            tokio::select! {
                () = self.follow(reader) => {}
                () = deliver(writer, launch, queue) => {}
            }
        }

        self.publisher.send_modify(|latest| {
            if !latest.status.has_ended() {
                latest.status = Rc::new(status_on_disk(&self.folder));
            }
            latest.handled = u64::MAX;
            latest.is_silent = false;
        });
    }

    async fn follow(&mut self, mut reader: ReadHalf) {
        let mut inbox = Inbox::default();
        loop {
            let message = tokio::select! {
                biased;
                message = next_message(&mut inbox, &mut reader) => message,
                trouble = self.unanswered_request() => {
                    self.answer_for_keeper(trouble);
                    continue;
                }
            };
            match message {
                Some(FromKeeper::Status { version, .. }) if version > VERSION => {
                    let trouble = Trouble::TooNew { version };
                    if self.trouble != Some(trouble) {
                        self.answer_for_keeper(trouble);
                    }
                }
                Some(FromKeeper::Status {
                    handled, status, ..
                }) => self.publish(handled, *status),
                Some(FromKeeper::CouldNotStart { reason }) => {
                    self.publisher
                        .send_modify(|latest| latest.could_not_start = Some(reason));
                    return;
                }
                Some(FromKeeper::Frame { .. }) => {}
                None => return,
            }
        }
    }

    /// Returns when a request has had all the time that it gets, which is none if the keeper is
    /// already in trouble.
    async fn unanswered_request(&self) -> Trouble {
        while self.publisher.borrow().handled >= self.shared.awaited() {
            self.shared.request_was_sent.notified().await;
        }
        if self.trouble.is_none() {
            tokio::time::sleep(self.shared.answer_limit).await;
        }
        self.trouble.unwrap_or(Trouble::Silent)
    }

    fn publish(&mut self, handled: u64, status: Status) {
        self.trouble = None;
        if let Some(carried) = &status.carried
            && let Some(take) = self.shared.on_carried.take()
        {
            take(carried);
        }
        self.publisher.send_replace(Latest {
            handled,
            status: Rc::new(status),
            could_not_start: None,
            is_silent: false,
        });
    }

    /// The session is not taken for ended, since its processes may well be running.
    fn answer_for_keeper(&mut self, trouble: Trouble) {
        let is_news = self.trouble.replace(trouble) != Some(trouble);
        self.publisher.send_modify(|latest| {
            latest.handled = self.shared.sent.get();
            latest.is_silent = trouble == Trouble::Silent;
            if is_news {
                let mut status = Status::clone(&latest.status).into_unreachable();
                status.problems.push(trouble.explanation());
                latest.status = Rc::new(status);
            }
        });
    }
}

impl Trouble {
    fn explanation(self) -> String {
        match self {
            Self::Silent => format!(
                "Its keeper does not answer; {}.",
                role::how_to_find(role::KEEPER)
            ),
            Self::TooNew { version } => format!(
                "A later release of perch started it (protocol {version}, and this one knows \
                 {VERSION}); resume the conversation with that release."
            ),
        }
    }
}

/// `None` when the keeper has gone. A status of a later release that can't be read comes as an
/// empty one with that release's version. Safe to cancel.
pub(in crate::session) async fn next_message(
    inbox: &mut Inbox,
    reader: &mut ReadHalf,
) -> Option<FromKeeper> {
    loop {
        match inbox.read_or(reader).await? {
            Ok(message) => return Some(message),
            Err(Versioned { version }) if version > VERSION => {
                return Some(FromKeeper::Status {
                    version,
                    handled: 0,
                    status: Box::default(),
                });
            }
            Err(_) => tracing::warn!("skipped a keeper's status that could not be read"),
        }
    }
}

/// Goes on after a failed write, since what the keeper said last is still to be read.
pub(in crate::session) async fn deliver(
    mut writer: WriteHalf,
    launch: Option<Launch>,
    mut queue: mpsc::UnboundedReceiver<ToKeeper>,
) {
    let mut bytes = launch
        .and_then(|launch| wire::encode(&launch).ok())
        .unwrap_or_default();
    let mut messages = Vec::new();
    while queue.recv_many(&mut messages, MESSAGES_PER_WRITE).await > 0 {
        for message in messages.drain(..) {
            bytes.extend(wire::encode(&message).unwrap_or_default());
        }
        let _ = writer.write_all(&std::mem::take(&mut bytes)).await;
    }
}
