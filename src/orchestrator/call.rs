//! On whose behalf something is done, and how it is interrupted.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::protocol::CallId;
use crate::session::Origin;

#[derive(Clone)]
pub struct Call {
    /// `None` when no tool call asked for it.
    pub id: Option<CallId>,
    pub origin: Origin,
    pub cancel: CancellationToken,
}

impl Call {
    /// For work that belongs to no turn, and so goes on when one is interrupted.
    pub fn outside_turn(origin: Origin) -> Self {
        Self {
            id: None,
            origin,
            cancel: CancellationToken::new(),
        }
    }

    /// Only for preparations, which can be dropped at any point.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel
            .run_until_cancelled(work)
            .await
            .context("the turn was interrupted; nothing was done")?
    }

    /// Returns `grace` after an interrupt. For a process that is best left to finish, but may be stuck.
    pub(super) async fn interrupted_for(&self, grace: Duration) {
        self.cancel.cancelled().await;
        tokio::time::sleep(grace).await;
    }
}
