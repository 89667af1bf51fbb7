//! Proof that a process is alive. The kernel drops a lock with its last holder, so neither a
//! reused process id nor a reboot can fool it.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// Takes the lock, or gives `None` when another process holds it.
pub fn try_hold(path: &Path) -> io::Result<Option<File>> {
    let file = OpenOptions::new().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Makes a lock file that nobody can ever see unlocked while its holder lives.
pub fn create_held(path: &Path) -> io::Result<File> {
    let unpublished = path.with_extension("new");
    let file = OpenOptions::new()
        .create(true)
        .append(true)
        .open(&unpublished)?;
    file.lock()?;
    std::fs::rename(unpublished, path)?;
    Ok(file)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Alive,
    Gone,
    NeverHeld,
}

pub fn holder(path: &Path) -> io::Result<Holder> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Holder::NeverHeld),
        opened => opened?,
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(Holder::Gone),
        Err(TryLockError::WouldBlock) => Ok(Holder::Alive),
        Err(TryLockError::Error(error)) => Err(error),
    }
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

/// Blocks until the holder is gone.
pub fn await_release(path: &Path) -> io::Result<()> {
    File::open(path)?.lock_shared()
}
