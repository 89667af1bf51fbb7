//! The layers that see each key first, whatever is on the screen.

use super::{Layer, Outcome, Slot};
use crate::config::Action;
use crate::protocol::event::Level;
use crate::tui::editor::MAX_DRAFT_BYTES;
use crate::tui::effect::Effect;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::view::Context;

const PASTE_TOO_LARGE: &str =
    "That paste would take the draft past the limit of 2 MiB. Save it to a file, and name that.";
const KEYS_DROPPED: &str = "The session let go of the keyboard; keys are dropped until you pause";

/// Takes the keys that are meant for the pane's session.
pub struct SessionKeys;

impl Layer for SessionKeys {
    fn slot(&self) -> Slot {
        Slot::Keys
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        let now = cx.window.now;
        if cx.chat.pane.has_keyboard() {
            type_in_pane(key, cx);
        } else if cx.chat.pane.drops_keys(now) {
            let ends_line = key.stroke == Stroke::Action(Action::Submit);
            cx.chat.pane.drop_keys_after((!ends_line).then_some(now));
            cx.window.flash(KEYS_DROPPED);
        } else {
            return Outcome::Passed;
        }
        Outcome::Taken
    }
}

fn type_in_pane(key: &Keypress, cx: &mut Context) {
    if let Stroke::Paste(text) = &key.stroke {
        return cx.request(Effect::Keys(cx.chat.peek.paste(text)));
    }

    cx.chat.pane.note_session_keys(&key.bytes, cx.window.now);
    if key.stroke == Stroke::Action(Action::Detach) {
        return cx.chat.pane.release_keyboard();
    }

    let mut bytes = key.bytes.clone();
    cx.chat.peek.adapt_keys(&mut bytes);
    cx.request(Effect::Keys(bytes));
}

/// Takes the keys that do the same everywhere.
pub struct WindowKeys;

impl Layer for WindowKeys {
    fn slot(&self) -> Slot {
        Slot::Keys
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        match &key.stroke {
            Stroke::Action(Action::Redraw) => cx.request(Effect::Redraw),
            Stroke::Action(Action::Board) => cx.request(Effect::OpenBoard),
            Stroke::Action(Action::Suspend) => cx.request(Effect::Suspend),
            Stroke::Paste(text) if text.len() + cx.chat.draft.editor().len() > MAX_DRAFT_BYTES => {
                cx.say(Level::Error, PASTE_TOO_LARGE);
            }
            Stroke::Unbound => {}
            _ => return Outcome::Passed,
        }
        Outcome::Taken
    }
}
