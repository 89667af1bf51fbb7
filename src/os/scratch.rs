//! A temporary folder that a sweep can remove if its owner is killed.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::file;
use super::lock::{self, Holder};

pub const EXTENSION: &str = "scratch";
const LOCK: &str = "owner.lock";
/// A folder that is younger may be about to get its lock.
const GRACE: Duration = Duration::from_secs(60);

pub struct Scratch {
    // First, since Windows removes no folder with an open file.
    _lock: File,
    folder: TempDir,
}

impl Scratch {
    pub fn new(parent: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .suffix(&format!(".{EXTENSION}"))
            .tempdir_in(parent)?;
        Ok(Self {
            _lock: lock::create_held(&folder.path().join(LOCK))?,
            folder,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub fn clear_if_dead(folder: &Path) {
    let is_dead = match lock::holder(&folder.join(LOCK)) {
        Ok(Holder::Gone) => true,
        Ok(Holder::NeverHeld) => file::age(folder) > Some(GRACE),
        Ok(Holder::Alive) | Err(_) => false,
    };
    if is_dead {
        let _ = std::fs::remove_dir_all(folder);
    }
}
