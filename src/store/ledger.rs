//! The ledger: a row for every session that was ever started.

use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, Row, params};

use super::{Store, path_text, to_json};
use crate::protocol::session::{Exit, SessionInfo, State};
use crate::protocol::{ConversationId, SessionId};

const COLUMNS: &str =
    "id, command, state, tty, conversation, cwd, sandboxed, exit, started_ms, told";

pub struct Entry {
    pub info: SessionInfo,
    /// Its host's notes, as JSON; `None` when there is nothing left to tell.
    pub notes: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Filter<'a> {
    All,
    Running,
    Of(&'a ConversationId),
    /// Those of one conversation that are running or have something left to tell.
    OpenIn(&'a ConversationId),
}

impl Store {
    /// Gives the session its id.
    pub fn register_session(&self, info: &SessionInfo, notes: &str) -> Result<SessionId> {
        let sql = "INSERT INTO sessions
            (conversation, command, cwd, tty, sandboxed, started_ms, state, told)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let SessionInfo {
            conversation,
            command,
            cwd,
            tty,
            sandboxed,
            started_ms,
            state,
            ..
        } = info;
        let row = params![
            conversation.0,
            command,
            path_text(cwd)?,
            tty,
            sandboxed,
            *started_ms as i64,
            state.name(),
            notes
        ];
        Ok(SessionId(
            self.db.prepare_cached(sql)?.insert(row)?.try_into()?,
        ))
    }

    /// For a command that could not be started.
    pub fn forget_session(&self, id: SessionId) -> Result<()> {
        self.db
            .execute("DELETE FROM sessions WHERE id = ?", [id.0])?;
        Ok(())
    }

    pub fn end_session(
        &self,
        id: SessionId,
        state: State,
        exit: Option<Exit>,
        kept_bytes: u64,
    ) -> Result<()> {
        let sql = "UPDATE sessions SET state = ?, exit = ?, kept_bytes = ?
            WHERE id = ? AND state = 'running'";
        self.db.prepare_cached(sql)?.execute(params![
            state.name(),
            to_json(&exit)?,
            kept_bytes as i64,
            id.0
        ])?;
        Ok(())
    }

    pub fn set_notes(&self, id: SessionId, notes: Option<&str>) -> Result<()> {
        self.db
            .prepare_cached("UPDATE sessions SET told = ? WHERE id = ?")?
            .execute(params![notes, id.0])?;
        Ok(())
    }

    pub fn session(&self, id: SessionId) -> Result<SessionInfo> {
        let sql = format!("SELECT {COLUMNS} FROM sessions WHERE id = ?");
        let found = self.db.query_row(&sql, [id.0], entry).optional()?;
        let info = found.map(|entry| entry.info);
        info.with_context(|| format!("there is no session {id}; `perch ps --all` lists them"))
    }

    /// A row that can't be read is left out, and hides no other.
    pub fn sessions(&self, filter: Filter) -> Result<Vec<Entry>> {
        let (condition, conversation) = match filter {
            Filter::All => ("true", None),
            Filter::Running => ("state = 'running'", None),
            Filter::Of(id) => ("conversation = ?", Some(&id.0)),
            Filter::OpenIn(id) => (
                "conversation = ? AND (state = 'running' OR told IS NOT NULL)",
                Some(&id.0),
            ),
        };
        let mut statement = self.db.prepare_cached(&format!(
            "SELECT {COLUMNS} FROM sessions WHERE {condition} ORDER BY id"
        ))?;
        let rows = statement.query_map(rusqlite::params_from_iter(conversation), entry)?;

        let mut entries = Vec::new();
        for row in rows {
            match row {
                Ok(entry) => entries.push(entry),
                Err(error) => tracing::warn!("skipped a ledger row: {error}"),
            }
        }
        Ok(entries)
    }

    /// Marks as removed the output of the oldest ended sessions, until the rest fits, and lists them.
    pub fn release_output_beyond(&self, max_bytes: u64) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM (
                SELECT id, sum(kept_bytes) OVER (ORDER BY id DESC) AS total
                FROM sessions WHERE kept_bytes > 0
            ) WHERE total > ?";
        let ids: Vec<u32> = self
            .db
            .prepare(sql)?
            .query_map([max_bytes as i64], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        if let Some(last) = ids.iter().max() {
            self.db.execute(
                "UPDATE sessions SET kept_bytes = 0 WHERE kept_bytes > 0 AND id <= ?",
                [last],
            )?;
        }
        Ok(ids.into_iter().map(SessionId).collect())
    }
}

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    let state: String = row.get(2)?;
    let info = SessionInfo {
        id: SessionId(row.get(0)?),
        command: row.get(1)?,
        state: State::ALL
            .into_iter()
            .find(|known| known.name() == state)
            .unwrap_or(State::Lost),
        tty: row.get(3)?,
        conversation: ConversationId(row.get(4)?),
        cwd: row.get::<_, String>(5)?.into(),
        sandboxed: row.get(6)?,
        exit: row
            .get::<_, Option<String>>(7)?
            .and_then(|json| serde_json::from_str(&json).ok()),
        started_ms: row.get::<_, i64>(8)? as u64,
    };
    Ok(Entry {
        info,
        notes: row.get(9)?,
    })
}
