//! The settings as they apply to one conversation.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tokio::sync::OnceCell;

use super::machine::{Generation, Machine, Place};
use crate::config::{ApprovalPolicy, BackendKind, Config, Paths, SandboxMode};
use crate::policy::dialect::Dialect;
use crate::policy::limits::Limits;
use crate::policy::planning;
use crate::protocol::ConversationId;
use crate::protocol::Workspace;
use crate::protocol::event::Level;
use crate::protocol::guidance::{Guidance, Wanted};
use crate::protocol::machine::{Found, MachineInfo};
use crate::protocol::receipt::Grant;
use crate::session::{Backend, Resolver, Session};
use crate::store::Journal;

/// The settings in force.
pub struct CurrentSettings {
    place: Place,
    current: RefCell<Rc<Settings>>,
    /// Plan mode keeps its commands apart only while it lasts, so this is the one outside it.
    generation: Cell<Generation>,
}

/// The settings at one moment. A piece of work takes them once, and keeps them to its end.
pub struct Settings {
    pub config: Config,
    machine: Rc<Machine>,
    machine_info: OnceCell<MachineInfo>,
}

impl CurrentSettings {
    pub fn new(
        config: Config,
        paths: &Paths,
        workspace: &Workspace,
        conversation: &ConversationId,
    ) -> Result<Rc<Self>> {
        let place = Place {
            paths: paths.clone(),
            workspace: workspace.clone(),
            conversation: conversation.clone(),
        };
        let first = Settings::new(
            planning::enforced(config),
            &place,
            Generation::default(),
            None,
        )?;
        Ok(Rc::new(Self {
            place,
            current: RefCell::new(first),
            generation: Cell::default(),
        }))
    }

    pub fn get(&self) -> Rc<Settings> {
        Rc::clone(&self.current.borrow())
    }

    /// A server that one of the `live` sessions runs, such as tmux or a build daemon, would do for a
    /// new command what the new sandbox forbids it. So new commands are kept out of its reach.
    pub fn replace(&self, config: Config, live: &[Rc<Session>]) -> Result<()> {
        let unplanned = Config {
            plan: false,
            ..config.clone()
        };
        let lasting = generation_after(live, &unplanned).max(self.generation.get());
        let config = planning::enforced(config);
        let generation = generation_after(live, &config).max(lasting);

        let settings = Settings::new(config, &self.place, generation, Some(&self.get()))?;
        self.current.replace(settings);
        self.generation.set(lasting);
        Ok(())
    }

    /// The person can tighten the sandbox while work waits, as on a card.
    pub fn is_tighter_than(&self, earlier: &Settings) -> bool {
        earlier.limits().excess_over(&self.get().limits()).is_some()
    }
}

fn generation_after(live: &[Rc<Session>], config: &Config) -> Generation {
    let limits = Limits::of(config);
    let wider = live.iter().filter(|session| {
        session.info().sandboxed && session.bounds().excess_over(&limits).is_some()
    });
    Generation(wider.map(|session| session.info().id).max())
}

impl Settings {
    fn new(
        config: Config,
        place: &Place,
        generation: Generation,
        earlier: Option<&Self>,
    ) -> Result<Rc<Self>> {
        let config = fit_to_backend(config)?;
        let earlier = earlier.map(|earlier| &earlier.machine);
        let machine = Machine::for_config(&config, place, generation, earlier)?;
        Ok(Rc::new(Self {
            config,
            machine,
            machine_info: OnceCell::new(),
        }))
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.machine
    }

    pub(super) fn backend(&self) -> &dyn Backend {
        self.machine.backend()
    }

    pub async fn machine_info(&self) -> Result<&MachineInfo> {
        self.machine_info
            .get_or_try_init(|| self.backend().info())
            .await
    }

    /// Of the shell that commands run in, which is known by the time that a model can call one.
    pub fn dialect(&self) -> Dialect {
        let known = self.machine_info.get();
        known.map_or_else(Dialect::default, |machine| Dialect::of(&machine.shell))
    }

    /// Finds nothing on a machine with an earlier release.
    pub async fn guidance(&self, wanted: Wanted) -> Result<Guidance> {
        match self.machine_info().await?.guidance {
            Some(_) => self.backend().guidance(wanted).await,
            None => Ok(Guidance::default()),
        }
    }

    /// What is at each path.
    pub async fn look(&self, paths: Vec<PathBuf>) -> Result<Vec<Found>> {
        self.backend().look(paths).await
    }

    /// Where a relative path starts.
    pub async fn current_dir(&self) -> Result<PathBuf> {
        let workspace = &self.machine_info().await?.workspace;
        let carried = self.backend().current_dir();
        Ok(carried.unwrap_or_else(|| workspace.clone()))
    }

    /// Reads the login shell, the first time.
    pub(super) async fn resolver(&self, journal: &Journal) -> Result<Resolver<'_>> {
        let machine_info = self.machine_info().await?;
        let warn = |error: anyhow::Error| {
            let shell = &machine_info.shell;
            let text = format!("Commands run without your {shell} set-up: {error:#}.");
            journal.notice(Level::Warning, text);
        };
        Ok(Resolver {
            machine_info,
            login: self.machine.read_login(warn).await,
            config: &self.config,
        })
    }

    pub(super) fn limits(&self) -> Limits {
        Limits::of(&self.config)
    }

    pub(super) fn policy(&self) -> ApprovalPolicy {
        self.config.approval_policy
    }

    pub(super) fn wants_sandbox(&self) -> bool {
        self.config.sandbox_mode != SandboxMode::DangerFullAccess
    }

    /// Whether an answer can give this now.
    pub(super) fn can_grant(&self, grant: &Grant) -> bool {
        !self.config.plan || planning::allows(grant)
    }

    /// Whether a command can ever be let out of a sandbox.
    pub fn can_escalate(&self) -> bool {
        self.config.allows_escalation()
    }
}

/// An editor's terminal has no sandbox to stop a command, so the person is asked about each.
fn fit_to_backend(mut config: Config) -> Result<Config> {
    if config.backend != BackendKind::Editor || config.sandbox_mode == SandboxMode::DangerFullAccess
    {
        return Ok(config);
    }
    let needs_sandbox = config.approval_policy == ApprovalPolicy::Never
        || config.sandbox_mode == SandboxMode::ReadOnly
        || !config.sandbox.deny_read.is_empty();
    ensure!(
        !needs_sandbox,
        "the editor back end has no sandbox, which the policy never, read-only, plan mode and \
         deny_read need; use another back end"
    );
    config.sandbox_mode = SandboxMode::DangerFullAccess;
    config.approval_policy = ApprovalPolicy::Untrusted;
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_editor(settings: &str) -> Result<Config> {
        fit_to_backend(toml::from_str(&format!("backend = 'editor'\n{settings}")).unwrap())
    }

    #[test]
    fn an_editors_terminal_trades_the_sandbox_for_questions() {
        let config = in_editor("").unwrap();
        assert_eq!(config.sandbox_mode, SandboxMode::DangerFullAccess);
        assert_eq!(config.approval_policy, ApprovalPolicy::Untrusted);

        let config = in_editor("sandbox_mode = 'danger-full-access'").unwrap();
        assert_eq!(config.approval_policy, ApprovalPolicy::OnRequest);
    }

    #[test]
    fn an_editors_terminal_is_refused_where_questions_are_not_enough() {
        for settings in [
            "approval_policy = 'never'",
            "sandbox_mode = 'read-only'",
            "sandbox.deny_read = ['secret']",
        ] {
            assert!(in_editor(settings).is_err(), "{settings}");
        }
    }
}
