//! The list of live sessions, where letters act on the one that is selected.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::MAX_LABEL_BYTES;
use crate::config::Action;
use crate::protocol::host::{LiveSession, Op};
use crate::protocol::{SessionId, text};
use crate::tui::effect::Effect;
use crate::tui::frame;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::layers::{Event, Followed, Layer, Outcome, Purpose, Slot};
use crate::tui::picker::{Item, Picker};
use crate::tui::text::span;
use crate::tui::view::{Chat, Context};
use crate::tui::window::Window;

const HINT: &str = "Enter attach · l output · p pane · i interrupt · x kill · Esc close";

pub struct SessionMenu {
    picker: Picker<SessionId>,
}

impl SessionMenu {
    pub fn new(cx: &Context) -> Self {
        Self {
            picker: Picker::new(items(cx)),
        }
    }
}

impl Layer for SessionMenu {
    fn slot(&self) -> Slot {
        Slot::Dialog
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        frame::place_dialog(free, frame::list_rows(self.picker.count(), *free))
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let theme = &cx.window.theme;
        let list = frame::draw_dialog(buffer, area, "Sessions", span(HINT, theme.faint), theme);
        self.picker.draw(buffer, list, theme);
        None
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        let Some(&session) = self.picker.selected() else {
            return Outcome::ClosedAndPassed;
        };
        match key.stroke {
            Stroke::Action(Action::Interrupt | Action::Cancel) | Stroke::Char('q') => {
                Outcome::Closed
            }
            Stroke::Char('/' | '!') => Outcome::ClosedAndPassed,
            Stroke::Action(Action::Submit) => {
                cx.request(Effect::Attach(session));
                Outcome::Closed
            }
            Stroke::Char('l') => {
                cx.request(Effect::OpenLog(session));
                Outcome::Closed
            }
            Stroke::Char('p') => {
                cx.chat.pane.show(session);
                Outcome::Closed
            }
            Stroke::Char('i') => {
                cx.request(Effect::InterruptSession(session));
                Outcome::Taken
            }
            Stroke::Char('x') => {
                cx.send(Op::Kill { session });
                Outcome::Taken
            }
            Stroke::Action(action) => {
                self.picker.apply(action);
                Outcome::Taken
            }
            _ => Outcome::Taken,
        }
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        match event {
            Event::Changed if cx.chat.sessions().is_empty() => return Outcome::ClosedAndPassed,
            Event::Changed => self.picker.refill(items(cx)),
            _ => {}
        }
        Outcome::Passed
    }

    fn follows(&self, _: &Chat, _: &Window) -> Option<Followed> {
        Some(Followed {
            session: *self.picker.selected()?,
            purpose: Purpose::Preview,
        })
    }
}

fn items(cx: &Context) -> Vec<Item<SessionId>> {
    cx.chat
        .sessions()
        .iter()
        .map(|session| item(session, cx.window.now_ms))
        .collect()
}

fn item(session: &LiveSession, now_ms: u64) -> Item<SessionId> {
    let info = &session.info;
    let label = format!(
        "{}  {}",
        info.id,
        text::head(&info.command, MAX_LABEL_BYTES)
    );

    let call = if session.needs_person() {
        "NEEDS YOU: "
    } else {
        ""
    };
    let age = text::age(info.started_ms, now_ms);
    let sandbox = if info.sandboxed {
        "sandboxed"
    } else {
        "no sandbox"
    };
    let mut detail = format!("{call}{} · {age} · {sandbox}", session.doing());
    for port in &session.ports {
        detail += &format!(" · {}", port.label());
    }
    Item::new(label, detail, info.id)
}
