//! One SQLite database on the person's machine: conversations, events, the ledger and permissions.

mod conversations;
mod events;
mod journal;
mod ledger;
mod permissions;
mod relocation;
mod standings;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, ffi};

pub use conversations::Conversation;
pub use journal::{Follower, Journal, Listener};
pub use ledger::{Entry, Filter};
pub use permissions::{Remembered, Scope};
pub use standings::StoredStanding;

use crate::protocol::Workspace;

/// Entry N takes a database from format N to N + 1. An entry is never changed once released.
const MIGRATIONS: [&str; 1] = [include_str!("format-1.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Store {
    db: Connection,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let db = connect(path, &MIGRATIONS).map_err(|error| {
            let advice = advice_on_opening(&error);
            error.context(format!("can't open {}; {advice}", path.display()))
        })?;
        Ok(Self { db })
    }

    /// Waits for other writers for at most `wait`.
    fn begin(&self, wait: Duration) -> Result<Transaction<'_>> {
        let begin = || Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate);
        Ok(self.waiting_at_most(wait, begin)?)
    }

    /// SQLite waits for the disk when it begins a log, so that a power cut can't mix old pages into
    /// it. An empty log has none, and a launch would only be slowed.
    fn sparing_first_sync<T>(&self, write: impl FnOnce() -> rusqlite::Result<T>) -> Result<T> {
        let log = format!("{}-wal", self.db.path().unwrap_or_default());
        let is_empty = std::fs::metadata(log).is_ok_and(|log| log.len() == 0);
        if !is_empty || !self.db.is_autocommit() {
            return Ok(write()?);
        }
        self.db.execute_batch("PRAGMA synchronous = off")?;
        let written = write();
        self.db.execute_batch("PRAGMA synchronous = normal")?;
        Ok(written?)
    }

    fn waiting_at_most<T>(&self, wait: Duration, work: impl FnOnce() -> T) -> T {
        // It fails only for a wait of many days.
        let _ = self.db.busy_timeout(wait);
        let value = work();
        let _ = self.db.busy_timeout(BUSY_TIMEOUT);
        value
    }
}

/// Opens a database and brings it to the latest of its formats.
pub fn connect(path: &Path, migrations: &[&str]) -> Result<Connection> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    let format = |db: &Connection| {
        db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
            .map(|format| format as usize)
    };
    ensure!(
        format(&db)? <= migrations.len(),
        "a later release of perch wrote it"
    );
    if format(&db)? < migrations.len() {
        // Changing the journal does not wait for another process that is doing the same.
        let _alone = crate::os::lock::hold_folder(path.parent().unwrap_or(path))?;
        db.pragma_update(None, "journal_mode", "wal")?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for migration in migrations.iter().skip(format(&transaction)?) {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
        transaction.commit()?;
    }
    // A commit then survives any crash of perch, and costs no wait for the disk.
    db.execute_batch(
        "PRAGMA synchronous = normal; PRAGMA foreign_keys = on; PRAGMA secure_delete = on",
    )?;
    Ok(db)
}

fn advice_on_opening(error: &anyhow::Error) -> &'static str {
    let failure = error.downcast_ref().and_then(rusqlite::Error::sqlite_error);
    match failure.map(|failure| (failure.code, failure.extended_code.get())) {
        // Even a reader needs room, for the index that it shares with the others.
        Some((ErrorCode::DiskFull, _) | (_, ffi::SQLITE_IOERR_SHMSIZE)) => {
            "the disk is full, so make room and try again"
        }
        Some((ErrorCode::SystemIoFailure | ErrorCode::CannotOpen | ErrorCode::ReadOnly, _)) => {
            "see that its folder has room and can be written"
        }
        _ => "it is left as it is, and moving it away starts a new one",
    }
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}

fn workspace_text(workspace: &Workspace) -> Result<String> {
    path_text(workspace.folder())?;
    Ok(workspace.to_string())
}

fn path_text(path: &Path) -> Result<&str> {
    let text = path.to_str();
    text.with_context(|| format!("the name {} is not UTF-8; rename it", path.display()))
}
