//! A conversation's sessions, and their rows in the ledger. It holds no policy.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};

use super::notes::Notes;
use super::{Backend, Claim, Origin, Session, sweep};
use crate::config::Paths;
use crate::os;
use crate::policy::limits::Limits;
use crate::protocol::event::Event;
use crate::protocol::session::{Io, SessionInfo, Spec, State};
use crate::protocol::{AgentId, CallId, SessionId, text};
use crate::store::{Entry, Filter, Journal};

const MAX_LIVE_SESSIONS: usize = 64;

pub struct Manager {
    paths: Paths,
    journal: Rc<Journal>,
    /// Those that are running, or have something left to tell.
    open: RefCell<BTreeMap<SessionId, Rc<Session>>>,
    /// Those whose rows the store has refused.
    unsaved: RefCell<BTreeMap<SessionId, Rc<Session>>>,
}

pub struct NewSession<'a> {
    pub spec: Spec,
    /// As it was asked for, and is shown.
    pub command: &'a str,
    pub origin: Origin,
    pub call_id: Option<CallId>,
    pub limits: Limits,
}

impl Manager {
    pub fn new(paths: &Paths, journal: Rc<Journal>) -> Self {
        Self {
            paths: paths.clone(),
            journal,
            open: RefCell::default(),
            unsaved: RefCell::default(),
        }
    }

    /// Takes over what earlier hosts left. `assumed` is for sessions whose limits were not recorded.
    pub fn adopt_all(&self, backend: &dyn Backend, assumed: &Limits) -> Result<Vec<Rc<Session>>> {
        let filter = Filter::OpenIn(self.journal.conversation());
        for Entry { info, notes } in self.journal.store().sessions(filter)? {
            let notes = notes.and_then(|json| serde_json::from_str(&json).ok());
            let handle = backend.adopt(&self.paths.session(info.id));
            let session = self.insert(Session::new(info, handle, notes.unwrap_or_default(), None));

            if session.bounds().assume_if_unknown(assumed) {
                self.save(&session, []);
            }
        }
        Ok(self.open())
    }

    /// The session is in the ledger and in here before anything is awaited. When `patience` ends
    /// with no word from the keeper, the session is taken to be running.
    pub async fn start(
        &self,
        backend: &dyn Backend,
        new: NewSession<'_>,
        patience: impl Future<Output = ()>,
    ) -> Result<(Rc<Session>, Claim)> {
        ensure!(
            self.live().len() < MAX_LIVE_SESSIONS,
            "{MAX_LIVE_SESSIONS} sessions are running, which is the limit; \
             stop one that is no longer needed"
        );
        let notes = Notes::of_new(new.origin, new.limits);
        let info = self.register(&new.spec, new.command, &notes)?;
        let id = info.id;

        let launched = self.launch(backend, new.spec, info, notes, patience).await;
        let (session, claim) = launched
            .inspect_err(|_| self.forget(id))
            .context("could not start")?;

        let event = Event::SessionStarted {
            session: session.info().clone(),
            call_id: new.call_id,
        };
        self.journal.record(new.origin.agent(), event);
        Ok((session, claim))
    }

    fn register(&self, spec: &Spec, command: &str, notes: &Notes) -> Result<SessionInfo> {
        let mut info = SessionInfo {
            id: SessionId(0),
            command: command.to_owned(),
            state: State::Running,
            tty: matches!(spec.io, Io::Pty(_)),
            conversation: self.journal.conversation().clone(),
            cwd: spec.cwd.clone(),
            sandboxed: spec.sandbox.is_some(),
            exit: None,
            started_ms: os::now_ms(),
        };
        let notes = serde_json::to_string(notes)?;
        let id = self.journal.store().register_session(&info, &notes);
        info.id = id.context("can't write the ledger, so nothing was run")?;
        Ok(info)
    }

    async fn launch(
        &self,
        backend: &dyn Backend,
        mut spec: Spec,
        info: SessionInfo,
        notes: Notes,
        patience: impl Future<Output = ()>,
    ) -> Result<(Rc<Session>, Claim)> {
        let folder = self.paths.session(info.id);
        // Left over from a database that was moved away.
        let _ = std::fs::remove_dir_all(&folder);

        identify(&mut spec, &info);
        let timeout_ms = spec.timeout_ms;
        let handle = backend.execute(spec, &folder)?;
        let session = Session::new(info, handle, notes, timeout_ms);
        let claim = session.claim().await;
        let session = self.insert(session);

        tokio::select! {
            started = session.handle().started() => started.map_err(|reason| anyhow!(reason))?,
            () = patience => {}
        }
        Ok((session, claim))
    }

    fn insert(&self, session: Session) -> Rc<Session> {
        let session = Rc::new(session);
        self.open
            .borrow_mut()
            .insert(session.info().id, Rc::clone(&session));
        session
    }

    /// For a command that could not be started.
    fn forget(&self, id: SessionId) {
        self.open.borrow_mut().remove(&id);
        self.journal
            .check("the ledger", self.journal.store().forget_session(id));
        let _ = std::fs::remove_dir_all(self.paths.session(id));
    }

    pub fn open(&self) -> Vec<Rc<Session>> {
        self.open.borrow().values().cloned().collect()
    }

    pub fn live(&self) -> Vec<Rc<Session>> {
        let mut sessions = self.open();
        sessions.retain(|session| !session.handle().status().has_ended());
        sessions
    }

    /// Any session of this conversation, one that ended long ago too.
    pub async fn get(&self, id: SessionId, backend: &dyn Backend) -> Option<Rc<Session>> {
        if let Some(session) = self.open.borrow().get(&id) {
            return Some(Rc::clone(session));
        }
        let info = self.journal.store().session(id).ok()?;
        if info.conversation != *self.journal.conversation() {
            return None;
        }

        let handle = backend.adopt(&self.paths.session(id));
        let notes = Notes::of_finished(&*handle.ended_or_unreachable().await.ok()?);
        Some(Rc::new(Session::new(info, handle, notes, None)))
    }

    /// Whether a command that an agent started has ended by itself, unseen.
    pub fn has_unseen_exit(&self) -> bool {
        self.open().iter().any(|session| session.has_unseen_exit())
    }

    /// The running sessions, for the model.
    pub fn describe(&self) -> String {
        let sessions = self.live();
        if sessions.is_empty() {
            return "No sessions are running.".to_owned();
        }
        let mut list = "Running sessions:".to_owned();
        for session in sessions {
            let info = session.info();
            let kind = if info.tty { "tty" } else { "pipes" };
            let summary = session.summary();
            let command = text::one_line(&info.command, 200);
            list += &format!(
                "\nSession {} ({kind}, {}): {command}",
                info.id,
                summary.doing()
            );
        }
        list
    }

    /// Records a session's events and writes its row in one transaction, so that a crash can neither
    /// repeat nor skip one. Lets go of a session that has nothing left to tell.
    pub fn save(
        &self,
        session: &Session,
        events: impl IntoIterator<Item = (Option<AgentId>, Event)>,
    ) {
        self.journal.together(|| {
            for (agent, event) in events {
                self.journal.record(agent, event);
            }
            self.journal.check("the ledger", self.write_row(session));
        });

        let id = session.info().id;
        let mut open = self.open.borrow_mut();
        if let Some(session) = open.get(&id).filter(|_| self.journal.is_behind()) {
            self.unsaved.borrow_mut().insert(id, Rc::clone(session));
        }
        if session.heard().has_end() {
            open.remove(&id);
        }
    }

    /// Call when the store takes writes again.
    pub fn save_refused_rows(&self) {
        for session in self.unsaved.take().values() {
            self.journal.check("the ledger", self.write_row(session));
        }
    }

    fn write_row(&self, session: &Session) -> Result<()> {
        let store = self.journal.store();
        let id = session.info().id;
        let status = session.handle().status();
        if status.has_ended() {
            sweep::enter_end(store, &session.handle().folder, id, &status)?;
        }

        if session.heard().has_end() {
            return store.set_notes(id, None);
        }
        store.set_notes(id, Some(&serde_json::to_string(session.notes())?))
    }
}

/// Lets a command, and the record of its changes, know where it runs.
fn identify(spec: &mut Spec, info: &SessionInfo) {
    if let Some(recording) = &mut spec.recording {
        recording.author.session = Some(info.id);
    }
    let mut set = |name: &str, value: String| spec.env.insert(name.to_owned(), value);
    set("PERCH_SESSION_ID", info.id.to_string());
    set("PERCH_CONVERSATION", info.conversation.to_string());
    if !info.sandboxed {
        set("PERCH_SANDBOX_MODE", "danger-full-access".to_owned());
    }
}
