//! Going back to output that has been told already, or was left out.

use std::path::Path;

use regex::Regex;

use super::blocks::{self, Blocks, Line};
use super::{Budget, Excerpt};
use crate::keeper::log::Log;
use crate::protocol::session::Status;
use crate::protocol::text;

/// How much of a long line a search shows, on each side of the start of the match.
const MATCH_CONTEXT_BYTES: usize = 250;

#[derive(Clone)]
pub struct Lookup {
    /// From 1.
    pub first_line: u64,
    /// Keeps it to the lines that match.
    pub search: Option<Regex>,
}

impl Lookup {
    pub fn read(&self, folder: &Path, status: &Status, budget: Budget) -> Excerpt {
        let log = Log::open(folder);
        let lines_before = self.first_line.saturating_sub(1).min(status.logged.lines);
        let logged = Blocks {
            log: &log,
            next: log.find_line(lines_before),
            end: status.logged.bytes,
            size: budget.window(),
        };
        let on_screen = blocks::numbered(&status.unlogged, status.logged.lines + 1);
        let lines = logged.flat_map(|block| block.lines()).chain(on_screen);

        let (text, remarks) = self.select(lines, status.logged.lines, budget);
        Excerpt {
            text,
            facts: vec![remarks.join(" ")],
        }
    }

    /// As many of the wanted lines as fit, and remarks on the others.
    fn select(
        &self,
        lines: impl Iterator<Item = Line>,
        last_logged: u64,
        Budget(budget): Budget,
    ) -> (String, Vec<String>) {
        let first = self.first_line;
        let gone = |from: u64, to: u64| format!("Lines {from} to {to} are no longer kept.");
        let mut remarks = vec![match self.search {
            Some(_) => format!("Showing the lines that match, from line {first}."),
            None => format!("Showing output from line {first}."),
        }];

        let mut shown = String::new();
        let mut expected = first;
        for line in lines.filter(|line| line.number >= first) {
            let number = line.number;
            if number > expected {
                remarks.push(gone(expected, number - 1));
            }
            expected = number + 1;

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
                    "Line {number} is cut: raise max_output_tokens, or use search."
                ));
                remarks.push(format!("Any later lines come with from_line={expected}"));
            } else {
                remarks.push(format!("More with from_line={number}"));
            }
            return (shown, remarks);
        }

        if expected <= last_logged {
            remarks.push(gone(expected, last_logged));
        } else if shown.is_empty() {
            remarks.push("There are none.".to_owned());
        }
        (shown, remarks)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_shows_what_fits_and_says_where_the_rest_is() {
        let table = [
            (3, None, 100, "one\ntwo\n", "Showing output from line 3."),
            (3, None, 5, "one\n", "More with from_line=4"),
            (3, None, 2, "on", "Any later lines come with from_line=4"),
            (
                1,
                None,
                100,
                "one\ntwo\n",
                "Lines 1 to 2 are no longer kept.",
            ),
            (
                3,
                Some("w"),
                100,
                "4: two\n",
                "Showing the lines that match, from line 3.",
            ),
            (3, Some("x"), 100, "", "There are none."),
        ];
        for (first_line, search, budget, text, last_remark) in table {
            let search = search.map(|pattern| Regex::new(pattern).unwrap());
            let kept = blocks::numbered("one\ntwo\n", 3).into_iter();
            let (shown, remarks) = Lookup { first_line, search }.select(kept, 4, Budget(budget));
            assert_eq!(shown, text);
            assert_eq!(remarks.last().unwrap(), last_remark);
        }
    }
}
