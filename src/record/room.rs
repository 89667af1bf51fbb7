//! Keeping the whole record within `undo_limit`.
//!
//! Writers share a count of the bytes in use. It errs upward, and is made anew when it nears the limit.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::log::{self, Line};
use super::store;
use crate::os::entry::Folder;
use crate::os::{file, lock};
use crate::protocol::changes::Author;

const COUNT_FILE: &str = "used";
/// What a file takes on disk at the least.
const BLOCK_BYTES: u64 = 4096;
/// So that the count is not written for each file.
const MAX_ADVANCE_BYTES: u64 = 16 << 20;
/// A writer that is stopped must not hold up the others.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Room {
    record: PathBuf,
    limit: u64,
    shortage: Shortage,
    /// Counted as used, and not used yet.
    advance: u64,
    /// The smallest amount that was refused. Asking again would only count everything again.
    refused: u64,
}

enum Shortage {
    DropOldestTurn,
    /// An undo reads the older takes, so it may go over by the limit once more.
    Overdraw {
        left: u64,
    },
}

struct Stored {
    folder: PathBuf,
    author: Option<Author>,
    bytes: u64,
}

impl Room {
    pub fn for_command(record: PathBuf, limit: u64) -> Self {
        Self {
            record,
            limit,
            shortage: Shortage::DropOldestTurn,
            advance: 0,
            refused: u64::MAX,
        }
    }

    pub fn for_undo(record: PathBuf, limit: u64) -> Self {
        Self {
            shortage: Shortage::Overdraw { left: limit },
            ..Self::for_command(record, limit)
        }
    }

    /// Tells whether a copy of that size fits. The author's own turn is never dropped for it.
    pub(super) fn take(&mut self, bytes: u64, author: &Author) -> io::Result<bool> {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        if bytes > self.limit || bytes >= self.refused {
            return Ok(false);
        }
        if let Shortage::Overdraw { left } = &mut self.shortage {
            let Some(rest) = left.checked_sub(bytes) else {
                return Ok(false);
            };
            *left = rest;
        }
        if self.advance < bytes {
            self.advance += self.claim(bytes - self.advance, author)?;
        }

        match self.advance.checked_sub(bytes) {
            Some(rest) => self.advance = rest,
            None => self.refused = bytes,
        }
        Ok(self.refused != bytes)
    }

    pub(super) fn give_back(&mut self, bytes: u64) {
        self.advance += bytes.next_multiple_of(BLOCK_BYTES);
    }

    /// Call at the end of a take. Its log is written whatever the limit, so it is counted only now.
    pub(super) fn close(&mut self, log_bytes: u64, author: &Author) {
        let _ = self.take(log_bytes + BLOCK_BYTES, author);
        let advance = std::mem::take(&mut self.advance);
        let _ = self.update_count(|used| used.unwrap_or(u64::MAX).saturating_sub(advance));
        self.refused = u64::MAX;
    }

    /// Gives at least `needed` bytes, or none.
    fn claim(&self, needed: u64, author: &Author) -> io::Result<u64> {
        let wanted = needed + (self.limit / 64).min(MAX_ADVANCE_BYTES);
        let mut claimed = wanted;
        self.update_count(|used| {
            let counted = used.and_then(|used| used.checked_add(wanted));
            if let Some(counted) = counted.filter(|counted| *counted <= self.limit) {
                return counted;
            }
            let used = self.make_room(needed, author) + self.advance;
            if matches!(self.shortage, Shortage::DropOldestTurn) {
                claimed = wanted.min(self.limit.saturating_sub(used));
            }
            if claimed < needed {
                claimed = 0;
            }
            used + claimed
        })?;
        Ok(claimed)
    }

    fn update_count(&self, update: impl FnOnce(Option<u64>) -> u64) -> io::Result<()> {
        let mut count = Folder::open(&self.record)?
            .entry(COUNT_FILE)
            .open_or_create()?;
        lock::hold_within(&count, LOCK_PATIENCE)?;
        let mut text = String::new();
        let _ = count.read_to_string(&mut text);
        file::overwrite(&count, update(text.parse().ok()).to_string().as_bytes())
    }

    /// Gives the bytes that are in use afterwards.
    fn make_room(&self, needed: u64, author: &Author) -> u64 {
        let mut takes: Vec<_> = store::all_takes(&self.record).collect();
        takes.sort();
        let mut takes: Vec<Stored> = takes.into_iter().map(|(_, take)| measure(take)).collect();
        let mut used: u64 = takes.iter().map(|take| take.bytes).sum();
        let needed = needed + self.advance;
        if used + needed <= self.limit || !matches!(self.shortage, Shortage::DropOldestTurn) {
            return used;
        }

        let turn_of = |author: &Author| author.conversation.clone().zip(author.turn);
        let turn = |take: &Stored| take.author.as_ref().and_then(turn_of);
        let is_own = |take: &Stored| turn(take).is_some() && turn(take) == turn_of(author);
        takes.retain(|take| !is_own(take) && !store::is_being_written(&take.folder));
        let droppable: u64 = takes.iter().map(|take| take.bytes).sum();
        if used - droppable + needed > self.limit {
            return used;
        }

        // With a tenth to spare, the next commands need not count again.
        let goal = self.limit - self.limit / 10;
        let mut dropped_turns = HashSet::new();
        for take in &takes {
            let is_begun = turn(take).is_some_and(|turn| dropped_turns.contains(&turn));
            if is_begun || used + needed > goal {
                dropped_turns.extend(turn(take));
                drop_take(&take.folder);
                used -= take.bytes;
            }
        }
        used
    }
}

fn measure(folder: PathBuf) -> Stored {
    let sizes = file::list(&folder).filter_map(|path| path.symlink_metadata().ok());
    let sizes = sizes.map(|metadata| metadata.len().next_multiple_of(BLOCK_BYTES));
    Stored {
        bytes: sizes.sum::<u64>() + BLOCK_BYTES,
        author: log::header(&folder).map(|header| header.author),
        folder,
    }
}

/// A take with copies leaves its author behind, so that an undo can say what it no longer has.
fn drop_take(folder: &Path) {
    let header = log::header(folder).filter(|_| file::list(folder).count() > 1);
    let _ = std::fs::remove_dir_all(folder);
    if let Some(header) = header.filter(|header| header.order.is_none()) {
        let _ = log::write_stub(folder, &header.author, &Line::Dropped);
    }
}
