//! A worktree that a sub-agent has for the length of its task.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use super::shared::Shared;
use crate::config::SandboxMode;
use crate::os;
use crate::protocol::Workspace;
use crate::protocol::changes::{Done, Job};
use crate::worktree::Worktree;

pub struct Loan {
    worktree: Worktree,
    shared: Rc<Shared>,
    since_ms: u64,
}

impl Loan {
    pub async fn take(main: &Shared, task: &str) -> Result<Self> {
        let orchestrator = main.orchestrator();
        let config = orchestrator.settings().config.clone();
        ensure!(
            config.sandbox_mode != SandboxMode::ReadOnly,
            "nothing can be changed now, so there is no worktree to give; leave `worktree` out"
        );
        let lender = main.lender().cloned().context(
            "a worktree needs a git repository on the person's machine, which was there when \
             this conversation was opened; leave `worktree` out",
        )?;

        let (paths, task) = (orchestrator.paths().clone(), task.to_owned());
        let worktree = spawn_blocking(move || lender.lend(&paths, &config, &task)).await??;
        let shared = main.branch_into(&Workspace::Local(worktree.workspace()))?;
        Ok(Self {
            worktree,
            shared: Rc::new(shared),
            since_ms: os::now_ms(),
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
        let place = format!("It worked in the worktree {}", root.display());
        if orchestrator.commands().has_live_session() {
            return format!("{place}, where a session is still running. Its changes stay there.");
        }

        let has_written = self.has_written().await;
        let worktree = self.worktree;
        let command = spawn_blocking(move || {
            let command = worktree.command_for_changes()?;
            if command.is_none() && !has_written {
                worktree.remove()?;
            }
            anyhow::Ok(command)
        });
        match command.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(None) if has_written => format!("{place}, and left changes only in ignored files."),
            Ok(None) => "It changed no file.".to_owned(),
            Ok(Some(command)) => {
                format!("{place}. This brings its changes into yours: `{command}`")
            }
            Err(error) => format!("{place}, which could not be read: {error:#}"),
        }
    }

    /// Git does not tell of ignored files, and the record does.
    async fn has_written(&self) -> bool {
        let paths = vec![self.worktree.registration.root.clone()];
        let listed = self
            .shared
            .orchestrator()
            .changes()
            .ask(Job::List { paths });
        let Ok(Done::Listed(rows)) = listed.await else {
            return false;
        };
        rows.iter()
            .any(|row| row.time_ms >= self.since_ms && !row.rebuilt)
    }
}
