//! The board's list: above the preview, or beside it in a wide window.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};

use super::row;
use crate::client::roll::State;
use crate::config::Action;
use crate::tui::input::Mouse;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::layers::{Event, Layer, Outcome, Slot};
use crate::tui::text::{self, span};
use crate::tui::theme::{BOLD, REVERSED};
use crate::tui::view::Context;
use crate::tui::window::Window;

const BESIDE_COLUMNS: u16 = 140;
const MAX_COLUMNS: u16 = 90;
const EMPTY: &str = "  There is no conversation yet.";

#[derive(Default)]
pub struct List {
    /// Where its rows were last drawn, and the index of the first.
    area: Rect,
    first: usize,
}

impl Layer for List {
    fn slot(&self) -> Slot {
        Slot::List
    }

    fn place(&mut self, free: &mut Rect, cx: &mut Context) -> Rect {
        let layout = if free.width >= BESIDE_COLUMNS {
            let width = MAX_COLUMNS.min(free.width / 2);
            Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)]).spacing(2)
        } else {
            let room = usize::from(free.height) * 2 / 5 / row::LINES;
            let rows = room.min(cx.window.roster.entries().len()).max(1);
            let height = Constraint::Length((1 + rows * row::LINES) as u16);
            Layout::vertical([height, Constraint::Fill(1)])
        };
        let [own, rest] = layout.areas(*free);
        *free = rest;
        own
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let window = &*cx.window;
        let has_heading = usize::from(area.height) > row::LINES;
        let heights = [Constraint::Length(has_heading.into()), Constraint::Fill(1)];
        let [heading, rows] = Layout::vertical(heights).areas(area);

        let entries = window.roster.entries();
        let room = (usize::from(rows.height) / row::LINES).max(1);
        let selected = window.roster.index().unwrap_or(0);
        // A page at a time, so that the rows stay still while the selection moves.
        (self.area, self.first) = (rows, selected / room * room);
        self.first = self.first.min(entries.len().saturating_sub(room));

        let mut lines = rows.rows();
        for (index, entry) in entries.iter().enumerate().skip(self.first).take(room) {
            let own = std::array::from_fn(|_| lines.next().unwrap_or_default());
            row::draw(buffer, own, entry, index == selected, window);
        }
        if entries.is_empty() {
            text::draw(buffer, rows, &[span(EMPTY, window.theme.faint)]);
        }

        let rest = draw_heading(buffer, heading, window);
        if entries.len() > room {
            let place = format!(" {} of {}", selected + 1, entries.len());
            text::draw_right(buffer, rest, &[span(place, window.theme.faint)]);
        }
        None
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        let roster = &mut cx.window.roster;
        let index = roster.index().unwrap_or(0);
        let draft = cx.chat.draft.editor();
        match key.stroke {
            _ if draft.line_count() > 1 => return Outcome::Passed,
            Stroke::Action(Action::Up) => roster.select(index.saturating_sub(1)),
            Stroke::Action(Action::Down) => roster.select(index + 1),
            Stroke::Action(Action::LineStart) if draft.is_empty() => roster.select(0),
            Stroke::Action(Action::LineEnd) if draft.is_empty() => roster.select(usize::MAX),
            _ => return Outcome::Passed,
        }
        Outcome::Taken
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        let roster = &mut cx.window.roster;
        let index = roster.index().unwrap_or(0);
        match event {
            Event::Mouse(_, at) if !self.area.contains(at) => return Outcome::Passed,
            Event::Mouse(Mouse::WheelUp, _) => roster.select(index.saturating_sub(1)),
            Event::Mouse(Mouse::WheelDown, _) => roster.select(index + 1),
            Event::Mouse(Mouse::Press, at) => {
                roster.select(self.first + usize::from(at.y - self.area.y) / row::LINES);
            }
            _ => return Outcome::Passed,
        }
        Outcome::Taken
    }
}

/// Gives what is left of the line.
fn draw_heading(buffer: &mut Buffer, line: Rect, window: &Window) -> Rect {
    let theme = &window.theme;
    let mut spans = vec![span(" Board ", REVERSED)];
    let call = window.roster.call_for_help(None);
    spans.extend(call.map(|call| span(format!("  {call}"), theme.warning.patch(BOLD))));

    let states = window.roster.entries().iter().map(|entry| entry.state());
    let states = Vec::from_iter(states.filter(|it| ![State::NeedsYou, State::Read].contains(it)));
    for same in states.chunk_by(|one, next| one == next) {
        let (_, word, style) = row::looks(same[0], theme);
        spans.push(span(format!("  {} {word}", same.len()), style));
    }
    text::draw(buffer, line, &spans)
}
