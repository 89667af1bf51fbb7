//! Taking one change out of a text that has been changed again since.
//!
//! Git's merge, and `similar`'s, call edits that only touch a conflict. Here they are not: a line
//! added right after the agent's is the most common edit of all.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this a diff is still right, and its edits may be wider than they need be.
const TIME_LIMIT: Duration = Duration::from_secs(1);

pub struct Merged {
    pub bytes: Vec<u8>,
    /// Later edits were in the way, and are left out.
    pub has_overlap: bool,
}

/// These lines of the base become those.
#[derive(PartialEq)]
struct Edit<'a> {
    range: Range<usize>,
    lines: &'a [&'a [u8]],
}

/// `None` unless all three are text.
pub fn take_out(before: &[u8], after: &[u8], present: &[u8]) -> Option<Merged> {
    let texts = [before, after, present];
    if texts.iter().any(|bytes| bytes.contains(&0)) {
        return None;
    }
    let [before, base, present] =
        texts.map(|bytes| Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n')));

    let mut all = edits(&base, &before);
    let undoing = all.len();
    let mut has_overlap = false;
    for later in edits(&base, &present) {
        let near = all[..undoing].partition_point(|edit| edit.range.end < later.range.start);
        let near = all[near..undoing].iter();
        let mut near = near.take_while(|edit| edit.range.start <= later.range.end);
        match near.find(|edit| edit.overlaps(&later)) {
            Some(edit) => has_overlap |= *edit != later,
            None => all.push(later),
        }
    }
    all.sort_by_key(|edit| (edit.range.start, edit.range.end));

    let mut lines: Vec<&[u8]> = Vec::new();
    let mut next = 0;
    for edit in all {
        lines.extend(&base[next..edit.range.start]);
        lines.extend(edit.lines);
        next = edit.range.end;
    }
    lines.extend(&base[next..]);

    let has_crlf = base.first().is_some_and(|line| line.ends_with(b"\r\n"));
    let mut bytes: Vec<u8> = Vec::new();
    for line in lines {
        // What was a last line may no longer be.
        if bytes.last().is_some_and(|last| *last != b'\n') {
            bytes.extend(if has_crlf { "\r\n" } else { "\n" }.bytes());
        }
        bytes.extend(line);
    }
    Some(Merged { bytes, has_overlap })
}

fn edits<'a>(base: &[&[u8]], other: &'a [&'a [u8]]) -> Vec<Edit<'a>> {
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let mut edits = Vec::new();
    let (mut old_at, mut new_at) = (0, 0);
    let steps = capture_diff_slices_deadline(Algorithm::Myers, base, other, deadline);
    let equal = steps.iter().filter(|step| step.tag() == DiffTag::Equal);
    let ends = (base.len()..base.len(), other.len()..other.len());
    for (old, new) in equal
        .map(|it| (it.old_range(), it.new_range()))
        .chain([ends])
    {
        if old_at < old.start || new_at < new.start {
            edits.push(Edit {
                range: old_at..old.start,
                lines: &other[new_at..new.start],
            });
        }
        (old_at, new_at) = (old.end, new.end);
    }
    edits
}

impl Edit<'_> {
    fn overlaps(&self, other: &Self) -> bool {
        let (one, other) = (&self.range, &other.range);
        one == other || one.start < other.end && other.start < one.end
    }
}

/// Zeros part the three texts.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let mut texts = bytes.split(|byte| *byte == 0);
    let [before, after, present] = [(); 3].map(|()| texts.next().unwrap_or_default());
    take_out(before, after, present).unwrap();

    for (merged, expected) in [
        (take_out(before, after, after), before),
        (take_out(after, after, present), present),
        (take_out(before, after, before), before),
    ] {
        let merged = merged.unwrap();
        assert!(merged.bytes == expected && !merged.has_overlap);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_edits_to_the_same_lines_overlap() {
        // One letter is one line.
        let cases = [
            ("abc", "aXc", "aXcp", "abcp", false),
            ("a", "aX", "aXp", "ap", false),
            ("abc", "aXc", "pXq", "pbq", false),
            ("abc", "aXc", "abc", "abc", false),
            ("abc", "aXc", "apcq", "abcq", true),
            ("abc", "ac", "apc", "abc", true),
            ("ad", "aXYd", "aXpYd", "ad", true),
        ];
        let text = |letters: &str| Vec::from_iter(letters.bytes().flat_map(|it| [it, b'\n']));
        for (before, after, present, expected, has_overlap) in cases {
            let merged = take_out(&text(before), &text(after), &text(present)).unwrap();
            let got = (merged.bytes, merged.has_overlap);
            assert_eq!(got, (text(expected), has_overlap), "{after} {present}");
        }
    }

    #[test]
    fn line_endings_and_encodings_stay_as_they_are() {
        let merged = take_out(b"\xe9\r\nend", b"\xe9\r\nX\r\n", b"\xe9\r\nX\r\nmine");
        assert_eq!(merged.unwrap().bytes, b"\xe9\r\nend\r\nmine");
        assert!(take_out(b"a\0", b"b", b"c").is_none());
    }
}
