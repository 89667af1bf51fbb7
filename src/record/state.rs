//! What is at a path at one moment. These types are stored.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::os::entry::{Entry, Inode, Kind, Mode, Owner, Stat};
use crate::os::file;

/// A file up to this size is read whole, to be compared, shown or merged.
pub const SMALL_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Absent,
    File(File),
    Folder(Mode),
    Link(Name),
    /// A pipe, a socket or a device.
    Special(Mode),
    /// A folder that tools rebuild. Nothing in it is recorded.
    Rebuilt(Inode),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct File {
    pub stamp: Stamp,
    pub mode: Mode,
    pub links: u64,
    pub owner: Option<Owner>,
    /// For a new file, of which no copy is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<u64>,
    /// Its bytes are new, and mean what the old ones did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_only_refreshed: bool,
}

/// Stands for one content of one file. A move or a new mode leaves it as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: Inode,
    pub bytes: u64,
    pub modified_ns: i64,
}

/// A path in any encoding.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

impl State {
    pub fn of(entry: &Entry, stat: &Stat) -> io::Result<Self> {
        Ok(match stat.mode.kind() {
            Kind::File => Self::File(File {
                stamp: Stamp::of(stat),
                mode: stat.mode,
                links: stat.links,
                owner: Some(stat.owner),
                digest: None,
                is_only_refreshed: false,
            }),
            Kind::Folder => Self::Folder(stat.mode),
            Kind::Link => Self::Link(file::path_from_bytes(&entry.read_link()?).into()),
            Kind::Pipe | Kind::Other => Self::Special(stat.mode),
        })
    }

    pub fn exists(&self) -> bool {
        *self != Self::Absent
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    pub fn is_rebuilt(&self) -> bool {
        matches!(self, Self::Rebuilt(_))
    }

    pub fn file(&self) -> Option<&File> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        Some(self.file()?.stamp)
    }

    pub fn mode(&self) -> Option<Mode> {
        match self {
            Self::File(File { mode, .. }) | Self::Folder(mode) | Self::Special(mode) => Some(*mode),
            Self::Absent | Self::Link(_) | Self::Rebuilt(_) => None,
        }
    }
}

/// The rest describes the file, and is no change to it.
impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.stamp == other.stamp && self.mode == other.mode
    }
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        Self {
            inode: stat.inode,
            bytes: stat.bytes,
            modified_ns: stat.modified_ns,
        }
    }

    pub fn is_small(self) -> bool {
        self.bytes <= SMALL_FILE_BYTES
    }

    /// Of its copy in a take's folder.
    pub fn file_name(self) -> String {
        let Inode(device, inode) = self.inode;
        format!("{device}_{inode}_{}_{}", self.bytes, self.modified_ns)
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let mut parts = name.split('_');
        Some(Self {
            inode: Inode(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?),
            bytes: parts.next()?.parse().ok()?,
            modified_ns: parts.next()?.parse().ok()?,
        })
    }
}

impl From<&Path> for Name {
    fn from(path: &Path) -> Self {
        match path.to_str() {
            Some(text) => Self::Text(text.to_owned()),
            None => Self::Bytes(file::path_to_bytes(path).to_owned()),
        }
    }
}

impl Name {
    pub fn as_path(&self) -> &Path {
        match self {
            Self::Text(text) => Path::new(text),
            Self::Bytes(bytes) => file::path_from_bytes(bytes),
        }
    }

    pub fn to_path(&self) -> PathBuf {
        self.as_path().to_owned()
    }
}

/// For a file that was small when it was looked at, and may be growing.
pub fn read_small(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(SMALL_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn digest(bytes: &[u8]) -> u64 {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    u64::from_le_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
}
