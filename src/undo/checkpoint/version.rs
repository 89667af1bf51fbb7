//! A file or a link at one moment: read from the disk, and kept in the database.

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::os::entry::{Entry, Inode, Kind, Mode};
use crate::os::{self, file};
use crate::record::state::{File, SMALL_FILE_BYTES, Stamp, State, digest, read_small};

/// In the stamps of versions. No real device has this number.
const DEVICE: u64 = u64::MAX;
/// The size in the stamp of a version of which no copy was kept.
const UNKNOWN_SIZE: u64 = u64::MAX;

/// The id of the last version that had been kept at some moment, and so the workspace as it was then.
pub type Mark = i64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    /// 0 for a file that does not exist.
    mode: Mode,
    /// `None` when no copy was kept.
    content: Option<Vec<u8>>,
}

impl Version {
    pub const ABSENT: Self = Self {
        mode: Mode(0),
        content: Some(Vec::new()),
    };

    /// Something was there, and no copy was kept.
    pub const NOT_KEPT: Self = Self {
        mode: Mode::FILE,
        content: None,
    };

    /// The latest that was found up to `mark`.
    fn at(db: &Connection, name: &[u8], mark: Mark) -> Result<Self> {
        let sql = "SELECT mode, content FROM versions WHERE path = ? AND id <= ? \
                   ORDER BY id DESC LIMIT 1";
        let from_row = |row: &Row| {
            Ok(Self {
                mode: Mode(row.get(0)?),
                content: row.get(1)?,
            })
        };
        let mut statement = db.prepare_cached(sql)?;
        let found = statement.query_row(params![name, mark], from_row);
        Ok(found.optional()?.unwrap_or(Self::ABSENT))
    }

    pub fn on_disk(path: &Path) -> Self {
        Self::read(path).unwrap_or_else(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::ABSENT,
            _ => Self::NOT_KEPT,
        })
    }

    fn read(path: &Path) -> io::Result<Self> {
        let entry = Entry::at(path)?;
        let stat = entry.stat()?;
        let content = match stat.mode.kind() {
            Kind::Folder => return Ok(Self::ABSENT),
            Kind::Link => Some(entry.read_link()?),
            Kind::File if stat.bytes <= SMALL_FILE_BYTES => {
                Some(read_small(entry.open_to_read()?)?)
            }
            Kind::File | Kind::Pipe | Kind::Other => None,
        };
        Ok(Self {
            mode: stat.mode,
            content,
        })
    }

    pub fn kept_bytes(&self) -> usize {
        self.content.as_ref().map_or(0, Vec::len)
    }

    /// Adds it to the database, unless the last one there is known to be the same.
    pub fn save(&self, db: &Connection, name: &[u8]) -> Result<()> {
        if self.content.is_some() && Self::at(db, name, Mark::MAX)? == *self {
            return Ok(());
        }
        let sql = "INSERT INTO versions (path, time_ms, mode, content) VALUES (?, ?, ?, ?)";
        let row = params![name, os::now_ms() as i64, self.mode.0, self.content];
        db.prepare_cached(sql)?.execute(row)?;
        Ok(())
    }
}

/// The latest version up to `mark`, as the record would have it.
pub fn state_at(db: &Connection, name: &[u8], mark: Mark) -> Result<State> {
    let sql = "SELECT id, mode, length(content) FROM versions WHERE path = ? AND id <= ? \
               ORDER BY id DESC LIMIT 1";
    let from_row = |row: &Row| Ok((row.get(0)?, Mode(row.get(1)?), row.get(2)?));
    let mut statement = db.prepare_cached(sql)?;
    let found: Option<(i64, Mode, Option<i64>)> = statement
        .query_row(params![name, mark], from_row)
        .optional()?;
    let Some((id, mode, bytes)) = found.filter(|found| found.1 != Version::ABSENT.mode) else {
        return Ok(State::Absent);
    };

    let file = file_of(id, mode, bytes.map_or(UNKNOWN_SIZE, |bytes| bytes as u64));
    let target = (mode.kind() == Kind::Link).then(|| read(db, file.stamp));
    Ok(match target.flatten() {
        Some(target) => State::Link(file::path_from_bytes(&target).into()),
        None => State::File(file),
    })
}

/// Something was there, and nothing is known of it.
pub fn unknown() -> State {
    State::File(file_of(0, Mode::FILE, UNKNOWN_SIZE))
}

fn file_of(id: i64, mode: Mode, bytes: u64) -> File {
    let stamp = Stamp {
        inode: Inode(DEVICE, id as u64),
        bytes,
        modified_ns: 0,
    };
    File {
        stamp,
        mode,
        links: 1,
        owner: None,
        digest: None,
        is_only_refreshed: false,
    }
}

pub fn is_unknown(stamp: Stamp) -> bool {
    stamp.bytes == UNKNOWN_SIZE
}

pub fn read(db: &Connection, stamp: Stamp) -> Option<Vec<u8>> {
    let sql = "SELECT content FROM versions WHERE id = ?";
    let mut statement = db.prepare_cached(sql).ok()?;
    let id = stamp.inode.1 as i64;
    statement.query_row([id], |row| row.get(0)).ok()?
}

pub fn digest_of(db: &Connection, state: &State) -> Option<u64> {
    match state {
        State::Link(target) => Some(digest(file::path_to_bytes(target.as_path()))),
        state => read(db, state.stamp()?).map(|bytes| digest(&bytes)),
    }
}
