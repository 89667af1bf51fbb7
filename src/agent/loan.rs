//! A worktree that a sub-agent has for the length of its task.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use super::shared::Shared;
use crate::config::SandboxMode;
use crate::protocol::Workspace;
use crate::worktree::{Asker, Naming, Worktree};

pub struct Loan {
    worktree: Worktree,
    shared: Rc<Shared>,
}

impl Loan {
    pub async fn take(lender: &Shared, task: &str) -> Result<Self> {
        let orchestrator = lender.orchestrator();
        let config = orchestrator.settings().config.clone();
        ensure!(
            config.sandbox_mode != SandboxMode::ReadOnly,
            "nothing can be changed now, so there is no worktree to give; leave `worktree` out"
        );
        let folder = orchestrator.workspace().local_folder();
        let folder =
            folder.context("there are no worktrees on that machine; leave `worktree` out")?;

        let (paths, folder) = (orchestrator.paths().clone(), folder.to_owned());
        let naming = Naming::After(task.to_owned());
        let worktree = spawn_blocking(move || {
            let mut worktree = Worktree::create(&paths, &folder, &config, &naming, Asker::Model)?;
            worktree.catch_up().inspect_err(|_| _ = worktree.remove())?;
            anyhow::Ok(worktree)
        });
        let worktree = worktree.await??;
        let shared = lender.branch_into(&Workspace::Local(worktree.workspace()))?;
        Ok(Self {
            worktree,
            shared: Rc::new(shared),
        })
    }

    pub fn shared(&self) -> &Rc<Shared> {
        &self.shared
    }

    /// Removes the worktree if it is of no more use. Gives what the main agent needs to know.
    pub async fn end(self) -> String {
        let orchestrator = self.shared.orchestrator();
        orchestrator.changes().end_turn().await;
        let root = self.worktree.registration.root.clone();
        let sessions = orchestrator.sessions().live();
        let is_in_use = sessions.iter().any(|it| it.info().cwd.starts_with(&root));

        let worktree = self.worktree;
        let command = spawn_blocking(move || {
            let command = worktree.command_for_changes()?;
            if command.is_none() && !is_in_use {
                worktree.remove()?;
            }
            anyhow::Ok(command)
        });
        let root = root.display();
        match command.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(None) => "It changed no file.".to_owned(),
            Ok(Some(command)) => format!(
                "Its changes are in the worktree {root}, and not yet in the workspace. \
                 This brings them in: `{command}`"
            ),
            Err(error) => format!("It worked in {root}, which could not be read: {error:#}"),
        }
    }
}
