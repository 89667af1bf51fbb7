//! A live session beside the transcript, or under it in a narrow window.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::widgets::{Block, BorderType, Widget};

use super::{Followed, Layer, Outcome, Purpose, Slot};
use crate::config::Action;
use crate::protocol::host::LiveSession;
use crate::protocol::session::Size;
use crate::protocol::text::one_line;
use crate::tui::effect::Effect;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::text::span;
use crate::tui::theme::BOLD;
use crate::tui::view::{Chat, Context, WIDE_COLUMNS};
use crate::tui::window::Window;

/// What the frame and the session's number take of the top row.
const TITLE_MARGIN: usize = 12;

pub struct SessionPane;

impl Layer for SessionPane {
    fn slot(&self) -> Slot {
        Slot::Body
    }

    fn place(&mut self, free: &mut Rect, cx: &mut Context) -> Rect {
        if shown_session(cx.chat).is_none() {
            cx.chat.pane.set_size(None);
            return Rect::ZERO;
        }

        let layout = if free.width >= WIDE_COLUMNS {
            Layout::horizontal([Constraint::Fill(1); 2]).spacing(1)
        } else {
            Layout::vertical([Constraint::Fill(1), Constraint::Fill(2)])
        };
        let [rest, pane] = layout.areas(*free);
        *free = rest;
        pane
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let session = shown_session(cx.chat)?;
        let is_preview = cx.chat.followed?.purpose == Purpose::Preview;
        let has_keyboard = cx.chat.pane.has_keyboard();
        let theme = &cx.window.theme;

        let style = if has_keyboard {
            theme.accent
        } else {
            theme.faint
        };
        let hint = if is_preview { String::new() } else { hint(cx) };
        let room = usize::from(area.width).saturating_sub(TITLE_MARGIN);
        let command = one_line(&session.info.command, room);
        let frame = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(style)
            .title(span(format!(" {} · {command} ", session.info.id), BOLD))
            .title_bottom(span(hint, style));
        let inner = frame.inner(area);
        frame.render(area, buffer);

        let size = Size {
            rows: inner.height,
            cols: inner.width,
        };
        cx.chat.pane.set_size((!is_preview).then_some(size));
        let cursor = cx.chat.peek.draw(buffer, inner, theme)?;
        (has_keyboard && inner.contains(cursor)).then_some(cursor)
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        let Stroke::Action(
            action
            @ (Action::Pane | Action::TakeKeyboard | Action::FullScreen | Action::Scrollback),
        ) = key.stroke
        else {
            return Outcome::Passed;
        };
        let Some(session) = cx.chat.current_session() else {
            cx.window.flash("No session is running");
            return Outcome::Taken;
        };

        let id = session.info.id;
        match action {
            Action::TakeKeyboard if session.info.tty => cx.chat.pane.take_keyboard(id),
            Action::TakeKeyboard => cx.window.flash("That session has no terminal"),
            Action::FullScreen => cx.request(Effect::Attach(id)),
            Action::Scrollback => cx.request(Effect::OpenLog(id)),
            _ => {
                let is_open = cx.chat.pane_session(cx.window).is_some();
                cx.chat.pane.set_wanted(!is_open);
            }
        }
        Outcome::Taken
    }

    fn follows(&self, chat: &Chat, window: &Window) -> Option<Followed> {
        let session = chat.pane_session(window)?;
        let purpose = match chat.pane.size() {
            Some(size) if chat.pane.has_keyboard() => Purpose::Typing(size),
            _ => Purpose::Pane,
        };
        Some(Followed { session, purpose })
    }
}

fn shown_session(chat: &Chat) -> Option<&LiveSession> {
    chat.session(chat.followed?.session)
}

fn hint(cx: &Context) -> String {
    let key = |action| cx.window.key_name(action);
    if cx.chat.pane.has_keyboard() {
        return format!(" typing here · {} leaves ", key(Action::Detach));
    }
    format!(
        " {} type · {} full screen · {} hide ",
        key(Action::TakeKeyboard),
        key(Action::FullScreen),
        key(Action::Pane)
    )
}
