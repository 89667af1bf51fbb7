//! The process behind one open conversation. It outlives its clients, and exits when it has no
//! client, no turn, no live session and nothing left to save.
//!
//! Each piece of its state has one owner: [`Clients`], [`Turns`], [`Settings`], [`Calls`],
//! [`Tally`] and [`Shown`]. The other files are the steps that join them.

mod apply;
mod blocking;
mod calls;
mod clients;
mod connection;
mod logging;
mod operations;
mod servers;
mod settings;
mod shown;
mod standing;
mod status;
mod tally;
mod turns;
mod undo;
mod work;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::agent::{Agent, Recovered};
use crate::config::Paths;
use crate::orchestrator::Orchestrator;
use crate::os::channel::Channel;
use crate::os::signal::Termination;
use crate::os::socket::{AsyncListener, Stream};
use crate::os::{bell, lock, process};
use crate::protocol::host::{Live, LiveSession, Overview, Role, ToClient};
use crate::protocol::{ConversationId, SessionId};
use crate::session::sweep::sweep_for_host;
use crate::store::{Journal, Store, StoredStanding};
use calls::Calls;
use clients::Clients;
use settings::Settings;
use shown::Shown;
use tally::Tally;
use turns::Turns;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Starting a thread is cheap, and keeping one costs an idle host memory.
const SPARE_THREAD_LIFE: Duration = Duration::from_secs(1);

struct Host {
    paths: Paths,
    journal: Rc<Journal>,
    orchestrator: Rc<Orchestrator>,
    agent: Agent,
    clients: Clients,
    turns: Turns,
    settings: Settings,
    calls: Calls,
    shown: Shown,
    tally: Rc<Tally>,
    stored_standing: StoredStanding,
    is_counting: Cell<bool>,
    /// Connections, turns and operations that are under way.
    jobs: Cell<usize>,
}

/// Its standard input is the connection of the client that started it.
pub fn main(conversation: ConversationId, paths: Paths) -> Result<()> {
    process::set_name(c"perch-host");
    process::leave_terminal()?;
    process::use_one_heap();
    let first_client = Stream::from_parent()?;
    let Some(_alive) = lock::try_hold(&paths.host_lock(&conversation))? else {
        return Ok(());
    };
    logging::start(&paths);

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_keep_alive(SPARE_THREAD_LIFE)
        .build()?;
    let served = tokio::task::LocalSet::new().block_on(&runtime, async {
        match Host::open(&conversation, &paths) {
            Ok(host) => host.serve(first_client).await,
            Err(error) => refuse(first_client, &error),
        }
    });

    let _ = std::fs::remove_file(paths.host_socket(&conversation));
    runtime.shutdown_background();
    served.inspect_err(|error| tracing::error!("the host of {conversation} failed: {error:#}"))
}

fn refuse(client: Stream, error: &anyhow::Error) -> Result<()> {
    let reason = format!("{error:#}");
    Ok(Channel::new(client).send(&ToClient::Live(Live::Refused { reason }))?)
}

impl Host {
    /// It may block, since nobody is being served yet.
    fn open(id: &ConversationId, paths: &Paths) -> Result<Rc<Self>> {
        let store = Store::open(&paths.database())?;
        let conversation = store.conversation(&id.0)?;
        let (settings, config) = Settings::open(paths, &conversation)?;

        let journal = Rc::new(Journal::open(store, conversation.id)?);
        let recovered = Recovered::from(&journal)?;
        let orchestrator =
            Orchestrator::start(paths, &conversation.workspace, config, Rc::clone(&journal))?;
        let agent = Agent::start(Rc::clone(&orchestrator), recovered);

        let stored_standing = StoredStanding::of(paths, id);
        let tally = Rc::new(Tally::resume(stored_standing.load()));
        tally.set_title(conversation.title);
        journal.follow(&tally);

        tracing::info!("opened {id}");
        Ok(Rc::new(Self {
            paths: paths.clone(),
            journal,
            orchestrator,
            agent,
            clients: Clients::default(),
            turns: Turns::default(),
            settings,
            calls: Calls::default(),
            shown: Shown::default(),
            tally,
            stored_standing,
            is_counting: Cell::new(false),
            jobs: Cell::new(0),
        }))
    }

    async fn serve(self: Rc<Self>, first_client: Stream) -> Result<()> {
        let socket = self.paths.host_socket(self.journal.conversation());
        let listener = AsyncListener::bind(&socket).context("opening the conversation's socket")?;
        let mut termination = Termination::catch()?;
        let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
        self.admit(first_client.into_async()?);
        self.spawn(async |host| {
            host.read_branch().await;
            bell::ring_all(&host.paths.run());
        });

        while self.is_needed() {
            tokio::select! {
                accepted = listener.accept() => {
                    if let Ok(stream) = accepted {
                        self.admit(stream);
                    }
                }
                () = self.orchestrator.changed().notified() => {}
                () = self.tally.changed.notified() => {}
                () = self.journal.backlog_saved() => {}
                _ = sweeps.tick() => self.spawn(Self::sweep),
                () = termination.requested() => break,
            }
            if !self.journal.is_behind() {
                self.orchestrator.sessions().save_refused_rows();
            }
            self.show_changes();
            self.wake_if_due();
            self.count_lines_if_due();
        }

        self.journal.save_backlog();
        self.forget_if_empty()
    }

    fn is_needed(&self) -> bool {
        let sessions = self.orchestrator.sessions().open();
        self.jobs.get() > 0
            || self.journal.has_fresh_backlog()
            || sessions.iter().any(|session| !session.is_closed())
    }

    /// A window that was opened and closed again leaves nothing behind.
    fn forget_if_empty(&self) -> Result<()> {
        // After a `kill`, a client may still be there to start another host.
        if self.journal.is_empty() && !self.is_needed() {
            let id = self.journal.conversation();
            self.journal.store().delete_conversation(id)?;
            std::fs::remove_file(self.paths.host_lock(id))?;
        }
        Ok(())
    }

    /// Runs `job`, and keeps the host alive until it is done.
    fn spawn<F: Future<Output = ()> + 'static>(self: &Rc<Self>, job: impl FnOnce(Rc<Self>) -> F) {
        let host = Rc::clone(self);
        let job = job(Rc::clone(self));
        self.jobs.update(|count| count + 1);
        tokio::task::spawn_local(async move {
            job.await;
            host.jobs.update(|count| count - 1);
            host.orchestrator.changed().notify_one();
        });
    }

    async fn sweep(self: Rc<Self>) {
        let conversation = self.journal.conversation().clone();
        for failure in sweep_for_host(self.paths.clone(), conversation).await {
            self.journal.check("the ledger", Err(failure));
        }
    }

    /// Call when a client comes or goes, and when work starts, ends or changes hands.
    fn update_attendance(&self) {
        let working_for = match self.turns.running_for() {
            Some(role) => role,
            None if self.calls.is_any_running() => Role::Script,
            None => Role::Person,
        };
        let sessions = self.orchestrator.sessions().live();
        let live: Vec<SessionId> = sessions.iter().map(|session| session.info().id).collect();

        let approvals = self.orchestrator.approvals();
        approvals.update_attendance(self.clients.people(), working_for, &live);
    }

    fn live_sessions(&self) -> Vec<LiveSession> {
        let sessions = self.orchestrator.sessions().live();
        sessions.iter().map(|session| session.summary()).collect()
    }

    fn overview(&self) -> Overview {
        let config = &self.orchestrator.settings().config;
        let (model, context_window) = self.agent.model().unzip();
        Overview {
            conversation: self.journal.conversation().clone(),
            workspace: self.orchestrator.workspace().to_owned(),
            model,
            approval_policy: config.approval_policy,
            sandbox_mode: config.sandbox_mode,
            context_window: context_window.unwrap_or(0),
            is_planning: config.plan,
            effort: config
                .reasoning_effort
                .clone()
                .filter(|effort| !effort.is_empty()),
        }
    }

    fn show_changes(&self) {
        for change in self.shown.update(self.live_sessions(), self.overview()) {
            self.journal.live(change);
        }
        self.show_standing();
    }
}
