//! The back end that the settings choose, and what has been learned through it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::sync::OnceCell;

use crate::config::{BackendKind, Config, Environment, MachineSettings, Paths, SandboxMode};
use crate::protocol::Workspace;
use crate::protocol::machine::{Ready, ShellState};
use crate::protocol::{ConversationId, SessionId};
use crate::session::remote::{Remote, Route};
use crate::session::{Backend, CarriedState, Editor, Local, Persistent};

/// What no change of settings moves.
pub struct Place {
    pub paths: Paths,
    pub workspace: Workspace,
    pub conversation: ConversationId,
}

/// It lasts through a change of settings that does not concern it.
pub struct Machine {
    choice: Choice,
    backend: Box<dyn Backend>,
    carried: Rc<CarriedState>,
    login: OnceCell<Option<ShellState>>,
    latest_sandbox: RefCell<Option<Rc<Ready>>>,
    /// Keeps the warden, and with it `$TMPDIR`, until this one has joined it too.
    predecessor: RefCell<Option<Rc<Machine>>>,
}

/// The settings that a back end is made from.
#[derive(PartialEq)]
struct Choice {
    kind: BackendKind,
    settings: MachineSettings,
    environments: BTreeMap<String, Environment>,
    generation: Generation,
    /// Plan mode gives a sandbox, for a while, even to a person who has chosen none.
    keeps_sandbox: bool,
}

/// Sessions of one generation share a warden, and so a loopback and a `$TMPDIR`. It is the latest
/// session that was too wide for a tightened sandbox, so every session in it is later than those.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(pub Option<SessionId>);

impl Generation {
    /// What the back end names the warden after.
    fn owner(self, conversation: &ConversationId) -> String {
        match self.0 {
            Some(session) => format!("{conversation}after{session}"),
            None => conversation.to_string(),
        }
    }
}

impl Machine {
    /// Gives `earlier` itself, if that still fits.
    pub fn for_config(
        config: &Config,
        place: &Place,
        generation: Generation,
        earlier: Option<&Rc<Self>>,
    ) -> Result<Rc<Self>> {
        let choice = Choice::of(config, generation);
        if let Some(earlier) = earlier.filter(|earlier| earlier.choice == choice) {
            return Ok(Rc::clone(earlier));
        }

        let carried = match earlier {
            Some(earlier) if choice.takes_shell_state_from(&earlier.choice) => {
                Rc::clone(&earlier.carried)
            }
            _ => Rc::default(),
        };
        let mut backend = base_backend(config, place, generation)?;
        if choice.kind == BackendKind::LocalPersistent {
            backend = Box::new(Persistent::new(
                backend,
                Rc::clone(&carried),
                choice.has_sandbox(),
            ));
        }

        Ok(Rc::new(Self {
            choice,
            backend,
            carried,
            login: OnceCell::new(),
            latest_sandbox: RefCell::default(),
            predecessor: RefCell::new(earlier.and_then(Self::holder_of_warden)),
        }))
    }

    fn holder_of_warden(self: &Rc<Self>) -> Option<Rc<Self>> {
        match self.latest_sandbox() {
            Some(_) => Some(Rc::clone(self)),
            None => self.predecessor.borrow().clone(),
        }
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The state that the login shell's start-up files leave. They run only once, even if they fail.
    pub async fn read_login(&self, on_failure: impl FnOnce(anyhow::Error)) -> Option<&ShellState> {
        let read = async || {
            let state = self.backend().login_shell().await;
            state.map_err(on_failure).unwrap_or_default()
        };
        self.login.get_or_init(read).await.as_ref()
    }

    /// The same, if it has been read by now.
    pub fn known_login(&self) -> Option<&ShellState> {
        self.login.get()?.as_ref()
    }

    /// The sandbox as the latest command got it.
    pub fn latest_sandbox(&self) -> Option<Rc<Ready>> {
        self.latest_sandbox.borrow().clone()
    }

    pub fn set_latest_sandbox(&self, ready: Ready) {
        self.latest_sandbox.replace(Some(Rc::new(ready)));
        self.predecessor.take();
    }
}

impl Choice {
    fn of(config: &Config, generation: Generation) -> Self {
        Self {
            kind: config.backend,
            settings: config.machine(),
            environments: config.environments.clone(),
            generation,
            keeps_sandbox: config.mode_after_plan.unwrap_or(config.sandbox_mode)
                != SandboxMode::DangerFullAccess,
        }
    }

    fn has_sandbox(&self) -> bool {
        self.settings.sandbox_mode != SandboxMode::DangerFullAccess
    }

    /// What a sandboxed command left must not steer one that has no sandbox.
    fn takes_shell_state_from(&self, earlier: &Self) -> bool {
        let leaves_sandbox = earlier.keeps_sandbox && !self.keeps_sandbox;
        let is_same_shell = self.kind == earlier.kind
            && self.settings.shell == earlier.settings.shell
            && self.environments == earlier.environments;
        is_same_shell && !leaves_sandbox
    }
}

/// For a command that belongs to no conversation.
pub fn backend_for_visit(
    config: &Config,
    paths: &Paths,
    workspace: &Workspace,
) -> Result<Box<dyn Backend>> {
    let place = Place {
        paths: paths.clone(),
        workspace: workspace.clone(),
        conversation: ConversationId(crate::os::random_hex(8)),
    };
    base_backend(config, &place, Generation::default())
}

/// To the environment's own workspace, for no conversation.
pub fn route_for_visit(config: &Config, name: &str) -> Result<Route> {
    let environment = config
        .environments
        .get(name)
        .with_context(|| format!("the settings have no [environments.{name}]"))?;
    Ok(Route {
        name: name.to_owned(),
        environment: environment.clone(),
        workspace: environment.workspace.clone(),
        owner: crate::os::random_hex(8),
        settings: config.machine(),
        key_variables: config.key_variables(),
    })
}

fn base_backend(
    config: &Config,
    place: &Place,
    generation: Generation,
) -> Result<Box<dyn Backend>> {
    let Place {
        paths,
        workspace,
        conversation,
    } = place;
    let owner = generation.owner(conversation);
    let is_editor = config.backend == BackendKind::Editor;

    match workspace {
        Workspace::Local(folder) => {
            let local = Local::new(paths, &owner, folder, &config.machine())?;
            if is_editor {
                let socket = paths.editor_socket(conversation);
                return Ok(Box::new(Editor { local, socket }));
            }
            Ok(Box::new(local))
        }
        Workspace::Remote {
            environment: name,
            folder,
        } => {
            ensure!(
                !is_editor,
                "the editor back end can't run commands in another environment"
            );
            let route = Route {
                workspace: folder.to_owned(),
                owner,
                ..route_for_visit(config, name)?
            };
            Ok(Box::new(Remote::new(route, conversation)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_state_follows_a_change_of_settings_but_never_out_of_the_sandbox() {
        const UNCONFINED: &str = "sandbox_mode = 'danger-full-access'";
        let choice =
            |settings| Choice::of(&toml::from_str(settings).unwrap(), Generation::default());
        let table = [
            ("", "sandbox.allow_hosts = ['example.org']", true),
            ("", "sandbox_mode = 'read-only'", true),
            (UNCONFINED, "", true),
            ("", UNCONFINED, false),
            ("shell = '/bin/bash'", "shell = '/bin/zsh'", false),
        ];
        for (before, after, is_taken) in table {
            let takes = choice(after).takes_shell_state_from(&choice(before));
            assert_eq!(takes, is_taken, "from {before:?} to {after:?}");
        }
    }
}
