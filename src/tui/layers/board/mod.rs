//! The board: all conversations, the selected one live, and a field for a new task.

mod list;
mod row;
mod task;

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use list::List;
pub use task::TaskField;

use super::transcript::TranscriptArea;
use super::{Event, Layer, Outcome, Slot, status, take_bottom};
use crate::config::Action;
use crate::protocol::text::one_line;
use crate::tui::frame;
use crate::tui::keymap::Keypress;
use crate::tui::text::{self, span};
use crate::tui::theme::REVERSED;
use crate::tui::view::{Chat, Context};
use crate::tui::window::Window;

/// The end of the selected conversation's transcript.
pub struct Preview;

impl Layer for Preview {
    fn slot(&self) -> Slot {
        Slot::Body
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        take_bottom(free, usize::MAX)
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let title = cx.window.roster.selected().map(|entry| {
            let id = &entry.conversation.id;
            let room = usize::from(area.width).saturating_sub(id.0.len() + 6);
            format!("{} · {id}", one_line(row::title(entry), room))
        });
        let inner = frame::draw_rule(buffer, area, &title.unwrap_or_default(), &cx.window.theme);
        cx.chat
            .viewport
            .draw(&mut cx.chat.transcript, buffer, inner);
        None
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        TranscriptArea.on_key(key, cx)
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        TranscriptArea.on_event(event, cx)
    }
}

/// The last line, which names the keys.
pub struct Footer;

impl Layer for Footer {
    fn slot(&self) -> Slot {
        Slot::Status
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        status::take_line(free)
    }

    fn draw(&mut self, buffer: &mut Buffer, line: Rect, cx: &mut Context) -> Option<Position> {
        let window = &*cx.window;
        let hint = |action, does: &str| format!("{} {does}", window.key_name(action));
        let tab = match window.roster.wants_worktree {
            true => hint(Action::Complete, "no worktree"),
            false => hint(Action::Complete, "worktree"),
        };
        let hints = if cx.chat.draft.editor().is_empty() {
            let way_out = if window.roster.has_way_back {
                "back"
            } else {
                "quits"
            };
            let commands = "/diff /apply /delete".to_owned();
            vec![
                "↑↓ select".to_owned(),
                hint(Action::Submit, "opens"),
                tab,
                commands,
                hint(Action::Interrupt, way_out),
            ]
        } else {
            vec![
                hint(Action::Submit, "starts it"),
                tab,
                hint(Action::Cancel, "clears"),
            ]
        };
        let hints = text::hints(&hints, line.width);
        text::draw(buffer, line, &[span(hints, window.theme.faint)]);

        if let Some(flash) = window.flashed() {
            text::draw_right(buffer, line, &[span(format!(" {flash} "), REVERSED)]);
        }
        None
    }

    fn deadline(&self, _: &Chat, window: &Window) -> Option<Instant> {
        window.flash_deadline()
    }
}
