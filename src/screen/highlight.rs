//! The text that stands out on a screen: a selection, or the button that has the focus.

use std::ops::RangeInclusive;

use vt100::{Cell, Color, Screen};

/// Keeps the count quick on a screen where every cell has its own colour.
const MAX_COUNTED_LOOKS: usize = 64;

/// A row, from 1, and the text that stands out in it.
pub type Highlight = (u16, String);

#[derive(Clone, Copy, PartialEq, Default)]
struct Look {
    is_inverse: bool,
    is_bold: bool,
    is_underlined: bool,
    color: Color,
}

/// Neighbouring cells that look alike.
struct Run {
    look: Look,
    text: String,
}

/// Text on a ground other than the one that most rows' text has.
pub fn by_ground(screen: &Screen) -> Vec<Highlight> {
    let ground = |cell: &Cell| Look {
        is_inverse: cell.inverse(),
        color: cell.bgcolor(),
        ..Look::default()
    };
    let mut rows: Vec<Vec<Run>> = (0..screen.size().0.get())
        .map(|row| runs(screen, row, ground))
        .collect();
    // A dialog's backdrop can have the colour of its selection, but it comes in from the edge.
    let backdrop = commonest(rows.iter().filter_map(|runs| Some(runs.first()?.look)));
    let usual = usual(&rows);
    for first in rows
        .iter_mut()
        .filter_map(|runs| runs.first_mut())
        .filter(|first| first.look == backdrop)
    {
        first.look = usual;
    }
    standing_out(0, &rows, usual)
}

/// Text in a colour or weight other than the one that most of these rows have.
pub fn by_ink(screen: &Screen, rows: RangeInclusive<u16>) -> Vec<Highlight> {
    let ink = |cell: &Cell| Look {
        is_bold: cell.bold(),
        is_underlined: cell.underline(),
        color: cell.fgcolor(),
        ..Look::default()
    };
    let first = *rows.start();
    let rows: Vec<Vec<Run>> = rows.map(|row| runs(screen, row, ink)).collect();
    standing_out(first, &rows, usual(&rows))
}

pub fn cells(screen: &Screen, row: u16) -> impl Iterator<Item = &Cell> {
    (0..screen.size().1.get()).filter_map(move |column| screen.cell(row, column))
}

fn runs(screen: &Screen, row: u16, look_of: impl Fn(&Cell) -> Look) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for cell in cells(screen, row).filter(|cell| !cell.is_wide_continuation()) {
        let text = if cell.has_contents() {
            cell.contents()
        } else {
            " "
        };
        match runs.last_mut() {
            Some(run) if run.look == look_of(cell) => run.text += text,
            _ => runs.push(Run {
                look: look_of(cell),
                text: text.to_owned(),
            }),
        }
    }
    runs
}

/// Each row counts once for each look that it has text in, so a long selection outweighs nothing.
fn usual(rows: &[Vec<Run>]) -> Look {
    commonest(rows.iter().flat_map(|runs| {
        let mut looks = Vec::new();
        for run in runs.iter().filter(|run| !run.text.trim().is_empty()) {
            if looks.len() < MAX_COUNTED_LOOKS && !looks.contains(&run.look) {
                looks.push(run.look);
            }
        }
        looks
    }))
}

/// Never an inverse one, and the plain one in a tie.
fn commonest(looks: impl Iterator<Item = Look>) -> Look {
    let mut counts = vec![(Look::default(), 0)];
    for look in looks.filter(|look| !look.is_inverse) {
        match counts.iter().position(|(known, _)| *known == look) {
            Some(index) => counts[index].1 += 1,
            None if counts.len() < MAX_COUNTED_LOOKS => counts.push((look, 1)),
            None => {}
        }
    }
    counts
        .into_iter()
        .rev()
        .max_by_key(|(_, count)| *count)
        .map(|(look, _)| look)
        .unwrap_or_default()
}

fn standing_out(first_row: u16, rows: &[Vec<Run>], usual: Look) -> Vec<Highlight> {
    // Box drawing and block elements: frames, shadows and scroll bars.
    let is_gap = |c: char| c.is_whitespace() || ('\u{2500}'..='\u{259f}').contains(&c);
    let highlight = |(row, runs): (u16, &Vec<Run>)| {
        let text: String = runs
            .iter()
            .map(|run| if run.look == usual { " " } else { &run.text })
            .collect();
        let words: Vec<&str> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
        (!words.is_empty()).then(|| (row, words.join(" ")))
    };
    (first_row + 1..).zip(rows).filter_map(highlight).collect()
}
