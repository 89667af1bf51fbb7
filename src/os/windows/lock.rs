//! A file is held for as long as anybody has it open for writing. Windows' own locks would keep
//! readers out, and can't be handed to a child.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_DELETE, FILE_SHARE_READ};

use super::has_code;
use crate::os::lock::{Holder, RETRY_PAUSE};

const NO_OTHER_WRITER: u32 = FILE_SHARE_READ | FILE_SHARE_DELETE;

/// Takes the lock, or gives `None` when another process holds it.
pub fn try_hold(path: &Path) -> io::Result<Option<File>> {
    let mut options = File::options();
    options
        .create(true)
        .append(true)
        .share_mode(NO_OTHER_WRITER);
    match options.open(path) {
        Err(error) if has_code(&error, ERROR_SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

/// For a file that this process has just made, and has open for writing.
pub fn hold_new(_: &File) -> io::Result<()> {
    Ok(())
}

pub fn holder(path: &Path) -> io::Result<Holder> {
    match File::options()
        .read(true)
        .share_mode(NO_OTHER_WRITER)
        .open(path)
    {
        Ok(_) => Ok(Holder::Gone),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Holder::NeverHeld),
        Err(error) if has_code(&error, ERROR_SHARING_VIOLATION) => Ok(Holder::Alive),
        Err(error) => Err(error),
    }
}

/// Blocks until the holder is gone.
pub fn await_release(path: &Path) -> io::Result<()> {
    while holder(path)? == Holder::Alive {
        std::thread::sleep(RETRY_PAUSE);
    }
    Ok(())
}

/// Waits until no other process holds the folder. Only a file can be locked, so it gets one.
pub fn hold_folder(folder: &Path) -> io::Result<File> {
    let lock = File::create(folder.join(".lock"))?;
    lock.lock().map(|()| lock)
}
