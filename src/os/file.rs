//! Files: listing them, and what the standard library leaves to each system.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use super::native::file::*;

/// Tells a file from another that has taken its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId((u64, u64));

impl FileId {
    pub fn at(path: &Path) -> io::Result<Self> {
        identity(path).map(Self)
    }
}

/// The paths in a folder. One that can't be read has none.
pub fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}

/// The time since it was last written.
pub fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

pub(super) fn stamp_of(parts: [i64; 4]) -> i64 {
    parts.into_iter().fold(1, |stamp: i64, part| {
        stamp.wrapping_mul(1_000_000_007).wrapping_add(part)
    })
}
