//! The record of changes: what was at a path before a command changed it, and what was there after.
//!
//! A **take** is one stretch of work by one author. It is a folder with a log and the copies that
//! were kept. What a call did is never predicted: the path is looked at again once the call is over.

pub mod change;
mod copies;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod git_index;
pub mod log;
mod neighbours;
mod recorder;
mod room;
mod scope;
pub mod state;
mod store;
pub mod summary;
mod take;

pub use neighbours::{Neighbours, RunningTurn};
pub use recorder::{OnLoss, Recorder, Touch};
pub use room::Room;
pub use scope::Scope;
pub use store::{KEPT, Store, forget, remove_old, take_id, workspace_key};

/// Why a change can't be kept.
#[derive(Debug, thiserror::Error)]
pub enum Unkept {
    #[error("undo_limit has no room for it")]
    OverLimit,
    #[error("the command has changed more than {} paths", take::MAX_PATHS)]
    TooMany,
    #[error("no copy could be made: {0}")]
    Failed(#[from] std::io::Error),
}
