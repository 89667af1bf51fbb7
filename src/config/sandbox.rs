//! The `[sandbox]` table.

use std::num::NonZeroU64;
use std::path::PathBuf;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::protocol::sandbox::OnDenial;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub on_denial: OnDenial,
    pub writable_roots: Vec<PathBuf>,
    pub deny_read: Vec<PathBuf>,
    pub allow_hosts: Vec<String>,
    pub confinement: ConfinementChoice,
    pub witness: WitnessChoice,
    // An exec server refuses a setting that it does not know, so these are sent only when set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_sockets: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable_roots: Vec<PathBuf>,
    /// Unset, they are hidden where a person can be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hide_credentials: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<MemoryLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_limit: Option<NonZeroU64>,
    /// Only the host reads it.
    #[serde(skip_serializing)]
    pub retry_window_ms: Option<u64>,
}

/// In bytes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct MemoryLimit(pub u64);

impl TryFrom<String> for MemoryLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_size(&text) {
            Some(bytes @ bytesize::MIB..) => Ok(Self(bytes)),
            _ => Err(format!(
                "{text:?} is not a size of \"1M\" or more, such as \"8G\""
            )),
        }
    }
}

/// As for Docker and systemd, a bare "G" is a power of two.
pub(super) fn parse_size(text: &str) -> Option<u64> {
    let size = text.trim().to_uppercase();
    let is_bare = size.ends_with(['K', 'M', 'G', 'T']);
    let size = if is_bare { size + "iB" } else { size };
    size.parse().ok().map(|ByteSize(bytes)| bytes)
}

impl From<MemoryLimit> for String {
    fn from(limit: MemoryLimit) -> Self {
        limit.0.to_string()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfinementChoice {
    #[default]
    Auto,
    Namespaces,
    Landlock,
    RestrictedToken,
    #[serde(rename = "appcontainer")]
    AppContainer,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WitnessChoice {
    #[default]
    Auto,
    Off,
}
