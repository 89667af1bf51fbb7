//! Conversations and their events.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rusqlite::{OptionalExtension, Row, params};
use serde::Serialize;

use super::{Store, path_text, to_json};
use crate::config::{self, Config, Paths};
use crate::os;
use crate::protocol::event::{Event, Record};
use crate::protocol::{ConversationId, text};

const TITLE_CHARS: usize = 120;

#[derive(Debug, Clone, Serialize)]
pub struct Conversation {
    pub id: ConversationId,
    pub workspace: PathBuf,
    /// The start of the first message or command; empty while there has been none.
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
            Some(&self.workspace),
            &[&self.overrides, more].concat(),
        )
    }
}

impl Store {
    pub fn create_conversation(
        &self,
        workspace: &Path,
        overrides: &[String],
    ) -> Result<Conversation> {
        // A letter first, so that it is never taken for a session's id.
        let id = format!("c{}", &os::random_hex(5)[1..]);
        let sql =
            "INSERT INTO conversations (id, workspace, updated_ms, overrides) VALUES (?, ?, ?, ?)";
        self.db.execute(
            sql,
            params![
                id,
                path_text(workspace)?,
                os::now_ms() as i64,
                to_json(&overrides)?
            ],
        )?;
        self.conversation(&id)
    }

    /// By its id, or the start of it.
    pub fn conversation(&self, id: &str) -> Result<Conversation> {
        let sql = "SELECT id, workspace, title, updated_ms, overrides FROM conversations WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1 LIMIT 2";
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
        let sql = "SELECT id, workspace, title, updated_ms, overrides FROM conversations WHERE title != '' ORDER BY updated_ms DESC";
        Ok(self
            .db
            .prepare(sql)?
            .query_map([], conversation)?
            .flatten()
            .collect())
    }

    pub fn set_overrides(&self, id: &ConversationId, overrides: &[String]) -> Result<()> {
        self.db.execute(
            "UPDATE conversations SET overrides = ? WHERE id = ?",
            params![to_json(&overrides)?, id.0],
        )?;
        Ok(())
    }

    pub fn delete_conversation(&self, id: &ConversationId) -> Result<()> {
        let had_events = self
            .db
            .execute("DELETE FROM events WHERE conversation = ?", [&id.0])?
            > 0;
        self.db
            .execute("DELETE FROM conversations WHERE id = ?", [&id.0])?;
        if had_events {
            // The write-ahead log would keep the text.
            self.db.pragma_update(None, "wal_checkpoint", "truncate")?;
        }
        Ok(())
    }

    /// A new conversation with the events before `before_seq`, and none of the sessions.
    pub fn fork(&self, source: &Conversation, before_seq: u64) -> Result<Conversation> {
        let transaction = self.db.unchecked_transaction()?;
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
        self.db.execute(
            "UPDATE conversations SET title = ? WHERE id = ?",
            [&format!("Fork: {}", source.title), &fork.id.0],
        )?;
        transaction.commit()?;
        Ok(fork)
    }

    /// An event that can't be read keeps its number, and does not hide the others.
    pub fn records(&self, id: &ConversationId) -> Result<Vec<Record>> {
        let mut statement = self
            .db
            .prepare("SELECT seq, record FROM events WHERE conversation = ? ORDER BY seq")?;
        let records = statement.query_map([&id.0], |row| {
            let unknown = Record {
                seq: row.get::<_, i64>(0)? as u64,
                time_ms: 0,
                agent: None,
                event: Event::Unknown,
            };
            Ok(row
                .get::<_, String>(1)
                .ok()
                .and_then(|json| serde_json::from_str(&json).ok())
                .unwrap_or(unknown))
        })?;
        Ok(records.collect::<Result<_, _>>()?)
    }

    /// When the conversation's last turn began, unless it has ended.
    pub fn turn_started_ms(&self, id: &ConversationId) -> Result<Option<u64>> {
        let sql = "SELECT record FROM events WHERE conversation = ?
            AND iif(json_valid(record), record ->> 'type', NULL) IN ('turn_started', 'turn_ended') ORDER BY seq DESC LIMIT 1";
        let last: Option<String> = self
            .db
            .prepare_cached(sql)?
            .query_row([&id.0], |row| row.get(0))
            .optional()?;
        let last = last.and_then(|json| serde_json::from_str::<Record>(&json).ok());
        Ok(last
            .filter(|record| record.event == Event::TurnStarted)
            .map(|record| record.time_ms))
    }

    /// What the person has sent lately, in any conversation, the oldest first.
    pub fn recent_messages(&self) -> Result<Vec<String>> {
        let sql = r#"SELECT record ->> 'text' FROM (SELECT record FROM events ORDER BY rowid DESC LIMIT 20000)
            WHERE instr(record, '"type":"user_message"') AND record ->> 'type' = 'user_message' AND record ->> 'agent' IS NULL"#;
        let mut messages: Vec<String> = self
            .db
            .prepare(sql)?
            .query_map([], |row| row.get(0))?
            .flatten()
            .collect();
        messages.reverse();
        Ok(messages)
    }

    pub(super) fn append(&self, id: &ConversationId, record: &Record) -> Result<()> {
        self.db
            .prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?
            .execute(params![id.0, record.seq as i64, to_json(record)?])?;
        let title = match &record.event {
            Event::UserMessage(message) if record.agent.is_none() => {
                text::one_line(&message.text, TITLE_CHARS)
            }
            Event::SessionStarted {
                session,
                call_id: None,
            } => {
                format!("!{}", text::one_line(&session.command, TITLE_CHARS))
            }
            _ => return Ok(()),
        };
        let sql = "UPDATE conversations SET updated_ms = ?, title = iif(title = '', ?, title) WHERE id = ?";
        self.db
            .prepare_cached(sql)?
            .execute(params![record.time_ms as i64, title, id.0])?;
        Ok(())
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
