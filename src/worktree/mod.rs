//! A git worktree and a branch for one piece of work: making it, applying it and removing it.
//!
//! All of it blocks.

mod apply;
mod git;
mod include;
mod lending;
mod merge;
mod name;
mod snapshot;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use apply::{Application, Outlook};
pub use lending::Lender;
pub use name::Naming;

use crate::config::{Config, Paths, Registration};
use crate::os;
use crate::protocol::sandbox::Profile;
use crate::record::workspace_key;
use crate::sandbox::profile;
use git::{Filters, Git};

const KEY_DIGITS: usize = 4;

#[derive(Clone)]
pub struct Worktree {
    pub registration: Registration,
    paths: Paths,
    /// Says what no command may read.
    guard: Profile,
    asker: Asker,
    /// The conversation's workspace, from the top.
    inside: PathBuf,
    undo_limit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Asker {
    Person,
    /// Nothing at all is run for it.
    Model,
}

impl Worktree {
    /// The one that `workspace` is in.
    pub fn of(paths: &Paths, workspace: &Path, config: &Config) -> Result<Option<Self>> {
        let Some(registration) = Registration::of(paths, workspace) else {
            return Ok(None);
        };
        Ok(Some(Self {
            inside: workspace.strip_prefix(&registration.root)?.to_owned(),
            guard: profile::for_reading(&config.machine(), paths, workspace)?,
            paths: paths.clone(),
            asker: Asker::Person,
            undo_limit: config.undo_limit(),
            registration,
        }))
    }

    /// It starts at the last commit of the repository that `folder` is in.
    pub fn create(paths: &Paths, folder: &Path, config: &Config, naming: &Naming) -> Result<Self> {
        let top = os::repository_root(folder).with_context(|| {
            let folder = folder.display();
            format!("a worktree needs a git repository, and {folder} is in none")
        })?;
        Self::add(paths, top, folder, config, naming, Asker::Person)
    }

    fn add(
        paths: &Paths,
        top: &Path,
        folder: &Path,
        config: &Config,
        naming: &Naming,
        asker: Asker,
    ) -> Result<Self> {
        let checkout = Git::new(top, &top.join(".git"), Filters::All)?;
        let start = checkout.head();
        let start = start.context("a worktree starts from a commit; make one first")?;
        let project = paths.project_folder(top);
        let shelf = shelf_for(paths, &project)?;
        let _alone = os::lock::hold_folder(&shelf)?;

        let has_branch = |name: &str| {
            let branch = format!("refs/heads/perch/{name}");
            checkout.succeeds(&["show-ref", "--verify", &branch])
        };
        let name = naming.choose(|name| Ok(!shelf.join(name).exists() && !has_branch(name)?))?;
        let root = shelf.join(&name);
        let workspace = PathBuf::from_iter(root.iter().chain(folder.strip_prefix(top)?));
        let open = || Self::of(paths, &workspace, config)?.context("the worktree has gone");
        if let Some(earlier) = Registration::of(paths, &root).filter(|_| root.exists()) {
            ensure!(
                earlier.git_dir.join("index").exists(),
                "the worktree {name} was never finished; `perch worktrees remove {name}` clears it"
            );
            return open();
        }
        ensure!(
            !has_branch(&name)?,
            "the branch perch/{name} is there already; choose another name, or delete the branch"
        );

        let mut registration = Registration {
            name,
            git_dir: PathBuf::new(),
            checkout: top.to_owned(),
            root,
            project,
            start,
            applied: None,
            applied_ms: 0,
            received: None,
            unresolved: Vec::new(),
        };
        add_empty(&checkout, &mut registration)?;
        registration.save(paths)?;
        let worktree = Self { asker, ..open()? };
        worktree.fill().inspect_err(|_| _ = worktree.remove())?;
        Ok(worktree)
    }

    fn fill(&self) -> Result<()> {
        self.own_git(Filters::All)?
            .text(&["read-tree", "--reset", "-u", "HEAD"])?;
        include::copy(&self.checkout()?, &self.registration.root, &self.guard)?;
        // Git has no folder that holds no tracked file.
        Ok(std::fs::create_dir_all(self.workspace())?)
    }

    pub fn workspace(&self) -> PathBuf {
        self.registration.root.iter().chain(&self.inside).collect()
    }

    /// For once the agent may have written in it.
    fn git(&self) -> Result<Git> {
        self.own_git(Filters::WellKnown)
    }

    fn own_git(&self, filters: Filters) -> Result<Git> {
        let Registration { root, git_dir, .. } = &self.registration;
        Git::new(root, git_dir, self.at_most(filters))
    }

    fn at_most(&self, filters: Filters) -> Filters {
        match self.asker {
            Asker::Person => filters,
            Asker::Model => Filters::None,
        }
    }

    fn checkout(&self) -> Result<Git> {
        let Registration {
            checkout, project, ..
        } = &self.registration;
        let top = if checkout.exists() { checkout } else { project };
        let filters = if top == project {
            Filters::All
        } else {
            Filters::WellKnown
        };
        Git::new(top, &top.join(".git"), self.at_most(filters))
    }

    /// Keeps a commit, and all before it, from git's clean-up.
    fn keep(&self, commit: &str) -> Result<()> {
        self.checkout()?
            .text(&["update-ref", &self.keeper(), commit])?;
        Ok(())
    }

    fn keeper(&self) -> String {
        format!("refs/snapshots/{}", self.registration.branch())
    }

    /// What removing it would lose, as words for the person.
    pub fn unapplied(&self) -> Option<String> {
        if !self.registration.root.exists() {
            return None;
        }
        match self.application() {
            Ok(application) => application.unapplied(),
            Err(error) => Some(format!("work that can't be compared ({error:#})")),
        }
    }

    /// Whatever is in it. A branch with commits of its own stays. Gives an account.
    pub fn remove(&self) -> Result<String> {
        let Registration {
            name, root, start, ..
        } = &self.registration;
        let checkout = self.checkout()?;
        if root.exists() {
            std::fs::remove_dir_all(root)
                .with_context(|| format!("can't remove {}", root.display()))?;
        }
        self.registration.forget(&self.paths);
        if !checkout.folder().exists() {
            return Ok(format!("Removed the worktree {name}."));
        }
        checkout.succeeds(&["worktree", "remove", "--force", &root.to_string_lossy()])?;
        checkout.succeeds(&["update-ref", "-d", &self.keeper()])?;

        let branch = self.registration.branch();
        let is_part_of =
            |commit| checkout.succeeds(&["merge-base", "--is-ancestor", &branch, commit]);
        if is_part_of(start)? || is_part_of("HEAD")? {
            checkout.succeeds(&["branch", "-D", &branch])?;
        }
        Ok(
            match checkout.succeeds(&["show-ref", "--heads", &branch])? {
                true => {
                    format!("Removed the worktree {name}. Its commits stay on the branch {branch}.")
                }
                false => format!("Removed the worktree {name}."),
            },
        )
    }
}

/// The folder for a project's worktrees.
fn shelf_for(paths: &Paths, project: &Path) -> Result<PathBuf> {
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let key = workspace_key(project);
    let shelf = paths
        .worktrees
        .join(format!("{name}-{}", &key[key.len() - KEY_DIGITS..]));
    os::create_private_dir(&shelf).with_context(|| format!("can't make {}", shelf.display()))?;
    Ok(shelf)
}

fn add_empty(checkout: &Git, new: &mut Registration) -> Result<()> {
    let root = new
        .root
        .to_str()
        .context("the folder's name is not UTF-8")?;
    let branch = new.branch();
    checkout.text(&[
        "worktree",
        "add",
        "--no-checkout",
        "-b",
        &branch,
        root,
        &new.start,
    ])?;
    new.git_dir = Git::new(&new.root, &new.root.join(".git"), Filters::All)?
        .text(&["rev-parse", "--absolute-git-dir"])?
        .into();
    Ok(())
}
