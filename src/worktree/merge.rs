//! Working out what a worktree's work and its checkout come to together.
//!
//! Both sides become commits that are on no branch, and git merges those without touching a file.
//! What the two last had in common is a parent of both, so a second merge brings only what is new.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Worktree;
use super::git::{Git, Id};
use super::snapshot::{Snapshot, Untracked};

pub struct Merge {
    pub work: Side,
    pub checkout: Side,
    pub tree: Id,
    /// In the checkout.
    pub changed: Vec<PathBuf>,
    pub conflict: Option<(Conflict, Vec<String>)>,
    /// Files in which the checkout has something else in place of what was applied before.
    pub superseded: Vec<String>,
}

pub struct Side {
    pub files: Snapshot,
    pub commit: Id,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conflict {
    BothChanged,
    /// They were handed back, and still have git's marks.
    Unresolved,
    /// The checkout has ignored files there.
    InTheWay,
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

    pub(super) fn merge(&self) -> Result<Merge> {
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
        let (mut own, mut superseded) = (files.tree.clone(), Vec::new());
        if let Some(applied) = applied {
            let plain = checkout.commit(&own, [&head].into_iter().chain(before()))?;
            (own, superseded) = checkout.merge(&plain, applied)?;
            own = checkout.mix(&own, &files.tree, &superseded, &self.paths.run())?;
            // Git also calls it a conflict when other lines have only come to stand next to them.
            superseded.retain(|name| {
                let [first, then, now] = [start, applied, &own].map(|tree| lines(&git, tree, name));
                then.iter()
                    .any(|line| !first.contains(line) && !now.contains(line))
            });
        }
        let commit = checkout.commit(&own, [&head].into_iter().chain(common()))?;

        let (tree, both_changed) = checkout.merge(&commit, &work.commit)?;
        let in_the_way = files.obstacles_to(&tree)?.into_iter();
        let conflicts = [
            (Conflict::BothChanged, both_changed),
            (
                Conflict::Unresolved,
                marked(&git, &tree, &registration.unresolved),
            ),
            (
                Conflict::InTheWay,
                in_the_way.map(|it| it.display().to_string()).collect(),
            ),
        ];
        Ok(Merge {
            changed: checkout.changed(&files.tree, &tree)?,
            conflict: conflicts.into_iter().find(|(_, names)| !names.is_empty()),
            checkout: Side { files, commit },
            work,
            tree,
            superseded,
        })
    }
}

/// Those of the files that have conflict marks in the tree.
pub fn marked(git: &Git, tree: &str, names: &[String]) -> Vec<String> {
    let is_mark = |line: &Vec<u8>| line.starts_with(b"<<<<<<< ");
    let is_marked = |name: &&String| lines(git, tree, name).iter().any(is_mark);
    names.iter().filter(is_marked).cloned().collect()
}

/// A file that the tree lacks has none.
fn lines(git: &Git, tree: &str, name: &str) -> HashSet<Vec<u8>> {
    let file = git.run(&["cat-file", "blob", &format!("{tree}:{name}")], &[]);
    let bytes = file.unwrap_or_default();
    bytes.split(|byte| *byte == b'\n').map(Vec::from).collect()
}
