//! What a sandboxed command may do, and what a machine can enforce.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Everything else is read-only. All paths are resolved.
    pub zones: Vec<Zone>,
    pub allow_hosts: Vec<String>,
    pub on_denial: OnDenial,
    pub home: PathBuf,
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
    /// Read-only until granted as a whole.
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
}

/// What the trials at start showed to work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Abilities {
    pub confinement: Confinement,
    pub witness: bool,
    /// One sentence for each thing that was wanted and is missing.
    pub lacks: Vec<String>,
}
