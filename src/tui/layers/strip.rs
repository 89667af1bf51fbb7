//! One line of the live sessions. Those that need the person come first.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Layer, Slot, take_bottom};
use crate::config::Action;
use crate::protocol::host::LiveSession;
use crate::protocol::text::one_line;
use crate::tui::text::{self, Spans, span};
use crate::tui::theme::{BOLD, Theme};
use crate::tui::view::Context;

const MAX_COMMAND_CHARS: usize = 22;
const MAX_PORTS: usize = 2;
/// Kept free for the count of those that don't fit.
const COUNT_COLUMNS: usize = 4;

pub struct SessionStrip;

impl Layer for SessionStrip {
    fn slot(&self) -> Slot {
        Slot::Body
    }

    fn place(&mut self, free: &mut Rect, cx: &mut Context) -> Rect {
        let is_shown = !cx.chat.sessions().is_empty() && free.height > 2;
        take_bottom(free, is_shown.into())
    }

    fn draw(&mut self, buffer: &mut Buffer, mut rest: Rect, cx: &mut Context) -> Option<Position> {
        let theme = &cx.window.theme;
        let mut sessions: Vec<_> = cx.chat.sessions().iter().collect();
        sessions.sort_by_key(|session| !session.needs_person());

        for (index, session) in sessions.iter().enumerate() {
            let label = label(session, theme);
            if index > 0 && text::width(&label) + COUNT_COLUMNS > rest.width.into() {
                let more = format!("+{}", sessions.len() - index);
                text::draw(buffer, rest, &[span(more, theme.faint)]);
                return None;
            }
            rest = text::draw(buffer, rest, &label);
        }

        let hint = format!("/ps · {} attach", cx.window.key_name(Action::FullScreen));
        text::draw_right(buffer, rest, &[span(hint, theme.faint)]);
        None
    }
}

fn label(session: &LiveSession, theme: &Theme) -> Spans {
    let id = session.info.id;
    let trouble = if session.is_held || session.is_unreachable {
        format!(" {}", session.doing())
    } else if session.needs_person() {
        format!(" {}: /attach {id}", session.doing())
    } else {
        String::new()
    };
    let style = if trouble.is_empty() {
        theme.good
    } else {
        theme.warning.patch(BOLD)
    };

    let mut name = one_line(&session.info.command, MAX_COMMAND_CHARS);
    for port in session.ports.iter().take(MAX_PORTS) {
        name += &format!(" {}", port.label());
    }
    vec![
        span(format!("● {id} "), style),
        span(name, theme.faint),
        span(trouble + "  ", style),
    ]
}
