//! A conversation's sessions. It holds no policy.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::update::Told;
use super::{Backend, Handle, sweep};
use crate::config::Paths;
use crate::os;
use crate::protocol::event::Event;
use crate::protocol::host::LiveSession;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::session::{Io, SessionInfo, Spec, State};
use crate::protocol::{AgentId, CallId, SessionId};
use crate::store::{Entry, Filter, Journal};

const MAX_LIVE_SESSIONS: usize = 64;

pub struct Manager {
    paths: Paths,
    journal: Rc<Journal>,
    /// Those that are running, or have something left to tell.
    open: RefCell<BTreeMap<SessionId, Rc<Session>>>,
}

/// Who started a session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    MainAgent,
    SubAgent(AgentId),
    Person,
}

pub struct Session {
    pub info: SessionInfo,
    pub handle: Handle,
    pub timeout_ms: Option<u64>,
    /// Held by the call that is using the session, which then is the one to report on it.
    pub in_use: Arc<Mutex<()>>,
    /// Whether the transcript has its end.
    pub is_closed: Cell<bool>,
    told: RefCell<Told>,
}

impl Origin {
    pub fn agent(self) -> Option<AgentId> {
        match self {
            Self::SubAgent(agent) => Some(agent),
            Self::MainAgent | Self::Person => None,
        }
    }
}

impl Session {
    fn new(info: SessionInfo, handle: Handle, told: Told) -> Self {
        Self {
            info,
            handle,
            timeout_ms: None,
            in_use: Arc::default(),
            is_closed: Cell::new(told.end),
            told: RefCell::new(told),
        }
    }

    pub fn with_told<T>(&self, act: impl FnOnce(&mut Told) -> T) -> T {
        act(&mut self.told.borrow_mut())
    }

    pub fn origin(&self) -> Origin {
        self.told.borrow().origin
    }

    pub fn stop_for_person(&self) {
        self.with_told(|told| told.stopped_by_person = true);
        self.handle.send(ToKeeper::Kill);
    }

    pub fn summary(&self) -> LiveSession {
        let status = self.handle.status();
        let info = SessionInfo {
            exit: status.exit,
            ..self.info.clone()
        };
        LiveSession {
            info,
            input: status.input,
            is_held: !status.holds.is_empty(),
            is_full_screen: status.screen().is_some(),
            is_unreachable: status.is_unreachable,
            ports: status.ports.clone(),
        }
    }
}

impl Manager {
    pub fn new(paths: &Paths, journal: Rc<Journal>) -> Self {
        Self {
            paths: paths.clone(),
            journal,
            open: RefCell::default(),
        }
    }

    /// Takes over what earlier hosts left.
    pub fn adopt_all(&self, backend: &dyn Backend) -> Result<Vec<Rc<Session>>> {
        for Entry { info, told } in self
            .journal
            .store
            .sessions(Filter::OpenIn(&self.journal.conversation))?
        {
            let told = told
                .and_then(|json| serde_json::from_str(&json).ok())
                .unwrap_or_default();
            let handle = backend.adopt(&self.paths.session(info.id));
            self.open
                .borrow_mut()
                .insert(info.id, Rc::new(Session::new(info, handle, told)));
        }
        Ok(self.open())
    }

    /// The session is in the ledger and in here before anything is awaited. The guard is its `in_use`.
    pub async fn start(
        &self,
        backend: &dyn Backend,
        mut spec: Spec,
        command: &str,
        origin: Origin,
        call_id: Option<CallId>,
    ) -> Result<(Rc<Session>, OwnedMutexGuard<()>)> {
        ensure!(
            self.live().len() < MAX_LIVE_SESSIONS,
            "{MAX_LIVE_SESSIONS} sessions are running, which is the limit; stop one that is no longer needed"
        );
        let store = &self.journal.store;
        let mut info = SessionInfo {
            id: SessionId(0),
            command: command.to_owned(),
            state: State::Running,
            tty: matches!(spec.io, Io::Pty(_)),
            conversation: self.journal.conversation.clone(),
            cwd: spec.cwd.clone(),
            sandboxed: spec.sandbox.is_some(),
            exit: None,
            started_ms: os::now_ms(),
        };
        let told = Told {
            origin,
            ..Told::default()
        };
        info.id = store
            .register_session(&info, &serde_json::to_string(&told)?)
            .context("can't write the ledger, so nothing was run")?;
        let (id, folder, timeout_ms) = (info.id, self.paths.session(info.id), spec.timeout_ms);
        spec.env.extend([
            ("PERCH_SESSION_ID".to_owned(), id.to_string()),
            (
                "PERCH_CONVERSATION".to_owned(),
                info.conversation.to_string(),
            ),
        ]);
        if spec.sandbox.is_none() {
            spec.env.insert(
                "PERCH_SANDBOX_MODE".to_owned(),
                "danger-full-access".to_owned(),
            );
        }
        // Left over from a database that was moved away.
        let _ = std::fs::remove_dir_all(&folder);
        let started = async {
            let session = Rc::new(Session {
                timeout_ms,
                ..Session::new(info, backend.execute(spec, &folder)?, told)
            });
            let in_use = Arc::clone(&session.in_use).lock_owned().await;
            self.open.borrow_mut().insert(id, Rc::clone(&session));
            session
                .handle
                .started()
                .await
                .map_err(|reason| anyhow!(reason))?;
            self.journal.record(
                origin.agent(),
                Event::SessionStarted {
                    session: session.info.clone(),
                    call_id,
                },
            );
            anyhow::Ok((session, in_use))
        };
        started.await.map_err(|error| {
            self.open.borrow_mut().remove(&id);
            self.journal.check("the ledger", store.forget_session(id));
            let _ = std::fs::remove_dir_all(&folder);
            error.context("could not start")
        })
    }

    pub fn open(&self) -> Vec<Rc<Session>> {
        self.open.borrow().values().cloned().collect()
    }

    pub fn live(&self) -> Vec<Rc<Session>> {
        self.open
            .borrow()
            .values()
            .filter(|session| !session.handle.status().has_ended())
            .cloned()
            .collect()
    }

    /// Any session of this conversation, one that ended long ago too.
    pub async fn get(&self, id: SessionId, backend: &dyn Backend) -> Option<Rc<Session>> {
        if let Some(session) = self.open.borrow().get(&id) {
            return Some(Rc::clone(session));
        }
        let info = self
            .journal
            .store
            .session(id)
            .ok()
            .filter(|info| info.conversation == self.journal.conversation)?;
        let handle = backend.adopt(&self.paths.session(id));
        let status = handle.ended().await;
        let receipts: Vec<u64> = status
            .receipts
            .iter()
            .map(|receipt| receipt.count)
            .collect();
        let (mark, person_inputs) = (super::Mark::end_of(&status), status.person_inputs);
        let told = Told {
            mark,
            exit: true,
            end: true,
            person_inputs,
            dropped_input: status.dropped_input,
            recorded: receipts.clone(),
            receipts,
            ..Told::default()
        };
        Some(Rc::new(Session::new(info, handle, told)))
    }

    /// Brings the ledger up to date, and lets go of a session that has nothing left to tell.
    pub fn save(&self, session: &Session) {
        let (id, store, status) = (
            session.info.id,
            &self.journal.store,
            session.handle.status(),
        );
        if status.has_ended() {
            self.journal.check(
                "the ledger",
                sweep::enter_end(store, &session.handle.folder, id, &status),
            );
        }
        let told = session.with_told(|told| serde_json::to_string(told).ok().filter(|_| !told.end));
        if told.is_none() {
            self.open.borrow_mut().remove(&id);
        }
        self.journal
            .check("the ledger", store.set_told(id, told.as_deref()));
    }
}
