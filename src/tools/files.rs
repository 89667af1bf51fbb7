//! One agent's reads and edits: run in the sandbox, approved, and remembered as seen.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use tokio::sync::{Mutex, MutexGuard};

use super::tool::Answer;
use crate::edit::{Change, Done, Edit, Job, Seen, Stage};
use crate::orchestrator::{Call, Orchestrator};
use crate::os;
use crate::protocol::event::Event;
use crate::protocol::model::Image;
use crate::protocol::tool::Outcome;

pub struct Files {
    orchestrator: Rc<Orchestrator>,
    seen: RefCell<Seen>,
    editing: Mutex<()>,
}

/// The part of a file that was asked for.
pub struct Contents {
    text: String,
    image: Option<Image>,
}

pub struct Edited {
    files: Vec<(Effect, PathBuf)>,
    receipts: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
enum Effect {
    Created,
    Changed,
    Deleted,
}

/// The helper ran, and could not do its job.
#[derive(Debug, thiserror::Error)]
pub struct JobFailed {
    reason: String,
    receipts: Vec<String>,
}

impl Files {
    pub(super) fn new(orchestrator: Rc<Orchestrator>) -> Self {
        Self {
            orchestrator,
            seen: RefCell::default(),
            editing: Mutex::default(),
        }
    }

    pub(super) fn forget(&self) {
        self.seen.take();
    }

    pub(super) async fn edit_alone(&self) -> MutexGuard<'_, ()> {
        self.editing.lock().await
    }

    /// Only `~` is expanded: the helper starts in the current folder.
    pub async fn path(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let settings = self.orchestrator.settings();
        let home = &settings.machine_info().await?.home;
        Ok(os::expand(name.as_ref(), home, Path::new("")))
    }

    /// `job` is a [`Job::Read`] of the file that the model calls `name`.
    pub async fn read(&self, job: &Job, name: &str, call: &Call) -> Result<Contents> {
        let (done, _) = self.run(job, name, None, call).await?;
        let Done::Read {
            path,
            digest,
            text,
            image,
            unshown,
        } = done
        else {
            bail!("the file helper did another job")
        };
        self.seen.borrow_mut().note_read(path, digest, unshown);
        Ok(Contents { text, image })
    }

    /// The record of changes names `tool` as their author.
    pub async fn edit(&self, mut edits: Vec<Edit>, tool: &str, call: &Call) -> Result<Edited> {
        let jobs = self.orchestrator.file_jobs();
        let paths = edits.iter_mut().flat_map(Edit::paths_mut);
        let paths = paths.map(|path| path.clone()).collect();

        // A card must show the change, so anything that may raise one is worked out first.
        let may_ask = jobs.edits_need_approval()
            || call
                .unless_interrupted(jobs.would_stop_writing(paths))
                .await?;
        let mut previewed = None;
        if may_ask {
            previewed = Some(
                self.run_edits(&edits, Stage::Preview, "", None, call)
                    .await?
                    .0,
            );
        }
        let changes = previewed.iter().flatten();
        let diff: String = changes.map(|change| change.diff.as_str()).collect();
        if jobs.edits_need_approval() && !diff.is_empty() {
            jobs.approve_edit(&diff, call).await?;
        }

        let settings = self.orchestrator.settings();
        let workspace = &settings.machine_info().await?.workspace;
        let stage = Stage::Apply { previewed };
        let (changes, receipts) = self
            .run_edits(&edits, stage, &diff, Some(tool), call)
            .await?;
        let files = self.orchestrator.journal().together(|| {
            let note = |change| self.note_change(change, workspace, call);
            changes.into_iter().map(note).collect()
        });
        Ok(Edited { files, receipts })
    }

    async fn run_edits(
        &self,
        edits: &[Edit],
        stage: Stage,
        diff: &str,
        writer: Option<&str>,
        call: &Call,
    ) -> Result<(Vec<Change>, Vec<String>)> {
        let Seen { whole, in_part } = self.seen.borrow().clone();
        let job = Job::Edit {
            edits: edits.to_vec(),
            seen: whole,
            seen_in_part: in_part,
            stage,
        };
        match self.run(&job, diff, writer, call).await? {
            (Done::Edited(changes), receipts) => Ok((changes, receipts)),
            (Done::Read { .. }, _) => bail!("the file helper did another job"),
        }
    }

    /// Also gives the lines of any receipts. `purpose` is what a card shows.
    async fn run(
        &self,
        job: &Job,
        purpose: &str,
        writer: Option<&str>,
        call: &Call,
    ) -> Result<(Done, Vec<String>)> {
        let result = self
            .orchestrator
            .file_jobs()
            .run(job, purpose, writer, call)
            .await?;
        let receipts = result.receipts;
        match result.answer {
            Ok(done) => Ok((done, receipts)),
            Err(reason) => bail!(JobFailed { reason, receipts }),
        }
    }

    fn note_change(&self, change: Change, workspace: &Path, call: &Call) -> (Effect, PathBuf) {
        self.seen.borrow_mut().note_change(&change);
        let effect = match (&change.before, &change.after) {
            (None, _) => Effect::Created,
            (_, None) => Effect::Deleted,
            _ => Effect::Changed,
        };
        let path = change.path.strip_prefix(workspace).unwrap_or(&change.path);
        let event = Event::FileChanged {
            path: path.to_owned(),
            diff: change.diff,
            call_id: call.id.clone(),
        };
        let journal = self.orchestrator.journal();
        journal.record(call.origin.agent(), event);
        (effect, path.to_owned())
    }
}

impl Answer for Contents {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn image(&self) -> Option<Image> {
        self.image.clone()
    }

    fn outcome(&self) -> Outcome {
        Outcome::File
    }
}

impl Answer for Edited {
    fn text(&self) -> String {
        if self.files.is_empty() {
            return "The files were already like that.".to_owned();
        }
        let line = |(effect, path): &(Effect, PathBuf)| format!("{effect:?} {}", path.display());
        let mut lines: Vec<String> = self.files.iter().map(line).collect();
        lines.extend_from_slice(&self.receipts);
        lines.join("\n")
    }

    fn outcome(&self) -> Outcome {
        if self.files.is_empty() {
            return Outcome::Summary { text: self.text() };
        }
        Outcome::Recorded
    }
}

impl JobFailed {
    pub fn new(reason: String, receipts: Vec<String>) -> Self {
        Self { reason, receipts }
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for JobFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        for line in &self.receipts {
            write!(f, "\n{line}")?;
        }
        Ok(())
    }
}
