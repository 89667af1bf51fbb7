//! A Markdown table, fitted to the width that there is.

use super::{Break, Row, Sheet, Spans, plain, span, width};
use crate::protocol::text::one_line;
use crate::tui::theme::Theme;

const COLUMN_GAP: &str = " │ ";
const MIN_COLUMN_WIDTH: usize = 6;
const MAX_REPEATED_TITLE_CHARS: usize = 60;

/// The first row is the head.
pub fn render(sheet: &mut Sheet, table: &[Vec<Spans>], theme: &Theme) {
    let Some((head, body)) = table.split_first() else {
        return;
    };
    let Some(widths) = column_widths(table, head.len(), sheet.room()) else {
        return write_records(sheet, head, body);
    };

    write_row(sheet, head, &widths, theme);
    let rules: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
    sheet.say(rules.join("─┼─"), theme.faint);
    for row in body {
        write_row(sheet, row, &widths, theme);
    }
}

/// The widest columns give way first. `None` if they can't be made to fit.
fn column_widths(table: &[Vec<Spans>], columns: usize, room: usize) -> Option<Vec<usize>> {
    let mut natural = vec![2; columns];
    for row in table {
        for (widest, cell) in natural.iter_mut().zip(row) {
            *widest = width(cell).max(*widest);
        }
    }

    let gaps = columns.saturating_sub(1) * COLUMN_GAP.chars().count();
    let room = room.saturating_sub(gaps);
    let capped = |cap: usize| natural.iter().map(move |width| cap.min(*width));
    let cap = (MIN_COLUMN_WIDTH..=room)
        .rev()
        .find(|cap| capped(*cap).sum::<usize>() <= room)?;
    Some(capped(cap).collect())
}

fn write_row(sheet: &mut Sheet, row: &[Spans], widths: &[usize], theme: &Theme) {
    let cells: Vec<Vec<Row>> = row
        .iter()
        .zip(widths)
        .map(|(cell, width)| wrap(cell, *width))
        .collect();
    let height = cells.iter().map(Vec::len).max().unwrap_or(0);

    for line in 0..height {
        let mut spans = Spans::new();
        for (cell, column_width) in cells.iter().zip(widths) {
            let mut piece = cell
                .get(line)
                .map(|row| row.spans.clone())
                .unwrap_or_default();
            if let Some(last) = piece.last_mut() {
                last.content = last.content.trim_end().to_owned().into();
            }
            let padding = " ".repeat(column_width.saturating_sub(width(&piece)));
            spans.extend(piece);
            spans.extend([plain(padding), span(COLUMN_GAP, theme.faint)]);
        }
        // The last column needs no padding and no gap.
        spans.truncate(spans.len().saturating_sub(2));
        sheet.write(spans, Break::Anywhere);
    }
}

fn wrap(cell: &Spans, width: usize) -> Vec<Row> {
    let mut sheet = Sheet::new(width);
    sheet.write(cell.clone(), Break::AtWords);
    sheet.rows
}

/// Where the columns don't fit, each row becomes a list of its cells.
fn write_records(sheet: &mut Sheet, head: &[Spans], body: &[Vec<Spans>]) {
    let repeated = Vec::from_iter(head.iter().map(shortened));
    for (index, row) in body.iter().enumerate() {
        if index > 0 {
            sheet.blank();
        }
        let titles = if index == 0 { head } else { &repeated };
        for (title, cell) in titles.iter().zip(row) {
            sheet.write([&title[..], &[plain(": ")], cell].concat(), Break::AtWords);
        }
    }
}

/// Whole in each record, a long title would take its length times their number.
fn shortened(title: &Spans) -> Spans {
    let text = String::from_iter(title.iter().map(|span| &*span.content));
    if text.chars().count() <= MAX_REPEATED_TITLE_CHARS {
        return title.clone();
    }
    vec![span(
        one_line(&text, MAX_REPEATED_TITLE_CHARS),
        title[0].style,
    )]
}
