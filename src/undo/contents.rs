//! Finding the bytes that a stamp stands for: in a copy, a checkpoint, or a file that still has them.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::checkpoint;
use super::history::{History, Take, on_disk};
use crate::os::entry::{Entry, Inode};
use crate::os::file;
use crate::record::git_index;
use crate::record::state::{File, Stamp, digest, read_small};

/// In the stamps of merges. No real device has this number.
const MERGED_DEVICE: u64 = u64::MAX - 1;

pub struct Contents<'a> {
    history: &'a History,
    sources: HashMap<Stamp, Vec<Source>>,
    merged: Vec<Vec<u8>>,
}

/// Each has the stamp that the file had there, which may be an alias.
enum Source {
    Copy(PathBuf, Stamp),
    Live(PathBuf, Stamp),
}

impl<'a> Contents<'a> {
    /// What a take changed may since have been moved or kept by any later one.
    pub fn of(history: &'a History, takes_and_later: &[Take]) -> Self {
        let mut contents = Self {
            history,
            sources: HashMap::new(),
            merged: Vec::new(),
        };
        let folders = takes_and_later.iter().flat_map(|take| &take.folder);
        for path in folders.flat_map(|folder| file::list(folder)) {
            let name = path.file_name().and_then(|name| name.to_str());
            if let Some(stamp) = name.and_then(Stamp::from_file_name) {
                contents.add(stamp, Source::Copy(path, stamp));
            }
        }
        for change in takes_and_later.iter().flat_map(|take| &take.changes) {
            if change.after.file().is_some() {
                contents.add_live(&change.path);
            }
        }
        contents
    }

    fn add(&mut self, stamp: Stamp, source: Source) {
        let stamp = self.history.aliases.first(stamp);
        self.sources.entry(stamp).or_default().push(source);
    }

    pub fn add_live(&mut self, path: &Path) {
        if let Some(stamp) = on_disk(path).stamp() {
            self.add(stamp, Source::Live(path.to_owned(), stamp));
        }
    }

    /// For a file that an undo is about to destroy, and so to keep in `take`.
    pub fn expect_copy(&mut self, take: &Path, stamp: Stamp) {
        self.add(stamp, Source::Copy(take.join(stamp.file_name()), stamp));
    }

    pub fn add_merged(&mut self, bytes: Vec<u8>) -> Stamp {
        let stamp = Stamp {
            inode: Inode(MERGED_DEVICE, self.merged.len() as u64),
            bytes: bytes.len() as u64,
            modified_ns: i64::MAX,
        };
        self.merged.push(bytes);
        stamp
    }

    /// False for a merge or a checkpoint's version.
    pub fn is_of_real_file(stamp: Stamp) -> bool {
        stamp.inode.0 < MERGED_DEVICE
    }

    pub fn has(&self, stamp: Stamp) -> bool {
        if Self::is_of_real_file(stamp) {
            self.open(stamp).is_some()
        } else {
            !checkpoint::is_unknown(stamp)
        }
    }

    pub fn has_copy(&self, stamp: Stamp) -> bool {
        let mut sources = self.sources.get(&stamp).into_iter().flatten();
        sources.any(|source| matches!(source, Source::Copy(path, _) if path.exists()))
    }

    /// `None` for a large one too.
    pub fn read(&self, stamp: Stamp) -> Option<Vec<u8>> {
        match stamp.inode {
            Inode(MERGED_DEVICE, index) => self.merged.get(index as usize).cloned(),
            _ if !stamp.is_small() => None,
            _ if Self::is_of_real_file(stamp) => read_small(self.open(stamp)?).ok(),
            _ => checkpoint::read(self.history.checkpoints.as_ref()?, stamp),
        }
    }

    pub fn write_to(&self, stamp: Stamp, target: &mut fs::File) -> io::Result<()> {
        let gone = || io::Error::other("its copy has gone");
        if Self::is_of_real_file(stamp) {
            return io::copy(&mut self.open(stamp).ok_or_else(gone)?, target).map(drop);
        }
        target.write_all(&self.read(stamp).ok_or_else(gone)?)
    }

    fn open(&self, stamp: Stamp) -> Option<fs::File> {
        let mut sources = self.sources.get(&stamp)?.iter();
        sources.find_map(|source| source.open().ok())
    }

    /// Whether two files at `path` are known to mean the same.
    pub fn are_alike(&self, path: &Path, one: &File, other: &File) -> bool {
        if one.stamp == other.stamp {
            return true;
        }
        if one.stamp.bytes != other.stamp.bytes && !git_index::is_at(path) {
            return false;
        }
        match (self.read(one.stamp), self.read(other.stamp)) {
            (Some(one), Some(other)) => git_index::are_alike(path, &one, &other),
            (Some(bytes), None) => other.digest == Some(digest(&bytes)),
            (None, Some(bytes)) => one.digest == Some(digest(&bytes)),
            (None, None) => false,
        }
    }
}

impl Source {
    fn open(&self) -> io::Result<fs::File> {
        let (file, is_intact) = match self {
            Self::Live(path, stamp) => {
                let entry = Entry::at(path)?;
                (entry.open_to_read()?, Stamp::of(&entry.stat()?) == *stamp)
            }
            Self::Copy(path, stamp) => {
                // One that was kept as a link still has its own mode.
                let file = fs::File::open(path)
                    .or_else(|_| file::set_user_only(path).and_then(|()| fs::File::open(path)))?;
                let is_whole = file.metadata()?.len() == stamp.bytes;
                (file, is_whole)
            }
        };
        is_intact.then_some(file).ok_or(ErrorKind::NotFound.into())
    }
}
