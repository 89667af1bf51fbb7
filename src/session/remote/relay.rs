//! Many connections to far keepers over one link, which may drop at any moment.
//!
//! A request is kept until a status shows that it was handled, and is sent again on the next link.
//! The keeper numbers each connection's requests, and passes over input that it has had.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::mem::discriminant;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::AbortHandle;

use crate::keeper::log;
use crate::os::wire::{self, Inbox};
use crate::os::{self, lock, socket};
use crate::protocol::VERSION;
use crate::protocol::keeper::{FromKeeper, ToKeeper, files};
use crate::protocol::machine::{FromServer, Query, ToServer};
use crate::protocol::session::{Spec, State, Status};

/// A peer that is this far behind is dropped, so that it can stall nothing.
const MAX_BACKLOG: usize = 2000;

#[derive(Default)]
pub struct Relay {
    link: RefCell<Link>,
    mirrors: RefCell<BTreeMap<String, Mirror>>,
    peers: RefCell<BTreeMap<u64, Peer>>,
    questions: RefCell<BTreeMap<u64, Question>>,
    next_id: Cell<u64>,
    /// Its back end has been replaced, and it only sees out its sessions.
    is_retiring: Cell<bool>,
    wanted: Notify,
}

#[derive(Default)]
enum Link {
    #[default]
    Untried,
    Up(mpsc::UnboundedSender<ToServer>),
    Down,
}

struct Question {
    query: Query,
    asker: oneshot::Sender<Result<Value, String>>,
}

/// A far session's folder here.
struct Mirror {
    folder: PathBuf,
    log: log::Writer,
    latest: Status,
    listener: AbortHandle,
    _alive: File,
}

struct Peer {
    session: String,
    /// Until it is known to have started.
    spec: Option<Spec>,
    stream: String,
    outbox: mpsc::Sender<Vec<u8>>,
    handled: u64,
    unhandled: VecDeque<ToKeeper>,
    /// Handled requests that hold only for one connection, the latest of each kind.
    standing: Vec<ToKeeper>,
}

impl Relay {
    pub async fn ask(&self, query: Query) -> Result<Value> {
        let (id, (asker, answer)) = (
            self.next_id.replace(self.next_id.get() + 1),
            oneshot::channel(),
        );
        self.send(ToServer::Ask {
            id,
            query: query.clone(),
        });
        self.questions
            .borrow_mut()
            .insert(id, Question { query, asker });
        self.wanted.notify_one();
        answer.await?.map_err(|reason| anyhow!(reason))
    }

    pub fn mirror(self: &Rc<Self>, folder: &Path, session: &str) -> Result<()> {
        let listener = socket::listen(&folder.join(files::SOCKET))?;
        listener.set_nonblocking(true)?;
        let (listener, relay, name) = (
            tokio::net::UnixListener::from_std(listener)?,
            Rc::clone(self),
            session.to_owned(),
        );
        let (log, _alive) = (
            log::Writer::reopen(folder)?,
            lock::create_held(&folder.join(files::LOCK))?,
        );
        let accepting = tokio::task::spawn_local(async move {
            while let Ok(Ok(stream)) = listener.accept().await.map(|(stream, _)| stream.into_std())
            {
                if socket::peer_is_user(&stream) {
                    let _ = relay.admit(stream, name.clone(), None);
                }
            }
        });
        let latest = Status {
            logged: log.position,
            ..Status::default()
        };
        self.mirrors.borrow_mut().insert(
            session.to_owned(),
            Mirror {
                folder: folder.to_owned(),
                log,
                latest,
                listener: accepting.abort_handle(),
                _alive,
            },
        );
        Ok(())
    }

    pub fn admit(
        self: &Rc<Self>,
        stream: UnixStream,
        session: String,
        spec: Option<Spec>,
    ) -> Result<()> {
        stream.set_nonblocking(true)?;
        let (mut reader, mut writer) = tokio::net::UnixStream::from_std(stream)
            .context("relaying a session")?
            .into_split();
        let (channel, (outbox, mut queue)) = (
            self.next_id.replace(self.next_id.get() + 1),
            mpsc::channel::<Vec<u8>>(MAX_BACKLOG),
        );
        let peer = Peer {
            session,
            spec,
            stream: os::random_hex(8),
            outbox,
            handled: 0,
            unhandled: VecDeque::new(),
            standing: Vec::new(),
        };
        self.join(channel, &peer);
        self.peers.borrow_mut().insert(channel, peer);
        self.wanted.notify_one();
        let relay = Rc::clone(self);
        tokio::task::spawn_local(async move {
            let mut inbox = Inbox::default();
            let requests = async {
                while let Some(request) = inbox.read(&mut reader).await {
                    relay.on_request(channel, request);
                }
            };
            let answers = async {
                while let Some(line) = queue.recv().await {
                    let _ = writer.write_all(&line).await;
                }
            };
            tokio::select! { () = requests => {} () = answers => {} }
            relay.peers.borrow_mut().remove(&channel);
            relay.send(ToServer::Close { channel });
        });
        Ok(())
    }

    fn send(&self, message: ToServer) {
        if let Link::Up(outbox) = &*self.link.borrow() {
            let _ = outbox.send(message);
        }
    }

    fn join(&self, channel: u64, peer: &Peer) {
        let mirrored = self
            .mirrors
            .borrow()
            .get(&peer.session)
            .map_or(0, |mirror| mirror.log.position.bytes);
        self.send(ToServer::Join {
            channel,
            session: peer.session.clone(),
            spec: peer.spec.clone().map(Box::new),
            mirrored,
        });
        let resume = ToKeeper::Resume {
            stream: peer.stream.clone(),
            handled: peer.handled - peer.standing.len() as u64,
        };
        [&resume]
            .into_iter()
            .chain(&peer.standing)
            .chain(&peer.unhandled)
            .for_each(|message| {
                self.send(ToServer::Send {
                    channel,
                    message: message.clone(),
                })
            });
    }

    fn on_request(&self, channel: u64, message: ToKeeper) {
        let mut peers = self.peers.borrow_mut();
        let Some(peer) = peers.get_mut(&channel) else {
            return;
        };
        if matches!(message, ToKeeper::Abandon) {
            let session = peer.session.clone();
            drop(peers);
            let logged = self
                .mirrors
                .borrow()
                .get(&session)
                .map(|mirror| mirror.log.position)
                .unwrap_or_default();
            return self.on_ended(
                &session,
                &Status {
                    state: State::Lost,
                    logged,
                    ..Status::default()
                },
            );
        }
        peer.unhandled.push_back(message.clone());
        self.send(ToServer::Send { channel, message });
        if matches!(*self.link.borrow(), Link::Down) {
            self.say_unreachable(peer);
        }
    }

    /// It answers for all that was sent, so that nothing waits on a keeper that can't be heard.
    fn say_unreachable(&self, peer: &Peer) {
        if let Some(mirror) = self.mirrors.borrow().get(&peer.session) {
            let status = Box::new(Status {
                is_unreachable: true,
                input: Default::default(),
                ..mirror.latest.clone()
            });
            peer.pass_on(&FromKeeper::Status {
                version: VERSION,
                handled: peer.handled + peer.unhandled.len() as u64,
                status,
            });
        }
    }

    pub(super) fn on_link_up(&self, outbox: mpsc::UnboundedSender<ToServer>) {
        self.link.replace(Link::Up(outbox));
        self.questions.borrow().iter().for_each(|(id, question)| {
            self.send(ToServer::Ask {
                id: *id,
                query: question.query.clone(),
            })
        });
        self.peers
            .borrow()
            .iter()
            .for_each(|(channel, peer)| self.join(*channel, peer));
    }

    /// With a reason, the link could not be made at all, and nobody should go on waiting for it.
    pub(super) fn on_link_lost(&self, reason: Option<String>) {
        self.link.replace(Link::Down);
        self.peers
            .borrow()
            .values()
            .for_each(|peer| self.say_unreachable(peer));
        if let Some(reason) = reason {
            self.questions
                .take()
                .into_values()
                .for_each(|question| _ = question.asker.send(Err(reason.clone())));
        }
    }

    pub(super) fn on_message(&self, message: FromServer) {
        match message {
            FromServer::Answer { id, answer } => {
                _ = self
                    .questions
                    .borrow_mut()
                    .remove(&id)
                    .map(|question| question.asker.send(answer))
            }
            FromServer::Message { channel, message } => self.on_keeper(channel, &message),
            FromServer::Output {
                session,
                after_gap,
                bytes,
            } => {
                if let Some(Mirror { log, .. }) = self.mirrors.borrow_mut().get_mut(&session) {
                    after_gap
                        .into_iter()
                        .for_each(|position| log.skip_to(position));
                    let _ = log.append(&bytes).inspect_err(|error| {
                        tracing::warn!("could not save a far session's output: {error}")
                    });
                }
            }
            FromServer::Ended { session, status } => self.on_ended(&session, &status),
            FromServer::Hello { .. } | FromServer::Refused { .. } | FromServer::Pong => {}
        }
    }

    fn on_keeper(&self, channel: u64, message: &FromKeeper) {
        let mut peers = self.peers.borrow_mut();
        let Some(peer) = peers.get_mut(&channel) else {
            return;
        };
        if let FromKeeper::Status {
            handled, status, ..
        } = message
        {
            peer.spec = None;
            while peer.handled < *handled
                && let Some(request) = peer.unhandled.pop_front()
            {
                peer.handled += 1;
                peer.standing
                    .retain(|earlier| discriminant(earlier) != discriminant(&request));
                peer.standing
                    .extend(request.holds_for_connection().then_some(request));
            }
            self.mirrors
                .borrow_mut()
                .get_mut(&peer.session)
                .into_iter()
                .for_each(|mirror| mirror.latest = Status::clone(status));
        }
        if !peer.pass_on(message) {
            peers.remove(&channel);
        }
    }

    fn on_ended(&self, session: &str, status: &Status) {
        let Some(mirror) = self.mirrors.borrow_mut().remove(session) else {
            return;
        };
        mirror.listener.abort();
        let _ = std::fs::remove_file(mirror.folder.join(files::SOCKET));
        // A session that could not start has no folder any more, and gets none.
        if mirror.folder.exists() {
            let _ = os::write_private_file(
                &mirror.folder.join(files::ENDED),
                &serde_json::to_vec(status).unwrap_or_default(),
            );
        }
        self.peers
            .borrow_mut()
            .retain(|_, peer| peer.session != session);
        self.send(ToServer::Forget {
            session: session.to_owned(),
        });
    }

    pub(super) fn retire(&self) {
        self.is_retiring.set(true);
        self.wanted.notify_one();
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retiring.get() && self.peers.borrow().is_empty()
    }

    /// False when it never will be.
    pub(super) async fn until_needed(&self) -> bool {
        while self.peers.borrow().is_empty()
            && self.questions.borrow().is_empty()
            && !self.is_retired()
        {
            self.wanted.notified().await;
        }
        !self.is_retired()
    }

    pub(super) async fn until_asked(&self) {
        while self.questions.borrow().is_empty() {
            self.wanted.notified().await;
        }
    }
}

impl Peer {
    /// Tells whether there was room for it.
    fn pass_on(&self, message: &FromKeeper) -> bool {
        self.outbox
            .try_send(wire::encode(message).unwrap_or_default())
            .is_ok()
    }
}
