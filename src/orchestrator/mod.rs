//! The one path that every command takes: approve, choose the sandbox, run, judge a denial, retry.
//!
//! Each part owns one thing, and holds only the parts that it uses. [`Orchestrator`] builds them.

mod approvals;
mod briefing;
mod call;
pub mod cards;
pub mod changes;
mod commands;
mod file_jobs;
mod first_contact;
mod helper;
mod holds;
mod input;
mod intent;
mod machine;
mod notices;
mod permissions;
mod reporter;
mod sandboxes;
mod settings;
mod supervisor;

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use anyhow::Result;
use tokio::sync::Notify;

pub use approvals::{Approvals, Reviewer};
pub use call::Call;
pub use changes::Changes;
pub use commands::{Command, Commands, Escalation};
pub use file_jobs::FileJobs;
pub use input::{Input, Interaction};
pub use machine::{backend_for_visit, route_for_visit};
pub use notices::Notices;
pub use permissions::Permissions;
pub use reporter::Reporter;
pub use settings::Settings;

use crate::config::{Config, Paths};
use crate::policy::limits::Limits;
use crate::protocol::Workspace;
use crate::protocol::receipt::Grant;
use crate::session::{Manager, Spare};
use crate::store::Journal;
use approvals::Source;
use first_contact::FirstContact;
use holds::Holds;
use sandboxes::Sandboxes;
use settings::CurrentSettings;
use supervisor::Supervisor;

pub struct Orchestrator {
    common: Common,
    /// Those of the sub-agents that work in worktrees.
    branches: RefCell<Vec<Weak<Self>>>,
    workspace: Workspace,
    settings: Rc<CurrentSettings>,
    permissions: Rc<Permissions>,
    sandboxes: Rc<Sandboxes>,
    reporter: Rc<Reporter>,
    changes: Rc<Changes>,
    commands: Commands,
    input: Input,
    file_jobs: FileJobs,
    first_contact: FirstContact,
}

/// What a conversation has one of, however many workspaces its agents work in.
#[derive(Clone)]
struct Common {
    journal: Rc<Journal>,
    sessions: Rc<Manager>,
    approvals: Rc<Approvals>,
    notices: Rc<Notices>,
    changed: Rc<Notify>,
    paths: Paths,
}

impl Orchestrator {
    /// Also adopts the sessions that earlier hosts left.
    pub fn start(
        paths: &Paths,
        workspace: &Workspace,
        config: Config,
        journal: Rc<Journal>,
    ) -> Result<Rc<Self>> {
        let common = Common {
            sessions: Rc::new(Manager::new(paths, Rc::clone(&journal))),
            approvals: Rc::new(Approvals::new(Rc::clone(&journal))),
            notices: Notices::new(&journal),
            changed: Rc::default(),
            paths: paths.clone(),
            journal,
        };
        let this = Self::build(common, workspace, config.clone())?;

        let current = this.settings();
        let assumed = Limits::assumed(&current.config);
        for session in this.sessions().adopt_all(current.backend(), &assumed)? {
            this.commands.supervisor.supervise(session);
        }
        // They may have started under other settings.
        this.settings.replace(config, &this.sessions().live())?;
        Ok(this)
    }

    /// The same conversation with another workspace. It follows this one's settings.
    pub fn branch_into(&self, workspace: &Workspace) -> Result<Rc<Self>> {
        let config = self.settings().config.clone();
        let branch = Self::build(self.common.clone(), workspace, config.clone())?;
        branch.settings.replace(config, &self.sessions().live())?;
        self.branches.borrow_mut().push(Rc::downgrade(&branch));
        Ok(branch)
    }

    fn build(common: Common, workspace: &Workspace, config: Config) -> Result<Rc<Self>> {
        let Common {
            journal,
            sessions,
            approvals,
            notices,
            changed,
            paths,
        } = &common;
        let settings = CurrentSettings::new(config, paths, workspace, journal.conversation())?;
        let permissions = Permissions::new(journal, &settings, approvals, workspace, paths);
        let sandboxes = Sandboxes::new(&permissions, notices, workspace);
        let reporter = Reporter::new(&settings, sessions);
        let changes = Changes::new(journal.conversation(), &settings, sessions);
        let holds = Holds::new(journal, &settings, &permissions, &sandboxes, paths);
        let supervisor = Supervisor::new(journal, &holds, &reporter, changed);

        let commands = Commands {
            journal: Rc::clone(journal),
            settings: Rc::clone(&settings),
            permissions: Rc::clone(&permissions),
            sandboxes: Rc::clone(&sandboxes),
            sessions: Rc::clone(sessions),
            reporter: Rc::clone(&reporter),
            changes: Rc::clone(&changes),
            supervisor,
        };
        Ok(Rc::new(Self {
            commands,
            input: Input::new(
                journal,
                &settings,
                &permissions,
                sessions,
                &reporter,
                &changes,
            ),
            file_jobs: FileJobs::new(
                journal,
                &settings,
                &permissions,
                &sandboxes,
                &holds,
                &changes,
                paths,
            ),
            common,
            first_contact: FirstContact::default(),
            branches: RefCell::default(),
            workspace: workspace.clone(),
            settings,
            permissions,
            sandboxes,
            reporter,
            changes,
        }))
    }

    /// Changes nothing if the settings are refused.
    pub fn configure(&self, config: Config) -> Result<()> {
        let before = self.settings();
        let live = self.common.sessions.live();
        for session in live.iter().filter(|_| !before.config.plan) {
            if session.bounds().outlive_plan() {
                self.common.sessions.save(session, []);
            }
        }
        self.settings.replace(config.clone(), &live)?;
        let mut branches = self.branches.borrow_mut();
        branches.retain(|branch| branch.strong_count() > 0);
        for branch in branches.iter().filter_map(Weak::upgrade) {
            branch.settings.replace(config.clone(), &live)?;
        }
        self.input.warn_of_older_sessions(&before);
        Ok(())
    }

    /// Gets the sandbox and the shell ready ahead of the first command.
    pub async fn warm_up(&self) {
        let settings = self.settings();
        self.sandboxes.warm_up(&settings).await;
        // The first command meets the same failure, and reports it.
        let _ = settings.resolver(&self.common.journal).await;
    }

    /// Makes sure that a far machine has a perch, with the person's leave if one must be copied.
    pub async fn reach_machine(&self, call: &Call) -> Result<()> {
        self.first_contact.make(self, call).await
    }

    pub async fn briefing(&self) -> String {
        briefing::take(&self.settings(), &self.sandboxes, &self.common.paths).await
    }

    /// Whether a card of the running work would reach a person, now or when they are back.
    pub fn has_person(&self) -> bool {
        self.common.approvals.reaches_person(Source::Work)
    }

    /// Whether a command of the running work could come to reach any host.
    pub fn can_reach_hosts(&self) -> bool {
        let settings = self.settings();
        let is_host = |grant: &Grant| matches!(grant, Grant::Host(_));
        !settings.wants_sandbox()
            || !settings.config.sandbox.allow_hosts.is_empty()
            || self.permissions.can_ask(&settings, Source::Work)
            || self.permissions.grants().iter().any(is_host)
    }

    pub fn settings(&self) -> Rc<Settings> {
        self.settings.get()
    }

    /// Commands start sooner for as long as the answer is kept.
    pub fn expect_commands(&self) -> Option<Rc<Spare>> {
        self.settings().backend().expect_commands()
    }

    pub fn journal(&self) -> &Rc<Journal> {
        &self.common.journal
    }

    pub fn paths(&self) -> &Paths {
        &self.common.paths
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Signals that a session has changed.
    pub fn changed(&self) -> &Notify {
        &self.common.changed
    }

    pub fn sessions(&self) -> &Manager {
        &self.common.sessions
    }

    pub fn approvals(&self) -> &Approvals {
        &self.common.approvals
    }

    pub fn notices(&self) -> &Notices {
        &self.common.notices
    }

    pub fn permissions(&self) -> &Permissions {
        &self.permissions
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    pub fn commands(&self) -> &Commands {
        &self.commands
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    pub fn file_jobs(&self) -> &FileJobs {
        &self.file_jobs
    }
}
