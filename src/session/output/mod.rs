//! Reading what is new in a session's output, within a budget.

mod blocks;
mod cut;
mod earlier;
mod errors;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use earlier::Lookup;

use crate::keeper::log::{Log, newlines};
use crate::protocol::session::{LogPosition, Status};
use crate::protocol::{SessionId, text};
use crate::screen::plain;
use blocks::{BLOCK_BYTES, Blocks, Line};

/// Of each end of new output, for a pattern. It is more than a keeper reports at once, short of a flood.
const SCANNED_BYTES: u64 = 2 << 20;
/// This much takes about a millisecond, and is not worth a thread.
const QUICKLY_READ_BYTES: u64 = 256 << 10;

/// In bytes of text.
#[derive(Debug, Clone, Copy)]
pub struct Budget(pub usize);

/// How far a reader has got.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mark {
    pub at: LogPosition,
    /// The lines after that, which were on a PTY's screen and could still change.
    pub seen: String,
    /// Whether those were a screen, where any row can change and the others stay.
    #[serde(default)]
    pub was_painted: bool,
}

#[derive(Default)]
pub struct Excerpt {
    pub text: String,
    /// Lines about the text, such as what was left out and how to read it.
    pub facts: Vec<String>,
}

/// Runs `read` on the log from byte `start`, on a thread of its own if there is much to read.
/// `None` if that thread failed.
pub async fn without_blocking<T: Send + 'static>(
    status: &Status,
    start: u64,
    read: impl FnOnce(&Status) -> T + Send + 'static,
) -> Option<T> {
    if status.logged.bytes.saturating_sub(start) <= QUICKLY_READ_BYTES {
        return Some(read(status));
    }
    let status = status.clone();
    tokio::task::spawn_blocking(move || read(&status))
        .await
        .ok()
}

impl Budget {
    /// How much of a log is read at once. Escape codes and redrawn lines shrink when they are
    /// cleaned, so it is more than will be shown.
    fn window(self) -> u64 {
        BLOCK_BYTES.max(self.0 as u64 * 2)
    }
}

impl Mark {
    pub fn end_of(status: &Status) -> Self {
        Self {
            at: status.logged,
            seen: status.unlogged.clone(),
            was_painted: status.painted.is_some(),
        }
    }

    /// All that came after this mark, or what matters most of it. Also gives the mark to go on from.
    pub fn read(
        &self,
        folder: &Path,
        status: &Status,
        id: SessionId,
        budget: Budget,
    ) -> (Excerpt, Self) {
        let (lines, next) = self.candidates(folder, status, budget);
        let lines = self.unseen(lines);

        let bytes: usize = lines.iter().map(|line| line.text.len()).sum();
        if !self.has_flood_ahead(status, budget) && bytes <= budget.0 {
            let text = lines.into_iter().map(|line| line.text).collect();
            return (
                Excerpt {
                    text,
                    facts: Vec::new(),
                },
                next,
            );
        }

        let cut = cut::cut(lines, budget.0);
        let amount = match cut.lines_left_out {
            0 => "part of a long line".to_owned(),
            count => text::count(count as usize, "line"),
        };
        let first_missing = cut.first_missing.unwrap_or(self.at.lines + 1);
        let notice = format!(
            "Output cut: {amount} left out. For the rest, call write_stdin with session_id={id} \
             and search=REGEX or from_line={first_missing}"
        );
        (
            Excerpt {
                text: cut.text,
                facts: vec![notice],
            },
            next,
        )
    }

    fn has_flood_ahead(&self, status: &Status, budget: Budget) -> bool {
        status.logged.bytes.saturating_sub(self.at.bytes) > budget.window() * 2
    }

    /// The lines that could be shown: all of them, or of a flood the two ends and the errors between.
    fn candidates(&self, folder: &Path, status: &Status, budget: Budget) -> (Vec<Line>, Self) {
        let end = status.logged.bytes;
        let is_flood = self.has_flood_ahead(status, budget);
        let tail_start = if is_flood {
            end - budget.window()
        } else {
            self.at.bytes
        };
        let log = (end > tail_start).then(|| Log::open(folder));
        let mut tail = match &log {
            Some(log) => log.read(tail_start..end),
            None => Vec::new(),
        };

        let mut next = Self::end_of(status);
        if !status.has_ended() {
            next.at.bytes -= drop_unfinished_character(&mut tail);
        }
        let mut text = plain::clean(&tail);
        // A painted screen is told by itself.
        if status.painted.is_none() {
            text += &status.unlogged;
        }

        let Some(log) = log.filter(|_| is_flood) else {
            return (blocks::numbered(&text, self.at.lines + 1), next);
        };
        let earlier = Blocks {
            log: &log,
            next: self.at,
            end: tail_start,
            size: budget.window(),
        };
        let lines_before = status.logged.lines.saturating_sub(newlines(&tail));
        let tail = blocks::numbered(&text, lines_before + 1);
        (with_start_and_errors(earlier, tail), next)
    }

    /// The text after this mark, for a pattern or a glance. Of a flood, only the two ends.
    pub fn text_since(&self, folder: &Path, status: &Status) -> String {
        let mut bytes = Vec::new();
        if self.at.bytes < status.logged.bytes {
            let log = Log::open(folder);
            let head_end = status.logged.bytes.min(self.at.bytes + SCANNED_BYTES);
            let tail_start = status
                .logged
                .bytes
                .saturating_sub(SCANNED_BYTES)
                .max(head_end);
            bytes = log.read(self.at.bytes..head_end);
            if tail_start > head_end {
                bytes.push(b'\n');
            }
            bytes.extend(log.read(tail_start..status.logged.bytes));
        }
        if !status.has_ended() {
            drop_unfinished_character(&mut bytes);
        }
        let text = plain::clean(&bytes) + &status.unlogged;
        let mut is_new = self.news_filter();
        text.split_inclusive('\n')
            .filter(|line| is_new(line))
            .collect()
    }

    fn unseen(&self, mut lines: Vec<Line>) -> Vec<Line> {
        let mut is_new = self.news_filter();
        lines.retain(|line| is_new(&line.text));
        lines
    }

    /// Takes the lines after this mark in order, and tells whether each is worth telling.
    fn news_filter(&self) -> impl FnMut(&str) -> bool {
        let mut seen = self.seen.lines();
        let mut has_news = false;
        move |line| {
            let is_same = seen
                .next()
                .is_some_and(|seen| seen.trim_end() == line.trim_end());
            // A program that has painted leaves the cursor at the bottom, below its padding.
            let is_padding = self.was_painted && !has_news && line.trim().is_empty();
            let is_new = if self.was_painted {
                !is_same && !is_padding
            } else {
                has_news || !is_same
            };
            has_news |= is_new;
            is_new
        }
    }
}

/// Puts the first of the `earlier` lines, and the errors among the others, before `tail`.
fn with_start_and_errors(mut earlier: Blocks, mut tail: Vec<Line>) -> Vec<Line> {
    let mut lines = earlier
        .next()
        .map(|block| block.lines())
        .unwrap_or_default();
    // The tail starts in the middle of a line, which is then read with the earlier ones.
    if tail.len() > 1 {
        let rest = earlier.log.read(earlier.end..earlier.end + earlier.size);
        if let Some(index) = memchr::memchr(b'\n', &rest) {
            earlier.end += index as u64 + 1;
            tail.remove(0);
        }
    }
    lines.extend(errors::gather(earlier));
    lines.extend(tail);
    lines
}

/// A character can arrive in two writes. Gives how many bytes were dropped.
fn drop_unfinished_character(bytes: &mut Vec<u8>) -> u64 {
    let is_unfinished = |count: &usize| {
        let end = bytes
            .len()
            .checked_sub(*count)
            .map(|start| std::str::from_utf8(&bytes[start..]));
        end.is_some_and(|end| {
            end.is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        })
    };
    let count = (1..=3).find(is_unfinished).unwrap_or(0);
    bytes.truncate(bytes.len() - count);
    count as u64
}

/// The first byte gives the budget.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let Some((budget, output)) = bytes.split_first() else {
        return;
    };
    let budget = usize::from(*budget) * 8;
    let block = blocks::Block {
        first_line: 1,
        bytes: output.to_vec(),
    };
    let lines = block.lines();
    let count = lines.len() as u64;
    let cut = cut::cut(lines, budget);
    assert!(cut.lines_left_out <= count && cut.text.len() <= 2 * budget + 200);
    cut::cut(errors::gather([block].into_iter()), budget);
    assert!(drop_unfinished_character(&mut output.to_vec()) < 4);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unseen(seen: &str, was_painted: bool, now: &str) -> String {
        let mark = Mark {
            seen: seen.to_owned(),
            was_painted,
            ..Mark::default()
        };
        let lines = mark.unseen(blocks::numbered(now, 1));
        lines.into_iter().map(|line| line.text).collect()
    }

    #[test]
    fn lines_are_new_from_the_first_that_differs_and_a_screens_rows_one_by_one() {
        assert_eq!(unseen("a\nb\nc\n", false, "a\nB\nc\nd\n"), "B\nc\nd\n");
        assert_eq!(unseen("a\nb\nc\n", true, "a\nB\nc\nd\n"), "B\nd\n");
    }

    #[test]
    fn half_a_character_waits_for_its_other_half() {
        let table: [(&[u8], u64); 4] = [
            (b"", 0),
            (b"a\xc3\xa9", 0),
            (b"a\xe2\x82", 2),
            (b"a\xff", 0),
        ];
        for (bytes, dropped) in table {
            assert_eq!(
                drop_unfinished_character(&mut bytes.to_vec()),
                dropped,
                "{bytes:?}"
            );
        }
    }

    #[tokio::test]
    async fn only_a_long_read_leaves_the_hosts_thread() {
        let mut status = Status::default();
        status.logged.bytes = QUICKLY_READ_BYTES + 1;
        let thread = |_: &Status| std::thread::current().id();
        let here = thread(&status);

        assert_eq!(without_blocking(&status, 1, thread).await.unwrap(), here);
        assert_ne!(without_blocking(&status, 0, thread).await.unwrap(), here);
    }
}
