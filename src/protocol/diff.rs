//! Reading a unified diff, with the headings that `/diff` puts between its files.

use serde::{Deserialize, Serialize};

/// Ends the remark for a file that is only named.
pub const NOT_SHOWN: &str = "(not shown)";
const NO_FILE: &str = "/dev/null";
const LEFT_OUT: &str = "[the rest of this diff is left out: +";

#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    Turn(String),
    Command(String),
    /// The hunks that follow are of this file.
    File(File),
    Hunk(Hunk),
    /// Any other line.
    Remark(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub name: String,
    pub fate: Fate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Created,
    Changed,
    Deleted,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hunk {
    pub lines: Vec<Line>,
    /// False if the diff was cut short in it.
    pub is_whole: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub sign: Sign,
    /// Where it stands, or would, before the change and after it.
    pub old_number: usize,
    pub new_number: usize,
    pub text: String,
    /// False for a file's last line, if no line break ends it.
    pub has_break: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Same,
    Removed,
    Added,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub added: usize,
    pub removed: usize,
}

/// One hunk, as what is needed to take it back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Retraction {
    /// Where `present` began when the diff was made, from 1.
    pub line: usize,
    pub present: String,
    /// `None` if there was no file.
    pub former: Option<String>,
}

/// What is left of a hunk, in the file before the change or after it.
#[derive(Default)]
struct Side {
    next_number: usize,
    lines_left: usize,
}

impl Side {
    /// `-12,3` or `+7`.
    fn parse(range: &str) -> Self {
        let range = range.trim_start_matches(['-', '+']);
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        let number = |digits: &str| digits.parse::<u32>().unwrap_or(0) as usize;
        Self {
            next_number: number(start),
            lines_left: number(length),
        }
    }

    /// Gives the number that it had come to.
    fn pass(&mut self, has_line: bool) -> usize {
        let number = self.next_number;
        self.lines_left = self.lines_left.saturating_sub(has_line.into());
        self.next_number += usize::from(has_line);
        number
    }
}

/// It takes any text, and drops none of it but the `@@` lines.
pub fn parse(diff: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    let (mut old, mut new) = (Side::default(), Side::default());
    let mut lines = diff.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some(Part::Hunk(hunk)) = parts.last_mut()
            && let Some(sign) = Sign::of(line).filter(|_| old.lines_left + new.lines_left > 0)
        {
            hunk.lines.push(Line {
                sign,
                old_number: old.pass(sign != Sign::Added),
                new_number: new.pass(sign != Sign::Removed),
                text: line[1..].to_owned(),
                has_break: lines.next_if_eq(&"\\ No newline at end of file").is_none(),
            });
            hunk.is_whole = old.lines_left + new.lines_left == 0;
        } else if let Some(before) = line.strip_prefix("--- ")
            && let Some(after) = lines.next_if(|next| next.starts_with("+++ "))
        {
            parts.push(Part::File(File::named(before, &after[4..])));
        } else if let Some(ranges) = line.strip_prefix("@@ ") {
            let mut sides = ranges.split(' ').map(Side::parse);
            old = sides.next().unwrap_or_default();
            new = sides.next().unwrap_or_default();
            parts.push(Part::Hunk(Hunk::default()));
        } else if let Some(turn) = line.strip_prefix("# ") {
            parts.push(Part::Turn(turn.to_owned()));
        } else if let Some(command) = line.strip_prefix("## ") {
            parts.push(Part::Command(command.to_owned()));
        } else {
            parts.push(Part::Remark(line.to_owned()));
        }
    }
    parts
}

/// Cut after a whole line, with a remark that counts the rest.
pub fn abridged(diff: &str, max_bytes: usize) -> String {
    if diff.len() <= max_bytes {
        return diff.to_owned();
    }
    let end = super::text::head(diff, max_bytes).rfind('\n');
    let (kept, rest) = diff.split_at(end.map_or(0, |index| index + 1));
    let count = |sign: Sign| {
        rest.lines()
            .filter(|it| it.starts_with(sign.mark()))
            .count()
    };
    format!(
        "{kept}{LEFT_OUT}{} -{}]\n",
        count(Sign::Added),
        count(Sign::Removed)
    )
}

impl File {
    fn named(before: &str, after: &str) -> Self {
        let (name, fate) = match (before, after) {
            (_, NO_FILE) => (before, Fate::Deleted),
            (NO_FILE, _) => (after, Fate::Created),
            _ => (after, Fate::Changed),
        };
        // Git ends a name that has a space with a tab.
        let name = name.trim_end_matches('\t').to_owned();
        Self { name, fate }
    }
}

impl Sign {
    fn of(line: &str) -> Option<Self> {
        let mut all = [Self::Same, Self::Removed, Self::Added].into_iter();
        all.find(|sign| line.starts_with(sign.mark()))
    }

    pub fn mark(self) -> char {
        match self {
            Self::Same => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

impl Line {
    /// The new one, unless the line was removed.
    pub fn number(&self) -> usize {
        match self.sign {
            Sign::Removed => self.old_number,
            Sign::Same | Sign::Added => self.new_number,
        }
    }
}

impl Hunk {
    pub fn retraction(&self, fate: Fate) -> Retraction {
        let without = |sign| {
            let lines = self.lines.iter().filter(|line| line.sign != sign);
            let pieces =
                lines.flat_map(|line| [&*line.text, if line.has_break { "\n" } else { "" }]);
            String::from_iter(pieces)
        };
        Retraction {
            line: self.lines.first().map_or(1, |line| line.new_number),
            present: without(Sign::Removed),
            former: (fate != Fate::Created).then(|| without(Sign::Added)),
        }
    }
}

impl Counts {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Self {
        let mut counts = Self::default();
        for part in parts {
            let own = match part {
                Part::Hunk(hunk) => {
                    let count = |sign| hunk.lines.iter().filter(|line| line.sign == sign).count();
                    Some((count(Sign::Added), count(Sign::Removed)))
                }
                Part::Remark(remark) => left_out(remark),
                _ => None,
            };
            let (added, removed) = own.unwrap_or_default();
            counts.added += added;
            counts.removed += removed;
        }
        counts
    }
}

fn left_out(remark: &str) -> Option<(usize, usize)> {
    let numbers = remark.strip_prefix(LEFT_OUT)?.strip_suffix(']')?;
    let (added, removed) = numbers.split_once(" -")?;
    let number = |digits: &str| Some(digits.parse::<u32>().ok()? as usize);
    number(added).zip(number(removed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_that_is_cut_anywhere_is_known_to_be_and_still_counts_whole() {
        let diff = "--- f\n+++ f\n@@ -1,2 +1,2 @@\n-one\n-two\n+three\n+four\n";
        for limit in diff.find("-one").unwrap()..diff.len() {
            let parts = parse(&abridged(diff, limit));
            assert!(matches!(&parts[1], Part::Hunk(hunk) if !hunk.is_whole));
            assert_eq!(Counts::of(&parts), Counts::of(&parse(diff)));
        }
    }

    #[test]
    fn a_line_that_looks_like_a_header_stays_in_its_hunk() {
        let diff = "--- a b\t\n+++ a b\t\n@@ -4,2 +4,2 @@\n same\n--- old\n+++ new\n\
                    \\ No newline at end of file\n## Tools\n";
        let parts = parse(diff);
        let [Part::File(file), Part::Hunk(hunk), Part::Command(_)] = &parts[..] else {
            panic!("{parts:?}");
        };
        assert_eq!(file.name, "a b");
        let expected = Retraction {
            line: 4,
            present: "same\n++ new".into(),
            former: Some("same\n-- old\n".into()),
        };
        assert_eq!(hunk.retraction(file.fate), expected);
    }
}
