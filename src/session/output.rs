//! Reading what is new in a session's output, within a budget.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::keeper::log::Log;
use crate::protocol::session::{LogPosition, Status};
use crate::protocol::text;
use crate::screen::plain;

/// Escape codes and redrawn lines shrink when they are cleaned, so more is read than will be shown.
const MIN_RAW_WINDOW: u64 = 128 << 10;

/// In bytes of text.
#[derive(Debug, Clone, Copy)]
pub struct Budget(pub usize);

/// How far a reader has got.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mark {
    pub at: LogPosition,
    /// The lines after that, which were on a PTY's screen and could still change.
    pub seen: String,
}

#[derive(Default)]
pub struct Excerpt {
    pub text: String,
    /// What was left out, and how to read it.
    pub cut: Option<String>,
}

impl Mark {
    pub fn end_of(status: &Status) -> Self {
        Self { at: status.logged, seen: status.unlogged.clone() }
    }

    /// All that came after this mark, or its head and tail. Also gives the mark to go on from.
    pub fn read(&self, folder: &Path, status: &Status, Budget(budget): Budget) -> (Excerpt, Self) {
        let mut next = Self::end_of(status);
        let range = self.at.bytes..status.logged.bytes.max(self.at.bytes);
        let log = (!range.is_empty()).then(|| Log::open(folder));
        let raw = |range: Range<u64>| log.as_ref().map(|log| log.read(range)).unwrap_or_default();
        let window = MIN_RAW_WINDOW.max(budget as u64 * 2);
        let is_whole = range.end - range.start <= window * 2;
        let mut end = raw(if is_whole { range.start } else { range.end - window }..range.end);
        if !status.has_ended() {
            next.at.bytes -= drop_unfinished_character(&mut end);
        }
        let end = plain::clean(&end) + &status.unlogged;
        let start = if is_whole { None } else { Some(plain::clean(&raw(range.start..range.start + window))) };
        let (skipped, start) = self.without_seen(start.as_ref().unwrap_or(&end));
        if is_whole && start.len() <= budget {
            return (Excerpt { text: start.to_owned(), cut: None }, next);
        }
        let (head, tail) = (whole_lines_at_start(start, budget / 2), whole_lines_at_end(&end, budget / 2));
        let newlines = |text: &str| text.matches('\n').count() as u64;
        let first = self.at.lines + skipped + newlines(head) + 1;
        let lines =
            (status.logged.lines + newlines(&status.unlogged) + 1).saturating_sub(first + newlines(tail));
        let total = if is_whole {
            start.len() as u64
        } else {
            range.end - range.start + status.unlogged.len() as u64
        };
        let amount = format!(
            "{} ({} bytes)",
            text::count(lines as usize, "line"),
            total.saturating_sub((head.len() + tail.len()) as u64)
        );
        let text = format!("{}\n[… {amount} left out …]\n{tail}", head.trim_end_matches('\n'));
        (
            Excerpt {
                text,
                cut: Some(format!(
                    "Output cut: {amount} left out. Read them with write_stdin, from_line={first}"
                )),
            },
            next,
        )
    }

    /// Drops the leading lines that were already seen as they are, and counts them.
    fn without_seen<'a>(&self, mut text: &'a str) -> (u64, &'a str) {
        let mut skipped = 0;
        for seen in self.seen.lines() {
            let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
            if text.is_empty() || line.trim_end() != seen.trim_end() {
                break;
            }
            (skipped, text) = (skipped + 1, rest);
        }
        (skipped, text)
    }
}

/// Output from line `first`, counted from 1, as far as the budget goes.
pub fn from_line(folder: &Path, status: &Status, first: u64, Budget(budget): Budget) -> Excerpt {
    let (log, wanted) = (Log::open(folder), first.saturating_sub(1));
    let start = log.find_line(wanted.min(status.logged.lines));
    let end = status.logged.bytes.min(start.bytes + MIN_RAW_WINDOW.max(budget as u64 * 2));
    let mut all = plain::clean(&log.read(start.bytes..end));
    if end == status.logged.bytes {
        all += &status.unlogged;
    }
    let skip =
        all.split_inclusive('\n').take(wanted.saturating_sub(start.lines) as usize).map(str::len).sum();
    let text = whole_lines_at_start(&all[skip..], budget);
    let first = wanted.max(start.lines).saturating_add(1);
    let gone = (start.lines > wanted).then(|| format!("Lines before {first} are no longer kept. "));
    let next = first.saturating_add(text.matches('\n').count().max(1) as u64);
    let more = (skip + text.len() < all.len() || end < status.logged.bytes)
        .then(|| format!(" More with from_line={next}"));
    Excerpt {
        text: text.to_owned(),
        cut: Some(format!(
            "{}Showing output from line {first}.{}",
            gone.unwrap_or_default(),
            more.unwrap_or_default()
        )),
    }
}

fn whole_lines_at_start(text: &str, max_bytes: usize) -> &str {
    let head = text::head(text, max_bytes);
    head.rfind('\n').filter(|_| head.len() < text.len()).map_or(head, |index| &head[..=index])
}

fn whole_lines_at_end(text: &str, max_bytes: usize) -> &str {
    let tail = text::tail(text, max_bytes);
    tail.trim_end().find('\n').filter(|_| tail.len() < text.len()).map_or(tail, |index| &tail[index + 1..])
}

/// A character can arrive in two writes. Gives how many bytes were dropped.
fn drop_unfinished_character(bytes: &mut Vec<u8>) -> u64 {
    let is_unfinished = |count: &usize| {
        let end = bytes.len().checked_sub(*count).map(|start| std::str::from_utf8(&bytes[start..]));
        end.is_some_and(|end| end.is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none()))
    };
    let count = (1..=3).find(is_unfinished).unwrap_or(0);
    bytes.truncate(bytes.len() - count);
    count as u64
}
