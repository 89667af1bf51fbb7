//! Which lines of a file a hunk means.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::indentation;
use super::locate::{ambiguous, not_found};
use super::patch::{Hunk, Sign};

/// Tried in this order: exactly, but for trailing spaces, and but for indentation too.
const TOLERANCES: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
/// The search for each one's block can run to the end of the file.
const MAX_ANCHORS: usize = 300;

/// A line that an `@@` header names.
#[derive(Clone, Copy)]
struct Anchor {
    line: usize,
    /// The first line past those that are indented under it.
    block_end: usize,
}

/// The line at which the hunk starts, which is not before `from`, and the lines of it that count.
pub fn place<'a>(
    lines: &[&str],
    from: usize,
    hunk: &'a Hunk,
    name: &str,
) -> Result<(usize, &'a [(Sign, String)])> {
    let anchors = find_anchors(lines, from, &hunk.anchors, name)?;
    // Models often leave a blank line between hunks.
    let blank_at_end = hunk
        .lines
        .iter()
        .rev()
        .take_while(|(sign, line)| *sign == Sign::Keep && line.is_empty())
        .count();
    let trimmed = &hunk.lines[..hunk.lines.len() - blank_at_end];
    if old_lines(trimmed).is_empty() {
        let below_anchors: Vec<usize> = anchors.iter().map(|anchor| anchor.line).collect();
        return match below_anchors[..] {
            _ if hunk.is_at_end => Ok((lines.len(), trimmed)),
            [] => Ok((lines.len(), trimmed)),
            [line] if line + 1 >= from => Ok((line + 1, trimmed)),
            [_] => bail!(
                "{name} has no line of the file to place it by; give the line before the new ones"
            ),
            _ => Err(ambiguous(
                &format!("the @@ line of {name}"),
                anchors.len(),
                lines,
                &below_anchors,
            )),
        };
    }
    for wanted in [&hunk.lines[..], trimmed] {
        let old = old_lines(wanted);
        let first = if hunk.is_at_end {
            lines.len().saturating_sub(old.len()).max(from)
        } else {
            from
        };
        let matches = TOLERANCES.map(|tidy| find_matches(lines, first, &old, tidy));
        let starts = if anchors.is_empty() {
            matches
                .into_iter()
                .find(|starts| !starts.is_empty())
                .unwrap_or_default()
        } else {
            anchored(lines, &anchors, &matches, old.len())
        };
        match starts[..] {
            [] => {}
            [start] => return Ok((start, wanted)),
            _ => return Err(ambiguous(name, starts.len(), lines, &starts)),
        }
    }
    let what = if anchors.is_empty() {
        name.to_owned()
    } else {
        format!("under its @@ line, {name}")
    };
    Err(not_found(&what, lines, &old_lines(trimmed)))
}

fn old_lines(hunk: &[(Sign, String)]) -> Vec<&str> {
    hunk.iter()
        .filter(|(sign, _)| *sign != Sign::Add)
        .map(|(_, line)| line.as_str())
        .collect()
}

fn find_matches(lines: &[&str], first: usize, old: &[&str], tidy: fn(&str) -> &str) -> Vec<usize> {
    let is_match = |window: &[&str]| {
        window
            .iter()
            .zip(old)
            .all(|(have, want)| tidy(have) == tidy(want))
    };
    let windows = (first..).zip(lines[first..].windows(old.len()));
    windows
        .filter(|(_, window)| is_match(window))
        .map(|(start, _)| start)
        .collect()
}

/// Every line that the last header can mean. Each header narrows down the next.
fn find_anchors(
    lines: &[&str],
    from: usize,
    headers: &[String],
    name: &str,
) -> Result<Vec<Anchor>> {
    let mut outer: Vec<Anchor> = Vec::new();
    for header in headers {
        let first = outer.first().map_or(0, |anchor| anchor.line);
        let find = |is_named: &dyn Fn(&str) -> bool| -> Result<Vec<Anchor>> {
            let named: Vec<usize> = (first..lines.len())
                .filter(|line| is_named(lines[*line]))
                .collect();
            ensure!(
                named.len() <= MAX_ANCHORS,
                "the @@ line of {name} matches {} lines; give a rarer one, or none",
                named.len()
            );
            let anchors = named.into_iter().map(|line| Anchor {
                line,
                block_end: block_end(lines, line),
            });
            // An earlier hunk may have been in the same block.
            Ok(anchors.filter(|anchor| anchor.block_end >= from).collect())
        };
        let mut found = find(&|line| line.trim() == header)?;
        if found.is_empty() {
            found = find(&|line| has_words(line, header))?;
        }
        ensure!(
            !found.is_empty(),
            not_found(&format!("the @@ line of {name}"), lines, &[header])
        );
        let is_inside = |inner: &Anchor| {
            let before = &outer[..outer.partition_point(|anchor| anchor.line <= inner.line)];
            before
                .last()
                .is_some_and(|anchor| inner.line < anchor.block_end)
        };
        if found.iter().any(is_inside) {
            found.retain(is_inside);
        }
        outer = found;
    }
    Ok(outer)
}

/// `def get` names `def get(self):`, and not `def get_all(self):`.
fn has_words(line: &str, words: &str) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let is_joined =
        |left: &str, right: &str| left.ends_with(is_letter) && right.starts_with(is_letter);
    line.match_indices(words).any(|(start, _)| {
        !is_joined(&line[..start], words) && !is_joined(words, &line[start + words.len()..])
    })
}

fn block_end(lines: &[&str], head: usize) -> usize {
    let depth = indentation::of(lines[head]).len();
    let ends_block = |index: &usize| {
        let text = lines[*index].trim();
        // The rest of a long signature, and a preprocessor line, stand as far left as the head.
        let belongs = text.is_empty()
            || text == "where"
            || text.starts_with([')', '{'])
            || is_directive(text);
        !belongs && indentation::of(lines[*index]).len() <= depth
    };
    let end = (head + 1..lines.len())
        .find(ends_block)
        .unwrap_or(lines.len());
    let has_body = lines[head + 1..end]
        .iter()
        .any(|line| indentation::of(line).len() > depth);
    if has_body { end } else { head + 1 }
}

fn is_directive(text: &str) -> bool {
    ["#if", "#el", "#endif"]
        .iter()
        .any(|start| text.starts_with(start))
}

/// Where the hunk can start. `matches` has the starts for each tolerance, in order.
fn anchored(
    lines: &[&str],
    anchors: &[Anchor],
    matches: &[Vec<usize>],
    length: usize,
) -> Vec<usize> {
    let from = |starts: &[usize], line: usize| starts.partition_point(|start| *start < line);
    let within = |anchor: &Anchor| {
        let inside = matches
            .iter()
            .map(|starts| &starts[from(starts, anchor.line)..from(starts, anchor.block_end)]);
        inside
            .into_iter()
            .find(|starts| !starts.is_empty())
            .unwrap_or_default()
    };
    // A header can also be just a line that comes before. But then the hunk is not deep in another block.
    let after = |anchor: &Anchor| {
        let start = matches
            .iter()
            .find_map(|starts| starts.get(from(starts, anchor.line)))?;
        let depth = indentation::of(lines[anchor.line]).len();
        let is_outside =
            |line: &&str| !line.trim().is_empty() && indentation::of(line).len() <= depth;
        let has_block = anchor.block_end > anchor.line + 1;
        (!has_block || lines[*start..start + length].iter().any(is_outside)).then_some(*start)
    };
    let mut starts: BTreeSet<usize> = anchors.iter().flat_map(within).copied().collect();
    if starts.is_empty() {
        starts.extend(anchors.iter().filter_map(after));
    }
    starts.into_iter().collect()
}
