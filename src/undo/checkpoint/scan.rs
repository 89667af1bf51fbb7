//! Walking the workspace, and keeping a copy of each file that has changed since the last walk.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use rusqlite::{Connection, params};

use super::Scope;
use super::version::{Mark, Version};
use crate::os::{self, file};

const MAX_FILES: usize = 300_000;
const MAX_WORKSPACE_BYTES: i64 = 2 << 30;
/// File times are coarser than the clock, so a file this fresh may change again unnoticed.
pub const CLOCK_SLACK_MS: u64 = 20;
/// So that a first walk which is cut short need not start again.
const FILES_PER_COMMIT: usize = 2000;
/// Matches no file, which is then read again by the next walk.
const NO_STAMP: i64 = 0;

/// When commands began without waiting for a walk to end, if they did. A file that has changed
/// since is not trusted to be as it was before.
pub struct Cutoff(AtomicU64);

impl Cutoff {
    pub fn unset() -> Self {
        Self(AtomicU64::new(u64::MAX))
    }

    pub fn set_to_now(&self) {
        self.0.fetch_min(os::now_ms(), Ordering::SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.ms() != u64::MAX
    }

    fn ms(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

/// Gives the mark of the workspace as it is now.
pub fn refresh(scope: &Scope, db: &Connection, cutoff: &Cutoff) -> Result<Mark> {
    let mut unseen: HashMap<Vec<u8>, i64> = db
        .prepare("SELECT path, stamp FROM stamps")?
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?;
    let mut kept_bytes = number(db, "SELECT coalesce(sum(kept_bytes), 0) FROM stamps")?;
    let files = list_files(scope)?;

    let mut transaction = db.unchecked_transaction()?;
    let mut copied = 0;
    for path in files {
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        let name = file::path_to_bytes(path.strip_prefix(&scope.workspace)?);
        let stamp = file::change_stamp(&metadata);
        if unseen.remove(name) == Some(stamp) {
            continue;
        }

        let version = if kept_bytes < MAX_WORKSPACE_BYTES {
            Version::on_disk(&path)
        } else {
            Version::NOT_KEPT
        };
        kept_bytes += save(db, &path, name, version, stamp, cutoff)?;

        copied += 1;
        if copied % FILES_PER_COMMIT == 0 {
            transaction.commit()?;
            transaction = db.unchecked_transaction()?;
        }
    }
    for name in unseen.into_keys() {
        save_unseen(scope, db, &name)?;
    }
    transaction.commit()?;

    number(db, "SELECT coalesce(max(id), 0) FROM versions")
}

fn number(db: &Connection, sql: &str) -> Result<i64> {
    Ok(db.query_one(sql, [], |row| row.get(0))?)
}

/// All of them first, so that too many are refused before any is copied.
fn list_files(scope: &Scope) -> Result<Vec<PathBuf>> {
    let (hidden, patterns) = (scope.hidden.clone(), scope.hidden_patterns.clone());
    let is_shown = move |entry: &ignore::DirEntry| {
        entry.file_name() != ".git"
            && !hidden.iter().any(|hidden| hidden == entry.path())
            && !patterns.matches(entry.path())
    };
    let is_file_or_link = |entry: &ignore::DirEntry| {
        let kind = entry.file_type();
        kind.is_some_and(|kind| kind.is_file() || kind.is_symlink())
    };

    let files: Vec<_> = ignore::WalkBuilder::new(&scope.workspace)
        .hidden(false)
        .require_git(false)
        .filter_entry(is_shown)
        .build()
        .flatten()
        .filter(is_file_or_link)
        .map(ignore::DirEntry::into_path)
        .take(MAX_FILES + 1)
        .collect();
    ensure!(
        files.len() <= MAX_FILES,
        "the workspace has more than {MAX_FILES} files; list some in .gitignore, or set \
         checkpoints = false"
    );
    Ok(files)
}

/// Saves what has just been read from `path`. Gives how many bytes were kept.
fn save(
    db: &Connection,
    path: &Path,
    name: &[u8],
    mut version: Version,
    mut stamp: i64,
    cutoff: &Cutoff,
) -> Result<i64> {
    // Looked at after the reading, which a command may have overtaken.
    let changed_ms = match path.symlink_metadata() {
        Ok(metadata) => file::changed_ms(&metadata).saturating_add(CLOCK_SLACK_MS),
        Err(_) => u64::MAX,
    };
    if changed_ms > cutoff.ms() {
        version = Version::NOT_KEPT;
    }
    if changed_ms > os::now_ms().min(cutoff.ms()) {
        stamp = NO_STAMP;
    }

    let bytes = version.kept_bytes() as i64;
    version.save(db, name)?;
    db.prepare_cached("REPLACE INTO stamps VALUES (?, ?, ?)")?
        .execute(params![name, stamp, bytes])?;
    Ok(bytes)
}

/// For a file that the last walk found and this one did not.
fn save_unseen(scope: &Scope, db: &Connection, name: &[u8]) -> Result<()> {
    let version = match scope.path_of(name).symlink_metadata() {
        // It has only come to be ignored, and its last copy will go out of date.
        Ok(metadata) if !metadata.is_dir() => Version::NOT_KEPT,
        _ => Version::ABSENT,
    };
    version.save(db, name)?;
    db.execute("DELETE FROM stamps WHERE path = ?", [name])?;
    Ok(())
}
