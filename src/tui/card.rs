//! The card that is up: what it shows, and when a key counts as its answer.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Padding, Widget};

use super::editor::Editor;
use super::text::{self, Break, Row, Sheet, code, diff, plain, short_path, span};
use super::theme::{BOLD, REVERSED, Theme};
use super::viewport::Viewport;
use crate::protocol::CardId;
use crate::protocol::approval::{Answer, Card, Kind};

/// A key answers only with a pause on both sides of it, which no word of a sentence has.
const PAUSE_BEFORE: Duration = Duration::from_millis(500);
const PAUSE_AFTER: Duration = Duration::from_millis(500);
/// Before a key, for someone who is writing; and after one whose answer lasts, as "please" starts with.
const LONG_PAUSE: Duration = Duration::from_millis(1000);
pub const MESSAGE_KEY: char = 'm';

pub struct CardView {
    pub id: CardId,
    pub view: Viewport,
    pub rows: Rc<[Row]>,
    laid_out_for: Option<(u16, Theme)>,
    /// `None` once it is armed.
    arms_at: Option<Instant>,
    pressed: Option<(char, Instant)>,
    /// What is to go with a refusal.
    pub message: Option<Editor>,
}

impl CardView {
    pub fn new(id: CardId, now: Instant, is_drafting: bool) -> Self {
        let mut card = Self {
            id,
            view: Viewport::at_start(),
            rows: Rc::default(),
            laid_out_for: None,
            arms_at: None,
            pressed: None,
            message: None,
        };
        card.disarm(now, is_drafting);
        card
    }

    /// Gives back a key that turns out to have been the start of a word.
    pub fn disarm(&mut self, now: Instant, is_drafting: bool) -> Option<char> {
        self.arms_at = Some(
            now + if is_drafting {
                LONG_PAUSE
            } else {
                PAUSE_BEFORE
            },
        );
        self.pressed.take().map(|(key, _)| key)
    }

    /// Tells whether it took the key.
    pub fn press(&mut self, card: &Card, key: char, now: Instant) -> bool {
        let is_answer = key == MESSAGE_KEY
            || card
                .question
                .choices
                .iter()
                .any(|choice| choice.answer.key() == key);
        let takes_it = is_answer && self.arms_at.is_none() && self.pressed.is_none();
        if takes_it {
            let lasts = [Answer::Conversation, Answer::Project]
                .iter()
                .any(|answer| answer.key() == key);
            self.pressed = Some((key, now + if lasts { LONG_PAUSE } else { PAUSE_AFTER }));
        }
        takes_it
    }

    /// Lets the key that was pressed count without its pause.
    pub fn confirm(&mut self, now: Instant) {
        self.pressed = self.pressed.map(|(key, _)| (key, now));
    }

    pub fn is_pressed(&self) -> bool {
        self.pressed.is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.arms_at
            .or(self.pressed.map(|(_, counts_at)| counts_at))
    }

    pub fn tick(&mut self, now: Instant) {
        self.arms_at.take_if(|arms_at| *arms_at <= now);
    }

    /// Gives the key that counts, as no other had followed it by then.
    pub fn on_silence(&mut self, until: Instant) -> Option<char> {
        self.pressed
            .take_if(|(_, counts_at)| *counts_at <= until)
            .map(|(key, _)| key)
    }

    pub fn height(&mut self, card: &Card, width: u16, home: &Path, theme: &Theme) -> u16 {
        let inner = width.saturating_sub(4);
        if self.laid_out_for.replace((inner, *theme)) != Some((inner, *theme)) {
            self.rows = body(card, inner.into(), home, theme).into();
        }
        u16::try_from(self.rows.len() + self.choices(card, inner.into(), theme).len() + 3)
            .unwrap_or(u16::MAX)
    }

    fn choices(&self, card: &Card, width: usize, theme: &Theme) -> Vec<Row> {
        let mut sheet = Sheet::new(width);
        if self.message.is_some() {
            sheet.say(
                "Tell the model why, or what to do instead. Enter refuses; Esc goes back.",
                theme.faint,
            );
            sheet.blank();
            return sheet.rows;
        }
        let offered = card
            .question
            .choices
            .iter()
            .map(|choice| (choice.answer.key(), choice.effect.as_str()));
        for (key, effect) in offered.chain(
            (!matches!(card.question.kind, Kind::Undo | Kind::Trust))
                .then_some((MESSAGE_KEY, "refuse, with a message")),
        ) {
            let (key_style, style) = match (self.arms_at, self.pressed) {
                (Some(_), _) => (theme.faint, theme.faint),
                (_, Some((pressed, _))) if pressed == key => (REVERSED, BOLD),
                _ => (theme.accent.patch(BOLD), Style::new()),
            };
            sheet.indent(span(format!("{key}  "), key_style));
            sheet.say(effect, style);
            sheet.outdent();
        }
        sheet.rows
    }

    /// `waiting` counts this card too. Gives the caret's place while a message is being written.
    pub fn draw(
        &mut self,
        card: &Card,
        waiting: usize,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
    ) -> Option<Position> {
        let count = (waiting > 1).then(|| format!("(1 of {waiting}) "));
        let state = if self.arms_at.is_some() {
            " keys go to the draft until you pause "
        } else {
            " ready for your answer "
        };
        let frame = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(theme.warning)
            .padding(Padding::horizontal(1));
        let frame = frame
            .title(span(
                format!(" Approval {}", count.unwrap_or_default()),
                theme.warning.patch(BOLD),
            ))
            .title_bottom(span(state, theme.faint));
        let inner = frame.inner(area);
        frame.render(area, buffer);
        let choices = self.choices(card, inner.width.into(), theme);
        let [body, gap, bottom] = Layout::vertical([
            Constraint::Min(2),
            Constraint::Length(1),
            Constraint::Length(choices.len() as u16),
        ])
        .areas(inner);
        self.view.draw(&mut self.rows, buffer, body);
        if self.rows.len() > body.height.into() {
            let more = if self.view.is_at_end() {
                "↑ more above: PageUp"
            } else {
                "↓ more below: PageDown"
            };
            text::draw_right(buffer, gap, &[span(more, theme.warning.patch(BOLD))]);
        }
        choices
            .iter()
            .zip(bottom.rows())
            .for_each(|(row, line)| row.draw(buffer, line));
        Some(
            self.message
                .as_mut()?
                .draw(buffer, bottom.rows().next_back()?),
        )
    }
}

fn body(card: &Card, width: usize, home: &Path, theme: &Theme) -> Vec<Row> {
    let (question, mut sheet) = (&card.question, Sheet::new(width));
    sheet.say(&question.title, BOLD);
    match question.kind {
        Kind::Edit | Kind::Undo => diff::render(&mut sheet, &question.subject, true, theme),
        // A file tool's hold shows its change.
        Kind::Hold if question.session.is_none() => {
            diff::render(&mut sheet, &question.subject, true, theme)
        }
        Kind::Tool => sheet.write(
            code::highlight(&question.subject, "json", theme),
            Break::Anywhere,
        ),
        Kind::Trust => sheet.write(
            code::highlight(question.subject.trim_end(), "toml", theme),
            Break::Anywhere,
        ),
        Kind::NoSandbox => sheet.say(&question.subject, Style::new()),
        Kind::Input => sheet.write(
            vec![plain(
                question.subject.replace('\n', "⏎\n").trim_end_matches('\n'),
            )],
            Break::Anywhere,
        ),
        Kind::Command | Kind::Escalation | Kind::Hold | Kind::Rerun => {
            sheet.indent(span("$ ", theme.accent));
            sheet.write(
                code::highlight(&question.subject, "sh", theme),
                Break::Anywhere,
            );
            sheet.outdent();
        }
    }
    let session = question.session.map(|id| format!(" · session {id}"));
    sheet.say(
        format!(
            "in {}{}",
            short_path(&question.cwd, home),
            session.unwrap_or_default()
        ),
        theme.faint,
    );
    question.reason.iter().for_each(|reason| {
        sheet.write(
            vec![span("Reason: ", theme.faint), plain(reason)],
            Break::AtWords,
        )
    });
    for warning in &question.warnings {
        sheet.indent(span("! ", theme.warning));
        sheet.say(warning, theme.warning);
        sheet.outdent();
    }
    sheet.rows
}
