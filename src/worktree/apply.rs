//! Bringing a worktree's work into the checkout, as changes that are not committed.
//!
//! Both sides become commits that are on no branch, and git merges those without touching a file.
//! What the two last had in common is a parent of both, so a second apply brings only what is new.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Worktree;
use super::git::{Git, Id};
use super::snapshot::{Snapshot, Untracked};
use crate::os::lock;
use crate::protocol::changes::Author;
use crate::protocol::text::{count, short_path};
use crate::record::log::Header;
use crate::record::summary::first_of;
use crate::record::{OnLoss, Recorder, Room, Scope, Store, Touch};

/// What a card can hold.
const MAX_DIFF_BYTES: usize = 2 << 20;
const MAX_NAMED: usize = 12;

/// What applying would come to, with the files as they were when this was made.
pub struct Application {
    worktree: Worktree,
    work: Side,
    checkout: Side,
    merged: Id,
    changed: Vec<PathBuf>,
    conflicts: Vec<String>,
    /// The conflicts are those that were handed back before.
    is_unresolved: bool,
}

struct Side {
    files: Snapshot,
    commit: Id,
}

pub enum Outlook {
    Nothing,
    /// With the diff.
    Clean(String),
    /// With the names of the files.
    Conflict(String),
}

impl Worktree {
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::take(
            &self.git()?,
            Untracked::NotIgnored,
            &self.guard,
            &self.paths,
        )
    }

    pub fn application(&self) -> Result<Application> {
        let registration = &self.registration;
        ensure!(
            registration.root.exists(),
            "the worktree's folder {} is gone",
            registration.root.display()
        );
        let (git, checkout) = (self.git()?, self.checkout()?);
        let (start, applied) = (&registration.start, &registration.applied);
        let before = || [start].into_iter().chain(&registration.received);
        let common = || before().chain(applied);

        let files = self.snapshot()?;
        let commit = git.commit(&files.tree, [&git.head()?].into_iter().chain(common()))?;
        let work = Side { files, commit };

        let mut touched = BTreeSet::new();
        for commit in common().chain([&work.commit]) {
            touched.extend(git.changed(start, commit)?);
        }
        let touched = Vec::from_iter(touched);
        let files = Snapshot::take(
            &checkout,
            Untracked::Only(&touched),
            &self.guard,
            &self.paths,
        )?;

        // What was applied and has been thrown away since is on offer again.
        let head = checkout.head()?;
        let mut tree = files.tree.clone();
        if let Some(applied) = applied {
            let plain = checkout.commit(&tree, [&head].into_iter().chain(before()))?;
            let (restored, conflicts) = checkout.merge(&plain, applied)?;
            if conflicts.is_empty() {
                tree = restored;
            }
        }
        let commit = checkout.commit(&tree, [&head].into_iter().chain(common()))?;

        let (merged, mut conflicts) = checkout.merge(&commit, &work.commit)?;
        let is_unresolved = conflicts.is_empty();
        if is_unresolved {
            conflicts = self.still_marked(&git, &merged)?;
        }
        Ok(Application {
            changed: checkout.changed(&files.tree, &merged)?,
            worktree: self.clone(),
            checkout: Side { files, commit },
            work,
            merged,
            conflicts,
            is_unresolved,
        })
    }

    fn still_marked(&self, git: &Git, tree: &str) -> Result<Vec<String>> {
        let mut marked = Vec::new();
        for name in &self.registration.unresolved {
            let file = git.attempt(&["cat-file", "blob", &format!("{tree}:{name}")], &[])?;
            let mut lines = file.stdout.split(|byte| *byte == b'\n');
            if lines.any(|line| line.starts_with(b"<<<<<<< ")) {
                marked.push(name.clone());
            }
        }
        Ok(marked)
    }
}

impl Application {
    pub fn outlook(&self) -> Result<Outlook> {
        if !self.conflicts.is_empty() {
            return Ok(Outlook::Conflict(self.conflict_names()));
        }
        if self.changed.is_empty() {
            return Ok(Outlook::Nothing);
        }
        let diff = self.compare(&["-p", "-M", "--no-prefix"])?;
        if diff.len() <= MAX_DIFF_BYTES {
            return Ok(Outlook::Clean(without_git_headers(&diff)));
        }
        let list = self.compare(&["--stat=100", "--stat-count=500"])?;
        Ok(Outlook::Clean(format!(
            "The diff is over 2 MiB, so only its files are listed.\n{list}"
        )))
    }

    fn compare(&self, options: &[&str]) -> Result<String> {
        let trees = [self.checkout.files.tree.as_str(), &self.merged];
        let arguments = [&["diff-tree", "-r"], options, &trees].concat();
        self.worktree.checkout()?.text(&arguments)
    }

    fn conflict_names(&self) -> String {
        first_of(self.conflicts.iter().cloned(), MAX_NAMED)
    }

    fn nested_names(&self) -> Option<String> {
        let nested = &self.work.files.nested;
        (!nested.is_empty()).then(|| names(nested))
    }

    pub fn question(&self) -> String {
        format!(
            "Apply {} to {}?",
            count(self.changed.len(), "file"),
            self.target()
        )
    }

    pub fn target(&self) -> String {
        let worktree = &self.worktree;
        short_path(&worktree.registration.checkout, &worktree.paths.home)
    }

    pub fn warning(&self) -> Option<String> {
        let names = self.nested_names()?;
        Some(format!(
            "The files of repositories inside it are not applied: {names}."
        ))
    }

    pub(super) fn unapplied(&self) -> Option<String> {
        if !self.conflicts.is_empty() {
            return Some(format!("conflicting changes to {}", self.conflict_names()));
        }
        if !self.changed.is_empty() {
            return Some(format!("changes to {}", names(&self.changed)));
        }
        Some(format!("repositories of its own: {}", self.nested_names()?))
    }

    /// Only if it still comes to what was shown. Gives an account.
    pub fn carry_out(self) -> Result<String> {
        let mut worktree = self.worktree.clone();
        let top = worktree.checkout()?.folder().to_owned();
        let workspace = PathBuf::from_iter(top.iter().chain(&worktree.inside));
        let store = Store::of(&worktree.paths.record(), &workspace);
        crate::os::create_private_dir(store.folder())?;
        let _alone = lock::try_hold(&store.folder().join("undo.lock"))?
            .context("an undo or another apply is at work in the checkout; wait for it")?;

        let now = worktree.application()?;
        ensure!(
            now.conflicts.is_empty() && now.compare(&[])? == self.compare(&[])?,
            "the files have changed since that was shown, so nothing was applied; ask again"
        );
        let is_hidden = |path: &&PathBuf| worktree.guard.check_read(&top.join(path)).is_err();
        if let Some(hidden) = now.changed.iter().find(is_hidden) {
            let hidden = hidden.display();
            anyhow::bail!("it changes {hidden}, which the sandbox hides, so nothing was applied");
        }

        let recorder = now.record(store, &top, &workspace);
        let written = now.checkout.files.become_tree(&now.merged);
        let undoing = recorder.map_or("", |mut recorder| {
            recorder.seal();
            " `perch undo` there takes that back."
        });
        written.context("the work could not be applied")?;

        worktree.keep(&now.work.commit)?;
        worktree.registration.applied = Some(now.work.commit);
        worktree.registration.unresolved.clear();
        worktree.registration.save(&worktree.paths)?;
        let (files, target) = (count(now.changed.len(), "file"), self.target());
        Ok(format!(
            "Applied {files} to {target}, as changes that are not committed.{undoing}"
        ))
    }

    /// Keeps what is about to be replaced, as the witness would.
    fn record(&self, store: Store, top: &Path, workspace: &Path) -> Option<Recorder> {
        let worktree = &self.worktree;
        let author = Author {
            command: Some(format!("perch apply {}", worktree.registration.name)),
            ..Author::default()
        };
        let room = Room::for_command(worktree.paths.record(), worktree.undo_limit?);
        let scope = Scope::for_undo(workspace, Default::default());
        let header = Header {
            author,
            order: None,
        };
        let mut recorder = Recorder::new(store, scope, room, header);

        // Git also makes and removes the folders on the way.
        let all = self.changed.iter().flat_map(|path| path.ancestors());
        for path in BTreeSet::from_iter(all.filter(|path| *path != "")) {
            let path = top.join(path);
            // It replaces a file by removing it, so a new file may get the old one's inode.
            let touch = match path.symlink_metadata() {
                Ok(_) => Touch::Remove(&path),
                Err(_) => Touch::Write(&path),
            };
            let _ = recorder.before(touch, OnLoss::Accept);
        }
        Some(recorder)
    }

    /// Merges the checkout's files into the worktree, with git's marks at each conflict. Gives the
    /// message for its agent.
    pub fn hand_back(self) -> Result<String> {
        let names = self.conflict_names();
        if !self.is_unresolved {
            let mut worktree = self.worktree;
            self.work.files.become_tree(&self.merged)?;
            worktree.keep(&self.checkout.commit)?;
            worktree.registration.received = Some(self.checkout.commit);
            worktree.registration.unresolved = self.conflicts;
            worktree.registration.save(&worktree.paths)?;
        }
        Ok(format!(
            "Your work conflicts with my checkout, whose changes are now merged into your files. \
             Resolve the conflicts in: {names}. Between git's marks my side comes first, and yours \
             second. Keep what both meant, remove the marks, and check that it works. \
             Git has no merge in progress."
        ))
    }
}

fn names(paths: &[PathBuf]) -> String {
    first_of(
        paths.iter().map(|path| path.display().to_string()),
        MAX_NAMED,
    )
}

/// Without the lines that say again what `---` and `+++` do.
fn without_git_headers(diff: &str) -> String {
    const IMPLIED: [&str; 5] = [
        "diff --git ",
        "index ",
        "similarity index ",
        "new file mode 100644",
        "deleted file mode ",
    ];
    let lines = Vec::from_iter(diff.split('\n'));
    let mut shown = String::new();
    for file in lines.chunk_by(|_, next| !next.starts_with(IMPLIED[0])) {
        let has_names = file.iter().any(|line| line.starts_with("+++ "));
        for line in file {
            if !(has_names && IMPLIED.iter().any(|start| line.starts_with(start))) {
                shown.extend([line, "\n"]);
            }
        }
    }
    shown
}
