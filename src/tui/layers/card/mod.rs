//! The card that is up, or a line that says how to open those that were put aside.

mod arming;
mod body;
mod draw;

use std::rc::Rc;
use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Event, Layer, Outcome, Slot, take_bottom};
use crate::config::Action;
use crate::protocol::CardId;
use crate::protocol::approval::{Answer, Card, Kind};
use crate::protocol::host::Op;
use crate::tui::editor::Editor;
use crate::tui::effect::Effect;
use crate::tui::input::Mouse;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::text::{self, Row, span};
use crate::tui::theme::{BOLD, Theme};
use crate::tui::view::{Chat, Context};
use crate::tui::viewport::Viewport;
use crate::tui::window::Window;
use arming::Arming;

const MESSAGE_KEY: char = 'm';
const EDIT_KEY: char = 'e';

#[derive(Default)]
pub struct Cards {
    open: Option<OpenCard>,
    /// A card that the person opens again is no news.
    latest_announced: Option<CardId>,
    setting: Setting,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Setting {
    #[default]
    Conversation,
    /// The arrows, Enter and Esc are the board's, so a card takes only its letters.
    Board,
}

struct OpenCard {
    card: Card,
    setting: Setting,
    arming: Arming,
    /// The choice that Enter takes, as an index of [`choices`](Self::choices).
    selected: usize,
    /// How many choices stand side by side.
    columns: usize,
    /// What is to go with a refusal, or the answer to the model's question.
    message: Option<Editor>,
    /// The person has changed the plan that it shows.
    is_edited: bool,
    /// A draft that was begun before the card came is no answer to it.
    had_draft: bool,
    viewport: Viewport,
    rows: Rc<[Row]>,
    laid_out_for: Option<(usize, Theme)>,
}

impl Cards {
    pub fn on_board() -> Self {
        Self {
            setting: Setting::Board,
            ..Self::default()
        }
    }

    /// Only if the card that is up still has the plan that was edited.
    pub fn replace_plan(&mut self, original: &str, edited: String) {
        if let Some(open) = &mut self.open
            && open.card.question.subject == original
            && edited != original
        {
            open.card.question.subject = edited;
            open.is_edited = true;
            open.laid_out_for = None;
        }
    }

    fn follow_chat(&mut self, cx: &mut Context) {
        let open_id = self.open.as_ref().map(|open| open.card.id);
        if open_id == cx.chat.card().map(|card| card.id) {
            return;
        }
        self.open = cx
            .chat
            .card()
            .map(|card| OpenCard::new(card.clone(), self.setting, cx));
        let id = self.open.as_ref().map(|open| open.card.id);
        if id > self.latest_announced && self.setting == Setting::Conversation {
            self.latest_announced = id;
            cx.request(Effect::Notify("a card is waiting"));
        }
    }
}

impl Layer for Cards {
    fn slot(&self) -> Slot {
        Slot::Card
    }

    fn place(&mut self, free: &mut Rect, cx: &mut Context) -> Rect {
        let rows = match &mut self.open {
            Some(open) => open.height(free.width, cx),
            None => cx.chat.transcript.cards.len().min(1),
        };
        take_bottom(free, rows)
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let theme = &cx.window.theme;
        let waiting = cx.chat.transcript.cards.len();
        if let Some(open) = &mut self.open {
            return open.draw(buffer, area, waiting, theme);
        }
        if waiting > 0 {
            let key = cx.window.key_name(Action::OpenCard);
            let line = format!("{key} or /answer opens the waiting card");
            text::draw(buffer, area, &[span(line, theme.warning.patch(BOLD))]);
        }
        None
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        match &mut self.open {
            Some(open) => return open.on_stroke(&key.stroke, cx),
            None if key.stroke != Stroke::Action(Action::OpenCard) => return Outcome::Passed,
            None if cx.chat.transcript.cards.is_empty() => cx.window.flash("No card is waiting"),
            None => cx.chat.open_cards(),
        }
        Outcome::Taken
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        if let Event::Changed = event {
            self.follow_chat(cx);
        }
        match &mut self.open {
            Some(open) => open.on_event(event, cx),
            None => Outcome::Passed,
        }
    }

    fn deadline(&self, _: &Chat, _: &Window) -> Option<Instant> {
        self.open.as_ref()?.arming.deadline()
    }
}

impl OpenCard {
    fn new(card: Card, setting: Setting, cx: &Context) -> Self {
        // Never an answer that lasts.
        let position = |answer| {
            card.question
                .choices
                .iter()
                .position(|choice| choice.answer == answer)
        };
        let once = position(Answer::Once).filter(|_| card.question.kind != Kind::Trust);
        Self {
            selected: once.or(position(Answer::No)).unwrap_or_default(),
            columns: 1,
            card,
            setting,
            arming: Arming::waiting(cx.window.now, !cx.chat.draft.editor().is_empty()),
            message: None,
            is_edited: false,
            had_draft: !cx.chat.draft.editor().is_empty(),
            viewport: Viewport::at_start(),
            rows: Rc::default(),
            laid_out_for: None,
        }
    }

    /// The person's own command put it up, and no program or model waits on it.
    fn is_persons_own(&self) -> bool {
        matches!(
            self.card.question.kind,
            Kind::Undo | Kind::Apply | Kind::Trust
        )
    }

    fn answer_of(&self, key: char) -> Option<Answer> {
        let mut offered = self
            .card
            .question
            .choices
            .iter()
            .map(|choice| choice.answer);
        offered.find(|answer| answer.key() == key)
    }

    fn is_question(&self) -> bool {
        self.card.question.kind == Kind::Question
    }

    /// Each key, and what it does.
    fn choices(&self) -> Vec<(char, &str)> {
        let question = &self.card.question;
        let mut choices =
            Vec::from_iter(('1'..='9').zip(question.options.iter().map(String::as_str)));
        for choice in &question.choices {
            let is_written = self.is_question() && choice.answer == Answer::Once;
            let key = if is_written {
                MESSAGE_KEY
            } else {
                choice.answer.key()
            };
            choices.push((key, &choice.effect));
        }
        match question.kind {
            Kind::Plan => choices.extend([
                (EDIT_KEY, "edit it first"),
                (MESSAGE_KEY, "send it back with a message"),
            ]),
            _ if self.is_question() || self.is_persons_own() => {}
            _ => choices.push((MESSAGE_KEY, "no, with a message")),
        }
        choices
    }

    /// The choices fill one column after the other.
    fn move_selection(&mut self, action: Action) {
        let count = self.choices().len();
        let rows = count.div_ceil(self.columns);
        let step = match action {
            Action::Down => 1,
            Action::Up => count - 1,
            _ if self.columns == 1 => 0,
            Action::Right if self.selected < rows => rows.min(count - 1 - self.selected),
            Action::Left if self.selected >= rows => count - rows,
            _ => 0,
        };
        self.selected = (self.selected + step) % count.max(1);
    }

    fn takes(&self, key: char) -> bool {
        self.arming == Arming::Armed && self.choices().iter().any(|(own, _)| *own == key)
    }

    fn on_stroke(&mut self, stroke: &Stroke, cx: &mut Context) -> Outcome {
        let has_no_draft = cx.chat.draft.editor().is_empty();
        let can_confirm = self.arming.pressed_key().is_some() && has_no_draft;
        // With a draft, the arrows and Enter are the draft's.
        let can_select = self.arming == Arming::Armed && has_no_draft;
        match *stroke {
            Stroke::Action(Action::PageUp | Action::PageDown) if !self.is_cut() => {
                return Outcome::Passed;
            }
            Stroke::Action(action @ (Action::PageUp | Action::PageDown)) => {
                self.viewport.apply(action, &mut self.rows);
            }
            _ if self.message.is_some() => self.write_message(stroke, cx),
            Stroke::Char(key) if self.takes(key) => {
                self.arming = Arming::pressed(key, cx.window.now, false)
            }
            Stroke::Action(Action::Submit) if can_confirm => self.arming.confirm(cx.window.now),
            _ if self.setting == Setting::Board => {
                // A letter that was meant as an answer is no start of a task.
                if matches!(
                    stroke,
                    Stroke::Action(Action::Up | Action::Down | Action::Interrupt)
                ) {
                    self.arming = Arming::Armed;
                }
                self.disarm(cx);
                return Outcome::Passed;
            }
            Stroke::Action(Action::Submit) if can_select => {
                if let Some(&(key, _)) = self.choices().get(self.selected) {
                    self.arming = Arming::pressed(key, cx.window.now, true);
                }
            }
            Stroke::Action(action @ (Action::Up | Action::Down | Action::Left | Action::Right))
                if has_no_draft && self.arming.typed_key().is_none() =>
            {
                if can_select {
                    self.move_selection(action)
                } else {
                    self.disarm(cx)
                }
            }
            Stroke::Action(Action::Interrupt) => return self.on_escape(cx),
            _ => {
                self.disarm(cx);
                // The draft is not sent while a card is up; a command still runs.
                let is_command = cx.chat.draft.editor().starts_with("/");
                if *stroke != Stroke::Action(Action::Submit) || is_command {
                    return Outcome::Passed;
                }
                // People answer a question where they always write.
                if self.is_question() && !has_no_draft && !self.had_draft {
                    let text = cx.chat.draft.take();
                    self.answer(Answer::Once, Some(text), cx);
                }
            }
        }
        Outcome::Taken
    }

    /// Esc calls off the person's own command. For anything else it is no answer: it goes on to
    /// end the turn, and what is held stays held.
    fn on_escape(&mut self, cx: &mut Context) -> Outcome {
        if self.is_persons_own() && !cx.chat.is_working() {
            self.answer(Answer::No, None, cx);
            return Outcome::Taken;
        }
        self.disarm(cx);
        cx.chat.put_cards_aside();
        Outcome::Passed
    }

    fn write_message(&mut self, stroke: &Stroke, cx: &mut Context) {
        let Some(message) = &mut self.message else {
            return;
        };
        match stroke {
            Stroke::Action(Action::Interrupt | Action::Cancel) => self.message = None,
            Stroke::Action(Action::Submit) => {
                let text = std::mem::take(message).text();
                let text = Some(text).filter(|text| !text.trim().is_empty());
                let is_answer = self.is_question() && text.is_some();
                self.answer(if is_answer { Answer::Once } else { Answer::No }, text, cx);
            }
            _ => message.edit_line(stroke),
        }
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        match event {
            Event::Changed => self.arming.tick(cx.window.now),
            Event::MissedKeys => self.disarm(cx),
            Event::Silence(until) => self.on_silence(until, cx),
            Event::Mouse(mouse @ (Mouse::WheelUp | Mouse::WheelDown), at)
                if self.viewport.area().contains(at) =>
            {
                self.viewport.on_mouse(mouse, at, &mut self.rows);
                return Outcome::Taken;
            }
            Event::Mouse(..) => {}
        }
        Outcome::Passed
    }

    fn on_silence(&mut self, until: Instant, cx: &mut Context) {
        let Some(key) = self.arming.on_silence(until) else {
            return;
        };
        let question = &self.card.question;
        let option = ('1'..='9')
            .zip(&question.options)
            .find(|(own, _)| *own == key);
        match (self.answer_of(key), option) {
            (_, Some((_, option))) => self.answer(Answer::Once, Some(option.clone()), cx),
            (Some(Answer::Once), _) if self.is_edited => {
                self.answer(Answer::Once, Some(question.subject.clone()), cx);
            }
            (Some(answer), _) => self.answer(answer, None, cx),
            _ if key == EDIT_KEY => cx.request(Effect::EditPlan(question.subject.clone())),
            _ => self.message = Some(Editor::default()),
        }
    }

    /// A key that was pressed turns out to have been the start of a word, and goes to the draft.
    fn disarm(&mut self, cx: &mut Context) {
        let pressed = self.arming.typed_key();
        self.arming = Arming::waiting(cx.window.now, !cx.chat.draft.editor().is_empty());
        if let Some(key) = pressed {
            cx.chat.draft.insert(&key.to_string());
        }
    }

    fn answer(&self, answer: Answer, message: Option<String>, cx: &mut Context) {
        cx.window.roster.is_answering = self.setting == Setting::Board;
        cx.send(Op::Answer {
            card: self.card.id,
            answer,
            message,
        });
    }
}
