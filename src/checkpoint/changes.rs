//! The turns that changed files, and what they changed.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Connection, params};

use super::version::{Mark, Version};
use super::{KEPT, Scope};
use crate::protocol::text;
use crate::{edit, os};

/// Past this, further files are only named.
const MAX_SHOWN_BYTES: usize = 2 << 20;

/// Its changes are the versions after its first mark, up to its last.
pub struct Turn {
    pub started_ms: u64,
    pub first_mark: Mark,
    pub last_mark: Mark,
    /// Commands began before the first mark was made.
    pub was_late: bool,
}

impl Turn {
    /// The conversation's turns with their ids, the oldest first.
    pub fn all(scope: &Scope, db: &Connection) -> Result<Vec<(i64, Self)>> {
        let sql = "SELECT id, started_ms, first_mark, last_mark, was_late FROM turns \
                   WHERE conversation = ? ORDER BY id";
        let mut statement = db.prepare(sql)?;
        let turns = statement.query_map([&scope.conversation.0], |row| {
            let turn = Self {
                started_ms: row.get::<_, i64>(1)? as u64,
                first_mark: row.get(2)?,
                last_mark: row.get(3)?,
                was_late: row.get(4)?,
            };
            Ok((row.get(0)?, turn))
        })?;
        Ok(turns.collect::<Result<_, _>>()?)
    }

    pub fn save(&self, scope: &Scope, db: &Connection) -> Result<()> {
        let sql = "INSERT INTO turns (conversation, started_ms, first_mark, last_mark, was_late) \
                   VALUES (?, ?, ?, ?, ?)";
        let row = params![
            scope.conversation.0,
            self.started_ms as i64,
            self.first_mark,
            self.last_mark,
            self.was_late
        ];
        db.execute(sql, row)?;
        Ok(())
    }

    pub fn changed_names(&self, db: &Connection) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT DISTINCT path FROM versions WHERE id > ? AND id <= ? ORDER BY path";
        let mut statement = db.prepare_cached(sql)?;
        let names = statement.query_map([self.first_mark, self.last_mark], |row| row.get(0))?;
        Ok(names.collect::<Result<_, _>>()?)
    }

    pub fn before(&self, db: &Connection, name: &[u8]) -> Result<Version> {
        Version::at(db, name, self.first_mark)
    }

    pub fn after(&self, db: &Connection, name: &[u8]) -> Result<Version> {
        Version::at(db, name, self.last_mark)
    }
}

/// Drops the turns that are too old to keep, and the versions that only they needed.
pub fn forget_old(db: &Connection) -> Result<()> {
    let limit = os::now_ms().saturating_sub(KEPT.as_millis() as u64) as i64;
    if db.execute("DELETE FROM turns WHERE started_ms < ?", [limit])? > 0 {
        let sql = "DELETE FROM versions AS old WHERE EXISTS \
                   (SELECT 1 FROM versions WHERE path = old.path AND id > old.id AND time_ms < ?)";
        db.execute(sql, [limit])?;
    }
    Ok(())
}

/// Each file from before the first turn that changed it to after the last.
pub fn diff(scope: &Scope, db: &Connection) -> Result<String> {
    let mut spans: BTreeMap<Vec<u8>, (Mark, Mark)> = BTreeMap::new();
    for (_, turn) in Turn::all(scope, db)? {
        for name in turn.changed_names(db)? {
            let (_, last) = spans.entry(name).or_insert((turn.first_mark, 0));
            *last = turn.last_mark;
        }
    }

    let mut shown = String::new();
    for (name, (first, last)) in spans {
        let from = Version::at(db, &name, first)?;
        let to = Version::at(db, &name, last)?;
        describe(&mut shown, &name, &from, &to);
    }
    Ok(shown)
}

/// Adds the difference between two versions to `shown`.
pub fn describe(shown: &mut String, name: &[u8], from: &Version, to: &Version) {
    let name = text::one_line(&String::from_utf8_lossy(name), usize::MAX);
    let header = format!("--- {name}\n+++ {name}\n");
    if !from.is_kept() || !to.is_kept() {
        *shown += &format!("{header}Changed, and no copy was kept\n");
        return;
    }
    if from == to {
        return;
    }
    if shown.len() > MAX_SHOWN_BYTES {
        *shown += &header;
        return;
    }

    *shown += &edit::abridged(&edit::diff(&name, from.bytes(), to.bytes()));
    if from.exists() && to.exists() && from.mode() != to.mode() {
        *shown += &format!("Mode {:o} becomes {:o}\n", from.mode().0, to.mode().0);
    }
}
