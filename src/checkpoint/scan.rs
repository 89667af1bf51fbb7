//! Walking the workspace, and keeping a copy of each file that has changed since the last walk.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, params};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawMode};

use super::Place;
use crate::os;

const MAX_FILES: usize = 300_000;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_WORKSPACE_BYTES: i64 = 2 << 30;
/// File times are coarser than the clock, so a file this fresh may change again unnoticed.
pub const CLOCK_SLACK_MS: u64 = 20;
/// So that a first walk which is cut short need not start again.
const FILES_PER_COMMIT: usize = 2000;

/// A file or a link at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    /// 0 for a file that does not exist.
    pub mode: RawMode,
    /// `None` when no copy was kept.
    pub content: Option<Vec<u8>>,
}

impl Version {
    pub const ABSENT: Self = Self {
        mode: 0,
        content: Some(Vec::new()),
    };

    /// The latest that was found up to `mark`.
    pub fn at(db: &Connection, path: &[u8], mark: i64) -> Result<Self> {
        let mut statement = db.prepare_cached(
            "SELECT mode, content FROM versions WHERE path = ? AND id <= ? ORDER BY id DESC LIMIT 1",
        )?;
        Ok(statement
            .query_row(params![path, mark], |row| {
                Ok(Self {
                    mode: row.get(0)?,
                    content: row.get(1)?,
                })
            })
            .optional()?
            .unwrap_or(Self::ABSENT))
    }

    pub fn on_disk(path: &Path) -> Self {
        let read = || {
            let (folder, name) = open_folder_of(path)?;
            let stat = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
            let content = match FileType::from_raw_mode(stat.st_mode) {
                FileType::Directory => return Ok(Self::ABSENT),
                FileType::Symlink => {
                    Some(rustix::fs::readlinkat(&folder, name, Vec::new())?.into_bytes())
                }
                FileType::RegularFile if stat.st_size as u64 <= MAX_FILE_BYTES => {
                    let flags =
                        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                    let mut bytes = Vec::with_capacity(stat.st_size as usize + 1);
                    File::from(rustix::fs::openat(&folder, name, flags, Mode::empty())?)
                        .take(MAX_FILE_BYTES)
                        .read_to_end(&mut bytes)?;
                    Some(bytes)
                }
                _ => None,
            };
            io::Result::Ok(Self {
                mode: stat.st_mode,
                content,
            })
        };
        read().unwrap_or_else(|error| {
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) {
                Self::ABSENT
            } else {
                Self::unkept()
            }
        })
    }

    fn unkept() -> Self {
        Self {
            mode: libc::S_IFREG,
            content: None,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        self.content.as_deref().filter(|_| self.mode != 0)
    }
}

/// This runs outside the sandbox, so a link that a command puts in the way must never be followed.
pub fn open_folder_of(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or(io::ErrorKind::InvalidInput)?;
    Ok((os::open_folder_strictly(folder)?, name))
}

/// Gives the mark of the workspace as it is now. A file changed after `unwaited_ms` is not trusted
/// to be as it was before.
pub fn refresh(place: &Place, db: &mut Connection, unwaited_ms: &AtomicU64) -> Result<i64> {
    let mut known: HashMap<Vec<u8>, i64> = db
        .prepare("SELECT path, stamp FROM stamps")?
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?;
    let mut kept_bytes: i64 = db.query_one(
        "SELECT coalesce(sum(kept_bytes), 0) FROM stamps",
        [],
        |row| row.get(0),
    )?;
    let hidden = place.hidden.clone();
    let mut walker = ignore::WalkBuilder::new(&place.workspace);
    walker
        .hidden(false)
        .require_git(false)
        .filter_entry(move |entry| {
            entry.file_name() != ".git" && !hidden.iter().any(|hidden| hidden == entry.path())
        });
    // Listed first, so that too many are refused before any is copied.
    let files: Vec<_> = walker
        .build()
        .flatten()
        .filter(|entry| {
            entry
                .file_type()
                .is_some_and(|kind| kind.is_file() || kind.is_symlink())
        })
        .map(ignore::DirEntry::into_path)
        .take(MAX_FILES + 1)
        .collect();
    ensure!(
        files.len() <= MAX_FILES,
        "the workspace has more than {MAX_FILES} files; list some in .gitignore, or set checkpoints = false"
    );
    let (mut transaction, mut written) = (db.unchecked_transaction()?, 0);
    for path in files {
        let (Ok(metadata), Ok(name)) =
            (path.symlink_metadata(), path.strip_prefix(&place.workspace))
        else {
            continue;
        };
        let name = name.as_os_str().as_bytes();
        if known.remove(name) == Some(stamp(&metadata)) {
            continue;
        }
        let version = if kept_bytes < MAX_WORKSPACE_BYTES {
            Version::on_disk(&path)
        } else {
            Version::unkept()
        };
        // Looked at after the reading, which a command may have overtaken.
        let changed_ms = path
            .symlink_metadata()
            .map_or(u64::MAX - CLOCK_SLACK_MS, |now| {
                (now.ctime() * 1000 + now.ctime_nsec() / 1_000_000) as u64
            })
            .saturating_add(CLOCK_SLACK_MS);
        let version = if changed_ms > unwaited_ms.load(Ordering::SeqCst) {
            Version::unkept()
        } else {
            version
        };
        let is_settled = changed_ms <= os::now_ms().min(unwaited_ms.load(Ordering::SeqCst));
        let bytes = version.content.as_ref().map_or(0, Vec::len) as i64;
        kept_bytes += bytes;
        keep(db, name, &version)?;
        db.prepare_cached("REPLACE INTO stamps VALUES (?, ?, ?)")?
            .execute(params![
                name,
                if is_settled { stamp(&metadata) } else { 0 },
                bytes
            ])?;
        written += 1;
        if written % FILES_PER_COMMIT == 0 {
            transaction.commit()?;
            transaction = db.unchecked_transaction()?;
        }
    }
    for name in known.into_keys() {
        // A file that has only come to be ignored is not gone, and its last copy will go out of date.
        let is_there = place
            .workspace
            .join(OsStr::from_bytes(&name))
            .symlink_metadata()
            .is_ok_and(|metadata| !metadata.is_dir());
        keep(
            db,
            &name,
            &if is_there {
                Version::unkept()
            } else {
                Version::ABSENT
            },
        )?;
        db.execute("DELETE FROM stamps WHERE path = ?", [name])?;
    }
    transaction.commit()?;
    Ok(
        db.query_one("SELECT coalesce(max(id), 0) FROM versions", [], |row| {
            row.get(0)
        })?,
    )
}

fn keep(db: &Connection, name: &[u8], version: &Version) -> Result<()> {
    if version.content.is_none() || Version::at(db, name, i64::MAX)? != *version {
        let sql = "INSERT INTO versions (path, time_ms, mode, content) VALUES (?, ?, ?, ?)";
        db.prepare_cached(sql)?.execute(params![
            name,
            os::now_ms() as i64,
            version.mode,
            version.content
        ])?;
    }
    Ok(())
}

/// Changes whenever the file does: no program can set the time of its last change.
fn stamp(metadata: &Metadata) -> i64 {
    let parts = [
        metadata.ctime(),
        metadata.ctime_nsec(),
        metadata.size() as i64,
        metadata.ino() as i64,
    ];
    parts.into_iter().fold(1, |stamp: i64, part| {
        stamp.wrapping_mul(1_000_000_007).wrapping_add(part)
    })
}
