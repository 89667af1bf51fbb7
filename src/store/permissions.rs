//! Answers that were given for a conversation or a project.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{Store, to_json, workspace_text};
use crate::protocol::ConversationId;
use crate::protocol::Workspace;
use crate::protocol::approval::Permission;

pub struct Remembered {
    pub number: i64,
    pub permission: Permission,
    pub is_for_project: bool,
}

impl Store {
    /// With no conversation it holds for all in the workspace.
    pub fn remember(
        &self,
        workspace: &Workspace,
        conversation: Option<&ConversationId>,
        permission: &Permission,
    ) -> Result<()> {
        let sql = "INSERT INTO permissions (workspace, conversation, permission) VALUES (?, ?, ?)";
        self.db.execute(
            sql,
            params![
                workspace_text(workspace)?,
                conversation.map(|id| &id.0),
                to_json(permission)?
            ],
        )?;
        Ok(())
    }

    pub fn remembered(
        &self,
        workspace: &Workspace,
        conversation: Option<&ConversationId>,
    ) -> Result<Vec<Remembered>> {
        let sql = "SELECT id, permission, conversation IS NULL FROM permissions
            WHERE workspace = ? AND (conversation IS NULL OR conversation = ?) ORDER BY id";
        let mut statement = self.db.prepare_cached(sql)?;
        let scope = params![workspace_text(workspace)?, conversation.map(|id| &id.0)];
        // A row that can't be read allows nothing, and hides no other.
        let rows = statement.query_map(scope, |row| Ok(remembered(row)))?;
        Ok(rows.flatten().flatten().collect())
    }

    pub fn revoke(&self, number: i64) -> Result<()> {
        self.db
            .execute("DELETE FROM permissions WHERE id = ?", [number])?;
        Ok(())
    }
}

fn remembered(row: &Row) -> Option<Remembered> {
    let json: String = row.get(1).ok()?;
    Some(Remembered {
        number: row.get(0).ok()?,
        permission: serde_json::from_str(&json).ok()?,
        is_for_project: row.get(2).ok()?,
    })
}
