//! A log as numbered lines, read a block at a time so that its size does not matter.

use std::ops::Range;

use crate::keeper::log::{Log, newlines};
use crate::protocol::session::LogPosition;
use crate::screen::plain;

pub const BLOCK_BYTES: u64 = 128 << 10;

pub struct Line {
    /// From 1.
    pub number: u64,
    /// With its newline, if it has one.
    pub text: String,
}

/// Whole lines as the program wrote them, or a part of a very long one.
pub struct Block {
    pub first_line: u64,
    pub bytes: Vec<u8>,
}

/// Passes over what is no longer kept.
pub struct Blocks<'a> {
    pub log: &'a Log,
    pub next: LogPosition,
    pub end: u64,
    pub size: u64,
}

impl Iterator for Blocks<'_> {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        self.next = self
            .log
            .start_after_gap(self.next.bytes)
            .unwrap_or(self.next);
        let Range { start, end } = self.log.kept_from(self.next.bytes);
        let end = end.min(self.end);
        if start >= end {
            return None;
        }
        let mut bytes = self.log.read(start..end.min(start + self.size));
        if start + self.size < end {
            bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(bytes.len(), |index| index + 1));
        }
        let first_line = self.next.lines + 1;
        self.next.bytes += bytes.len() as u64;
        self.next.lines += newlines(&bytes);
        Some(Block { first_line, bytes })
    }
}

impl Block {
    pub fn lines(&self) -> Vec<Line> {
        numbered(&plain::clean(&self.bytes), self.first_line)
    }
}

pub fn numbered(text: &str, first: u64) -> Vec<Line> {
    (first..)
        .zip(text.split_inclusive('\n'))
        .map(|(number, text)| Line {
            number,
            text: text.to_owned(),
        })
        .collect()
}
