//! A unified diff, with colours and line numbers.

use ratatui::style::Style;

use super::{Break, Sheet, code, span};
use crate::tui::theme::{BOLD, Theme};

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

pub fn render(sheet: &mut Sheet, diff: &str, shows_names: bool, theme: &Theme) {
    // The next line's number and how many lines the hunk has left, before and after.
    let (mut old, mut new, mut name, mut is_first_hunk) = ((0, 0), (0, 0), "", true);
    for line in diff.lines() {
        let is_in_hunk = old.1 + new.1 > 0;
        match line.split_at_checked(1) {
            Some((sign @ (" " | "+" | "-"), text)) if is_in_hunk => {
                let number = if sign == "-" { old.0 } else { new.0 };
                for (side, other_sign) in [(&mut old, "+"), (&mut new, "-")] {
                    if sign != other_sign {
                        *side = (side.0 + 1, usize::saturating_sub(side.1, 1));
                    }
                }
                sheet.ground = match sign {
                    "+" => theme.added,
                    "-" => theme.removed,
                    _ => Style::new(),
                };
                let is_inked = sheet.ground.fg.is_some();
                sheet.indent(span(
                    format!("{number:>4} {sign} "),
                    if sign == " " {
                        theme.faint
                    } else {
                        Style::new()
                    },
                ));
                sheet.write(
                    code::highlight(
                        text,
                        if is_inked {
                            ""
                        } else {
                            name.rsplit('.').next().unwrap_or_default()
                        },
                        theme,
                    ),
                    Break::Anywhere,
                );
                sheet.outdent();
                sheet.ground = Style::new();
            }
            _ if line.starts_with("--- ") => name = &line[4..],
            _ if line.starts_with("+++ ") => {
                let (label, after) = match (name, &line[4..]) {
                    ("/dev/null", after) => (" (new)", after),
                    (before, "/dev/null") => (" (deleted)", before),
                    (_, after) => ("", after),
                };
                (name, is_first_hunk) = (after, true);
                if shows_names {
                    sheet.write(
                        vec![span(name, BOLD), span(label, theme.faint)],
                        Break::Anywhere,
                    );
                }
            }
            _ if line.starts_with("@@ ") => {
                let mut ranges = line.split(' ').skip(1).map(range);
                (old, new) = (
                    ranges.next().unwrap_or_default(),
                    ranges.next().unwrap_or_default(),
                );
                if !std::mem::take(&mut is_first_hunk) {
                    sheet.say("   ⋮", theme.faint);
                }
            }
            _ => sheet.say(line, theme.faint),
        }
    }
}

/// `-12,3` or `+7`.
fn range(text: &str) -> (usize, usize) {
    let text = text.trim_start_matches(['-', '+']);
    let (start, length) = text.split_once(',').unwrap_or((text, "1"));
    let number = |digits: &str| digits.parse::<u32>().unwrap_or(0) as usize;
    (number(start), number(length))
}
