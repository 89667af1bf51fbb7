//! A unified diff, with colours and line numbers.

use ratatui::style::Style;

use super::{Break, Sheet, code, span};
use crate::tui::theme::{BOLD, REVERSED, Theme};

const NO_FILE: &str = "/dev/null";

/// Lines added and removed.
pub fn counts(diff: &str) -> (usize, usize) {
    let count = |sign| {
        diff.lines()
            .skip(2)
            .filter(|line| line.starts_with(sign))
            .count()
    };
    (count('+'), count('-'))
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

    /// Gives the line's number.
    fn take_line(&mut self) -> usize {
        self.lines_left = self.lines_left.saturating_sub(1);
        self.next_number += 1;
        self.next_number - 1
    }
}

pub fn render(sheet: &mut Sheet, diff: &str, shows_names: bool, theme: &Theme) {
    let mut old = Side::default();
    let mut new = Side::default();
    let mut name = "";
    let mut is_first_hunk = true;

    for line in diff.lines() {
        let is_in_hunk = old.lines_left + new.lines_left > 0;
        if is_in_hunk && line.starts_with([' ', '+', '-']) {
            let number = take_line(line, &mut old, &mut new);
            write_line(sheet, line, number, name, theme);
        } else if let Some(before) = line.strip_prefix("--- ") {
            name = before;
        } else if let Some(after) = line.strip_prefix("+++ ") {
            let label = label(name, after);
            if after != NO_FILE {
                name = after;
            }
            if shows_names {
                sheet.write(
                    vec![span(name, BOLD), span(label, theme.faint)],
                    Break::Anywhere,
                );
            }
            is_first_hunk = true;
        } else if let Some(ranges) = line.strip_prefix("@@ ") {
            let mut sides = ranges.split(' ').map(Side::parse);
            old = sides.next().unwrap_or_default();
            new = sides.next().unwrap_or_default();
            if !std::mem::take(&mut is_first_hunk) {
                sheet.say("   ⋮", theme.faint);
            }
        } else if let Some(turn) = line.strip_prefix("# ") {
            sheet.say(format!(" {turn} "), REVERSED);
        } else if let Some(command) = line.strip_prefix("## ") {
            sheet.say(command, theme.accent);
        } else {
            sheet.say(line, theme.faint);
        }
    }
}

/// Gives the number to show: the new one, unless the line was removed.
fn take_line(line: &str, old: &mut Side, new: &mut Side) -> usize {
    if line.starts_with('-') {
        return old.take_line();
    }
    if line.starts_with(' ') {
        old.take_line();
    }
    new.take_line()
}

fn label(before: &str, after: &str) -> &'static str {
    match (before, after) {
        (NO_FILE, _) => " (new)",
        (_, NO_FILE) => " (deleted)",
        _ => "",
    }
}

fn write_line(sheet: &mut Sheet, line: &str, number: usize, file: &str, theme: &Theme) {
    let (sign, text) = line.split_at(1);
    sheet.ground = match sign {
        "+" => theme.added,
        "-" => theme.removed,
        _ => Style::new(),
    };
    let margin_style = if sign == " " {
        theme.faint
    } else {
        Style::new()
    };

    // Where the change itself shows in the colour of the letters, syntax gets none.
    let extension = file
        .rsplit('.')
        .next()
        .filter(|_| sheet.ground.fg.is_none());
    let spans = code::highlight(text, extension.unwrap_or_default(), theme);

    sheet.indent(span(format!("{number:>4} {sign} "), margin_style));
    sheet.write(spans, Break::Code);
    sheet.outdent();
    sheet.ground = Style::new();
}
