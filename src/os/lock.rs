//! Proof that a process is alive. The kernel drops a lock with its last holder, so neither a
//! reused process id nor a reboot can fool it.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

pub use super::native::lock::{await_release, hold_folder, hold_new, holder, try_hold};

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// Makes a lock file that nobody can ever see unlocked while its holder lives.
pub fn create_held(path: &Path) -> io::Result<File> {
    let unpublished = path.with_extension("new");
    let file = File::options()
        .create(true)
        .append(true)
        .open(&unpublished)?;
    hold_new(&file)?;
    std::fs::rename(unpublished, path)?;
    Ok(file)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Alive,
    Gone,
    NeverHeld,
}

pub fn is_held(path: &Path) -> bool {
    holder(path).is_ok_and(|holder| holder == Holder::Alive)
}

/// Takes the lock on `file`, unless another holds it for all of `limit`. Tells whether it did.
pub fn hold_within(file: &File, limit: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + limit;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_PAUSE),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
