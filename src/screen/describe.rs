//! A full-screen program's screen, as the model reads it.

use vt100::{Cell, Color, Screen};

use crate::protocol::session::{FullScreen, Size};

const MAX_HIGHLIGHTED_ROWS: usize = 8;

pub fn describe(screen: &Screen, size: Size) -> FullScreen {
    let rows: Vec<String> = screen.rows(0, size.cols).map(|row| row.trim_end().to_owned()).collect();
    let (row, column) = screen.cursor_position();
    FullScreen {
        text: rows.join("\n").trim_end().to_owned(),
        size,
        cursor: (!screen.hide_cursor()).then_some((row + 1, size.cols.min(column + 1))),
        highlighted: highlighted(screen, size),
    }
}

/// Text on a ground other than the one that most text has.
fn highlighted(screen: &Screen, size: Size) -> Vec<(u16, String)> {
    let cells = |row| (0..size.cols).filter_map(move |column| screen.cell(row, column));
    let ground = |cell: &Cell| (cell.inverse(), cell.bgcolor());
    let mut counts: Vec<((bool, Color), usize)> = vec![((false, Color::Default), 0)];
    for cell in
        (0..size.rows).flat_map(cells).filter(|cell| !cell.inverse() && !cell.contents().trim().is_empty())
    {
        let (known, has_room) =
            (counts.iter().position(|(seen, _)| *seen == ground(cell)), counts.len() < 64);
        match known {
            Some(index) => counts[index].1 += 1,
            None if has_room => counts.push((ground(cell), 1)),
            None => {}
        }
    }
    let usual = counts.iter().max_by_key(|(_, count)| *count).map(|(ground, _)| *ground);
    let standing_out = |row| {
        let shown = cells(row).filter(|cell| !cell.is_wide_continuation());
        let text: String = shown
            .map(
                |cell| if Some(ground(cell)) != usual && cell.has_contents() { cell.contents() } else { " " },
            )
            .collect();
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        (!text.is_empty()).then_some((row + 1, text))
    };
    (0..size.rows).filter_map(standing_out).take(MAX_HIGHLIGHTED_ROWS).collect()
}
