//! The table of conversations.

use std::path::Path;

use anyhow::{Result, bail};
use rusqlite::{Row, params};
use serde::Serialize;

use super::events::{StoredEvent, TITLE_CHARS};
use super::{BUSY_TIMEOUT, Store, to_json, workspace_text};
use crate::config::{self, Config, Paths};
use crate::os;
use crate::protocol::ConversationId;
use crate::protocol::Workspace;
use crate::protocol::event::{Event, Record};
use crate::protocol::text;

#[derive(Debug, Clone, Serialize)]
pub struct Conversation {
    pub id: ConversationId,
    pub workspace: Workspace,
    /// The start of the first message or command, unless it was renamed; empty while there has been none.
    pub title: String,
    pub updated_ms: u64,
    /// Settings given with `-c`, `-m` or `/model`, which stay with the conversation.
    #[serde(skip)]
    pub overrides: Vec<String>,
}

impl Conversation {
    /// Its settings, with `more` overrides after its own.
    pub fn config(&self, paths: &Paths, more: &[String]) -> Result<Config> {
        config::load(
            paths,
            self.workspace.local_folder(),
            &[&self.overrides, more].concat(),
        )
    }
}

impl Store {
    pub fn create_conversation(
        &self,
        workspace: &Workspace,
        overrides: &[String],
    ) -> Result<Conversation> {
        // A letter first, so that it is never taken for a session's id.
        let id = format!("c{}", &os::random_hex(5)[1..]);
        let sql =
            "INSERT INTO conversations (id, workspace, updated_ms, overrides) VALUES (?, ?, ?, ?)";
        let (workspace, overrides) = (workspace_text(workspace)?, to_json(&overrides)?);
        let row = params![id, workspace, os::now_ms() as i64, overrides];
        self.sparing_first_sync(|| self.db.execute(sql, row))?;
        self.conversation(&id)
    }

    /// By its id, or the start of it.
    pub fn conversation(&self, id: &str) -> Result<Conversation> {
        let sql = "SELECT id, workspace, title, updated_ms, overrides FROM conversations
            WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1 LIMIT 2";
        let mut found: Vec<Conversation> = self
            .db
            .prepare(sql)?
            .query_map([id], conversation)?
            .collect::<Result<_, _>>()?;
        match (found.pop(), found.is_empty()) {
            (Some(conversation), true) => Ok(conversation),
            (Some(_), false) => {
                bail!("more than one conversation starts with {id:?}; give more of the id")
            }
            (None, _) => bail!("there is no conversation {id:?}; `perch conversations` lists them"),
        }
    }

    /// Those in which something was said or run, the latest first.
    pub fn conversations(&self) -> Result<Vec<Conversation>> {
        self.conversations_that(|it| !it.title.is_empty())
    }

    /// Those whose workspace is `top` or in it, the empty ones too.
    pub fn conversations_under(&self, top: &Path) -> Result<Vec<Conversation>> {
        let is_inside = |folder: &Path| folder.starts_with(top);
        self.conversations_that(|it| it.workspace.local_folder().is_some_and(is_inside))
    }

    fn conversations_that(
        &self,
        keep: impl Fn(&Conversation) -> bool,
    ) -> Result<Vec<Conversation>> {
        let sql = "SELECT id, workspace, title, updated_ms, overrides FROM conversations
            ORDER BY updated_ms DESC";
        let mut statement = self.db.prepare(sql)?;
        let all = statement.query_map([], conversation)?.flatten();
        Ok(all.filter(keep).collect())
    }

    /// Gives the title as it is kept.
    pub fn rename(&self, id: &ConversationId, title: &str) -> Result<String> {
        let title = text::one_line(title.trim(), TITLE_CHARS);
        let sql = "UPDATE conversations SET title = ? WHERE id = ?";
        self.db.execute(sql, [&title, &id.0])?;
        Ok(title)
    }

    pub fn set_overrides(&self, id: &ConversationId, overrides: &[String]) -> Result<()> {
        self.db.execute(
            "UPDATE conversations SET overrides = ? WHERE id = ?",
            params![to_json(&overrides)?, id.0],
        )?;
        Ok(())
    }

    pub fn delete_conversation(&self, id: &ConversationId) -> Result<()> {
        let transaction = self.begin(BUSY_TIMEOUT)?;
        let sql = "DELETE FROM events WHERE conversation = ?";
        let had_events = self.db.execute(sql, [&id.0])? > 0;
        let sql = "DELETE FROM conversations WHERE id = ?";
        self.db.execute(sql, [&id.0])?;
        transaction.commit()?;

        if had_events {
            // The write-ahead log would keep the text.
            self.db.pragma_update(None, "wal_checkpoint", "truncate")?;
        }
        Ok(())
    }

    /// A new conversation with the events before `before_seq` and then `mark`, and none of the sessions.
    pub fn fork(
        &self,
        source: &Conversation,
        before_seq: u64,
        mark: Option<Event>,
    ) -> Result<Conversation> {
        let transaction = self.begin(BUSY_TIMEOUT)?;
        let fork = self.create_conversation(&source.workspace, &source.overrides)?;
        // A message that was waiting at the cut would be sent in the fork too.
        let sql = "INSERT INTO events SELECT ?, seq, record FROM events WHERE conversation = ? AND seq < ?
            AND iif(json_valid(record), record ->> 'type', NULL) IS NOT 'queued'";
        self.db.execute(
            sql,
            params![
                fork.id.0,
                source.id.0,
                i64::try_from(before_seq).unwrap_or(i64::MAX)
            ],
        )?;
        if let Some(event) = mark {
            let record = Record {
                seq: self.last_seq(&fork.id)? + 1,
                time_ms: os::now_ms(),
                agent: None,
                event,
            };
            self.append(&fork.id, &StoredEvent::of(&record)?)?;
        }
        self.rename(&fork.id, &format!("Fork: {}", source.title))?;
        transaction.commit()?;
        Ok(fork)
    }
}

fn conversation(row: &Row) -> rusqlite::Result<Conversation> {
    Ok(Conversation {
        id: ConversationId(row.get(0)?),
        workspace: row.get::<_, String>(1)?.into(),
        title: row.get(2)?,
        updated_ms: row.get::<_, i64>(3)? as u64,
        overrides: serde_json::from_str(&row.get::<_, String>(4)?).unwrap_or_default(),
    })
}
