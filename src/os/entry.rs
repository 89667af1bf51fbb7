//! A name in a folder, reached and changed without ever following a link.
//!
//! For work outside the sandbox on files that a command inside it can swap at any moment.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use super::native::entry::{Entry, Folder, Root};

/// A file's kind and permissions, in the bits that Unix gives them. They are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mode(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link,
    Pipe,
    Other,
}

/// A user and a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner(pub(super) u32, pub(super) u32);

/// A device and an inode. The number is given out again once its file has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inode(pub u64, pub u64);

pub struct Stat {
    pub mode: Mode,
    pub bytes: u64,
    pub inode: Inode,
    pub links: u64,
    pub modified_ns: i64,
    /// When anything about it last changed. No program can set that.
    pub changed_ns: i64,
    pub owner: Owner,
}

impl Mode {
    /// A regular file with no permissions.
    pub const FILE: Self = Self(0o100_000);
    pub const ORDINARY_FOLDER: Self = Self(0o040_755);

    pub fn kind(self) -> Kind {
        match self.0 & 0o170_000 {
            0o100_000 => Kind::File,
            0o040_000 => Kind::Folder,
            0o120_000 => Kind::Link,
            0o010_000 => Kind::Pipe,
            _ => Kind::Other,
        }
    }

    pub fn permissions(self) -> u32 {
        self.0 & 0o7777
    }

    pub fn open_to_owner(self) -> Self {
        Self(self.0 | 0o700)
    }

    pub fn is_private(self) -> bool {
        self.0 & 0o044 == 0
    }
}

impl<'a> Entry<'a> {
    pub fn at(path: &'a Path) -> io::Result<Self> {
        Root::default().entry(path)
    }
}
