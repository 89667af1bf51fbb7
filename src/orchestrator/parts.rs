//! The orchestrator's entry points, by what they act on.

#![allow(dead_code)] // SWEEP: remove once the tools call these

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Call, Command, Interaction, Orchestrator};
use crate::session::Update;

pub struct Commands<'a>(&'a Rc<Orchestrator>);
pub struct Input<'a>(&'a Orchestrator);
pub struct FileJobs<'a>(&'a Orchestrator);

/// What came of a file job.
pub struct JobResult<D> {
    /// The helper's answer, or its reason for failing.
    pub answer: Result<D, String>,
    /// The lines of any receipts.
    pub receipts: Vec<String>,
}

impl Orchestrator {
    pub fn commands<'a>(self: &'a Rc<Self>) -> Commands<'a> {
        Commands(self)
    }

    pub fn input(&self) -> Input<'_> {
        Input(self)
    }

    pub fn file_jobs(&self) -> FileJobs<'_> {
        FileJobs(self)
    }

    // SWEEP: use commands().run instead
    pub async fn run_command(self: &Rc<Self>, command: Command, call: &Call) -> Result<String> {
        let update = self.commands().run(command, call).await?;
        Ok(update.header() + update.output())
    }

    // SWEEP: use input().interact instead
    pub async fn interact(&self, action: Interaction, call: &Call) -> Result<String> {
        let update = self.input().interact(action, call).await?;
        Ok(update.header() + update.output())
    }
}

impl Commands<'_> {
    pub async fn run(&self, command: Command, call: &Call) -> Result<Update> {
        self.0.command_update(command, call).await
    }
}

impl Input<'_> {
    pub async fn interact(&self, action: Interaction, call: &Call) -> Result<Update> {
        self.0.input_update(action, call).await
    }
}

impl FileJobs<'_> {
    /// `purpose` is what a card shows.
    pub async fn run<J: Serialize, D: DeserializeOwned>(
        &self,
        job: &J,
        purpose: &str,
        call: &Call,
    ) -> Result<JobResult<D>> {
        let job = serde_json::to_string(job)?;
        let (answer, receipts) = self.0.run_helper(job, purpose, call).await?;
        let answer =
            serde_json::from_str(&answer).context("the file helper's answer is too large")?;
        Ok(JobResult { answer, receipts })
    }

    pub async fn would_refuse_writing(&self, paths: Vec<PathBuf>) -> Result<bool> {
        self.0.would_refuse_writing(paths).await
    }

    pub fn edits_need_approval(&self) -> bool {
        self.0.edits_need_approval()
    }

    pub async fn approve_edit(&self, diff: &str, call: &Call) -> Result<()> {
        self.0.approve_edit(diff, call).await
    }
}
