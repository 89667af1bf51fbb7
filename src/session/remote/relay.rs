//! Queries, and many connections to far keepers, over one link that may drop at any moment.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, mpsc, oneshot};

use super::doors::Doors;
use super::mirror::Mirror;
use super::peer::Peer;
use crate::os::socket::AsyncStream;
use crate::os::wire::Inbox;
use crate::protocol::VERSION;
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::machine::{Answer, FromServer, Query, ToServer};
use crate::protocol::session::{LogPosition, Spec, State, Status};

/// A peer that is this far behind is dropped, so that it can stall nothing.
const MAX_BACKLOG: usize = 2000;
/// Leaves time to connect, and for the other machine to give up by itself and say why.
const ANSWER_LIMIT: Duration = Duration::from_secs(90);
/// An undo may copy gigabytes.
const UNDO_LIMIT: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub struct Relay {
    link: RefCell<Link>,
    /// By the session's name.
    mirrors: RefCell<BTreeMap<String, Mirror>>,
    /// By channel.
    peers: RefCell<BTreeMap<u64, Peer>>,
    questions: RefCell<BTreeMap<u64, Question>>,
    doors: Doors,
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
    asker: oneshot::Sender<Result<Answer>>,
}

/// For the back end.
impl Relay {
    pub async fn ask(&self, query: Query) -> Result<Answer> {
        let limit = match query {
            Query::Changes { .. } => UNDO_LIMIT,
            _ => ANSWER_LIMIT,
        };
        let id = self.new_id();
        let (asker, answer) = oneshot::channel();
        let question = Question { query, asker };
        self.send_question(id, &question);
        self.questions.borrow_mut().insert(id, question);
        self.wanted.notify_one();

        let Ok(answer) = tokio::time::timeout(limit, answer).await else {
            self.questions.borrow_mut().remove(&id);
            bail!(
                "the other machine did not answer in {} seconds; check its load and its mounts",
                limit.as_secs()
            );
        };
        answer?
    }

    pub fn mirror(self: &Rc<Self>, folder: &Path, session: &str) -> Result<()> {
        let relay = Rc::clone(self);
        let name = session.to_owned();
        let mirror = Mirror::open(folder, move |stream| {
            relay.admit(stream, name.clone(), None)
        })?;
        self.mirrors.borrow_mut().insert(session.to_owned(), mirror);
        Ok(())
    }

    /// Leads `stream` to the session's keeper, which is started first if there is a spec.
    pub fn admit(self: &Rc<Self>, stream: AsyncStream, session: String, spec: Option<Spec>) {
        let channel = self.new_id();
        let (outbox, queue) = mpsc::channel(MAX_BACKLOG);
        let peer = Peer::new(session, spec, outbox);
        self.join(channel, &peer);
        self.peers.borrow_mut().insert(channel, peer);
        self.wanted.notify_one();
        tokio::task::spawn_local(Rc::clone(self).serve_peer(channel, stream, queue));
    }

    pub fn retire(&self) {
        self.is_retiring.set(true);
        self.wanted.notify_one();
    }
}

/// For the link.
impl Relay {
    pub fn doors(&self) -> &Doors {
        &self.doors
    }

    pub fn on_link_up(&self, outbox: mpsc::UnboundedSender<ToServer>) {
        self.link.replace(Link::Up(outbox));
        for (id, question) in self.questions.borrow().iter() {
            self.send_question(*id, question);
        }
        for (channel, peer) in self.peers.borrow().iter() {
            self.join(*channel, peer);
        }
    }

    pub fn on_link_lost(&self) {
        self.link.replace(Link::Down);
        self.doors.on_link_lost();
        for peer in self.peers.borrow().values() {
            self.say_unreachable(peer);
        }
    }

    /// The link could not be made at all, and nobody should go on waiting for it.
    pub fn fail_questions(&self, error: impl Fn() -> anyhow::Error) {
        for question in self.questions.take().into_values() {
            let _ = question.asker.send(Err(error()));
        }
    }

    pub fn on_message(&self, message: FromServer) {
        match message {
            FromServer::Answer { id, answer } => {
                if let Some(question) = self.questions.borrow_mut().remove(&id) {
                    let _ = question
                        .asker
                        .send(answer.map_err(|reason| anyhow!(reason)));
                }
            }
            FromServer::Message { channel, message } => self.on_keeper(channel, message),
            FromServer::Output {
                session,
                after_gap,
                bytes,
            } => {
                if let Some(mirror) = self.mirrors.borrow_mut().get_mut(&session) {
                    mirror.append(after_gap, &bytes);
                }
            }
            FromServer::Ended { session, status } => self.on_ended(&session, *status),
            FromServer::Flow { tunnel, flow } => self.doors.on_flow(tunnel, flow),
            FromServer::Hello { .. } | FromServer::Refused { .. } | FromServer::Pong => {}
        }
    }

    pub fn is_retired(&self) -> bool {
        self.is_retiring.get() && self.peers.borrow().is_empty()
    }

    /// False when it never will be.
    pub async fn until_needed(&self) -> bool {
        while self.is_idle() && !self.is_retired() {
            self.wanted.notified().await;
        }
        !self.is_retired()
    }

    pub async fn until_asked(&self) {
        while self.questions.borrow().is_empty() {
            self.wanted.notified().await;
        }
    }
}

impl Relay {
    fn new_id(&self) -> u64 {
        self.next_id.replace(self.next_id.get() + 1)
    }

    fn is_idle(&self) -> bool {
        self.peers.borrow().is_empty() && self.questions.borrow().is_empty()
    }

    fn logged(&self, session: &str) -> LogPosition {
        let mirrors = self.mirrors.borrow();
        mirrors.get(session).map(Mirror::logged).unwrap_or_default()
    }

    /// Dropped while there is no link; what matters is sent again on the next.
    fn send(&self, message: ToServer) {
        if let Link::Up(outbox) = &*self.link.borrow() {
            let _ = outbox.send(message);
        }
    }

    fn send_question(&self, id: u64, question: &Question) {
        let query = question.query.clone();
        self.send(ToServer::Ask { id, query });
    }

    fn join(&self, channel: u64, peer: &Peer) {
        self.send(ToServer::Join {
            channel,
            session: peer.session().to_owned(),
            spec: peer.spec_to_start().cloned().map(Box::new),
            mirrored: self.logged(peer.session()).bytes,
        });
        for message in peer.requests_to_resume() {
            self.send(ToServer::Send { channel, message });
        }
    }

    async fn serve_peer(
        self: Rc<Self>,
        channel: u64,
        stream: AsyncStream,
        mut queue: mpsc::Receiver<Vec<u8>>,
    ) {
        let (mut reader, mut writer) = stream.into_split();
        let mut inbox = Inbox::default();
        let requests = async {
            while let Some(request) = inbox.read(&mut reader).await {
                match request {
                    ToKeeper::Abandon => self.abandon(channel),
                    request => self.on_request(channel, request),
                }
            }
        };
        let answers = async {
            while let Some(line) = queue.recv().await {
                let _ = writer.write_all(&line).await;
            }
        };
        tokio::select! {
            () = requests => {}
            () = answers => {}
        }

        self.peers.borrow_mut().remove(&channel);
        self.send(ToServer::Close { channel });
    }

    fn on_request(&self, channel: u64, message: ToKeeper) {
        let mut peers = self.peers.borrow_mut();
        let Some(peer) = peers.get_mut(&channel) else {
            return;
        };
        peer.on_request(message.clone());
        self.send(ToServer::Send { channel, message });
        if matches!(*self.link.borrow(), Link::Down) {
            self.say_unreachable(peer);
        }
    }

    fn abandon(&self, channel: u64) {
        let session = match self.peers.borrow().get(&channel) {
            Some(peer) => peer.session().to_owned(),
            None => return,
        };
        let lost = Status {
            state: State::Lost,
            logged: self.logged(&session),
            ..Status::default()
        };
        self.on_ended(&session, lost);
    }

    /// It answers for all that was sent, so that nothing waits on a keeper that can't be heard.
    fn say_unreachable(&self, peer: &Peer) {
        if let Some(mirror) = self.mirrors.borrow().get(peer.session()) {
            peer.pass_on(&FromKeeper::Status {
                version: VERSION,
                handled: peer.request_count(),
                status: Box::new(mirror.latest.clone().into_unreachable()),
            });
        }
    }

    fn on_keeper(&self, channel: u64, mut message: FromKeeper) {
        let mut peers = self.peers.borrow_mut();
        let Some(peer) = peers.get_mut(&channel) else {
            return;
        };
        if let FromKeeper::Status {
            handled, status, ..
        } = &mut message
        {
            peer.on_handled(*handled);
            if let Some(mirror) = self.mirrors.borrow_mut().get_mut(peer.session()) {
                self.doors.follow(peer.session(), status);
                mirror.latest = Status::clone(status);
            }
        }
        if !peer.pass_on(&message) {
            peers.remove(&channel);
        }
    }

    fn on_ended(&self, session: &str, mut status: Status) {
        let Some(mirror) = self.mirrors.borrow_mut().remove(session) else {
            return;
        };
        self.doors.on_ended(session, &mut status);
        mirror.close(&status);
        self.peers
            .borrow_mut()
            .retain(|_, peer| peer.session() != session);
        self.send(ToServer::Forget {
            session: session.to_owned(),
        });
    }
}
