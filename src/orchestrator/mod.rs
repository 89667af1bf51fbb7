//! The one path that every command takes: approve, choose the sandbox, run, judge a denial, retry.

pub mod cards;
mod command;
mod desk;
mod helper;
mod input;
mod permissions;
mod retry;
mod supervise;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use command::{Command, Escalation};
pub use desk::{Desk, Reviewer};
pub use input::Interaction;

use crate::config::{ApprovalPolicy, BackendKind, Config, Paths};
use crate::protocol::approval::{Decider, Permission};
use crate::protocol::event::{Level, Live};
use crate::protocol::sandbox::{OnDenial, Profile};
use crate::protocol::{CallId, text};
use crate::sandbox::profile;
use crate::sandbox::warden::link::Unavailable;
use crate::session::{Backend, Local, Manager, Origin, Persistent, Resolver};
use crate::store::Journal;

pub struct Orchestrator {
    pub journal: Rc<Journal>,
    pub sessions: Manager,
    pub desk: Desk,
    pub paths: Paths,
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

pub struct Settings {
    pub config: Config,
    /// `None` when the settings ask for no sandbox.
    pub profile: Option<Profile>,
    pub resolver: Rc<Resolver>,
    backend: Rc<dyn Backend>,
}

/// On whose behalf something is done.
#[derive(Clone)]
pub struct Call {
    /// `None` for the person.
    pub id: Option<CallId>,
    pub origin: Origin,
    pub cancel: CancellationToken,
}

impl Settings {
    /// Keeps the running sandbox and the shell's state from `earlier`, where they still apply.
    fn new(
        config: Config,
        paths: &Paths,
        workspace: &Path,
        journal: &Journal,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let profile = profile::from_settings(&config, paths, workspace)?;
        let machine = |config: &Config| {
            (
                config.backend,
                config.sandbox_mode,
                config.sandbox.confinement,
                config.sandbox.witness,
                config.shell.clone(),
            )
        };
        if let Some(earlier) = earlier.filter(|earlier| machine(&earlier.config) == machine(&config)) {
            return Ok(Self {
                config,
                profile,
                resolver: Rc::clone(&earlier.resolver),
                backend: Rc::clone(&earlier.backend),
            });
        }
        let local = Local::new(paths, &journal.conversation.0, &config.sandbox);
        let backend: Rc<dyn Backend> = match config.backend {
            BackendKind::Local => Rc::new(local),
            BackendKind::LocalPersistent => Rc::new(Persistent::new(local, profile.is_some())),
        };
        Ok(Self { resolver: Rc::new(Resolver::new(paths, workspace, &config)), config, profile, backend })
    }

    /// Whether a command can ever be let out of a sandbox.
    pub fn can_escalate(&self) -> bool {
        let has_exit = self.profile.as_ref().is_some_and(|profile| !profile.has_deny_read());
        has_exit && self.config.approval_policy != ApprovalPolicy::Never && self.backend.runs_unsandboxed()
    }
}

impl Orchestrator {
    /// Also adopts the sessions that earlier hosts left.
    pub fn start(paths: &Paths, workspace: &Path, config: Config, journal: Rc<Journal>) -> Result<Rc<Self>> {
        let settings = Rc::new(Settings::new(config, paths, workspace, &journal, None)?);
        let this = Rc::new(Self {
            sessions: Manager::new(paths, Rc::clone(&journal)),
            desk: Desk::new(Rc::clone(&journal)),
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
        for session in this.sessions.adopt_all(&*settings.backend)? {
            this.supervise(session);
        }
        Ok(this)
    }

    pub fn settings(&self) -> Rc<Settings> {
        Rc::clone(&self.settings.borrow())
    }

    pub fn configure(&self, config: Config) -> Result<()> {
        let settings =
            Settings::new(config, &self.paths, &self.workspace, &self.journal, Some(&self.settings()))?;
        self.settings.replace(Rc::new(settings));
        Ok(())
    }

    /// Gets the shell and the sandbox ready ahead of the first command, and says what can't be enforced.
    pub async fn warm_up(&self) {
        let settings = self.settings();
        if let Some(profile) = &settings.profile
            && let Err(error) = self.ready_sandbox(&settings, profile)
        {
            self.say_once(Level::Warning, text::capitalized(&format!("{error:#}.")));
        }
        settings.resolver.warm_up(&self.journal).await;
    }

    fn ready_sandbox(&self, settings: &Settings, profile: &Profile) -> Result<()> {
        let abilities = settings.backend.sandbox()?;
        abilities.lacks.into_iter().for_each(|lack| self.say_once(Level::Warning, lack));
        profile::check(profile, abilities.confinement)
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
        settings.config.approval_policy != ApprovalPolicy::Never && self.desk.is_staffed()
    }

    /// The profile as it stands now, with the grants that were remembered.
    fn current_profile(&self, settings: &Settings) -> Option<Profile> {
        let mut profile = profile::for_command(settings.profile.as_ref()?, &self.workspace, &self.grants());
        if !self.can_ask(settings) {
            profile.on_denial = OnDenial::Refuse;
        }
        Some(profile)
    }

    /// The sandbox for the next command. `None` only by the settings, or by the person's explicit choice.
    async fn choose_sandbox(&self, settings: &Settings, call: &Call) -> Result<Option<Profile>> {
        let Some(profile) = self.current_profile(settings) else { return Ok(None) };
        let unavailable = match self.ready_sandbox(settings, &profile) {
            Ok(()) => return Ok(Some(profile)),
            Err(error) => error.downcast::<Unavailable>()?,
        };
        ensure!(!profile.has_deny_read(), "{unavailable}, and deny_read needs one; nothing was run");
        let _alone = self.choosing.lock().await;
        if self.permissions().contains(&Permission::NoSandbox) {
            return Ok(None);
        }
        if settings.config.approval_policy != ApprovalPolicy::Never && !self.no_sandbox_was_refused.get() {
            let verdict = self.desk.ask_person(cards::no_sandbox(&unavailable, &self.workspace), call).await;
            self.remember(&verdict, [Permission::NoSandbox]);
            if verdict.answer.allows() {
                return Ok(None);
            }
            self.no_sandbox_was_refused.set(verdict.by == Decider::Person);
        }
        bail!(
            "{unavailable}. Nothing was run. To run commands unconfined, start perch with -c sandbox_mode=danger-full-access"
        )
    }
}
