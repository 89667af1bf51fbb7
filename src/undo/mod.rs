//! Reading the record of changes, and taking changes back. It runs on the machine that has the files.
//!
//! An undo is recorded as any command is. So a redo is the undo of an undo, and one that was cut
//! short is finished by planning its own changes away along with the rest.

mod apply;
pub mod checkpoint;
mod choose;
mod contents;
mod describe;
mod git;
mod history;
mod listing;
mod merge;
mod plan;
mod simulation;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::config::Paths;
use crate::protocol::changes::{Done, Job};
use crate::record::Store;
use history::History;
#[cfg(any(test, fuzzing))]
pub use merge::fuzz;

/// One workspace's record and checkpoints.
#[derive(Clone)]
pub struct Site {
    paths: Paths,
    workspace: PathBuf,
}

impl Site {
    pub fn new(paths: &Paths, workspace: &Path) -> Self {
        Self {
            paths: paths.clone(),
            workspace: workspace.to_owned(),
        }
    }

    fn store(&self) -> Store {
        Store::of(&self.paths.record(), &self.workspace)
    }

    pub fn has_record(&self) -> bool {
        self.store().takes().next().is_some() || checkpoint::database_of(self).exists()
    }

    /// Blocks.
    pub fn perform(&self, job: Job) -> Result<Done> {
        Ok(match job {
            Job::List { paths } => Done::Listed(listing::list(&History::read(self)?, &paths)),
            Job::Diff { among, selection } => {
                Done::Diff(listing::diff(&History::read(self)?, &among, &selection))
            }
            Job::NetDiff { among, selection } => {
                Done::Diff(listing::net_diff(&History::read(self)?, &among, &selection))
            }
            Job::Plan { among, reversal } => {
                let history = History::read(self)?;
                let order = choose::order(&history, &among, reversal)?;
                Done::Planned(Box::new(plan::make(&history, order)))
            }
            Job::Apply { order, limit } => Done::Applied(apply::carry_out(self, order, limit)?),
            Job::Checkpoint(_) => bail!("a checkpoint needs a running conversation"),
        })
    }
}
