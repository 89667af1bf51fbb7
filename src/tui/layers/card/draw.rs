//! How the card that is up looks.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Padding, Widget};

use super::{MESSAGE_KEY, OpenCard, body};
use crate::tui::text::{self, Row, Sheet, span};
use crate::tui::theme::{BOLD, REVERSED, Theme};
use crate::tui::window::Window;

/// The frame, and the padding inside it.
const FRAME_COLUMNS: u16 = 4;
/// The frame, and the gap above the choices.
const FRAME_ROWS: usize = 3;
const MESSAGE_HINT: &str =
    "Tell the model why, or what to do instead. Enter refuses; Esc goes back.";

impl OpenCard {
    pub(super) fn height(&mut self, width: u16, window: &Window) -> usize {
        let width = width.saturating_sub(FRAME_COLUMNS).into();
        let layout = Some((width, window.theme));
        if self.laid_out_for != layout {
            self.laid_out_for = layout;
            self.rows = body::rows(&self.card.question, width, window).into();
        }
        self.rows.len() + self.choices(width, &window.theme).len() + FRAME_ROWS
    }

    pub(super) fn is_cut(&self) -> bool {
        self.rows.len() > self.viewport.area().height.into()
    }

    /// `waiting` counts this card too. Gives the caret's place while a message is being written.
    pub(super) fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        waiting: usize,
        theme: &Theme,
    ) -> Option<Position> {
        let inner = self.draw_frame(buffer, area, waiting, theme);
        let choices = self.choices(inner.width.into(), theme);
        let [body, gap, bottom] = Layout::vertical([
            Constraint::Min(2),
            Constraint::Length(1),
            Constraint::Length(choices.len() as u16),
        ])
        .areas(inner);

        self.viewport.draw(&mut self.rows, buffer, body);
        if self.is_cut() {
            let more = if self.viewport.is_at_end() {
                "↑ more above: PageUp"
            } else {
                "↓ more below: PageDown"
            };
            text::draw_right(buffer, gap, &[span(more, theme.warning.patch(BOLD))]);
        }

        for (row, line) in choices.iter().zip(bottom.rows()) {
            row.draw(buffer, line);
        }
        let last_line = bottom.rows().next_back()?;
        Some(self.message.as_mut()?.draw(buffer, last_line))
    }

    fn draw_frame(&self, buffer: &mut Buffer, area: Rect, waiting: usize, theme: &Theme) -> Rect {
        let title = match waiting {
            0 | 1 => " Approval ".to_owned(),
            _ => format!(" Approval (1 of {waiting}) "),
        };
        let state = if self.arming.is_waiting() {
            " keys go to the draft until you pause "
        } else {
            " ready for your answer "
        };
        let frame = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(theme.warning)
            .padding(Padding::horizontal(1))
            .title(span(title, theme.warning.patch(BOLD)))
            .title_bottom(span(state, theme.faint));
        let inner = frame.inner(area);
        frame.render(area, buffer);
        inner
    }

    fn choices(&self, width: usize, theme: &Theme) -> Vec<Row> {
        let mut sheet = Sheet::new(width);
        if self.message.is_some() {
            sheet.say(MESSAGE_HINT, theme.faint);
            sheet.blank();
            return sheet.rows;
        }

        for choice in &self.card.question.choices {
            self.write_choice(&mut sheet, choice.answer.key(), &choice.effect, theme);
        }
        if !self.is_persons_own() {
            self.write_choice(&mut sheet, MESSAGE_KEY, "refuse, with a message", theme);
        }
        sheet.rows
    }

    fn write_choice(&self, sheet: &mut Sheet, key: char, effect: &str, theme: &Theme) {
        let (key_style, style) = if self.arming.is_waiting() {
            (theme.faint, theme.faint)
        } else if self.arming.pressed_key() == Some(key) {
            (REVERSED, BOLD)
        } else {
            (theme.accent.patch(BOLD), Style::new())
        };
        sheet.indent(span(format!("{key}  "), key_style));
        sheet.say(effect, style);
        sheet.outdent();
    }
}
