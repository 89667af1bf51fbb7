//! How the card that is up looks.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Padding, Widget};

use super::{OpenCard, Setting, body};
use crate::protocol::approval::Kind;
use crate::tui::text::{self, Break, Row, Sheet, plain, span};
use crate::tui::theme::{BOLD, REVERSED, Theme};
use crate::tui::view::Context;

/// The frame, and the padding inside it.
const FRAME_COLUMNS: u16 = 4;
const FRAME_ROWS: usize = 2;
/// The mark of the selection, the key, and the space after each.
const KEY_COLUMNS: usize = 5;
const MESSAGE_HINT: &str =
    "Tell the model why, or what to do instead. Enter refuses; Esc goes back.";

impl OpenCard {
    pub(super) fn height(&mut self, width: u16, cx: &Context) -> usize {
        let width = width.saturating_sub(FRAME_COLUMNS).into();
        let theme = cx.window.theme;
        if self.laid_out_for != Some((width, theme)) {
            self.laid_out_for = Some((width, theme));
            self.rows = body::rows(&self.card.question, width, cx).into();
            let fits = |(_, effect): &(char, &str)| KEY_COLUMNS + plain(effect).width() < width / 2;
            self.columns = if self.choices().iter().all(fits) && !self.is_question() {
                2
            } else {
                1
            };
        }
        self.rows.len() + self.choice_rows(width, &theme).len() + FRAME_ROWS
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
        let choices = self.choice_rows(inner.width.into(), theme);
        let is_cut = self.rows.len() + choices.len() > inner.height.into();
        let [body, gap, bottom] = Layout::vertical([
            Constraint::Min(2.min(self.rows.len() as u16)),
            Constraint::Length(is_cut.into()),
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
        let question = &self.card.question;
        let name = match question.kind {
            Kind::Question => "Question",
            Kind::Plan if self.is_edited => "Plan, with your edits",
            Kind::Plan => "Plan",
            _ => "Approval",
        };
        let mut title = match waiting {
            0 | 1 => format!(" {name} "),
            _ => format!(" {name} (1 of {waiting}) "),
        };
        if let Some(id) = question.session.filter(|_| question.kind == Kind::Hold) {
            title += &format!("· session {id} is paused ");
        }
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

    fn choice_rows(&self, width: usize, theme: &Theme) -> Vec<Row> {
        let mut sheet = Sheet::new(width);
        if self.message.is_some() {
            let hint = match self.card.question.kind {
                Kind::Question => "Write your answer. Enter sends it; Esc goes back.",
                Kind::Plan => {
                    "Tell the model what to change. Enter sends the plan back; Esc goes back."
                }
                _ => MESSAGE_HINT,
            };
            sheet.say(hint, theme.faint);
            sheet.blank();
            return sheet.rows;
        }

        let choices = self.choices();
        let rows = choices.len().div_ceil(self.columns);
        for (index, &(key, effect)) in choices.iter().enumerate().take(rows) {
            let (label, effect) = self.choice(index, key, effect, theme);
            let mut spans = vec![effect];
            if let Some(&(key, effect)) = choices.get(index + rows) {
                let gap = (width / 2).saturating_sub(KEY_COLUMNS + text::width(&spans));
                let (label, effect) = self.choice(index + rows, key, effect, theme);
                spans.extend([plain(" ".repeat(gap)), label, effect]);
            }
            sheet.indent(label);
            sheet.write(spans, Break::AtWords);
            sheet.outdent();
        }
        sheet.rows
    }

    /// Its key, and what that does.
    fn choice(
        &self,
        index: usize,
        key: char,
        effect: &str,
        theme: &Theme,
    ) -> (Span<'static>, Span<'static>) {
        let is_selected = index == self.selected && self.setting == Setting::Conversation;
        let (key_style, style) = if self.arming.is_waiting() {
            (theme.faint, theme.faint)
        } else if self.arming.pressed_key() == Some(key) {
            (REVERSED, BOLD)
        } else {
            (
                theme.accent.patch(BOLD),
                if is_selected { BOLD } else { Style::new() },
            )
        };
        let mark = if is_selected { '▸' } else { ' ' };
        (
            span(format!("{mark} {key}  "), key_style),
            span(effect, style),
        )
    }
}
