//! Where a key, a paste or the mouse goes: to the topmost thing that wants it.

use crossterm::event::{KeyCode, KeyModifiers};
use ratatui::layout::Position;

use super::{App, Effect, TYPING_PAUSE};
use crate::config::{Action, Key};
use crate::protocol::approval::Answer;
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::protocol::text;
use crate::tui::editor::{Editor, MAX_DRAFT_BYTES};
use crate::tui::input::{Input, Mouse};
use crate::tui::theme::Theme;
use crate::tui::viewport::{Blocks, Released, Viewport};

const WHEEL_ROWS: isize = 3;
const PRESS_AGAIN: &str = "Press it again to quit";

/// A key or a paste, by what it means.
#[derive(Clone, PartialEq)]
pub(super) enum Stroke {
    Action(Action),
    Char(char),
    Paste(String),
}

impl Stroke {
    /// Tells whether the editor took it. On one line, a line break is a space.
    pub(super) fn edit(&self, editor: &mut Editor, is_one_line: bool) -> bool {
        match self {
            Self::Action(action) => return editor.apply(*action),
            Self::Char(c) => editor.insert(&c.to_string()),
            Self::Paste(text) if is_one_line => editor.insert(&text.trim().replace('\n', " ")),
            Self::Paste(text) => editor.insert(text),
        }
        true
    }
}

impl App {
    /// `bytes` are those that the terminal sent for it.
    pub fn on_input(&mut self, input: Input, mut bytes: Vec<u8>) {
        let stroke = match input {
            Input::Mouse(mouse, at) => return self.on_mouse(mouse, at),
            Input::Focus(has_focus) => return self.has_focus = Some(has_focus),
            Input::HasRichKeys => return self.has_rich_keys = true,
            Input::IsLight(is_light) => {
                return self
                    .transcript
                    .set_theme(Theme::choose(self.config.tui.theme, Some(is_light)));
            }
            Input::Paste(text) if self.pane.has_keyboard => {
                return self.effects.push(Effect::Keys(self.peek.paste(&text)));
            }
            Input::Paste(text) if text.len() + self.draft.text().len() > MAX_DRAFT_BYTES => {
                return self.say(Level::Error, "That paste would take the draft past the limit of 2 MiB. Save it to a file, and name that.");
            }
            Input::Paste(text) => Some(Stroke::Paste(text)),
            Input::Key(key) => self.stroke_of(key),
        };
        if self.pane.has_keyboard {
            self.disarm_card();
            self.note_session_keys(&bytes);
            self.pane.has_keyboard = stroke != Some(Stroke::Action(Action::Detach));
            self.peek.adapt_keys(&mut bytes);
            return self
                .effects
                .extend(self.pane.has_keyboard.then_some(Effect::Keys(bytes)));
        }
        if self.deaf_until.take().is_some_and(|until| self.now < until) {
            self.deaf_until =
                (stroke != Some(Stroke::Action(Action::Submit))).then_some(self.now + TYPING_PAUSE);
            return self
                .flash("The session let go of the keyboard; keys are dropped until you pause");
        }
        match stroke {
            None => self.disarm_card(),
            Some(Stroke::Action(Action::Redraw)) => self.effects.push(Effect::Redraw),
            Some(Stroke::Action(Action::Suspend)) => self.effects.push(Effect::Suspend),
            Some(stroke) if self.dialog.is_some() || self.pager.is_some() => {
                self.disarm_card();
                if self.dialog.is_some() {
                    self.on_dialog_stroke(stroke)
                } else {
                    self.on_pager_stroke(&stroke)
                }
            }
            Some(stroke) if self.card_takes(&stroke) => {}
            Some(stroke) => self.on_composer_stroke(stroke, &bytes),
        }
    }

    fn stroke_of(&self, key: Key) -> Option<Stroke> {
        match (self.keymap.iter().find(|(bound, _)| *bound == key), key) {
            (Some((_, action)), _) => Some(Stroke::Action(*action)),
            (None, Key(KeyCode::Char(c), KeyModifiers::NONE | KeyModifiers::SHIFT)) => {
                Some(Stroke::Char(c))
            }
            _ => None,
        }
    }

    fn card_takes(&mut self, stroke: &Stroke) -> bool {
        let (Some(view), Some(card)) = (&mut self.card, self.transcript.cards.first()) else {
            return false;
        };
        let is_long = view.rows.len() > view.view.area.height.into();
        if let (None, Stroke::Char(key)) = (&view.message, stroke)
            && view.press(card, *key, self.now)
        {
            return true;
        }
        let is_pressed = view.is_pressed();
        match (&mut view.message, stroke) {
            (_, Stroke::Action(action @ (Action::PageUp | Action::PageDown))) => {
                return is_long && scroll(&mut view.view, &mut view.rows, *action);
            }
            (Some(_), Stroke::Action(Action::Interrupt | Action::Cancel)) => view.message = None,
            (Some(message), Stroke::Action(Action::Submit)) => {
                let message = Some(message.take()).filter(|text| !text.trim().is_empty());
                self.answer(Answer::No, message);
            }
            (Some(message), _) => _ = stroke.edit(message, true),
            (None, Stroke::Action(Action::Interrupt))
                if self.transcript.turn_started_ms.is_none() =>
            {
                self.answer(Answer::No, None)
            }
            (None, Stroke::Action(Action::Submit))
                if is_pressed && self.draft.text().is_empty() =>
            {
                view.confirm(self.now)
            }
            (None, _) => {
                self.disarm_card();
                // The draft stays as it is until the card is settled; a command still runs.
                return *stroke == Stroke::Action(Action::Submit)
                    && !self.draft.text().starts_with('/');
            }
        }
        true
    }

    fn on_pager_stroke(&mut self, stroke: &Stroke) {
        let Some(pager) = &mut self.pager else { return };
        let action = match stroke {
            Stroke::Action(action) => *action,
            Stroke::Char('q') => Action::Interrupt,
            Stroke::Char('/' | '?') => Action::Search,
            Stroke::Char('g') => Action::Top,
            Stroke::Char('G') => Action::Bottom,
            Stroke::Char('k') => Action::Up,
            Stroke::Char('j') => Action::Down,
            Stroke::Char('b') => Action::PageUp,
            Stroke::Char(' ') => Action::PageDown,
            Stroke::Char(_) | Stroke::Paste(_) => return,
        };
        match action {
            Action::Interrupt | Action::Cancel | Action::Detach => self.pager = None,
            Action::Search => self.open_search(""),
            Action::LineStart => pager.view.go_to_start(),
            Action::LineEnd => pager.view.go_to_end(),
            _ => _ = scroll(&mut pager.view, &mut pager.pages, action),
        }
    }

    pub(super) fn on_composer_stroke(&mut self, stroke: Stroke, bytes: &[u8]) {
        if self.completion_takes(&stroke) {
            return;
        }
        let (is_empty, is_working) = (
            self.draft.text().is_empty(),
            self.transcript.turn_started_ms.is_some(),
        );
        let session = self
            .current_session()
            .map(|session| (session.info.id, session.info.tty));
        self.recalled
            .take_if(|_| matches!(stroke, Stroke::Char(_) | Stroke::Paste(_)));
        match stroke {
            Stroke::Action(Action::Delete) if is_empty && !bytes.ends_with(b"~") => {
                self.effects.push(Effect::Quit)
            }
            Stroke::Paste(text) => self.draft.insert(&as_mention(&text).unwrap_or(text)),
            _ if stroke.edit(&mut self.draft, false) => {}
            Stroke::Action(Action::Yank) => {
                self.flash("That would take the draft past the limit of 2 MiB")
            }
            Stroke::Char(_) => {}
            Stroke::Action(action) => match (action, session) {
                (Action::Submit, _) => self.submit(),
                (Action::Newline, _) => self.draft.insert("\n"),
                (Action::Cancel, _) if !is_empty => self.set_draft(""),
                (Action::Interrupt | Action::Cancel, _) if is_working => {
                    self.effects.push(Effect::Send(Op::Interrupt))
                }
                (Action::Interrupt, _) => {
                    // A message that was sent a moment ago may have begun a turn that is not shown yet.
                    self.effects.push(Effect::Send(Op::Interrupt));
                    self.view.go_to_end();
                }
                (Action::Cancel, _)
                    if self
                        .flash
                        .as_ref()
                        .is_some_and(|(text, _)| text == PRESS_AGAIN) =>
                {
                    self.effects.push(Effect::Quit)
                }
                (Action::Cancel, _) => self.flash(PRESS_AGAIN),
                (Action::Up | Action::Unqueue, _) if !self.transcript.queued.is_empty() => {
                    self.unqueue()
                }
                (Action::Up | Action::Down, _) => self.recall(action == Action::Up),
                (Action::History, _) => self.open_history(),
                (Action::Editor, _) => self.effects.push(Effect::EditDraft),
                (Action::Search, _) => self.open_search(""),
                (Action::Expand, _) => self.transcript.toggle_all(),
                (
                    Action::Pane | Action::TakeKeyboard | Action::FullScreen | Action::Scrollback,
                    None,
                ) => self.flash("No session is running"),
                (Action::Pane, _) => self.pane.is_wanted = Some(self.pane_session().is_none()),
                (Action::TakeKeyboard, Some((_, false))) => {
                    self.flash("That session has no terminal")
                }
                (Action::TakeKeyboard, Some((id, true))) => {
                    (
                        self.pane.is_wanted,
                        self.pane.chosen,
                        self.pane.has_keyboard,
                    ) = (Some(true), Some(id), true)
                }
                (Action::FullScreen, Some((id, _))) => self.effects.push(Effect::Attach(id)),
                (Action::Scrollback, Some((id, _))) => self.effects.push(Effect::OpenLog(id)),
                _ => _ = scroll(&mut self.view, &mut self.transcript, action),
            },
        }
        self.update_completion();
    }

    fn unqueue(&mut self) {
        let texts: Vec<&str> = self
            .transcript
            .queued
            .iter()
            .map(|message| message.text.as_str())
            .chain([self.draft.text()])
            .collect();
        let text = texts.join("\n");
        self.set_draft(text.trim_end());
        self.effects.push(Effect::Send(Op::Unqueue));
    }

    fn recall(&mut self, is_back: bool) {
        let (steps, draft) = self
            .recalled
            .take()
            .unwrap_or_else(|| (0, self.draft.text().to_owned()));
        let steps = if is_back {
            (steps + 1).min(self.history().len())
        } else {
            steps.saturating_sub(1)
        };
        let text = steps
            .checked_sub(1)
            .map_or(draft.clone(), |index| self.history()[index].to_owned());
        self.set_draft(&text);
        self.recalled = (steps > 0).then_some((steps, draft));
    }

    fn on_mouse(&mut self, mouse: Mouse, at: Position) {
        let card = self.card.as_mut().filter(|card| {
            card.view.area.contains(at) && matches!(mouse, Mouse::WheelUp | Mouse::WheelDown)
        });
        let (view, blocks): (&mut Viewport, &mut dyn Blocks) = match (&mut self.pager, card) {
            (Some(pager), _) => (&mut pager.view, &mut pager.pages),
            (None, Some(card)) => (&mut card.view, &mut card.rows),
            (None, None) => (&mut self.view, &mut self.transcript),
        };
        match mouse {
            Mouse::WheelUp => view.scroll(blocks, -WHEEL_ROWS),
            Mouse::WheelDown => view.scroll(blocks, WHEEL_ROWS),
            Mouse::Press => view.press(at),
            Mouse::Drag => view.drag(blocks, at),
            Mouse::Release => match view.release(blocks) {
                Some(Released::Selected(text)) => self.copy(text),
                Some(Released::Click { block }) if self.pager.is_none() => {
                    self.transcript.toggle(block)
                }
                _ => {}
            },
        }
    }

    pub(super) fn copy(&mut self, text: String) {
        self.flash(format!(
            "Copied {}",
            text::count(text.chars().count(), "character")
        ));
        // A control code could end the paste early, and run the rest in the shell that it is pasted into.
        self.effects.push(Effect::Copy(text::visible(&text)));
    }
}

/// Tells whether the action was one that scrolls.
fn scroll(view: &mut Viewport, blocks: &mut dyn Blocks, action: Action) -> bool {
    match action {
        Action::Up => view.scroll(blocks, -1),
        Action::Down | Action::Submit => view.scroll(blocks, 1),
        Action::PageUp => view.scroll(blocks, -view.page()),
        Action::PageDown => view.scroll(blocks, view.page()),
        Action::Top => view.go_to_start(),
        Action::Bottom => view.go_to_end(),
        _ => return false,
    }
    true
}

/// Dropping a picture on a terminal pastes its path.
fn as_mention(pasted: &str) -> Option<String> {
    let [path] =
        <[String; 1]>::try_from(shlex::split(pasted.trim()).filter(|_| pasted.len() < 4096)?)
            .ok()?;
    (path.starts_with('/') && crate::client::mentions::is_image_name(&path))
        .then(|| crate::client::mentions::mention(&path))
}
