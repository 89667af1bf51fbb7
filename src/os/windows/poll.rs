//! Windows has no one wait for pipes, consoles and signals. So a thread waits for each, and
//! announces any change here.

use std::io;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::os::locked;

static LOOKING: Mutex<()> = Mutex::new(());
static CHANGED: Condvar = Condvar::new();

pub trait Ready {
    fn is_ready(&self) -> bool;
}

/// Something to wait for. Channels, signals and the terminal each give one.
#[derive(Clone, Copy)]
pub struct Source<'a>(pub(super) &'a dyn Ready);

/// Call it after the change, with no lock held.
pub(super) fn announce() {
    drop(locked(&LOOKING));
    CHANGED.notify_all();
}

pub(super) fn until(is_done: impl Fn() -> bool, timeout: Option<Duration>) {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let looking = locked(&LOOKING);
    let goes_on = |_: &mut ()| !is_done();
    match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
        Some(left) => drop(CHANGED.wait_timeout_while(looking, left, goes_on)),
        None => drop(CHANGED.wait_while(looking, goes_on)),
    }
}

/// Waits for any of them, and tells of each whether it is ready.
pub fn readiness<'a>(
    sources: impl Iterator<Item = Source<'a>>,
    timeout: Option<Duration>,
) -> io::Result<impl Iterator<Item = bool>> {
    let sources = Vec::from_iter(sources);
    until(|| sources.iter().any(|source| source.0.is_ready()), timeout);
    Ok(sources.into_iter().map(|source| source.0.is_ready()))
}
