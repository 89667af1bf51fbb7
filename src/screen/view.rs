//! The screen for those who look at it: frames for a person, a description for the model.

use vt100::{Cell, Color, Screen};

use super::Emulator;
use crate::protocol::session::{FullScreen, Size};

const MAX_HIGHLIGHTED_ROWS: usize = 8;

/// What one attached terminal shows now.
///
/// Frames are drawn from cells and modes, so nothing that a program wrote reaches the terminal as
/// an escape code, and a slow viewer simply gets fewer of them.
#[derive(Default)]
pub struct Viewer {
    shown: Option<Screen>,
    reports_focus: bool,
}

impl Viewer {
    /// `send` gets what has changed, if anything has, before the slower work of remembering it.
    pub fn update(&mut self, emulator: &Emulator, send: impl FnOnce(String)) {
        let screen = emulator.terminal.screen();
        let mut frame = match &self.shown {
            Some(shown) if shown.size() == screen.size() => screen.state_diff(shown),
            _ => screen.state_formatted(),
        };
        let reports_focus = emulator.terminal.modes.reports_focus;
        if std::mem::replace(&mut self.reports_focus, reports_focus) != reports_focus {
            frame += if reports_focus { "\x1b[?1004h" } else { "\x1b[?1004l" };
        }
        if !frame.is_empty() {
            send(frame);
        }
        self.shown = Some(screen.clone());
    }

    /// After the terminal was resized, and so may show anything.
    pub fn forget(&mut self) {
        self.shown = None;
    }
}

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
