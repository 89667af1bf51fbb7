//! Moving a conversation to another workspace.

use anyhow::Result;
use rusqlite::params;

use super::events::StoredEvent;
use super::{BUSY_TIMEOUT, Conversation, Store, workspace_text};
use crate::os;
use crate::protocol::Workspace;
use crate::protocol::event::{Event, Record};

impl Store {
    /// The caller must hold the host's lock, since this adds an event.
    ///
    /// Remembered answers and trusted settings stay with the old folder, for which they were given.
    pub fn relocate(
        &self,
        conversation: &Conversation,
        workspace: &Workspace,
    ) -> Result<Conversation> {
        let id = &conversation.id;
        let transaction = self.begin(BUSY_TIMEOUT)?;
        let sql = "UPDATE conversations SET workspace = ? WHERE id = ?";
        self.db
            .execute(sql, params![workspace_text(workspace)?, id.0])?;

        // The model's history is full of the old paths.
        let text = format!(
            "The workspace is now {}. Until here it was {}.",
            workspace, conversation.workspace
        );
        let note = Record {
            seq: self.last_seq(id)? + 1,
            time_ms: os::now_ms(),
            agent: None,
            event: Event::Note { text },
        };
        self.append(id, &StoredEvent::of(&note)?)?;

        transaction.commit()?;
        self.conversation(&id.0)
    }
}
