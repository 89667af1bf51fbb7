//! A worktree for a sub-agent, which begins with the work that is not committed yet.

use anyhow::Result;

use super::Worktree;
use super::snapshot::{Snapshot, Untracked};

impl Worktree {
    /// For one that has just been made.
    pub fn catch_up(&mut self) -> Result<()> {
        let checkout = self.checkout()?;
        let theirs = Snapshot::take(&checkout, Untracked::NotIgnored, &self.guard, &self.paths)?;
        let received = checkout.commit(&theirs.tree, [&self.registration.start])?;
        self.snapshot()?.become_tree(&theirs.tree)?;

        self.keep(&received)?;
        self.registration.received = Some(received);
        self.registration.save(&self.paths)
    }

    /// A shell command that makes in the checkout the changes that were made here, if there are any.
    pub fn command_for_changes(&self) -> Result<Option<String>> {
        let (git, snapshot) = (self.git()?, self.snapshot()?);
        let registration = &self.registration;
        let first = registration
            .received
            .as_ref()
            .unwrap_or(&registration.start);
        if git.changed(first, &snapshot.tree)?.is_empty() && snapshot.nested.is_empty() {
            return Ok(None);
        }
        let last = git.commit(&snapshot.tree, [first])?;
        self.keep(&last)?;

        let top = registration.checkout.to_string_lossy();
        let git = format!("git -C {}", shlex::try_quote(&top)?);
        Ok(Some(format!(
            "{git} diff-tree -p --binary {first:.12} {last:.12} | {git} apply"
        )))
    }
}
