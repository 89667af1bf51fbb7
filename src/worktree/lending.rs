//! A worktree for a sub-agent, which begins with the work that is not committed yet.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Asker, Naming, Worktree, include, snapshot};
use crate::config::{Config, Paths};
use crate::os::entry::Entry;
use crate::os::file::FileId;
use crate::os::repository_root;

/// A repository that was there before the conversation's commands, and so is guarded from them.
/// One that a command has made could lead git anywhere.
#[derive(Clone)]
pub struct Lender {
    top: PathBuf,
    git: FileId,
    workspace: PathBuf,
}

impl Lender {
    pub fn of(workspace: &Path) -> Option<Self> {
        let top = repository_root(workspace)?;
        Some(Self {
            git: FileId::at(&top.join(".git")).ok()?,
            top: top.to_owned(),
            workspace: workspace.to_owned(),
        })
    }

    pub fn lend(&self, paths: &Paths, config: &Config, task: &str) -> Result<Worktree> {
        ensure!(
            FileId::at(&self.top.join(".git")).ok() == Some(self.git),
            "the repository has been replaced since this conversation was opened"
        );
        let naming = Naming::After(task.to_owned());
        let mut worktree = Worktree::add(
            paths,
            &self.top,
            &self.workspace,
            config,
            &naming,
            Asker::Model,
        )?;
        worktree.catch_up().inspect_err(|_| _ = worktree.remove())?;
        Ok(worktree)
    }
}

impl Worktree {
    /// It copies, since git could be led to a hidden file by a command that swaps a folder for a link.
    fn catch_up(&mut self) -> Result<()> {
        let checkout = self.checkout()?;
        let Self {
            registration,
            guard,
            ..
        } = &*self;
        let options = [
            "-z",
            "--name-only",
            "--ignore-submodules",
            &registration.start,
        ];
        let mut changed = checkout.paths(&[&["diff-index"], &options[..]].concat(), &[])?;
        changed.extend(snapshot::not_ignored(&checkout)?);
        changed.retain(|name| guard.check_read(&checkout.folder().join(name)).is_ok());

        for name in &changed {
            let path = registration.root.join(name);
            if Entry::at(&path).and_then(|it| it.remove_file()).is_ok() {
                let mut above = path.ancestors().skip(1);
                above.find(|folder| std::fs::remove_dir(folder).is_err());
            }
        }
        changed.sort();
        changed.dedup();
        for name in &changed {
            include::copy_file(&checkout.folder().join(name), &registration.root.join(name))
                .with_context(|| format!("can't copy {}", name.display()))?;
        }
        std::fs::create_dir_all(self.workspace())?;

        let received = checkout.commit(&self.snapshot()?.tree, [&registration.start])?;
        self.keep(&received)?;
        self.registration.received = Some(received);
        self.registration.save(&self.paths)
    }

    /// A shell command that makes in the checkout the changes that were made here, if there are any.
    /// No command may be running in it.
    pub fn command_for_changes(&self) -> Result<Option<String>> {
        let (git, snapshot) = (self.git()?, self.snapshot()?);
        let registration = &self.registration;
        let first = registration
            .received
            .as_ref()
            .unwrap_or(&registration.start);
        if git.changed(first, &snapshot.tree)?.is_empty() && snapshot.left_out.is_empty() {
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
