//! What a sandboxed command may do, and what a machine can enforce.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use crate::os::IS_WINDOWS;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// Everything else is read-only. All paths are resolved.
    pub zones: Vec<Zone>,
    pub allow_hosts: Vec<String>,
    pub on_denial: OnDenial,
    pub home: PathBuf,
    /// Each `.git` below it is guarded, whenever it was made.
    pub workspace: Option<PathBuf>,
    /// What they match when a command starts is among the zones too.
    pub hidden_patterns: Patterns,
    /// Unreadable until granted.
    pub credentials: Vec<PathBuf>,
    /// The git folders of the workspace's own repository.
    pub own_git: Vec<PathBuf>,
    /// The git folders that have a [`Grant::Git`](super::receipt::Grant::Git).
    pub committable: Vec<PathBuf>,
    pub allow_sockets: Vec<PathBuf>,
    pub ssh_agent: Option<PathBuf>,
    pub devices: Vec<PathBuf>,
    /// In bytes. For both limits, `None` is the machine's default.
    pub memory_limit: Option<u64>,
    pub process_limit: Option<u64>,
    /// It has a [`Grant::BeyondUndo`](super::receipt::Grant::BeyondUndo).
    pub may_go_beyond_undo: bool,
    /// The conversations that it has a [`Grant::SharedWith`](super::receipt::Grant::SharedWith).
    pub shared_with: Vec<super::ConversationId>,
    /// What an AppContainer may read besides the workspace and what it may write.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<PathBuf>,
}

/// Patterns for absolute paths, in which only `**` crosses a `/`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Patterns {
    written: Vec<String>,
    compiled: GlobSet,
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.compiled.is_match(path)
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = globset::Error;

    fn try_from(written: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSet::builder();
        for pattern in &written {
            let mut glob = GlobBuilder::new(pattern);
            set.add(
                glob.literal_separator(true)
                    .case_insensitive(IS_WINDOWS)
                    .build()?,
            );
        }
        let compiled = set.build()?;
        Ok(Self { written, compiled })
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.written
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Zone {
    pub path: PathBuf,
    pub access: Access,
}

/// Of two zones with one path, the later kind here wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Read-only to the kernel until granted as a whole.
    Git,
    Writable,
    /// One name is writable, and nothing below it.
    WritableFile,
    /// Read-only, and never granted.
    Settings,
    /// Neither read nor written, and never granted.
    State,
    /// The user's runtime folder, which holds other programs' sockets.
    Runtime,
    DenyRead,
}

impl Access {
    pub fn is_hidden(self) -> bool {
        matches!(self, Self::State | Self::Runtime | Self::DenyRead)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnDenial {
    #[default]
    Ask,
    Refuse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    Namespaces,
    Landlock,
    Seatbelt,
    #[serde(rename = "restricted-token")]
    RestrictedToken,
    #[serde(rename = "appcontainer")]
    AppContainer,
}

/// What the trials at start showed to work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Abilities {
    pub confinement: Confinement,
    pub witness: bool,
    /// One sentence for each thing that was wanted and is missing.
    pub lacks: Vec<String>,
}
