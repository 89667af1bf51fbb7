//! The field where the person writes.

use crossterm::event::{KeyCode, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Layer, Outcome, Slot, take_bottom};
use crate::config::Action;
use crate::protocol::host::Op;
use crate::protocol::mention;
use crate::protocol::text::count;
use crate::tui::effect::Effect;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::text::{self, span};
use crate::tui::theme::BOLD;
use crate::tui::view::Context;
use crate::tui::window::Window;
use crate::tui::{commands, dialogs, frame};

const MAX_ROWS: usize = 10;
const MAX_PATH_BYTES: usize = 4096;
const PRESS_AGAIN: &str = "Press it again to quit";

pub struct Composer;

impl Layer for Composer {
    fn slot(&self) -> Slot {
        Slot::Composer
    }

    fn place(&mut self, free: &mut Rect, cx: &mut Context) -> Rect {
        let limit = MAX_ROWS.min(usize::from(free.height) / 3).max(1);
        let rows = cx.chat.draft.editor().row_count(field_width(*free), limit);
        take_bottom(free, rows + 1)
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let hint = placeholder(field_width(area), cx.window);
        draw_field(buffer, area, "", &hint, cx)
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        let draft = &mut cx.chat.draft;
        let is_delete_key = key.code == Some(KeyCode::Delete);
        match &key.stroke {
            Stroke::Char(c) => draft.insert(&c.to_string()),
            Stroke::Paste(text) => draft.insert(as_mention(text).as_ref().unwrap_or(text)),
            Stroke::Action(Action::Delete) if draft.editor().is_empty() && !is_delete_key => {
                cx.request(Effect::Quit);
            }
            Stroke::Action(action) => {
                if !draft.editor_mut().apply(*action) {
                    return on_action(*action, cx);
                }
            }
            Stroke::Unbound => return Outcome::Passed,
        }
        Outcome::Taken
    }
}

/// The draft under a rule with `title`, or `hint` while it is empty.
pub fn draw_field(
    buffer: &mut Buffer,
    area: Rect,
    title: &str,
    hint: &str,
    cx: &mut Context,
) -> Option<Position> {
    let theme = &cx.window.theme;
    let has_keyboard = !cx.chat.pane.has_keyboard();
    let editor = cx.chat.draft.editor_mut();

    let shown_rows = usize::from(area.height.saturating_sub(1)).max(1);
    let is_cut = editor.row_count(field_width(area), shown_rows + 1) > shown_rows;
    let title = if is_cut {
        &count(editor.line_count(), "line")
    } else {
        title
    };
    let inner = frame::draw_rule(buffer, area, title, theme);

    let style = if has_keyboard {
        theme.accent.patch(BOLD)
    } else {
        theme.faint
    };
    let field = text::draw(buffer, inner, &[span(frame::PROMPT, style)]);
    if editor.is_empty() {
        text::draw(buffer, field, &[span(hint, theme.faint)]);
    }
    let caret = editor.draw(buffer, field);
    has_keyboard.then_some(caret)
}

/// For what the editor left.
fn on_action(action: Action, cx: &mut Context) -> Outcome {
    let has_queued = !cx.chat.transcript.queued.is_empty();
    match action {
        Action::Submit => commands::submit(cx),
        Action::Newline => cx.chat.draft.insert("\n"),
        Action::Cancel => cancel(cx),
        Action::Interrupt => interrupt(cx),
        Action::Up | Action::Unqueue if has_queued => cx.chat.take_back_queued(cx.window),
        Action::Up => {
            let history = cx.window.history(&cx.chat.transcript.typed);
            cx.chat.draft.recall_earlier(history);
        }
        Action::Down => {
            let history = cx.window.history(&cx.chat.transcript.typed);
            cx.chat.draft.recall_later(history);
        }
        Action::History => dialogs::choose_earlier_message(cx),
        Action::PlanMode => commands::toggle_plan(cx),
        Action::PasteImage => cx.request(Effect::PasteImage),
        Action::Editor => cx.request(Effect::EditDraft),
        Action::Yank => cx
            .window
            .flash("That would take the draft past the limit of 2 MiB"),
        _ => return Outcome::Passed,
    }
    Outcome::Taken
}

fn cancel(cx: &mut Context) {
    if !cx.chat.draft.editor().is_empty() {
        cx.chat.draft.set("");
    } else if cx.chat.is_working() {
        cx.send(Op::Interrupt);
    } else if cx.window.flashed() == Some(PRESS_AGAIN) {
        cx.request(Effect::Quit);
    } else {
        cx.window.flash(PRESS_AGAIN);
    }
}

fn interrupt(cx: &mut Context) {
    // Even with no turn shown: a message that was sent a moment ago may have begun one.
    cx.send(Op::Interrupt);
    if !cx.chat.is_working() {
        cx.chat.viewport.go_to_end();
    }
}

fn field_width(area: Rect) -> usize {
    usize::from(area.width).saturating_sub(frame::PROMPT.chars().count())
}

fn placeholder(width: usize, window: &Window) -> String {
    let mut hint = "Message, !command, @file or /help".to_owned();

    // Only some terminals can tell Shift+Enter from Enter.
    let keys = window.config.keys.of(Action::Newline);
    let best = keys
        .iter()
        .find(|key| (key.1 == KeyModifiers::SHIFT) == window.has_rich_keys);
    if let Some(key) = best.or(keys.first()) {
        hint += &format!(" · {key} new line");
    }

    if hint.chars().count() > width {
        return "Message, or /help".to_owned();
    }
    hint
}

/// Dropping a picture on a terminal pastes its path.
fn as_mention(pasted: &str) -> Option<String> {
    if pasted.len() >= MAX_PATH_BYTES {
        return None;
    }
    // A backslash is no escape in a Windows path.
    let pasted = pasted.trim().replace(std::path::MAIN_SEPARATOR, "/");
    let [path] = &shlex::split(&pasted)?[..] else {
        return None;
    };
    (std::path::Path::new(path).has_root() && mention::is_image_name(path))
        .then(|| mention::of(path))
}
