//! Locks that belong to an open file, and so to every process that has it.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;

use crate::os::lock::Holder;

/// Takes the lock, or gives `None` when another process holds it.
pub fn try_hold(path: &Path) -> io::Result<Option<File>> {
    let file = OpenOptions::new().create(true).append(true).open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// For a file that this process has just made, and has open for writing.
pub fn hold_new(file: &File) -> io::Result<()> {
    file.lock()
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

/// Blocks until the holder is gone.
pub fn await_release(path: &Path) -> io::Result<()> {
    File::open(path)?.lock_shared()
}

/// Waits until no other process holds the folder.
pub fn hold_folder(folder: &Path) -> io::Result<File> {
    let lock = File::open(folder)?;
    lock.lock().map(|()| lock)
}
