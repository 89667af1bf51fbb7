//! Going back to output that has been told already, or was left out.

use std::path::Path;

use regex::Regex;

use super::blocks::{self, BLOCK_BYTES, Blocks, Line};
use super::{Budget, Excerpt};
use crate::keeper::log::Log;
use crate::protocol::session::Status;
use crate::protocol::text;

/// How much of a long line a search shows, on each side of the start of the match.
const MATCH_CONTEXT_BYTES: usize = 250;

pub struct Lookup {
    /// From 1.
    pub first_line: u64,
    /// Keeps it to the lines that match.
    pub search: Option<Regex>,
}

impl Lookup {
    pub fn read(&self, folder: &Path, status: &Status, Budget(budget): Budget) -> Excerpt {
        let log = Log::open(folder);
        let start = log.find_line(self.first_line.saturating_sub(1).min(status.logged.lines));
        let size = BLOCK_BYTES.max(budget as u64 * 2);
        let logged = Blocks {
            log: &log,
            next: start,
            end: status.logged.bytes,
            size,
        };
        let on_screen = blocks::numbered(&status.unlogged, status.logged.lines + 1);
        let lines = logged.flat_map(|block| block.lines()).chain(on_screen);
        let mut shown = String::new();
        let mut remarks = vec![match self.search {
            Some(_) => format!(
                "Showing the lines that match, from line {}.",
                self.first_line
            ),
            None => format!("Showing output from line {}.", self.first_line),
        }];
        let mut expected = self.first_line;
        for line in lines.filter(|line| line.number >= self.first_line) {
            if line.number > expected {
                remarks.push(format!(
                    "Lines {expected} to {} are no longer kept.",
                    line.number - 1
                ));
            }
            expected = line.number + 1;
            let Some(entry) = self.entry(&line) else {
                continue;
            };
            if shown.len() + entry.len() <= budget {
                shown += &entry;
                continue;
            }
            if shown.is_empty() {
                shown += text::head(&entry, budget);
                remarks.push(format!(
                    "Line {} is cut: raise max_output_tokens, or use search.",
                    line.number
                ));
                remarks.push(format!("Any later lines come with from_line={expected}"));
            } else {
                remarks.push(format!("More with from_line={}", line.number));
            }
            return Excerpt {
                text: shown,
                cut: Some(remarks.join(" ")),
            };
        }
        if expected <= status.logged.lines {
            remarks.push(format!(
                "Lines {expected} to {} are no longer kept.",
                status.logged.lines
            ));
        } else if shown.is_empty() {
            remarks.push("There are none.".to_owned());
        }
        Excerpt {
            text: shown,
            cut: Some(remarks.join(" ")),
        }
    }

    fn entry(&self, line: &Line) -> Option<String> {
        let Some(search) = &self.search else {
            return Some(line.text.clone());
        };
        let whole = line.text.trim_end_matches('\n');
        let (before, rest) = whole.split_at(search.find(whole)?.start());
        let near_before = text::tail(before, MATCH_CONTEXT_BYTES);
        let near_rest = text::head(rest, MATCH_CONTEXT_BYTES);
        let dots = |near: &str, all: &str| if near.len() < all.len() { "…" } else { "" };
        Some(format!(
            "{}: {}{near_before}{near_rest}{}\n",
            line.number,
            dots(near_before, before),
            dots(near_rest, rest)
        ))
    }
}
