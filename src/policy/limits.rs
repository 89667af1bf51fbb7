//! Whether a session's sandbox allows more than the settings do now.
//!
//! Entries are compared as they are written. That needs no look at the session's machine, and errs
//! only towards asking.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Config, SandboxMode};

/// What the settings let a command reach.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    mode: SandboxMode,
    writable_roots: Vec<PathBuf>,
    deny_read: Vec<PathBuf>,
    allow_hosts: Vec<String>,
    #[serde(default)]
    allow_sockets: Vec<PathBuf>,
    #[serde(default)]
    devices: Vec<PathBuf>,
    #[serde(default)]
    always_hides_credentials: bool,
    /// No grant has let it write, as one may have under `read-only`.
    #[serde(default)]
    is_for_planning: bool,
}

/// Something that one sandbox allows and another does not.
#[derive(Debug, Clone, PartialEq)]
pub enum Excess {
    Everything,
    WritingWorkspace,
    Reading(PathBuf),
    Writing(PathBuf),
    Connecting(String),
    Using(PathBuf),
    ReadingCredentials,
}

impl Limits {
    pub fn of(config: &Config) -> Self {
        Self {
            mode: config.sandbox_mode,
            writable_roots: config.sandbox.writable_roots.clone(),
            deny_read: config.sandbox.deny_read.clone(),
            allow_hosts: config.sandbox.allow_hosts.clone(),
            allow_sockets: config.sandbox.allow_sockets.clone(),
            devices: config.sandbox.devices.clone(),
            always_hides_credentials: config.sandbox.hide_credentials == Some(true),
            is_for_planning: config.plan,
        }
    }

    /// For a session whose limits were not recorded: it may write the workspace and read anything.
    /// Its other roots and hosts can't be known, and are taken to be those of the settings.
    pub fn assumed(config: &Config) -> Self {
        let mut limits = Self::of(config);
        limits.deny_read.clear();
        limits.is_for_planning = false;
        limits.always_hides_credentials = false;
        if limits.mode == SandboxMode::ReadOnly {
            limits.mode = SandboxMode::WorkspaceWrite;
        }
        limits
    }

    /// Outside plan mode a session can be granted more, and shares its loopback with those that
    /// can write. Tells whether this changed anything.
    pub fn outlive_plan(&mut self) -> bool {
        std::mem::take(&mut self.is_for_planning)
    }

    /// The first thing that these limits allow and `other` does not.
    pub fn excess_over(&self, other: &Self) -> Option<Excess> {
        use SandboxMode::{DangerFullAccess, ReadOnly, WorkspaceWrite};

        let by_mode = match (self.mode, other.mode) {
            (_, DangerFullAccess) => return None,
            (DangerFullAccess, _) => Some(Excess::Everything),
            (WorkspaceWrite, ReadOnly) => Some(Excess::WritingWorkspace),
            (WorkspaceWrite, WorkspaceWrite) => {
                first_missing(&self.writable_roots, &other.writable_roots).map(Excess::Writing)
            }
            (ReadOnly, _) => {
                (other.is_for_planning && !self.is_for_planning).then_some(Excess::WritingWorkspace)
            }
        };
        by_mode
            .or_else(|| first_missing(&other.deny_read, &self.deny_read).map(Excess::Reading))
            .or_else(|| {
                first_missing(&self.allow_hosts, &other.allow_hosts).map(Excess::Connecting)
            })
            .or_else(|| first_missing(&self.allow_sockets, &other.allow_sockets).map(Excess::Using))
            .or_else(|| first_missing(&self.devices, &other.devices).map(Excess::Using))
            .or_else(|| {
                let shows_more = other.always_hides_credentials && !self.always_hides_credentials;
                shows_more.then_some(Excess::ReadingCredentials)
            })
    }
}

/// The first of `entries` that is not in `list`.
fn first_missing<T: PartialEq + Clone>(entries: &[T], list: &[T]) -> Option<T> {
    entries.iter().find(|entry| !list.contains(entry)).cloned()
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => write!(f, "has no sandbox"),
            Self::WritingWorkspace => write!(f, "can still write the workspace"),
            Self::Reading(path) => write!(f, "can still read {}", path.display()),
            Self::Writing(path) => write!(f, "can still write in {}", path.display()),
            Self::Connecting(host) => write!(f, "can still connect to {host}"),
            Self::Using(path) => write!(f, "can still use {}", path.display()),
            Self::ReadingCredentials => write!(f, "may still read your keys and tokens"),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::Excess::*;
    use super::*;

    pub const READ_ONLY: &str = "sandbox_mode = 'read-only'";
    pub const HIDING: &str = "sandbox.deny_read = ['secret']";
    const UNCONFINED: &str = "sandbox_mode = 'danger-full-access'";
    const ROOT: &str = "sandbox.writable_roots = ['/data']";
    const HOST: &str = "sandbox.allow_hosts = ['example.org']";

    pub fn limits(settings: &str) -> Limits {
        Limits::of(&toml::from_str(settings).unwrap())
    }

    #[test]
    fn each_way_of_tightening_is_named_and_loosening_is_not() {
        let table = [
            (UNCONFINED, "", Everything),
            ("", READ_ONLY, WritingWorkspace),
            ("", HIDING, Reading("secret".into())),
            (ROOT, "", Writing("/data".into())),
            (HOST, "", Connecting("example.org".into())),
            ("sandbox.allow_sockets = ['/s']", "", Using("/s".into())),
            (
                "sandbox.devices = ['/dev/kvm']",
                "",
                Using("/dev/kvm".into()),
            ),
            ("", "sandbox.hide_credentials = true", ReadingCredentials),
        ];
        for (loose, tight, excess) in table {
            assert_eq!(limits(loose).excess_over(&limits(tight)), Some(excess));
            assert_eq!(limits(tight).excess_over(&limits(loose)), None, "{tight}");
            assert_eq!(limits(loose).excess_over(&limits(loose)), None, "{loose}");
        }
    }

    #[test]
    fn loosening_one_thing_does_not_hide_tightening_another() {
        let excess = limits(READ_ONLY).excess_over(&limits(HIDING));
        assert_eq!(excess, Some(Reading("secret".into())));
    }

    #[test]
    fn a_root_means_nothing_under_read_only() {
        let with_root = limits(&format!("{READ_ONLY}\n{ROOT}"));
        assert_eq!(with_root.excess_over(&limits(READ_ONLY)), None);
    }

    #[test]
    fn a_session_with_no_record_is_not_trusted_to_be_read_only_or_to_hide_files() {
        for (settings, is_trusted) in [
            ("", true),
            (HOST, true),
            (READ_ONLY, false),
            (HIDING, false),
        ] {
            let assumed = Limits::assumed(&toml::from_str(settings).unwrap());
            assert_eq!(
                assumed.excess_over(&limits(settings)).is_none(),
                is_trusted,
                "{settings}"
            );
        }
    }
}
