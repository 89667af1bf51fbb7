//! The table of events.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Store, to_json};
use crate::protocol::event::{Event, Record};
use crate::protocol::{CardId, ConversationId, text};

pub(super) const TITLE_CHARS: usize = 120;
/// A page ends with the event that takes it past this, so that reading one is brief.
const PAGE_BYTES: usize = 256 << 10;

/// An event as its row holds it.
#[derive(Clone)]
pub struct StoredEvent {
    seq: u64,
    json: String,
    /// For a message or a command of the person's, which also moves the conversation up the list.
    title: Option<Title>,
}

#[derive(Clone)]
struct Title {
    text: String,
    time_ms: u64,
}

/// [`ToClient::Record`](crate::protocol::host::ToClient), without parsing and encoding each event again.
#[derive(Serialize)]
pub enum ForClient<'a> {
    #[serde(rename = "record")]
    Sound(&'a RawValue),
    #[serde(rename = "record")]
    Damaged(Box<Record>),
}

impl StoredEvent {
    pub fn of(record: &Record) -> Result<Self> {
        let title = match &record.event {
            Event::UserMessage(message) if record.agent.is_none() => {
                Some(text::one_line(&message.text, TITLE_CHARS))
            }
            Event::SessionStarted {
                session,
                call_id: None,
            } => Some(format!(
                "!{}",
                text::one_line(&session.command, TITLE_CHARS)
            )),
            _ => None,
        };
        let time_ms = record.time_ms;
        Ok(Self {
            seq: record.seq,
            json: to_json(record)?,
            title: title.map(|text| Title { text, time_ms }),
        })
    }

    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// An event that can't be read keeps its number, and does not hide the others.
    pub fn record(&self) -> Record {
        serde_json::from_str(&self.json).unwrap_or(Record {
            seq: self.seq,
            time_ms: 0,
            agent: None,
            event: Event::Unknown,
        })
    }

    pub fn for_client(&self) -> ForClient<'_> {
        match serde_json::from_str(&self.json) {
            Ok(json) if !self.json.contains('\n') => ForClient::Sound(json),
            _ => ForClient::Damaged(Box::new(self.record())),
        }
    }
}

impl Store {
    /// All events of a conversation.
    pub fn records(&self, id: &ConversationId) -> Result<Vec<Record>> {
        self.records_after(id, 0)
    }

    pub fn record(&self, id: &ConversationId, seq: u64) -> Result<Option<Record>> {
        let page = self.events_after(id, seq.saturating_sub(1))?;
        Ok(page
            .first()
            .filter(|it| it.seq == seq)
            .map(StoredEvent::record))
    }

    pub fn records_after(&self, id: &ConversationId, mut after: u64) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        loop {
            let page = self.events_after(id, after)?;
            let Some(last) = page.last() else {
                return Ok(records);
            };
            after = last.seq;
            records.extend(page.iter().map(StoredEvent::record));
        }
    }

    /// One page of them.
    pub(super) fn events_after(&self, id: &ConversationId, seq: u64) -> Result<Vec<StoredEvent>> {
        let sql = "SELECT seq, record FROM events WHERE conversation = ? AND seq > ? ORDER BY seq";
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(params![id.0, i64::try_from(seq).unwrap_or(i64::MAX)])?;

        let mut page = Vec::new();
        let mut bytes = 0;
        while bytes < PAGE_BYTES
            && let Some(row) = rows.next()?
        {
            let json: String = row.get(1).unwrap_or_default();
            bytes += json.len();
            page.push(StoredEvent {
                seq: row.get::<_, i64>(0)? as u64,
                json,
                title: None,
            });
        }
        Ok(page)
    }

    pub fn last_seq(&self, id: &ConversationId) -> Result<u64> {
        let sql = "SELECT ifnull(max(seq), 0) FROM events WHERE conversation = ?";
        let seq: i64 = self.db.query_row(sql, [&id.0], |row| row.get(0))?;
        Ok(seq as u64)
    }

    /// Writing an event again changes nothing, so a failed write can always be repeated.
    pub(super) fn append(&self, id: &ConversationId, event: &StoredEvent) -> Result<()> {
        let sql = "INSERT INTO events VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        let mut insert = self.db.prepare_cached(sql)?;
        insert.execute(params![id.0, event.seq as i64, event.json])?;

        if let Some(Title { text, time_ms }) = &event.title {
            let sql = "UPDATE conversations
                SET updated_ms = ?, title = iif(title = '', ?, title) WHERE id = ?";
            let mut update = self.db.prepare_cached(sql)?;
            update.execute(params![*time_ms as i64, text, id.0])?;
        }
        Ok(())
    }

    /// When the conversation's last turn began, unless it has ended.
    pub fn turn_started_ms(&self, id: &ConversationId) -> Result<Option<u64>> {
        let sql = "SELECT record FROM events WHERE conversation = ?
            AND iif(json_valid(record), record ->> 'type', NULL) IN ('turn_started', 'turn_ended')
            ORDER BY seq DESC LIMIT 1";
        let mut statement = self.db.prepare_cached(sql)?;
        let last: Option<String> = statement.query_row([&id.0], |row| row.get(0)).optional()?;

        let last = last.and_then(|json| serde_json::from_str::<Record>(&json).ok());
        let start = last.filter(|record| record.event == Event::TurnStarted);
        Ok(start.map(|record| record.time_ms))
    }

    pub fn is_settled(&self, id: &ConversationId, card: CardId) -> Result<bool> {
        let sql = "SELECT 1 FROM events WHERE conversation = ?1 AND seq > ?2
            AND iif(json_valid(record), record ->> 'type' = 'approval_settled' AND record ->> 'card' = ?2, 0)";
        let asked_at = i64::try_from(card.0)?;
        Ok(self.db.prepare(sql)?.exists(params![id.0, asked_at])?)
    }

    /// What the person has sent lately, in any conversation, the oldest first.
    pub fn recent_messages(&self, at_most: usize) -> Result<Vec<String>> {
        let sql = r#"SELECT record ->> 'text'
            FROM (SELECT record FROM events ORDER BY rowid DESC LIMIT 20000)
            WHERE instr(record, '"type":"user_message"')
            AND record ->> 'type' = 'user_message' AND record ->> 'agent' IS NULL LIMIT ?"#;
        let mut statement = self.db.prepare(sql)?;
        let rows = statement.query_map([at_most as i64], |row| row.get(0))?;

        let mut messages: Vec<String> = rows.flatten().collect();
        messages.reverse();
        Ok(messages)
    }
}
