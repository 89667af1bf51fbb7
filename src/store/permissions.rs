//! Answers that were given for a conversation, a project or all projects.

use anyhow::Result;
use rusqlite::{Row, params};

use super::{Store, to_json, workspace_text};
use crate::protocol::ConversationId;
use crate::protocol::Workspace;
use crate::protocol::approval::Permission;

pub struct Remembered {
    pub number: i64,
    pub permission: Permission,
    pub scope: Scope,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Scope {
    Conversation(ConversationId),
    Project,
    /// All on the workspace's machine.
    AllProjects,
}

impl Store {
    pub fn remember(
        &self,
        workspace: &Workspace,
        scope: &Scope,
        permission: &Permission,
    ) -> Result<()> {
        let (place, conversation) = match scope {
            Scope::Conversation(id) => (workspace_text(workspace)?, Some(&id.0)),
            Scope::Project => (workspace_text(workspace)?, None),
            Scope::AllProjects => (all_projects(workspace), None),
        };
        let sql = "INSERT INTO permissions (workspace, conversation, permission) VALUES (?, ?, ?)";
        self.db
            .execute(sql, params![place, conversation, to_json(permission)?])?;
        Ok(())
    }

    pub fn remembered(
        &self,
        workspace: &Workspace,
        conversation: Option<&ConversationId>,
    ) -> Result<Vec<Remembered>> {
        let sql = "SELECT id, permission, conversation, workspace = ?2 FROM permissions
            WHERE workspace IN (?1, ?2) AND (conversation IS NULL OR conversation = ?3) ORDER BY id";
        let mut statement = self.db.prepare_cached(sql)?;
        let scope = params![
            workspace_text(workspace)?,
            all_projects(workspace),
            conversation.map(|id| &id.0)
        ];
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

/// What is stored in place of a workspace. No workspace has this name.
fn all_projects(workspace: &Workspace) -> String {
    match workspace {
        Workspace::Local(_) => "*".to_owned(),
        Workspace::Remote { environment, .. } => format!("*{environment}"),
    }
}

fn remembered(row: &Row) -> Option<Remembered> {
    let scope = match (row.get(2).ok()?, row.get(3).ok()?) {
        (Some(id), _) => Scope::Conversation(ConversationId(id)),
        (None, false) => Scope::Project,
        (None, true) => Scope::AllProjects,
    };
    let json: String = row.get(1).ok()?;
    Some(Remembered {
        number: row.get(0).ok()?,
        permission: serde_json::from_str(&json).ok()?,
        scope,
    })
}
