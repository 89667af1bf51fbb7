//! Turning an edit into splices, or saying why it has no single meaning.

use anyhow::{Result, anyhow, ensure};

use super::document::Splice;
use super::indentation;
use super::patch::{Hunk, Sign};
use super::place::place;
use crate::protocol::text::{head, one_line};

const MAX_LISTED_MATCHES: usize = 5;
const MAX_NEAREST_LINES: usize = 12;

pub fn replacement(text: &str, old: &str, new: &str, everywhere: bool) -> Result<Vec<Splice>> {
    let old = old.replace("\r\n", "\n");
    let new = new.replace("\r\n", "\n");
    ensure!(old != new, "old_string and new_string are the same");

    let mut starts: Vec<usize> = text.match_indices(&old).map(|(start, _)| start).collect();
    let lines: Vec<&str> = text.lines().collect();
    let line_of = |start: &usize| text[..*start].matches('\n').count();
    if let ([only], false) = (&starts[..], everywhere) {
        // Matches that overlap are ambiguous too.
        let next = text.ceil_char_boundary(only + 1);
        starts.extend(text[next..].find(&old).map(|start| next + start));
    }

    // The first new line would get the rest of the file's indentation, and the others would not.
    if let Some(start) = starts
        .iter()
        .find(|start| has_less_indentation(text, **start, &old))
        && new.lines().count() > 1
        && (everywhere || starts.len() == 1)
    {
        return Err(misindented("old_string", &lines, line_of(start), 1));
    }

    match starts.len() {
        0 => Err(not_found(
            "old_string",
            &lines,
            &old.lines().collect::<Vec<_>>(),
        )),
        count @ 2.. if !everywhere => {
            let places: Vec<usize> = starts
                .iter()
                .take(MAX_LISTED_MATCHES)
                .map(line_of)
                .collect();
            Err(ambiguous("old_string", count, &lines, &places))
        }
        _ => Ok(starts
            .into_iter()
            .map(|start| (start..start + old.len(), new.clone()))
            .collect()),
    }
}

pub fn hunks(text: &str, hunks: &[Hunk]) -> Result<Vec<Splice>> {
    let lines: Vec<&str> = text.split_terminator('\n').collect();
    let mut starts = vec![0];
    for line in &lines {
        starts.push(starts[starts.len() - 1] + line.len() + 1);
    }

    let mut splices: Vec<Splice> = Vec::new();
    let mut cursor = 0;
    for (hunk, number) in hunks.iter().zip(1..) {
        let name = format!("hunk {number}");
        let (mut line, wanted) = place(&lines, cursor, hunk, &name)?;
        let fitted = indentation::fitted(wanted, &lines[line..])
            .ok_or_else(|| misindented(&name, &lines, line, wanted.len()))?;
        for (sign, content) in &fitted {
            let last_end = splices.last().map(|(range, _)| range.end);
            if *sign != Sign::Keep && last_end != Some(starts[line]) {
                splices.push((starts[line]..starts[line], String::new()));
            }
            line += usize::from(*sign != Sign::Add);
            match (sign, splices.last_mut()) {
                (Sign::Add, Some((_, new))) => new.extend([content, "\n"]),
                (Sign::Remove, Some((range, _))) => range.end = starts[line],
                _ => {}
            }
        }
        cursor = line;
    }

    if let Some(last) = splices.last_mut() {
        fit_to_end(last, text.len());
    }
    Ok(splices)
}

/// Lines were counted as if the last had an ending. Where it has none, it stays without.
fn fit_to_end((range, new): &mut Splice, length: usize) {
    if range.end <= length {
        return;
    }
    if range.start > length {
        new.insert(0, '\n');
    }
    let start = match new.pop() {
        Some(_) => range.start,
        None => range.start.saturating_sub(1),
    };
    *range = start.min(length)..length;
}

/// Whether `old` is one line whose indentation is only the end of the file's, at `start`.
fn has_less_indentation(text: &str, start: usize, old: &str) -> bool {
    let before = text[..start].trim_end_matches([' ', '\t']);
    let starts_inside_indentation =
        before.len() < start && (before.is_empty() || before.ends_with('\n'));
    starts_inside_indentation && old.starts_with([' ', '\t']) && old.lines().count() == 1
}

fn misindented(what: &str, lines: &[&str], start: usize, count: usize) -> anyhow::Error {
    let shown: String = (start..lines.len())
        .take(count.min(MAX_NEAREST_LINES))
        .map(|index| numbered(lines, index))
        .collect();
    anyhow!(
        "{what} is not indented as the file is; use the same tabs and spaces as these lines:{shown}"
    )
}

fn numbered(lines: &[&str], index: usize) -> String {
    format!(
        "\n{:>6}\t{}",
        index + 1,
        head(lines.get(index).unwrap_or(&""), 300)
    )
}

pub fn ambiguous(what: &str, count: usize, lines: &[&str], places: &[usize]) -> anyhow::Error {
    let listed: String = places
        .iter()
        .take(MAX_LISTED_MATCHES)
        .map(|index| numbered(lines, *index))
        .collect();
    anyhow!(
        "{what} matches in {count} places; give more of the lines around it. It starts at:{listed}"
    )
}

/// Shows the stretch of the file whose lines begin and end most like the wanted ones.
pub fn not_found(what: &str, lines: &[&str], wanted: &[&str]) -> anyhow::Error {
    let wanted = &wanted[..wanted.len().min(MAX_NEAREST_LINES)];
    let likeness = |(have, want): (&&str, &&str)| {
        let have = have.trim().bytes();
        let want = want.trim().bytes();
        let same = |(a, b): &(u8, u8)| a == b;
        have.clone().zip(want.clone()).take_while(same).count()
            + have.rev().zip(want.rev()).take_while(same).count()
    };
    let score = |start: &usize| {
        lines[*start..]
            .iter()
            .zip(wanted)
            .map(likeness)
            .sum::<usize>()
    };
    match (0..lines.len())
        .rev()
        .max_by_key(score)
        .filter(|start| score(start) > 0)
    {
        Some(start) => {
            let nearest: String = (start..lines.len().min(start + wanted.len()))
                .map(|index| numbered(lines, index))
                .collect();
            anyhow!("{what} was not found. The nearest lines are:{nearest}")
        }
        None => anyhow!(
            "{what} was not found, and nothing is like {:?}",
            one_line(wanted.first().unwrap_or(&""), 60)
        ),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::document::Document;
    use super::super::{Edit, patch};

    fn patched(text: &str, body: &str) -> Result<String, String> {
        let edits = patch::parse(&format!(
            "*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch"
        ))
        .map_err(|error| error.to_string())?;
        let [Edit::Update { hunks, .. }] = &edits[..] else {
            panic!()
        };
        let document = Document::decode(text.as_bytes()).unwrap();
        let splices = super::hunks(&document.text, hunks).map_err(|error| error.to_string())?;
        Ok(String::from_utf8(document.spliced(&splices).unwrap()).unwrap())
    }

    #[test]
    fn hunks_change_their_lines_and_no_others() {
        let table = [
            ("a\r\nb\nc", "-a\n+x\n+y", "x\r\ny\r\nb\nc"),
            ("a\nb", " a\n-b\n+c", "a\nc"),
            ("a\nb", " b\n+c", "a\nb\nc"),
            ("a\nb", "-b", "a"),
            ("a\n", "+z", "a\nz\n"),
            ("", "+z", "z\n"),
            ("f\n  x\ng\n  x\n", "@@ g\n-  x\n+  y", "f\n  x\ng\n  y\n"),
            (
                "a  \nb\nc\n",
                " a\n-b\n+B\n\n@@ -3 +3 @@\n-c\n+C",
                "a  \nB\nC\n",
            ),
            ("x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"),
        ];
        for (text, body, expected) in table {
            assert_eq!(patched(text, body).as_deref(), Ok(expected), "{body}");
        }
        assert!(
            patched("x\nx\n", "-x")
                .unwrap_err()
                .contains("matches in 2 places")
        );
        assert!(
            patched("one\nlet a = 1;\n", "-let a = 2;")
                .unwrap_err()
                .ends_with("2\tlet a = 1;")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_patch_is_applied_or_refused_with_a_reason(
            text in "([aé]?(\n|\r\n)){0,4}[aé]?",
            body in "(([ +-][aé]?|@@|@@ a|\\*\\*\\* End of File|)\n){1,6}"
        ) {
            let result = patched(&text, &body);
            prop_assert!(result.is_ok() || result.is_err_and(|reason| reason.contains("hunk")));
        }
    }
}
