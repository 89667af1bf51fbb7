//! The whole screen, from the bottom up: status line, composer or dialog, card, strip, transcript and pane.

use crossterm::event::KeyModifiers;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Borders, Widget};

use super::dialog::Purpose;
use super::{App, SPINNER_STEP, WIDE_COLUMNS};
use crate::config::Action;
use crate::protocol::session::Size;
use crate::protocol::text::{count, dollars, duration, one_line};
use crate::tui::text::{self, Sheet, Spans, plain, short_path, span};
use crate::tui::theme::{BOLD, REVERSED};
use crate::tui::viewport::Blocks;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const MAX_COMPOSER_ROWS: usize = 10;
const MAX_MENU_ROWS: usize = 12;
const MAX_SUGGESTION_ROWS: usize = 7;
const MAX_QUEUED_ROWS: usize = 3;

/// Cuts `rows` off the bottom of `area`, or as many as it has.
fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = area.height.min(rows.try_into().unwrap_or(u16::MAX));
    area.height -= height;
    Rect {
        y: area.bottom(),
        height,
        ..*area
    }
}

impl App {
    /// Gives the place of the cursor.
    pub fn draw(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let mut area = buffer.area;
        self.size = Size {
            rows: area.height,
            cols: area.width,
        };
        let status = take_bottom(&mut area, usize::from(buffer.area.height > 2));
        let mut cursor = match (&self.dialog, &self.pager) {
            (Some(_), _) => self.draw_dialog(buffer, &mut area),
            (None, Some(_)) => None,
            (None, None) => self.draw_composer(buffer, &mut area),
        };
        if let Some(pager) = &mut self.pager {
            pager.view.draw(&mut pager.pages, buffer, area);
            let waiting = self
                .card
                .as_ref()
                .map(|_| span(" A card is waiting. ", self.transcript.theme.warning));
            let title = span(format!(" {} ", one_line(&pager.title, 50)), REVERSED);
            let rest = text::draw(
                buffer,
                status,
                &[title].into_iter().chain(waiting).collect::<Spans>(),
            );
            text::draw_right(
                buffer,
                rest,
                &[span(
                    self.flash
                        .as_ref()
                        .map_or("↑↓ scroll · / search · q close", |(text, _)| text),
                    self.transcript.theme.faint,
                )],
            );
            return cursor;
        }
        self.draw_status(buffer, status);
        if let Some((view, card)) = self.card.as_mut().zip(self.transcript.cards.first()) {
            let (theme, height) = (
                &self.transcript.theme,
                view.height(card, area.width, &self.home, &self.transcript.theme),
            );
            cursor = view
                .draw(
                    card,
                    self.transcript.cards.len(),
                    buffer,
                    take_bottom(&mut area, height.into()),
                    theme,
                )
                .or(cursor);
        }
        self.draw_strip(buffer, &mut area);
        self.draw_activity(buffer, &mut area);
        let pane_cursor = self.draw_pane(buffer, &mut area);
        self.view.draw(&mut self.transcript, buffer, area);
        if self.transcript.count() == 0 {
            self.draw_welcome(buffer, area);
        } else if !self.view.is_at_end() {
            let hint = format!(
                " ↓ {} goes to the end ",
                self.config.keys.name(Action::Bottom)
            );
            text::draw_right(buffer, take_bottom(&mut area, 1), &[span(hint, REVERSED)]);
        }
        if self.pane.has_keyboard {
            pane_cursor
        } else {
            cursor.filter(|cursor| buffer.area.contains(*cursor))
        }
    }

    fn draw_welcome(&self, buffer: &mut Buffer, area: Rect) {
        let (theme, mut sheet) = (&self.transcript.theme, Sheet::new(area.width.into()));
        sheet.blank();
        sheet.indent(plain("  "));
        sheet.write(
            vec![
                span("perch ", theme.accent.patch(BOLD)),
                span(env!("CARGO_PKG_VERSION"), theme.faint),
            ],
            text::Break::AtWords,
        );
        self.overview.iter().for_each(|overview| {
            sheet.say(short_path(&overview.workspace, &self.home), theme.faint)
        });
        sheet.blank();
        sheet.say("Describe a task, or run a command with !. What is started keeps running after Esc, and after you quit.", Style::new());
        sheet
            .rows
            .iter()
            .zip(area.rows())
            .for_each(|(row, line)| row.draw(buffer, line));
    }

    /// Draws a rule with a title over `rows` rows, and gives those.
    fn framed(&self, buffer: &mut Buffer, area: &mut Rect, rows: usize, title: &str) -> Rect {
        let has_rule = usize::from(area.height) > rows;
        let frame = take_bottom(area, rows + 1);
        let block = Block::new()
            .borders(if has_rule {
                Borders::TOP
            } else {
                Borders::NONE
            })
            .border_style(self.transcript.theme.faint);
        let block = if title.is_empty() || !has_rule {
            block
        } else {
            block.title(span(format!("{title} "), BOLD))
        };
        let inner = block.inner(frame);
        block.render(frame, buffer);
        inner
    }

    fn draw_composer(&mut self, buffer: &mut Buffer, area: &mut Rect) -> Option<Position> {
        let theme = self.transcript.theme;
        if let Some((_, picker)) = &self.completion.offer {
            picker.draw(
                buffer,
                take_bottom(
                    area,
                    picker
                        .count()
                        .min(MAX_SUGGESTION_ROWS)
                        .min(usize::from(area.height) / 2),
                ),
                &theme,
            );
        }
        let rows = self.draft.rows(area.width.saturating_sub(2).into()).len();
        let shown = rows
            .min(MAX_COMPOSER_ROWS)
            .min(usize::from(area.height) / 3)
            .max(1);
        let inner = self.framed(
            buffer,
            area,
            shown,
            &if rows > shown {
                count(self.draft.text().lines().count(), "line")
            } else {
                String::new()
            },
        );
        let field = text::draw(
            buffer,
            inner,
            &[span(
                "› ",
                if self.pane.has_keyboard {
                    theme.faint
                } else {
                    theme.accent.patch(BOLD)
                },
            )],
        );
        if self.draft.text().is_empty() {
            let keys = self.config.keys.of(Action::Newline);
            // Only some terminals can tell Shift+Enter from Enter.
            let newline = keys
                .iter()
                .find(|key| (key.1 == KeyModifiers::SHIFT) == self.has_rich_keys)
                .or(keys.first())
                .map(|key| format!(" · {key} new line"));
            let long = format!(
                "Message, !command, @file or /help{}",
                newline.unwrap_or_default()
            );
            text::draw(
                buffer,
                field,
                &[span(
                    if long.chars().count() <= field.width.into() {
                        &long
                    } else {
                        "Message, or /help"
                    },
                    theme.faint,
                )],
            );
        }
        Some(self.draft.draw(buffer, field))
    }

    fn draw_dialog(&mut self, buffer: &mut Buffer, area: &mut Rect) -> Option<Position> {
        let (theme, mut dialog) = (self.transcript.theme, self.dialog.take()?);
        let is_missing = dialog.purpose == Purpose::Search { is_found: false };
        text::draw(
            buffer,
            take_bottom(area, 1),
            &[if is_missing {
                span("  no match", theme.warning)
            } else {
                span(format!("  {}", dialog.hint), theme.faint)
            }],
        );
        let has_line = dialog.purpose != Purpose::Sessions;
        let items = dialog
            .picker
            .count()
            .min(MAX_MENU_ROWS)
            .min(usize::from(area.height.saturating_sub(2)));
        let mut inner = self.framed(buffer, area, items + usize::from(has_line), &dialog.title);
        dialog
            .picker
            .draw(buffer, take_bottom(&mut inner, items), &theme);
        let field = text::draw(buffer, inner, &[span("› ", theme.accent.patch(BOLD))]);
        let cursor = match dialog.purpose {
            Purpose::Key { .. } => text::draw(
                buffer,
                field,
                &[plain("•".repeat(dialog.line.text().chars().count()))],
            )
            .as_position(),
            _ => dialog.line.draw(buffer, field),
        };
        self.dialog = Some(dialog);
        has_line.then_some(cursor)
    }

    fn draw_status(&self, buffer: &mut Buffer, line: Rect) {
        let (theme, Some(overview)) = (&self.transcript.theme, &self.overview) else {
            return;
        };
        let is_open = overview.sandbox_mode == "danger-full-access";
        let used = self
            .transcript
            .context_tokens
            .saturating_mul(100)
            .checked_div(overview.context_window)
            .filter(|_| self.transcript.context_tokens > 0);
        let parts = [
            Some(span(
                one_line(
                    overview.model.as_deref().unwrap_or("no model"),
                    usize::from(line.width).min(40),
                ),
                theme.accent,
            )),
            Some(span(&overview.approval_policy, theme.faint)),
            Some(span(
                &overview.sandbox_mode,
                if is_open { theme.warning } else { theme.faint },
            )),
            used.map(|used| {
                span(
                    format!("{used}% context"),
                    if used > 70 {
                        theme.warning
                    } else {
                        theme.faint
                    },
                )
            }),
            (self.transcript.cost_usd > 0.0)
                .then(|| span(dollars(self.transcript.cost_usd), theme.faint)),
            (!self.sessions.is_empty())
                .then(|| span(count(self.sessions.len(), "session"), theme.faint)),
        ];
        let flash = self
            .flash
            .as_ref()
            .map(|(text, _)| span(format!(" {text} "), REVERSED));
        let mut rest = line;
        for (index, part) in parts.into_iter().flatten().enumerate() {
            let piece = [span(if index == 0 { "" } else { " · " }, theme.faint), part];
            if text::width(&piece) <= rest.width.into() {
                rest = text::draw(buffer, rest, &piece);
            }
        }
        match flash {
            Some(flash) => text::draw_right(buffer, line, &[flash]),
            None => text::draw_right(
                buffer,
                rest,
                &[span(
                    format!("  {}", short_path(&overview.workspace, &self.home)),
                    theme.faint,
                )],
            ),
        }
    }

    /// The live sessions; those that need the person come first.
    fn draw_strip(&self, buffer: &mut Buffer, area: &mut Rect) {
        let (theme, mut sessions) = (
            &self.transcript.theme,
            self.sessions.iter().collect::<Vec<_>>(),
        );
        sessions.sort_by_key(|session| !session.needs_person());
        let mut rest = take_bottom(area, usize::from(!sessions.is_empty() && area.height > 2));
        for (index, session) in sessions.iter().enumerate() {
            let (id, style) = (
                session.info.id,
                if session.needs_person() || session.is_unreachable {
                    theme.warning.patch(BOLD)
                } else {
                    theme.good
                },
            );
            let need = (session.needs_person() || session.is_unreachable).then(|| {
                format!(
                    " {}{}",
                    session.doing(),
                    if session.is_held || session.is_unreachable {
                        String::new()
                    } else {
                        format!(": /attach {id}")
                    }
                )
            });
            let ports: String = session
                .ports
                .iter()
                .take(2)
                .map(|port| format!(" :{}", port.number))
                .collect();
            let piece = [
                span(format!("● {id} "), style),
                span(one_line(&session.info.command, 22) + &ports, theme.faint),
                span(need.unwrap_or_default() + "  ", style),
            ];
            if index > 0 && text::width(&piece) + 4 > rest.width.into() {
                text::draw(
                    buffer,
                    rest,
                    &[span(format!("+{}", sessions.len() - index), theme.faint)],
                );
                return;
            }
            rest = text::draw(buffer, rest, &piece);
        }
        text::draw_right(
            buffer,
            rest,
            &[span(
                format!("/ps · {} attach", self.config.keys.name(Action::FullScreen)),
                theme.faint,
            )],
        );
    }

    fn draw_activity(&self, buffer: &mut Buffer, area: &mut Rect) {
        let (theme, keys) = (&self.transcript.theme, &self.config.keys);
        for message in self.transcript.queued.iter().rev().take(MAX_QUEUED_ROWS) {
            let (line, hint) = (
                take_bottom(area, 1),
                span(
                    format!("  {} edits", keys.name(Action::Unqueue)),
                    theme.faint,
                ),
            );
            text::draw(
                buffer,
                line,
                &[
                    span("↳ queued: ", theme.faint),
                    plain(one_line(
                        &message.text,
                        usize::from(line.width)
                            .saturating_sub(12 + hint.width())
                            .max(10),
                    )),
                    hint,
                ],
            );
        }
        if let Some(started) = self
            .transcript
            .turn_started_ms
            .filter(|_| self.card.is_none() && area.height > 2)
        {
            let elapsed = self.now_ms.saturating_sub(started);
            let frame =
                SPINNER[(elapsed / SPINNER_STEP.as_millis() as u64) as usize % SPINNER.len()];
            let (doing, time) = match self.retry_at_ms.saturating_sub(self.now_ms) {
                0 if elapsed < 1000 => ("Working", String::new()),
                0 => ("Working", duration(elapsed) + " "),
                left => ("Trying again in", format!("{}s ", left.div_ceil(1000))),
            };
            let facts = format!("{time}· {} interrupts", keys.name(Action::Interrupt));
            text::draw(
                buffer,
                take_bottom(area, 1),
                &[
                    span(format!("{frame} {doing} "), theme.accent),
                    span(facts, theme.faint),
                ],
            );
        }
        take_bottom(area, usize::from(area.height > 8));
    }

    /// Beside the transcript, or above it in a narrow window. Leaves the rest in `area`.
    fn draw_pane(&mut self, buffer: &mut Buffer, area: &mut Rect) -> Option<Position> {
        let is_preview = self.previewed_session().is_some();
        let Some(session) = self.session(self.watched().map(|(id, _)| id)) else {
            return self.pane.size.take().and(None);
        };
        let (theme, name) = (self.transcript.theme, |action| {
            self.config.keys.name(action)
        });
        let halves = [Constraint::Fill(1); 2];
        let pane;
        if area.width >= WIDE_COLUMNS {
            [*area, pane] = Layout::horizontal(halves).spacing(1).areas(*area);
        } else {
            [*area, pane] =
                Layout::vertical([Constraint::Fill(1), Constraint::Fill(2)]).areas(*area);
        }
        let (style, hint) = match (is_preview, self.pane.has_keyboard) {
            (true, _) => (theme.faint, String::new()),
            (_, true) => (
                theme.accent,
                format!(" typing here · {} leaves ", name(Action::Detach)),
            ),
            _ => (
                theme.faint,
                format!(
                    " {} type · {} full screen · {} hide ",
                    name(Action::TakeKeyboard),
                    name(Action::FullScreen),
                    name(Action::Pane)
                ),
            ),
        };
        let title = span(
            format!(
                " {} · {} ",
                session.info.id,
                one_line(
                    &session.info.command,
                    usize::from(pane.width).saturating_sub(12)
                )
            ),
            BOLD,
        );
        let frame = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(style)
            .title(title)
            .title_bottom(span(hint, style));
        let inner = frame.inner(pane);
        frame.render(pane, buffer);
        self.pane.size = (!is_preview).then_some(Size {
            rows: inner.height,
            cols: inner.width,
        });
        self.peek
            .draw(buffer, inner, &theme)
            .filter(|cursor| inner.contains(*cursor))
    }
}
