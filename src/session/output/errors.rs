//! Picking out the lines that report a failure.

use std::collections::HashMap;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::Regex;

use super::blocks::{Block, Line};
use super::cut::shape;
use crate::screen::plain;

/// A word of its own, or the end of a name such as `ValueError`. Not a part of a path or a flag.
static ERROR: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "errors?|fail(s|ed|ures?)?|fatal|panic(ked)?|exception|traceback|\
        undefined reference|segmentation fault|not ok|ERR!";
    Regex::new(&format!(
        r"(?-u)((^|[^\w/.-])(?i:{words})|[a-z](Error|Exception))($|[^\w/.-]|\.\s|\.$)"
    ))
    .ok()
});
/// Parts of those words as programs spell them. They are quick to find, also between colour codes.
static HINTS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let parts = "rror|ERR|fail|Fail|FAIL|atal|FATAL|anic|PANIC|\
        xception|raceback|undefined ref|n fault|not ok";
    // Only this kind is searched for many bytes at a time.
    let mut builder = AhoCorasick::builder();
    let builder = builder.match_kind(MatchKind::LeftmostFirst);
    builder.build(parts.split('|')).ok()
});

/// Errors that differ only in their numbers must leave room for others.
const MAX_ALIKE: usize = 20;
/// A compiler gives the place, and a test the values, just below the first error of a kind.
const LINES_BELOW: usize = 3;
/// Bounds the memory that a flood of errors takes. It is more than any result can show.
const MAX_GATHERED_BYTES: usize = 1 << 20;

/// In order of importance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    FirstOfKind,
    BelowFirst,
    Repeat,
}

/// Ranks lines, which it is given in order.
#[derive(Default)]
pub struct Ranking {
    kinds: HashMap<String, usize>,
    /// The last line that still counts as below an error.
    below_until: u64,
}

impl Ranking {
    pub fn rank(&mut self, line: &Line) -> Option<Rank> {
        let bytes = line.text.as_bytes();
        if !has_hint(bytes) || !ERROR.as_ref()?.is_match(bytes) {
            return (line.number <= self.below_until).then_some(Rank::BelowFirst);
        }
        let count = self.kinds.entry(shape(&line.text)).or_default();
        *count += 1;
        if *count == 1 {
            self.below_until = line.number + LINES_BELOW as u64;
            return Some(Rank::FirstOfKind);
        }
        (*count <= MAX_ALIKE).then_some(Rank::Repeat)
    }
}

/// The ranked lines of output that is too long to hold.
pub fn gather(blocks: impl Iterator<Item = Block>) -> Vec<Line> {
    let mut ranking = Ranking::default();
    let mut gathered = Vec::new();
    let mut gathered_bytes = 0;
    for block in blocks {
        if block.first_line > ranking.below_until && !has_hint(&block.bytes) {
            continue;
        }
        let mut above: &[u8] = &[];
        for (number, raw) in
            (block.first_line..).zip(block.bytes.split_inclusive(|byte| *byte == b'\n'))
        {
            let is_copy = std::mem::replace(&mut above, raw) == raw;
            if number > ranking.below_until && (is_copy || !has_hint(raw)) {
                continue;
            }
            let line = Line {
                number,
                text: plain::clean(raw),
            };
            if ranking.rank(&line).is_some() {
                gathered_bytes += line.text.len();
                gathered.push(line);
            }
            if gathered_bytes > MAX_GATHERED_BYTES {
                return gathered;
            }
        }
    }
    gathered
}

fn has_hint(bytes: &[u8]) -> bool {
    HINTS.as_ref().is_none_or(|hints| hints.is_match(bytes))
}
