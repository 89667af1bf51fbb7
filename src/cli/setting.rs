//! What every subcommand starts from: perch's folders, its store, and the global flags.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Options, remark};
use crate::client::manage;
use crate::client::tasks::Origin;
use crate::config::{self, Config, Paths, plan_override, string_override};
use crate::protocol::Workspace;
use crate::protocol::session::SessionInfo;
use crate::session::sweep::sweep;
use crate::store::{Conversation, Filter, Store};
use crate::worktree::Naming;

pub struct Setting {
    pub paths: Paths,
    pub store: Store,
    /// From `-C`.
    pub dir: Option<PathBuf>,
    /// From `-c`, `-m`, `--env` and `--plan`.
    pub overrides: Vec<String>,
    /// From `--worktree`, with its name if it has one.
    pub worktree: Option<Option<String>>,
}

impl Setting {
    pub const WORKTREE_IS_FOR_NEW: &str =
        "--worktree is for a new conversation; one that is resumed stays where it is";

    pub(super) fn open(options: &Options) -> Result<Self> {
        let mut overrides = options.settings.clone();
        if let Some(model) = &options.model {
            overrides.push(string_override("model", model));
        }
        if let Some(environment) = &options.env {
            overrides.push(string_override("environment", environment));
        }

        overrides.extend(options.plan.then(|| plan_override(true)));

        let paths = Paths::prepare()?;
        Ok(Self {
            store: Store::open(&paths.database())?,
            paths,
            dir: options.dir.clone(),
            worktree: options.worktree.clone(),
            overrides,
        })
    }

    /// In `--worktree "fix the total"`, the words are the prompt and no name.
    pub fn untangle_worktree(&mut self, prompt: &mut Vec<String>) {
        let is_prompt = |name: &mut String| name == "-" || name.contains(char::is_whitespace);
        if let Some(name) = &mut self.worktree
            && prompt.is_empty()
        {
            prompt.extend(name.take_if(is_prompt));
        }
    }

    /// A folder here, or one in the chosen environment.
    pub fn workspace(&self) -> Result<Workspace> {
        let config = config::load(&self.paths, self.folder().ok().as_deref(), &self.overrides)?;
        let Some(name) = config.environment.filter(|name| !name.is_empty()) else {
            return self.folder().map(Workspace::Local);
        };

        let environment = config.environments.get(&name);
        let environment = environment.filter(|_| !name.contains([':', '/']));
        let environment = environment.with_context(|| {
            let known = Vec::from_iter(config.environments.keys().cloned()).join(", ");
            format!("the settings have no [environments.{name}]; they have: {known}")
        })?;

        // With an environment, -C names a folder there.
        let folder = self.dir.as_ref().unwrap_or(&environment.workspace);
        Ok(Workspace::Remote {
            folder: folder.clone(),
            environment: name,
        })
    }

    pub fn folder(&self) -> Result<PathBuf> {
        let dir = self.dir.clone().unwrap_or(".".into());
        let failed = || format!("can't work in {}", dir.display());
        let folder = crate::os::canonical(&dir).with_context(failed)?;
        ensure!(folder.is_dir(), "{}: it is not a folder", failed());
        Ok(folder)
    }

    pub fn config(&self) -> Result<Config> {
        let workspace = self.workspace().ok();
        let folder = workspace.as_ref().and_then(Workspace::local_folder);
        config::load(&self.paths, folder, &self.overrides)
    }

    pub fn origin(&self) -> Result<Origin> {
        Ok(Origin {
            workspace: self.workspace()?,
            overrides: self.overrides.clone(),
        })
    }

    /// A worktree that was given no name is called after `task`.
    pub fn new_conversation(&self, task: &str) -> Result<Conversation> {
        let naming = self.worktree.clone().map(|name| match name {
            Some(name) => Naming::Given(name),
            None => Naming::After(task.to_owned()),
        });
        self.origin()?
            .start(&self.paths, &self.store, naming.as_ref())
    }

    /// With `-C`, it is first moved to that folder, on the machine where it has been running.
    pub fn conversation_to_resume(&self, id: &str) -> Result<Conversation> {
        let conversation = self.store.conversation(id)?;
        let Some(dir) = &self.dir else {
            return Ok(conversation);
        };

        let workspace = match &conversation.workspace {
            Workspace::Local(_) => Workspace::Local(self.folder()?),
            Workspace::Remote { environment, .. } => Workspace::Remote {
                environment: environment.clone(),
                folder: dir.clone(),
            },
        };
        if workspace == conversation.workspace {
            return Ok(conversation);
        }
        // A command that is about to fail for its settings must not move anything.
        let overrides = [&conversation.overrides[..], &self.overrides].concat();
        config::load(&self.paths, workspace.local_folder(), &overrides)?;

        let moved = manage::relocate(&self.store, &self.paths, &conversation, &workspace)?;
        remark(&format!(
            "perch: conversation {} has moved from {} to {}",
            moved.id, conversation.workspace, moved.workspace
        ));
        Ok(moved)
    }

    /// Brings the ledger up to date first.
    pub fn sessions(&self, filter: Filter) -> Result<Vec<SessionInfo>> {
        self.sweep();
        let entries = self.store.sessions(filter)?;
        Ok(entries.into_iter().map(|entry| entry.info).collect())
    }

    pub fn sweep(&self) {
        for failure in sweep(&self.store, &self.paths) {
            remark(&format!(
                "perch: could not bring the ledger up to date: {failure:#}"
            ));
        }
    }
}
