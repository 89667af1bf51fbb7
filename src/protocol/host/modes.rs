//! The two settings that a status line shows.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalPolicy {
    Untrusted,
    #[default]
    OnRequest,
    Never,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    ReadOnly,
    #[default]
    WorkspaceWrite,
    DangerFullAccess,
}

impl fmt::Display for ApprovalPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for SandboxMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

// SWEEP: use `to_string` instead
impl AsRef<str> for ApprovalPolicy {
    fn as_ref(&self) -> &str {
        ["untrusted", "on-request", "never"][*self as usize]
    }
}

// SWEEP: use `to_string` instead
impl AsRef<str> for SandboxMode {
    fn as_ref(&self) -> &str {
        ["read-only", "workspace-write", "danger-full-access"][*self as usize]
    }
}

// SWEEP: use a comparison with a variant instead
impl PartialEq<&str> for SandboxMode {
    fn eq(&self, other: &&str) -> bool {
        self.as_ref() == *other
    }
}
