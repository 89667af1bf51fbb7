//! Bringing a worktree's work into the checkout, as changes that are not committed, or handing a
//! conflict back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Worktree;
use super::git::Id;
use super::merge::{self, Conflict, Merge};
use crate::config::Registration;
use crate::os::{self, bell};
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
    merge: Merge,
}

pub enum Outlook {
    /// With words that say so.
    Nothing(String),
    /// With the diff.
    Clean(String),
    /// With the names of the files.
    Conflict(String),
}

impl Worktree {
    pub fn application(&self) -> Result<Application> {
        Ok(Application {
            merge: self.merge()?,
            worktree: self.clone(),
        })
    }

    fn note_applied(&mut self, work: Id) -> Result<()> {
        self.keep(&work)?;
        self.registration.applied = Some(work);
        self.registration.applied_ms = os::now_ms();
        self.registration.unresolved.clear();
        self.registration.save(&self.paths)?;
        bell::ring_all(&self.paths.run());
        Ok(())
    }
}

impl Application {
    pub fn outlook(&self) -> Result<Outlook> {
        if let Some((_, conflicts)) = &self.merge.conflict {
            return Ok(Outlook::Conflict(names(conflicts).unwrap_or_default()));
        }
        if self.merge.changed.is_empty() {
            self.note_work_that_has_arrived()?;
            let words = format!("Nothing is left to apply to {}.", self.target());
            return Ok(Outlook::Nothing(
                [vec![words], self.warnings()].concat().join(" "),
            ));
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

    /// An apply that was killed may have written every file, and not noted it. The next merge would
    /// then take those lines for the person's own, and find conflicts with them.
    fn note_work_that_has_arrived(&self) -> Result<()> {
        let mut worktree = self.worktree.clone();
        let Registration { applied, start, .. } = &worktree.registration;
        let (noted, work) = (applied.as_ref().unwrap_or(start), &self.merge.work.commit);
        if worktree.checkout()?.changed(noted, work)?.is_empty() {
            return Ok(());
        }
        worktree.note_applied(work.clone())
    }

    fn compare(&self, options: &[&str]) -> Result<String> {
        let trees = [self.merge.checkout.files.tree.as_str(), &self.merge.tree];
        let arguments = [&["diff-tree", "-r"], options, &trees].concat();
        self.worktree.checkout()?.text(&arguments)
    }

    pub fn question(&self) -> String {
        format!(
            "Apply {} to {}?",
            count(self.merge.changed.len(), "file"),
            self.target()
        )
    }

    pub fn target(&self) -> String {
        let worktree = &self.worktree;
        short_path(&worktree.registration.checkout, &worktree.paths.home)
    }

    pub fn warnings(&self) -> Vec<String> {
        let left_out = names(&self.merge.work.files.left_out)
            .map(|names| format!("Hidden files and inner repositories are not applied: {names}."));
        let superseded = names(&self.merge.superseded).map(|names| {
            format!("Your own lines stay in place of what was applied before to: {names}.")
        });
        left_out.into_iter().chain(superseded).collect()
    }

    pub(super) fn unapplied(&self) -> Option<String> {
        let merge = &self.merge;
        let conflicts = merge.conflict.as_ref().and_then(|(_, all)| names(all));
        let kinds = [
            ("conflicting changes to", conflicts),
            ("changes to", names(&merge.changed)),
            (
                "hidden files or inner repositories:",
                names(&merge.work.files.left_out),
            ),
            (
                "lines that your checkout has replaced since, in",
                names(&merge.superseded),
            ),
        ];
        kinds
            .into_iter()
            .find_map(|(kind, names)| Some(format!("{kind} {}", names?)))
    }

    /// Only if it still comes to what was shown. Gives an account.
    pub fn carry_out(self) -> Result<String> {
        let mut worktree = self.worktree.clone();
        let top = worktree.checkout()?.folder().to_owned();
        let workspace = PathBuf::from_iter(top.iter().chain(&worktree.inside));
        let store = Store::of(&worktree.paths.record(), &workspace);
        let _alone = store
            .hold_alone()?
            .context("an undo or another apply is at work in the checkout; wait for it")?;

        let now = worktree.application()?;
        ensure!(
            now.merge.conflict.is_none() && now.compare(&[])? == self.compare(&[])?,
            "the files have changed since that was shown, so nothing was applied; ask again"
        );
        let is_hidden = |path: &&PathBuf| worktree.guard.check_read(&top.join(path)).is_err();
        if let Some(hidden) = now.merge.changed.iter().find(is_hidden) {
            let hidden = hidden.display();
            bail!("it changes {hidden}, which the sandbox hides, so nothing was applied");
        }

        let recorder = now.record(store, &top, &workspace);
        let Merge {
            work,
            checkout,
            tree,
            changed,
            ..
        } = now.merge;
        let written = checkout.files.become_tree(&tree);
        let undoing = recorder.map_or("", |mut recorder| {
            recorder.seal();
            " `perch undo` there takes that back."
        });
        written.context("the work could not be applied")?;

        worktree.note_applied(work.commit)?;
        let (files, target) = (count(changed.len(), "file"), self.target());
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
        let all = self.merge.changed.iter().flat_map(|path| path.ancestors());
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

    /// Where both have changed a file, merges the checkout's files into the worktree. Gives the
    /// message for its agent.
    pub fn hand_back(self) -> Result<String> {
        let Self {
            mut worktree,
            merge,
        } = self;
        let (conflict, files) = merge.conflict.context("there is no conflict")?;
        let all = files.join(", ");
        if conflict == Conflict::InTheWay {
            return Ok(format!(
                "Your work can't be applied, since my checkout has ignored files where you have put: \
                 {all}. Remove those, move them or have git ignore them."
            ));
        }
        let mut message = format!(
            "Your work conflicts with my checkout, whose changes are now merged into your files. \
             Resolve the conflicts in: {all}. Between git's marks my side comes first, and yours \
             second. Keep what both meant, remove the marks, and check that it works. \
             Git has no merge in progress."
        );
        if conflict == Conflict::Unresolved {
            return Ok(message);
        }

        // Where git can put no marks, as in a picture, it would give up the agent's side.
        let git = worktree.git()?;
        let marked = merge::marked(&git, &merge.tree, &files);
        let unmarked = Vec::from_iter(files.into_iter().filter(|name| !marked.contains(name)));
        let own = merge.work.files;
        let tree = git.mix(&merge.tree, &own.tree, &unmarked, &worktree.paths.run())?;
        own.become_tree(&tree)?;
        let mine = merge.checkout.commit;
        if !unmarked.is_empty() {
            message +=
                &format!(" A file with no marks is as you left it, and mine is in commit {mine}.");
        }

        worktree.keep(&mine)?;
        worktree.registration.received = Some(mine);
        worktree.registration.unresolved = marked;
        worktree.registration.save(&worktree.paths)?;
        Ok(message)
    }
}

/// `None` if there are none.
fn names(paths: &[impl AsRef<Path>]) -> Option<String> {
    let names = paths.iter().map(|path| path.as_ref().display().to_string());
    (!paths.is_empty()).then(|| first_of(names, MAX_NAMED))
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
