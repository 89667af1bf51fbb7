//! Work on files, kept off the host's one thread.

use std::time::Duration;

use anyhow::{Result, bail};

/// Shorter than a client's wait for its host.
const LIMIT: Duration = Duration::from_secs(20);

/// `what` names the work in an error, as in "reading the settings".
pub async fn run<T: Send + 'static>(
    what: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let task = tokio::task::spawn_blocking(work);
    let Ok(joined) = tokio::time::timeout(LIMIT, task).await else {
        bail!(
            "{what} takes over {} s; see whether a disk or a mount hangs",
            LIMIT.as_secs()
        );
    };
    joined?
}
