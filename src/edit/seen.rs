//! How much of each file an agent has been shown, so that it overwrites nothing unseen.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Change, Digest};

/// Line numbers, from 1.
pub type Lines = Range<usize>;
const ALL_LINES: Lines = 1..usize::MAX;

/// By resolved path.
#[derive(Clone, Default)]
pub struct Seen {
    pub whole: BTreeMap<PathBuf, Digest>,
    pub in_part: BTreeMap<PathBuf, PartialRead>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PartialRead {
    digest: Digest,
    /// In order.
    unseen: Vec<Lines>,
}

impl Seen {
    pub fn note_read(&mut self, path: PathBuf, digest: Digest, mut unseen: Vec<Lines>) {
        if self.whole.remove(&path) == Some(digest) {
            unseen.clear();
        }
        if let Some(earlier) = self
            .in_part
            .remove(&path)
            .filter(|earlier| earlier.digest == digest)
        {
            unseen = in_both(&earlier.unseen, &unseen);
        }
        if unseen.is_empty() {
            self.whole.insert(path, digest);
        } else {
            self.in_part.insert(path, PartialRead { digest, unseen });
        }
    }

    /// A small edit does not show the model what else is in the file.
    pub fn note_change(&mut self, change: &Change) {
        let whole = self.whole.remove(&change.path);
        let in_part = self
            .in_part
            .remove(&change.path)
            .map(|partial| partial.digest);
        let Some(digest) = change.after.filter(|_| !change.is_moved_here) else {
            return;
        };
        if change.before.is_none() || whole == change.before {
            self.note_read(change.path.clone(), digest, Vec::new());
        } else if in_part == change.before {
            // The lines may have shifted.
            self.note_read(change.path.clone(), digest, vec![ALL_LINES]);
        }
    }

    /// Passes for a file that has never been read.
    pub(super) fn check_is_current(&self, path: &PathBuf, now: Option<Digest>) -> Result<()> {
        let known = self
            .whole
            .get(path)
            .or(self.in_part.get(path).map(|partial| &partial.digest));
        ensure!(
            known.is_none_or(|known| Some(*known) == now),
            "it has changed since you read it; read it again"
        );
        Ok(())
    }

    pub(super) fn check_is_whole(&self, path: &PathBuf, now: Digest) -> Result<()> {
        self.check_is_current(path, Some(now))?;
        if let Some(lines) = self
            .in_part
            .get(path)
            .and_then(|partial| partial.unseen.first())
        {
            let limit = if lines.len() == 1 { ", limit=1" } else { "" };
            bail!(
                "this would replace lines that you have not seen in full. Change only a part, \
                 or first read the rest with offset={}{limit}",
                lines.start
            );
        }
        ensure!(
            self.whole.contains_key(path),
            "it exists, and you have not read it; read it with read_file first"
        );
        Ok(())
    }
}

fn in_both(first: &[Lines], second: &[Lines]) -> Vec<Lines> {
    let overlaps = first.iter().flat_map(|a| {
        second
            .iter()
            .map(|b| a.start.max(b.start)..a.end.min(b.end))
    });
    overlaps.filter(|lines| !lines.is_empty()).collect()
}
