//! The process behind one open conversation. It outlives its clients, and exits when it has no
//! client, no turn and no live session.

mod clients;
mod operations;
mod turns;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::agent::{self, Agent};
use crate::checkpoint::Checkpoints;
use crate::config::{self, Paths};
use crate::orchestrator::Orchestrator;
use crate::os::channel::Channel;
use crate::os::{self, lock, process, socket};
use crate::protocol::host::{FromHost, Live, LiveSession, Overview};
use crate::protocol::{CallId, ConversationId};
use crate::session::{Session, sweep};
use crate::store::{Journal, Store};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const KEPT_LOG_FILES: usize = 7;

struct Host {
    orchestrator: Rc<Orchestrator>,
    journal: Rc<Journal>,
    agent: Agent,
    checkpoints: Rc<Checkpoints>,
    overrides: RefCell<Vec<String>>,
    /// Overrides that are never stored.
    passing: RefCell<Vec<String>>,
    turn: RefCell<Option<CancellationToken>>,
    /// How many more turns a session's exit may start before the person speaks again.
    wake_ups_left: Cell<u8>,
    /// Connected clients, and operations that are under way.
    jobs: Cell<usize>,
    shown_sessions: RefCell<Vec<LiveSession>>,
    shown_overview: RefCell<Option<Overview>>,
    is_warm: Cell<bool>,
    clients: Cell<usize>,
    attended_clients: Cell<usize>,
    /// The calls that other agents are waiting on.
    lent: RefCell<HashMap<CallId, CancellationToken>>,
}

/// Its standard input is the connection of the client that started it.
pub fn main(conversation: ConversationId, paths: Paths) -> Result<()> {
    process::set_name(c"perch-host");
    let first_client = process::take_parent_socket()?;
    let Some(_alive) = lock::try_hold(&paths.host_lock(&conversation))? else {
        return Ok(());
    };
    start_logging(&paths);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut refusal = Channel::new(first_client.try_clone()?);
    let served = tokio::task::LocalSet::new().block_on(&runtime, async {
        match Host::open(&conversation, &paths) {
            Ok(host) => {
                drop(refusal);
                host.serve(first_client).await
            }
            Err(error) => Ok(refusal.send(&FromHost::Live(Live::Refused {
                reason: format!("{error:#}"),
            }))?),
        }
    });
    let _ = std::fs::remove_file(paths.host_socket(&conversation));
    runtime.shutdown_background();
    served.inspect_err(|error| tracing::error!("the host of {conversation} failed: {error:#}"))
}

fn start_logging(paths: &Paths) {
    let files = tracing_appender::rolling::Builder::new()
        .rotation(tracing_appender::rolling::Rotation::DAILY)
        .max_log_files(KEPT_LOG_FILES);
    let _ = os::create_private_dir(&paths.logs());
    if let Ok(files) = files
        .filename_prefix("perch")
        .filename_suffix("log")
        .build(paths.logs())
    {
        tracing_subscriber::fmt()
            .with_writer(files)
            .with_max_level(tracing::Level::INFO)
            .init();
    }
    // Half a host is worse than none: the next one adopts the sessions.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("the host panicked at {:?}", panic.location());
        process::exit_now(101);
    }));
}

impl Host {
    fn open(id: &ConversationId, paths: &Paths) -> Result<Rc<Self>> {
        let store = Store::open(&paths.database())?;
        let conversation = store.conversation(&id.0)?;
        let (workspace, config) = (
            &conversation.workspace,
            config::load(
                paths,
                Some(&conversation.workspace),
                &conversation.overrides,
            )?,
        );
        let checkpoints = Rc::<Checkpoints>::default();
        checkpoints.configure(paths, workspace, id, &config);
        let journal = Rc::new(Journal::open(store, conversation.id)?);
        agent::close_what_was_left_open(&journal);
        let orchestrator = Orchestrator::start(paths, workspace, config, Rc::clone(&journal))?;
        tracing::info!("opened {id}");
        Ok(Rc::new(Self {
            agent: Agent::new(Rc::clone(&orchestrator), Rc::clone(&checkpoints)),
            overrides: RefCell::new(conversation.overrides),
            passing: RefCell::default(),
            turn: RefCell::default(),
            wake_ups_left: Cell::new(0),
            jobs: Cell::new(0),
            shown_sessions: RefCell::default(),
            shown_overview: RefCell::default(),
            is_warm: Cell::new(false),
            clients: Cell::new(0),
            attended_clients: Cell::new(0),
            lent: RefCell::default(),
            orchestrator,
            journal,
            checkpoints,
        }))
    }

    async fn serve(self: Rc<Self>, first_client: UnixStream) -> Result<()> {
        let listener = socket::listen(
            &self
                .orchestrator
                .paths
                .host_socket(&self.journal.conversation),
        )
        .context("opening the conversation's socket")?;
        listener.set_nonblocking(true)?;
        first_client.set_nonblocking(true)?;
        let listener = tokio::net::UnixListener::from_std(listener)?;
        self.admit(tokio::net::UnixStream::from_std(first_client)?);
        let (mut sweeps, mut termination) = (
            tokio::time::interval(SWEEP_INTERVAL),
            signal(SignalKind::terminate())?,
        );
        loop {
            tokio::select! {
                accepted = listener.accept() => accepted.into_iter().filter(|(stream, _)| socket::peer_is_user(stream)).for_each(|(stream, _)| self.admit(stream)),
                () = self.orchestrator.changed.notified() => {}
                _ = sweeps.tick() => sweep::sweep(&self.journal.store, &self.orchestrator.paths).into_iter().for_each(|failure| self.journal.check("the ledger", Err(failure))),
                _ = termination.recv() => return Ok(()),
            }
            self.show_changes();
            self.wake_if_due();
            let is_closed = |session: &Rc<Session>| session.is_closed.get();
            if self.jobs.get() == 0
                && self.turn.borrow().is_none()
                && self.orchestrator.sessions.open().iter().all(is_closed)
            {
                break;
            }
        }
        if self.journal.records().is_empty() {
            self.journal
                .store
                .delete_conversation(&self.journal.conversation)?;
            std::fs::remove_file(
                self.orchestrator
                    .paths
                    .host_lock(&self.journal.conversation),
            )?;
        }
        Ok(())
    }

    /// Runs `job`, and keeps the host alive until it is done.
    fn spawn<F: Future<Output = ()> + 'static>(self: &Rc<Self>, job: impl FnOnce(Rc<Self>) -> F) {
        let (host, job) = (Rc::clone(self), job(Rc::clone(self)));
        self.jobs.set(self.jobs.get() + 1);
        tokio::task::spawn_local(async move {
            job.await;
            host.jobs.set(host.jobs.get() - 1);
            host.orchestrator.changed.notify_one();
        });
    }

    fn live_sessions(&self) -> Vec<LiveSession> {
        self.orchestrator
            .sessions
            .live()
            .iter()
            .map(|session| session.summary())
            .collect()
    }

    fn overview(&self) -> Overview {
        let (config, model) = (&self.orchestrator.settings().config, self.agent.model());
        Overview {
            conversation: self.journal.conversation.clone(),
            workspace: self.orchestrator.workspace.clone(),
            context_window: model.as_ref().map_or(0, |(_, window)| *window),
            model: model.map(|(name, _)| name),
            approval_policy: config.approval_policy,
            sandbox_mode: config.sandbox_mode,
        }
    }

    fn show_changes(&self) {
        let (sessions, overview) = (self.live_sessions(), self.overview());
        if self.shown_sessions.replace(sessions.clone()) != sessions {
            self.journal.live(Live::Sessions { sessions });
        }
        if self
            .shown_overview
            .replace(Some(overview.clone()))
            .is_some_and(|shown| shown != overview)
        {
            self.journal.live(Live::Overview(overview));
        }
    }
}
