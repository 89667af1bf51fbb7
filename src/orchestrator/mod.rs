//! The one path that every command takes: approve, choose the sandbox, run, judge a denial, retry.

mod approvals;
mod briefing;
pub mod cards;
mod command;
mod helper;
mod input;
mod parts;
mod permissions;
mod retry;
mod settings;
mod supervise;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use approvals::{Approvals, Reviewer};
pub use command::{Command, Escalation};
pub use input::Interaction;
pub use settings::Settings;

use crate::config::{ApprovalPolicy, Config, Paths};
use crate::protocol::approval::{Decider, Permission};
use crate::protocol::event::Level;
use crate::protocol::host::Live;
use crate::protocol::machine::{Query, Readiness};
use crate::protocol::receipt::Grant;
use crate::protocol::sandbox::{OnDenial, Profile};
use crate::protocol::{CallId, text};
use crate::sandbox::warden::link::Unavailable;
use crate::session::{Manager, Origin, Resolver};
use crate::store::Journal;

pub struct Orchestrator {
    pub journal: Rc<Journal>,
    pub sessions: Manager,
    pub approvals: Approvals,
    pub paths: Paths,
    /// As it is stored, which for another environment starts with its name.
    pub workspace: PathBuf,
    /// Signals that a session has changed.
    pub changed: Notify,
    settings: RefCell<Rc<Settings>>,
    permissions_changed: Notify,
    /// Keeps parallel commands from each asking whether to go on with no sandbox.
    choosing: tokio::sync::Mutex<()>,
    no_sandbox_was_refused: Cell<bool>,
    said: RefCell<Vec<String>>,
}

/// On whose behalf something is done.
#[derive(Clone)]
pub struct Call {
    /// `None` for the person.
    pub id: Option<CallId>,
    pub origin: Origin,
    pub cancel: CancellationToken,
}

impl Call {
    /// Only for preparations, which can be dropped at any point.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel
            .run_until_cancelled(work)
            .await
            .context("the turn was interrupted; nothing was done")?
    }
}

impl Orchestrator {
    /// Also adopts the sessions that earlier hosts left.
    pub fn start(
        paths: &Paths,
        workspace: &Path,
        config: Config,
        journal: Rc<Journal>,
    ) -> Result<Rc<Self>> {
        let settings = Rc::new(Settings::new(
            config,
            paths,
            workspace,
            &journal.conversation,
            None,
        )?);
        let this = Rc::new(Self {
            sessions: Manager::new(paths, Rc::clone(&journal)),
            approvals: Approvals::new(Rc::clone(&journal)),
            paths: paths.clone(),
            workspace: workspace.to_owned(),
            changed: Notify::new(),
            settings: RefCell::new(Rc::clone(&settings)),
            permissions_changed: Notify::new(),
            choosing: Default::default(),
            no_sandbox_was_refused: Cell::new(false),
            said: RefCell::default(),
            journal,
        });
        for session in this.sessions.adopt_all(settings.backend())? {
            this.supervise(session);
        }
        Ok(this)
    }

    pub fn settings(&self) -> Rc<Settings> {
        Rc::clone(&self.settings.borrow())
    }

    pub fn configure(&self, config: Config) -> Result<()> {
        let settings = Settings::new(
            config,
            &self.paths,
            &self.workspace,
            &self.journal.conversation,
            Some(&self.settings()),
        )?;
        self.settings.replace(Rc::new(settings));
        Ok(())
    }

    /// Gets the shell and the sandbox ready ahead of the first command, and says what can't be enforced.
    pub async fn warm_up(&self) {
        let settings = self.settings();
        let problem = match self.ready_sandbox(&settings, &[]).await {
            Ok(Readiness::Unavailable(reason)) => Some(Unavailable(reason).into()),
            readiness => readiness.err(),
        };
        problem.into_iter().for_each(|error| {
            self.say_once(Level::Warning, text::capitalized(&format!("{error:#}.")))
        });
        let _ = self.resolver(&settings).await;
    }

    /// Reads the login shell, the first time.
    async fn resolver<'a>(&self, settings: &'a Settings) -> Result<Resolver<'a>> {
        let machine_info = settings.machine_info().await?;
        let read = async || {
            let warn = |error: &anyhow::Error| {
                self.journal.notice(
                    Level::Warning,
                    format!(
                        "Commands run without your {} set-up: {error:#}.",
                        machine_info.shell
                    ),
                )
            };
            settings
                .backend()
                .ask(Query::LoginShell)
                .await
                .inspect_err(warn)
                .unwrap_or_default()
        };
        Ok(Resolver {
            machine_info,
            login: settings.machine.login.get_or_init(read).await.as_ref(),
            config: &settings.config,
        })
    }

    /// With the grants that are remembered, and `more`.
    async fn ready_sandbox(&self, settings: &Settings, more: &[Grant]) -> Result<Readiness> {
        let mut readiness = settings
            .backend()
            .ask(Query::Sandbox {
                grants: [&self.grants(), more].concat(),
            })
            .await?;
        if let Readiness::Ready(ready) = &mut readiness {
            ready
                .abilities
                .lacks
                .iter()
                .for_each(|lack| self.say_once(Level::Warning, lack.clone()));
            if !self.can_ask(settings) {
                ready.profile.on_denial = OnDenial::Refuse;
            }
            settings.machine.ready.replace(Some(ready.clone()));
        }
        Ok(readiness)
    }

    pub fn say_once(&self, level: Level, text: String) {
        if !self.said.borrow().contains(&text) {
            self.said.borrow_mut().push(text.clone());
            self.journal.live(Live::Reply { level, text });
        }
    }

    /// What has been said of this machine's limits, for a client that comes later.
    pub fn limits(&self) -> Vec<String> {
        self.said.borrow().clone()
    }

    fn can_ask(&self, settings: &Settings) -> bool {
        settings.config.approval_policy != ApprovalPolicy::Never && self.approvals.is_staffed()
    }

    /// The sandbox for the next command. `None` only by the settings, or by the person's explicit choice.
    async fn choose_sandbox(&self, settings: &Settings, call: &Call) -> Result<Option<Profile>> {
        let unavailable = match call
            .unless_interrupted(self.ready_sandbox(settings, &[]))
            .await?
        {
            Readiness::Ready(ready) => return Ok(Some(ready.profile)),
            Readiness::NotWanted if !settings.wants_sandbox() => return Ok(None),
            Readiness::NotWanted => {
                bail!("the machine did not set up the sandbox; nothing was run")
            }
            Readiness::Unavailable(reason) => Unavailable(reason),
        };
        ensure!(
            settings.config.sandbox.deny_read.is_empty(),
            "{unavailable}, and deny_read needs one; nothing was run"
        );
        let _alone = self.choosing.lock().await;
        if self.permissions().contains(&Permission::NoSandbox) {
            return Ok(None);
        }
        if settings.config.approval_policy != ApprovalPolicy::Never
            && !self.no_sandbox_was_refused.get()
        {
            let verdict = self
                .approvals
                .ask_person(cards::no_sandbox(&unavailable, &self.workspace), call)
                .await;
            self.remember(&verdict, [Permission::NoSandbox]);
            if verdict.answer.allows() {
                return Ok(None);
            }
            self.no_sandbox_was_refused
                .set(verdict.by == Decider::Person);
        }
        bail!(
            "{unavailable}. Nothing was run. To run commands unconfined, start perch with -c sandbox_mode=danger-full-access"
        )
    }
}
