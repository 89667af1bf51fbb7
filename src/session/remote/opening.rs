//! The first message to an exec server, and the versions that the two ends can work with.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::config::MachineSettings;
use crate::protocol::VERSION;

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Kept apart from the protocol's other messages, since it carries settings.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "open")]
pub struct Opening {
    pub version: u32,
    /// Names the conversation.
    pub owner: String,
    pub workspace: PathBuf,
    pub settings: MachineSettings,
}

/// On the server. The person reads the error at the host's end.
pub fn check_host(version: u32) -> Result<()> {
    ensure!(
        version <= VERSION,
        "it has perch {RELEASE}, which is too old; install the same release on both"
    );
    Ok(())
}

/// On the host.
pub fn check_server(version: u32, release: &str) -> Result<()> {
    ensure!(
        version == VERSION,
        "it has perch {release}, which speaks protocol {version}, and this is {RELEASE}, with \
         protocol {VERSION}; install the same release on both"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_opening_keeps_its_form() {
        let opening = Opening {
            version: 1,
            owner: "abc".to_owned(),
            workspace: "/w".into(),
            settings: Config::default().machine(),
        };
        let line = serde_json::to_string(&opening).unwrap();
        let start = r#"{"type":"open","version":1,"owner":"abc","workspace":"/w","settings":{"#;
        assert!(line.starts_with(start), "{line}");

        let read: Opening = serde_json::from_str(&line).unwrap();
        assert_eq!(read.settings, opening.settings);
    }
}
