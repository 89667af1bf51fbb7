//! Choosing what to show of too many lines: the errors, the start and the end, with repeats folded.

use std::collections::HashMap;
use std::fmt::Write;

use super::blocks::Line;
use super::errors::{Rank, Ranking};
use crate::protocol::text;

/// A shape is a repeat once this many lines have it, and a run of repeats this long folds.
const MIN_REPEATS: usize = 8;
/// At each end of a run that folds.
const SAMPLE_LINES: usize = 2;
/// About what a remark in place of lines takes, and a line number.
const REMARK_BYTES: usize = 40;
const NUMBER_BYTES: usize = 9;
/// A very long line leaves room for this many others.
const MIN_SHOWN_LINES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    LeftOut,
    Folded,
    Shown,
    /// Shown with its number, wherever it is.
    Error,
}

pub struct Cut {
    pub text: String,
    pub lines_left_out: u64,
    /// The first line that is not there in full.
    pub first_missing: Option<u64>,
}

/// `lines` are in order, and their numbers can have gaps.
pub fn cut(mut lines: Vec<Line>, budget: usize) -> Cut {
    let max_line_bytes =
        (budget / lines.len().clamp(1, MIN_SHOWN_LINES)).saturating_sub(2 * REMARK_BYTES);
    let first_clipped = clip(&mut lines, max_line_bytes.max(REMARK_BYTES));
    let mut fates = vec![Fate::LeftOut; lines.len()];
    let mut room = budget.saturating_sub(pick_errors(&lines, &mut fates, budget / 2));
    fold(&lines, &mut fates);
    room -= show(&lines, &mut fates, 0..lines.len(), room / 2);
    room -= show(&lines, &mut fates, (0..lines.len()).rev(), room);
    show(&lines, &mut fates, 0..lines.len(), room);
    let mut cut = render(&lines, &fates);
    cut.first_missing = cut.first_missing.into_iter().chain(first_clipped).min();
    cut
}

/// What near-identical lines have in common: all but their spacing and the words that hold a digit.
pub fn shape(line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    let fixed =
        words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()));
    fixed.collect::<Vec<_>>().join(" ")
}

/// Gives the number of the first line that was too long.
fn clip(lines: &mut [Line], max_bytes: usize) -> Option<u64> {
    let mut first = None;
    for line in lines
        .iter_mut()
        .filter(|line| line.text.len() > max_bytes + REMARK_BYTES)
    {
        let start = text::head(&line.text, max_bytes / 2);
        let end = text::tail(&line.text, max_bytes / 2);
        line.text = format!("{start}[… part of this line left out …]{end}");
        first.get_or_insert(line.number);
    }
    first
}

/// Gives how many bytes they take.
fn pick_errors(lines: &[Line], fates: &mut [Fate], room: usize) -> usize {
    let mut ranking = Ranking::default();
    let ranked = lines
        .iter()
        .enumerate()
        .filter_map(|(index, line)| Some((ranking.rank(line)?, index)));
    let mut ranked: Vec<(Rank, usize)> = ranked.collect();
    ranked.sort_unstable();
    let mut used = 0;
    for (rank, index) in ranked {
        let follows_error = index > 0 && fates[index - 1] == Fate::Error;
        let cost =
            lines[index].text.len() + NUMBER_BYTES + if follows_error { 0 } else { REMARK_BYTES };
        if used + cost <= room && (follows_error || rank != Rank::BelowFirst) {
            fates[index] = Fate::Error;
            used += cost;
        }
    }
    used
}

fn fold(lines: &[Line], fates: &mut [Fate]) {
    let shapes: Vec<String> = lines.iter().map(|line| shape(&line.text)).collect();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for shape in &shapes {
        *counts.entry(shape).or_default() += 1;
    }

    let is_repeat = |index: &usize| {
        let shape = shapes[*index].as_str();
        // A line with nothing but numbers is data.
        let is_data = shape.is_empty() && lines[*index].text.contains(|c: char| c.is_ascii_digit());
        fates[*index] != Fate::Error && !is_data && counts[shape] >= MIN_REPEATS
    };
    let repeats: Vec<usize> = (0..lines.len()).filter(is_repeat).collect();
    for run in repeats
        .chunk_by(|above, below| above + 1 == *below)
        .filter(|run| run.len() >= MIN_REPEATS)
    {
        for index in &run[SAMPLE_LINES..run.len() - SAMPLE_LINES] {
            fates[*index] = Fate::Folded;
        }
    }
}

/// Shows lines in that order until one does not fit. Gives how many bytes they take.
fn show(
    lines: &[Line],
    fates: &mut [Fate],
    order: impl Iterator<Item = usize>,
    room: usize,
) -> usize {
    let mut used = 0;
    for index in order {
        if fates[index] == Fate::LeftOut {
            let is_before_fold = fates.get(index + 1) == Some(&Fate::Folded);
            let cost = lines[index].text.len() + if is_before_fold { REMARK_BYTES } else { 0 };
            if used + cost > room {
                break;
            }
            fates[index] = Fate::Shown;
            used += cost;
        }
    }
    used
}

fn render(lines: &[Line], fates: &[Fate]) -> Cut {
    let mut cut = Cut {
        text: String::new(),
        lines_left_out: 0,
        first_missing: None,
    };
    let mut next = lines.first().map_or(0, |line| line.number);
    let mut folded = 0;
    for (line, fate) in lines.iter().zip(fates) {
        match fate {
            Fate::LeftOut => {}
            Fate::Folded => folded += 1,
            Fate::Shown | Fate::Error => {
                cut.leave_out(next..line.number, std::mem::take(&mut folded));
                // Up to the first gap, lines can be counted.
                if *fate == Fate::Error && cut.first_missing.is_some() {
                    let _ = write!(cut.text, "{}: ", line.number);
                }
                cut.text += &line.text;
                next = line.number + 1;
            }
        }
    }
    cut.leave_out(next..lines.last().map_or(0, |line| line.number + 1), folded);
    cut
}

impl Cut {
    fn leave_out(&mut self, numbers: std::ops::Range<u64>, folded: u64) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        if numbers.is_empty() {
            return;
        }
        let count = numbers.end - numbers.start;
        let amount = text::count(
            count as usize,
            if folded == count {
                "similar line"
            } else {
                "line"
            },
        );
        let _ = writeln!(
            self.text,
            "[… {amount} left out, from line {} …]",
            numbers.start
        );
        self.lines_left_out += count;
        self.first_missing.get_or_insert(numbers.start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::output::blocks::numbered;

    #[test]
    fn repeats_fold_and_an_error_among_them_is_shown_with_its_number() {
        let line = |number| match number {
            500 => "error: no such file\n".to_owned(),
            _ => format!("compiling unit {number}\n"),
        };
        let log: String = (1..=1000).map(line).collect();
        let cut = cut(numbered(&log, 1), 1000);

        assert!(cut.text.len() <= 1000);
        assert!(cut.text.starts_with("compiling unit 1\n"));
        assert!(
            cut.text
                .contains("[… 495 similar lines left out, from line 3 …]")
        );
        assert!(cut.text.contains("\n500: error: no such file\n"));
        assert!(cut.text.ends_with("compiling unit 1000\n"));
        assert_eq!(cut.first_missing, Some(3));
    }

    #[test]
    fn a_very_long_line_keeps_its_two_ends() {
        let line = format!("start{}end\n", "é".repeat(5000));
        let cut = cut(numbered(&line, 1), 400);

        assert!(cut.text.len() <= 400);
        assert!(cut.text.starts_with("start") && cut.text.ends_with("end\n"));
        assert_eq!(cut.lines_left_out, 0);
    }
}
