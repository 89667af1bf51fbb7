//! A unified diff, with colours, line numbers and the changed words marked.

use std::ops::Range;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};
use unicode_segmentation::UnicodeSegmentation;

use super::{Break, Sheet, Spans, code, span};
use crate::protocol::diff::{self, Fate, File, Line, Part, Sign};
use crate::protocol::text::visible;
use crate::tui::theme::{BOLD, REVERSED, Theme};

/// Longer lines are not compared word by word.
const MAX_COMPARED_BYTES: usize = 1000;
const COMPARING_LIMIT: Duration = Duration::from_millis(5);

pub fn render(sheet: &mut Sheet, diff: &str, shows_names: bool, theme: &Theme) {
    let mut name = String::new();
    let mut is_first_hunk = true;
    for part in diff::parse(diff) {
        match part {
            Part::File(file) => {
                if shows_names {
                    sheet.write(heading(&file, theme), Break::Anywhere);
                }
                (name, is_first_hunk) = (file.name, true);
            }
            Part::Hunk(hunk) => {
                if !std::mem::take(&mut is_first_hunk) {
                    write_gap(sheet, theme);
                }
                for (line, partner) in hunk.lines.iter().zip(partners(&hunk.lines)) {
                    let partner = partner.map(|index| &hunk.lines[index]);
                    write_line(sheet, line, line.number(), partner, &name, theme);
                }
            }
            other => write_words(sheet, &other, theme),
        }
    }
}

pub fn heading(file: &File, theme: &Theme) -> Spans {
    let label = match file.fate {
        Fate::Created => " (new)",
        Fate::Deleted => " (deleted)",
        Fate::Changed => "",
    };
    vec![span(&file.name, BOLD), span(label, theme.faint)]
}

pub fn counts(counts: diff::Counts, theme: &Theme) -> Spans {
    let added = span(format!("+{}", counts.added), theme.good);
    vec![added, span(format!(" -{}", counts.removed), theme.bad)]
}

pub fn write_gap(sheet: &mut Sheet, theme: &Theme) {
    sheet.say("   ⋮", theme.faint);
}

/// For the parts that are neither a file nor a hunk.
pub fn write_words(sheet: &mut Sheet, part: &Part, theme: &Theme) {
    match part {
        Part::Turn(turn) => sheet.say(format!(" {turn} "), REVERSED),
        Part::Command(command) => sheet.say(command, theme.accent),
        Part::Remark(text) => sheet.say(text, theme.faint),
        Part::File(_) | Part::Hunk(_) => {}
    }
}

/// For each line that was replaced or replaces one, the index of the other.
pub fn partners(lines: &[Line]) -> Vec<Option<usize>> {
    let mut partners = vec![None; lines.len()];
    let (mut start, mut removed) = (0, 0..0);
    for run in lines.chunk_by(|one, next| one.sign == next.sign) {
        let own = start..start + run.len();
        start = own.end;
        if run[0].sign == Sign::Added {
            for (old, new) in removed.clone().zip(own.clone()) {
                (partners[old], partners[new]) = (Some(new), Some(old));
            }
        }
        removed = if run[0].sign == Sign::Removed {
            own
        } else {
            0..0
        };
    }
    partners
}

pub fn write_line(
    sheet: &mut Sheet,
    line: &Line,
    number: usize,
    partner: Option<&Line>,
    file: &str,
    theme: &Theme,
) {
    let (ground, emphasis, margin_style) = match line.sign {
        Sign::Added => (theme.added, theme.added_word, Style::new()),
        Sign::Removed => (theme.removed, theme.removed_word, Style::new()),
        Sign::Same => (Style::new(), Style::new(), theme.faint),
    };
    // Where the change itself shows in the colour of the letters, syntax gets none.
    let extension = file
        .rsplit(['.', '/'])
        .next()
        .filter(|_| ground.fg.is_none());
    let text = visible(&line.text);
    let spans = code::highlight(&text, extension.unwrap_or_default(), theme);
    let changed = partner.map(|partner| changed_words(&text, &visible(&partner.text)));

    sheet.ground = ground;
    sheet.indent(span(
        format!("{number:>4} {} ", line.sign.mark()),
        margin_style,
    ));
    sheet.write(
        emphasized(spans, &changed.unwrap_or_default(), emphasis),
        Break::Code,
    );
    sheet.ground = Style::new();
    if !line.has_break {
        sheet.say("No line break ends the file.", theme.faint);
    }
    sheet.outdent();
}

/// The stretches of `own` that `other` lacks. None if the two have little in common.
fn changed_words(own: &str, other: &str) -> Vec<Range<usize>> {
    if own.len().max(other.len()) > MAX_COMPARED_BYTES {
        return Vec::new();
    }
    let [words, others] = [own, other].map(words_of);
    let deadline = Some(Instant::now() + COMPARING_LIMIT);
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &words, &others, deadline);

    let offset = |count: usize| words[..count].iter().map(|word| word.len()).sum::<usize>();
    let changed = steps
        .iter()
        .filter(|step| matches!(step.tag(), DiffTag::Delete | DiffTag::Replace));
    let ranges =
        Vec::from_iter(changed.map(|it| offset(it.old_range().start)..offset(it.old_range().end)));
    let kept = own.len() - ranges.iter().map(Range::len).sum::<usize>();
    let indentation = own.len() - own.trim_start().len();
    let is_related =
        kept.saturating_sub(indentation) * 4 >= own.trim().len().min(other.trim().len());
    if is_related { ranges } else { Vec::new() }
}

fn words_of(line: &str) -> Vec<&str> {
    // Unicode takes `self.total` for one word.
    let words = line.split_word_bounds();
    words
        .flat_map(|word| word.split_inclusive(['.', ':']))
        .collect()
}

fn emphasized(spans: Spans, ranges: &[Range<usize>], emphasis: Style) -> Spans {
    if ranges.is_empty() {
        return spans;
    }
    let mut offset = 0;
    let mut pieces = Spans::new();
    for span in spans {
        for grapheme in span.content.graphemes(true) {
            let is_changed = ranges.iter().any(|range| range.contains(&offset));
            let style = if is_changed {
                span.style.patch(emphasis)
            } else {
                span.style
            };
            pieces.push(Span::styled(grapheme.to_owned(), style));
            offset += grapheme.len();
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_differ_are_marked() {
        let cases: [(&str, &str, &[&str]); 3] = [
            (
                "  return self.total - é",
                "  return self.sum - é",
                &["total"],
            ),
            ("let a = 1;", "let a = 1; // why", &[]),
            ("    nothing alike", "    quite other words", &[]),
        ];
        for (own, other, expected) in cases {
            let marked = changed_words(own, other)
                .into_iter()
                .map(|range| &own[range]);
            assert_eq!(Vec::from_iter(marked), expected);
        }
    }
}
