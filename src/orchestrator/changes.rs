//! Seeing to it that every change to a file has an author: by the witness, or else by a checkpoint.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::settings::CurrentSettings;
use super::{Call, Settings};
use crate::protocol::ConversationId;
use crate::protocol::changes::{Actor, Author, Done, Job, Recording, Stage, Turn};
use crate::protocol::keeper::ToKeeper;
use crate::protocol::session::Spec;
use crate::session::{Backend, Manager, Origin, Session};

/// Longer than the machine itself waits for a checkpoint.
const CALL_PATIENCE: Duration = Duration::from_secs(15);
/// The longest that the end of a turn is kept waiting.
const TURN_PATIENCE: Duration = Duration::from_millis(250);

pub struct Changes {
    conversation: ConversationId,
    settings: Rc<CurrentSettings>,
    sessions: Rc<Manager>,
    turn: Cell<Turn>,
    span: RefCell<Option<Span>>,
    /// A checkpoint's stages reach the machine in their order.
    queue: Rc<Mutex<()>>,
}

/// What one checkpoint covers: the turn where there is no witness at all, and otherwise a call.
struct Span {
    /// Its back end holds the checkpoint, whatever the settings become.
    settings: Rc<Settings>,
    commands: Vec<String>,
    sessions: Vec<Rc<Session>>,
    calls: Rc<()>,
}

/// Keeps the checkpoint open while a call is at work.
#[must_use]
pub struct Covered(Option<Rc<()>>);

/// For a caller that has no conversation.
pub async fn ask(backend: &dyn Backend, job: Job) -> Result<Done> {
    ensure_machine_knows(backend.info().await?.knows_changes)?;
    backend.changes(job).await
}

pub(super) fn ensure_machine_knows(knows: bool) -> Result<()> {
    ensure!(
        knows,
        "the perch on that machine is too old for this; install this release there"
    );
    Ok(())
}

impl Changes {
    pub(super) fn new(
        conversation: &ConversationId,
        settings: &Rc<CurrentSettings>,
        sessions: &Rc<Manager>,
    ) -> Rc<Self> {
        Rc::new(Self {
            conversation: conversation.clone(),
            settings: Rc::clone(settings),
            sessions: Rc::clone(sessions),
            turn: Cell::new(0),
            span: RefCell::default(),
            queue: Rc::default(),
        })
    }

    /// Call before each step. A session from an earlier turn then changes files under this one.
    pub fn follow_turn(&self, turn: Turn) {
        self.turn.set(turn);
        for session in self.sessions.live() {
            let handle = session.handle();
            if handle.status().changes.turn.is_some_and(|own| own != turn) {
                handle.send(ToKeeper::Turn { turn });
            }
        }
    }

    /// Call just before `spec` is run.
    pub(super) async fn cover_command(
        &self,
        settings: &Settings,
        spec: &mut Spec,
        command: &str,
        call: &Call,
    ) -> Covered {
        let actor = match call.origin {
            Origin::Person => Actor::Person,
            Origin::MainAgent | Origin::SubAgent(_) => Actor::Agent,
        };
        spec.recording = settings.config.undo_limit().map(|limit| Recording {
            author: Author {
                command: Some(command.to_owned()),
                actor,
                ..self.author()
            },
            limit,
        });
        if actor == Actor::Person || spec.sandbox.is_some() && !lacks_witness(settings) {
            return Covered(None);
        }
        self.cover(command, call).await
    }

    /// Call just before the agent types in a session.
    pub(super) async fn cover_input(&self, session: &Rc<Session>, call: &Call) {
        if session.handle().status().changes.turn.is_none() {
            let covered = self.cover(&session.info().command, call).await;
            self.add_session(&covered, session);
        }
    }

    /// Call just before anything that no witness sees.
    pub async fn cover(&self, command: &str, call: &Call) -> Covered {
        let Some(settings) = self.open_span() else {
            return Covered(None);
        };
        let covered = Covered(self.span.borrow_mut().as_mut().map(|span| {
            span.commands.push(command.to_owned());
            Rc::clone(&span.calls)
        }));
        self.send(settings, Stage::BeforeChange(self.author()));
        let reached = timeout(CALL_PATIENCE, self.wait_until_idle());
        call.cancel.run_until_cancelled(reached).await;
        covered
    }

    /// The checkpoint stays open while the session runs, up to the end of the turn.
    pub(super) fn add_session(&self, covered: &Covered, session: &Rc<Session>) {
        if let (Covered(Some(_)), Some(span)) = (covered, &mut *self.span.borrow_mut()) {
            span.sessions.push(Rc::clone(session));
        }
    }

    /// Makes the first copy, which is the slow one, ahead of the first turn.
    pub fn warm_up(&self) {
        let settings = self.settings.get();
        if lacks_witness(&settings) && settings.config.undo_limit().is_some() {
            self.send(settings, Stage::WarmUp);
        }
    }

    /// With no witness, the checkpoint is made while the model thinks.
    pub fn begin_turn(&self) {
        if lacks_witness(&self.settings.get())
            && let Some(settings) = self.open_span()
        {
            self.send(settings, Stage::Begin);
        }
    }

    pub async fn end_call(&self, call: &Call) {
        let is_over = |span: &mut Span| {
            let has_ended = |session: &Rc<Session>| session.handle().status().has_ended();
            !lacks_witness(&span.settings)
                && Rc::strong_count(&span.calls) == 1
                && span.sessions.iter().all(has_ended)
        };
        let span = self.span.borrow_mut().take_if(is_over);
        let closed = self.close(span, CALL_PATIENCE);
        call.cancel.run_until_cancelled(closed).await;
    }

    pub async fn end_turn(&self) {
        self.close(self.span.take(), TURN_PATIENCE).await;
    }

    /// Waits for the checkpoints that were asked for so far.
    pub async fn wait_until_idle(&self) {
        // Lets a stage that has just been sent take its place in the queue.
        tokio::task::yield_now().await;
        let _ = self.queue.lock().await;
    }

    pub async fn ask(&self, job: Job) -> Result<Done> {
        let settings = self.settings.get();
        limit(&settings.config)?;
        ensure_machine_knows(settings.machine_info().await?.knows_changes)?;
        self.wait_until_idle().await;
        settings.backend().changes(job).await
    }

    pub async fn list_files(&self) -> Result<Vec<String>> {
        let settings = self.settings.get();
        ensure_machine_knows(settings.machine_info().await?.knows_changes)?;
        settings.backend().files().await
    }

    fn author(&self) -> Author {
        Author {
            conversation: Some(self.conversation.clone()),
            turn: Some(self.turn.get()),
            ..Author::default()
        }
    }

    /// `None` if no copies are to be kept.
    fn open_span(&self) -> Option<Rc<Settings>> {
        let settings = self.settings.get();
        settings.config.undo_limit()?;
        let mut span = self.span.borrow_mut();
        let span = span.get_or_insert_with(|| Span {
            settings,
            commands: Vec::new(),
            sessions: Vec::new(),
            calls: Rc::default(),
        });
        Some(Rc::clone(&span.settings))
    }

    async fn close(&self, span: Option<Span>, patience: Duration) {
        let Some(mut span) = span else { return };
        let mut author = self.author();
        span.commands.dedup();
        span.sessions.dedup_by_key(|session| session.info().id);
        if let ([command], [] | [_]) = (&span.commands[..], &span.sessions[..]) {
            author.command = Some(command.clone());
            author.session = span.sessions.first().map(|session| session.info().id);
        }
        self.send(span.settings, Stage::End(author));
        if !span.commands.is_empty() {
            let _ = timeout(patience, self.wait_until_idle()).await;
        }
    }

    /// What goes wrong with a checkpoint is noted in the record, where an undo finds it.
    fn send(&self, settings: Rc<Settings>, stage: Stage) {
        let queue = Rc::clone(&self.queue);
        tokio::task::spawn_local(async move {
            let _place_in_queue = queue.lock().await;
            let info = settings.machine_info().await;
            if info.is_ok_and(|info| info.knows_changes) {
                let _ = settings.backend().changes(Job::Checkpoint(stage)).await;
            }
        });
    }
}

/// `undo_limit`, for work that needs the record.
pub fn limit(config: &crate::config::Config) -> Result<u64> {
    config.undo_limit().context(
        "no copies of files are kept, since the settings have checkpoints = false or undo_limit = 0",
    )
}

/// False while that is not known yet.
fn lacks_witness(settings: &Settings) -> bool {
    let ready = settings.machine().latest_sandbox();
    !settings.wants_sandbox() || ready.is_some_and(|ready| !ready.abilities.witness)
}
