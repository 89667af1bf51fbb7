//! What the board shows of a conversation that has no host. It is in files of its own, since
//! losing it loses nothing but a summary.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Paths;
use crate::os;
use crate::protocol::ConversationId;
use crate::protocol::standing::Standing;

pub struct StoredStanding {
    file: PathBuf,
    /// There while a turn has ended that nobody has looked at.
    unread: PathBuf,
}

impl StoredStanding {
    pub fn of(paths: &Paths, id: &ConversationId) -> Self {
        Self {
            file: paths.standings().join(format!("{id}.json")),
            unread: paths.standings().join(format!("{id}.unread")),
        }
    }

    pub fn load(&self) -> Standing {
        let bytes = std::fs::read(&self.file).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn save(&self, standing: &Standing) -> Result<()> {
        Ok(os::write_private_file(
            &self.file,
            &serde_json::to_vec(standing)?,
        )?)
    }

    pub fn is_unread(&self) -> bool {
        self.unread.exists()
    }

    pub fn mark_unread(&self) {
        let _ = os::write_private_file(&self.unread, b"");
    }

    pub fn mark_read(&self) {
        let _ = std::fs::remove_file(&self.unread);
    }

    pub fn forget(&self) {
        self.mark_read();
        let _ = std::fs::remove_file(&self.file);
    }
}
