//! A way to wake processes that are not known by name: each hangs a bell in a shared folder.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::native::bell::{Receiver, reach, ring};
use super::poll::Source;
use super::{file, random_hex};

pub const EXTENSION: &str = "bell";

pub struct Bell {
    receiver: Receiver,
    path: PathBuf,
}

impl Bell {
    pub fn hang(folder: &Path) -> io::Result<Self> {
        let path = folder.join(random_hex(6)).with_extension(EXTENSION);
        let receiver = Receiver::bind(&path)?;
        Ok(Self { receiver, path })
    }

    pub fn source(&self) -> Source<'_> {
        self.receiver.source()
    }

    /// Whether it has rung since this was last asked.
    pub fn take(&self) -> bool {
        std::iter::from_fn(|| self.receiver.take_one().then_some(())).count() > 0
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// It waits for nobody.
pub fn ring_all(folder: &Path) {
    for path in file::list(folder).filter(|path| path.extension() == Some(EXTENSION.as_ref())) {
        let _ = ring(&path);
    }
}

pub fn clear_if_dead(path: &Path) {
    if reach(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        let _ = std::fs::remove_file(path);
    }
}
