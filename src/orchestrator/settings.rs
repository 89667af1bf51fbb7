//! The settings as they apply to one conversation, with the back end that they choose.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::sync::OnceCell;

use crate::config::{ApprovalPolicy, BackendKind, Config, Paths, SandboxMode, Workspace};
use crate::protocol::ConversationId;
use crate::protocol::machine::{MachineInfo, Query, Ready, ShellState};
use crate::session::remote::{Remote, Route};
use crate::session::{Backend, Editor, Local, Persistent};

pub struct Settings {
    pub config: Config,
    pub(super) machine: Rc<Machine>,
    machine_info: OnceCell<MachineInfo>,
}

/// What lasts through a change of settings that does not concern it.
pub(super) struct Machine {
    pub backend: Box<dyn Backend>,
    pub login: OnceCell<Option<ShellState>>,
    /// The sandbox as the latest command got it.
    pub ready: RefCell<Option<Ready>>,
}

impl Settings {
    pub(super) fn new(
        mut config: Config,
        paths: &Paths,
        workspace: &Path,
        conversation: &ConversationId,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        if config.backend == BackendKind::Editor
            && config.sandbox_mode != SandboxMode::DangerFullAccess
        {
            let needs_sandbox = config.approval_policy == ApprovalPolicy::Never
                || config.sandbox_mode == SandboxMode::ReadOnly
                || !config.sandbox.deny_read.is_empty();
            ensure!(
                !needs_sandbox,
                "the editor back end has no sandbox, which the policy never, read-only and deny_read need; use another back end"
            );
            // With no sandbox to stop a command, the person is asked.
            (config.sandbox_mode, config.approval_policy) =
                (SandboxMode::DangerFullAccess, ApprovalPolicy::Untrusted);
        }
        let machine = match earlier.filter(|earlier| {
            (
                earlier.config.backend,
                earlier.config.machine(),
                &earlier.config.environments,
            ) == (config.backend, config.machine(), &config.environments)
        }) {
            Some(earlier) => Rc::clone(&earlier.machine),
            None => Rc::new(Machine {
                backend: choose_backend(&config, paths, workspace, conversation)?,
                login: OnceCell::new(),
                ready: RefCell::default(),
            }),
        };
        Ok(Self {
            config,
            machine,
            machine_info: OnceCell::new(),
        })
    }

    pub(super) fn backend(&self) -> &(dyn Backend + 'static) {
        &*self.machine.backend
    }

    pub async fn machine_info(&self) -> Result<&MachineInfo> {
        self.machine_info
            .get_or_try_init(|| self.backend().ask(Query::Info))
            .await
    }

    /// Where a relative path starts.
    pub async fn current_dir(&self) -> Result<PathBuf> {
        Ok(self
            .backend()
            .current_dir()
            .unwrap_or(self.machine_info().await?.workspace.clone()))
    }

    pub(super) fn wants_sandbox(&self) -> bool {
        self.config.sandbox_mode != SandboxMode::DangerFullAccess
    }

    /// Whether a command can ever be let out of a sandbox.
    pub fn can_escalate(&self) -> bool {
        self.config.allows_escalation() && self.backend().runs_unsandboxed()
    }
}

fn choose_backend(
    config: &Config,
    paths: &Paths,
    workspace: &Path,
    conversation: &ConversationId,
) -> Result<Box<dyn Backend>> {
    let (owner, settings) = (conversation.0.clone(), config.machine());
    let base: Box<dyn Backend> = match (Workspace::parse(workspace), config.backend) {
        (Workspace::Local(folder), BackendKind::Editor) => Box::new(Editor {
            local: Local::new(paths, &owner, folder, &settings)?,
            socket: paths.editor_socket(conversation),
        }),
        (Workspace::Local(folder), _) => Box::new(Local::new(paths, &owner, folder, &settings)?),
        (
            Workspace::Remote {
                environment: name,
                folder,
            },
            kind,
        ) => {
            ensure!(
                kind != BackendKind::Editor,
                "the editor back end can't run commands in another environment"
            );
            let environment = config
                .environments
                .get(name)
                .with_context(|| format!("the settings have no [environments.{name}]"))?
                .clone();
            let route = Route {
                name: name.to_owned(),
                environment,
                workspace: folder.to_owned(),
                owner,
                settings,
                key_variables: config.key_variables(),
            };
            Box::new(Remote::new(route, conversation))
        }
    };
    let has_sandbox = config.sandbox_mode != SandboxMode::DangerFullAccess;
    Ok(if config.backend == BackendKind::LocalPersistent {
        Box::new(Persistent::new(base, has_sandbox))
    } else {
        base
    })
}
