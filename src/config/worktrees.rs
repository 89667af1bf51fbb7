//! Which project a worktree belongs to. That is kept in the state folder, since it decides whose
//! trust and answers apply, and a command can write what git itself says of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Paths;
use crate::os::{self, file};
use crate::protocol::Workspace;

/// A worktree that perch has made, at `REPOSITORY/NAME` in its folder for them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The top of the checkout that it was made from, which may be another worktree.
    pub checkout: PathBuf,
    /// The top of the person's own checkout.
    pub project: PathBuf,
    /// The commit at which it began.
    pub start: String,
    /// A commit of its files, as they were when they were last applied.
    pub applied: Option<String>,
    pub applied_ms: u64,
    /// A commit of the checkout's files, as they were when they were last merged into it.
    pub received: Option<String>,
    /// The files that this merge left with conflict marks.
    pub unresolved: Vec<String>,
}

impl Registration {
    /// Of the worktree that `folder` is in.
    pub fn of(paths: &Paths, folder: &Path) -> Option<Self> {
        Self::read(&file_for(paths, folder)?)
    }

    pub fn all(paths: &Paths) -> Vec<Self> {
        let files = file::list(&folder_of_all(paths)).flat_map(|folder| file::list(&folder));
        let mut all = Vec::from_iter(files.filter_map(|file| Self::read(&file)));
        all.sort_by(|one, other| one.root.cmp(&other.root));
        all
    }

    fn read(file: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(file).ok()?).ok()
    }

    pub fn save(&self, paths: &Paths) -> Result<()> {
        let file = file_for(paths, &self.root);
        let file = file.ok_or(std::io::Error::other("it is outside the worktrees' folder"))?;
        Ok(os::write_private_file(&file, &serde_json::to_vec(self)?)?)
    }

    pub fn forget(&self, paths: &Paths) {
        if let Some(file) = file_for(paths, &self.root) {
            let _ = std::fs::remove_file(file);
        }
    }

    /// Where those of the paths that are in its project are in it.
    pub fn counterparts(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let inside = paths.iter().flat_map(|it| it.strip_prefix(&self.project));
        inside.map(|inside| self.root.join(inside)).collect()
    }

    pub fn branch(&self) -> String {
        format!("perch/{}", self.name)
    }
}

impl Paths {
    /// For a folder in a worktree, the same folder in the person's checkout. Any other is itself.
    pub fn project_folder(&self, folder: &Path) -> PathBuf {
        let in_project = Registration::of(self, folder).and_then(|worktree| {
            let inside = folder.strip_prefix(&worktree.root).ok()?;
            Some(worktree.project.iter().chain(inside).collect())
        });
        in_project.unwrap_or_else(|| folder.to_owned())
    }

    pub fn project_of(&self, workspace: &Workspace) -> Workspace {
        match workspace {
            Workspace::Local(folder) => Workspace::Local(self.project_folder(folder)),
            Workspace::Remote { .. } => workspace.clone(),
        }
    }
}

fn folder_of_all(paths: &Paths) -> PathBuf {
    paths.state.join("worktrees")
}

fn file_for(paths: &Paths, folder: &Path) -> Option<PathBuf> {
    let mut names = folder.strip_prefix(&paths.worktrees).ok()?.iter();
    let (repository, name) = (names.next()?, names.next()?);
    let file = folder_of_all(paths).join(repository).join(name);
    Some(file.with_added_extension("json"))
}
