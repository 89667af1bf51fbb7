//! Reading what is new in a session's output, within a budget.

mod blocks;
mod cut;
mod earlier;
mod errors;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use earlier::Lookup;

use crate::keeper::log::Log;
use crate::protocol::session::{LogPosition, Status};
use crate::protocol::{SessionId, text};
use crate::screen::plain;
use blocks::{BLOCK_BYTES, Blocks, Line};

/// Of each end of new output, for a pattern. It is more than a keeper reports at once, short of a flood.
const SCANNED_BYTES: u64 = 2 << 20;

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
    /// What was left out, and how to read it.
    pub cut: Option<String>,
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
        let mut next = Self::end_of(status);
        let end = status.logged.bytes.max(self.at.bytes);
        let log = (end > self.at.bytes).then(|| Log::open(folder));
        // Escape codes and redrawn lines shrink when they are cleaned, so more is read than will be shown.
        let window = BLOCK_BYTES.max(budget.0 as u64 * 2);
        let is_whole = end - self.at.bytes <= window * 2;
        let tail_start = if is_whole {
            self.at.bytes
        } else {
            end - window
        };
        let mut tail = log
            .as_ref()
            .map(|log| log.read(tail_start..end))
            .unwrap_or_default();
        if !status.has_ended() {
            next.at.bytes -= drop_unfinished_character(&mut tail);
        }
        let lines_before_tail = if is_whole {
            self.at.lines
        } else {
            status.logged.lines.saturating_sub(blocks::newlines(&tail))
        };
        // A painted screen is told by itself.
        let on_screen = if status.painted.is_some() {
            ""
        } else {
            &status.unlogged
        };
        let mut lines = blocks::numbered(&(plain::clean(&tail) + on_screen), lines_before_tail + 1);
        if let Some(log) = log.as_ref().filter(|_| !is_whole) {
            lines = with_start_and_errors(
                Blocks {
                    log,
                    next: self.at,
                    end: tail_start,
                    size: window,
                },
                lines,
            );
        }
        let lines = self.unseen(lines);
        if is_whole && lines.iter().map(|line| line.text.len()).sum::<usize>() <= budget.0 {
            return (
                Excerpt {
                    text: lines.into_iter().map(|line| line.text).collect(),
                    cut: None,
                },
                next,
            );
        }
        let cut = cut::cut(lines, budget.0);
        let amount = match cut.lines_left_out {
            0 => "part of a long line".to_owned(),
            count => text::count(count as usize, "line"),
        };
        let notice = format!(
            "Output cut: {amount} left out. For the rest, call write_stdin with session_id={id} and search=REGEX or from_line={}",
            cut.first_missing.unwrap_or(self.at.lines + 1)
        );
        (
            Excerpt {
                text: cut.text,
                cut: Some(notice),
            },
            next,
        )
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
            bytes.extend((tail_start > head_end).then_some(b'\n'));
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
