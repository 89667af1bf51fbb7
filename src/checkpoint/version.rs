//! A file or a link at one moment: read from the disk, kept in the database, and put back.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::os::entry::{Entry, Kind, Mode};
use crate::os::{self, file};

const MAX_FILE_BYTES: u64 = 4 << 20;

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
    pub fn at(db: &Connection, name: &[u8], mark: Mark) -> Result<Self> {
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
            Kind::File if stat.bytes <= MAX_FILE_BYTES => {
                let mut bytes = Vec::with_capacity(stat.bytes as usize + 1);
                let file = entry.open_to_read()?;
                file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
                Some(bytes)
            }
            Kind::File | Kind::Other => None,
        };
        Ok(Self {
            mode: stat.mode,
            content,
        })
    }

    pub fn exists(&self) -> bool {
        self.mode != Self::ABSENT.mode
    }

    pub fn is_kept(&self) -> bool {
        self.content.is_some()
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// `None` unless it exists and is kept.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.content.as_deref().filter(|_| self.exists())
    }

    /// Adds it to the database, unless the last one there is known to be the same.
    pub fn save(&self, db: &Connection, name: &[u8]) -> Result<()> {
        if self.is_kept() && Self::at(db, name, Mark::MAX)? == *self {
            return Ok(());
        }
        let sql = "INSERT INTO versions (path, time_ms, mode, content) VALUES (?, ?, ?, ?)";
        let row = params![name, os::now_ms() as i64, self.mode.0, self.content];
        db.prepare_cached(sql)?.execute(row)?;
        Ok(())
    }

    /// Puts this at `path`, in place of `present`.
    pub fn restore(&self, path: &Path, present: &Self) -> io::Result<()> {
        make_missing_parents(path)?;
        let entry = Entry::at(path)?;
        if self.exists() && is_folder(path) {
            remove_empty_folders(path)?;
        }

        // Writing in place keeps other links to the file, where its mode allows that.
        let is_file = self.mode.kind() == Kind::File;
        let can_write_in_place =
            is_file && present.mode.kind() == Kind::File && present.mode.owner_can_write();
        if present.exists() && !can_write_in_place {
            entry.remove_file()?;
        }

        match self.bytes() {
            Some(bytes) if is_file => entry.write(bytes, self.mode),
            Some(target) => entry.make_link(file::path_from_bytes(target)),
            None => Ok(()),
        }
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
}

fn make_missing_parents(path: &Path) -> io::Result<()> {
    for folder in os::missing_parents(path) {
        Entry::at(folder)?.make_folder()?;
    }
    Ok(())
}

/// Fails if any holds a file.
fn remove_empty_folders(path: &Path) -> io::Result<()> {
    for inner in file::list(path) {
        if is_folder(&inner) {
            remove_empty_folders(&inner)?;
        }
    }
    Entry::at(path)?.remove_empty_folder()
}
