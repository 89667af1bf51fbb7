//! The lines around the composer and the dialogs.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::{Block, Borders, Widget};

use super::layers::take_bottom;
use super::text::{self, span};
use super::theme::{BOLD, Theme};

pub const PROMPT: &str = "› ";
const MAX_LIST_ROWS: usize = 12;
/// The rule above a dialog, and the hint under it.
const DIALOG_ROWS: usize = 2;

/// Draws a rule with a title on the first row, if there is a second. Gives the rows under it.
pub fn draw_rule(buffer: &mut Buffer, area: Rect, title: &str, theme: &Theme) -> Rect {
    if area.height < 2 {
        return area;
    }
    let mut rule = Block::new().borders(Borders::TOP).border_style(theme.faint);
    if !title.is_empty() {
        rule = rule.title(span(format!("{title} "), BOLD));
    }
    let inner = rule.inner(area);
    rule.render(area, buffer);
    inner
}

/// Takes the room for a dialog with `rows` rows inside it.
pub fn place_dialog(free: &mut Rect, rows: usize) -> Rect {
    take_bottom(free, rows + DIALOG_ROWS)
}

/// How many of a list's items a dialog has room for, beside a line to type in.
pub fn list_rows(items: usize, free: Rect) -> usize {
    let room = usize::from(free.height).saturating_sub(DIALOG_ROWS + 1);
    items.min(MAX_LIST_ROWS).min(room)
}

/// Gives the rows inside it.
pub fn draw_dialog(
    buffer: &mut Buffer,
    mut area: Rect,
    title: &str,
    hint: Span,
    theme: &Theme,
) -> Rect {
    text::draw(buffer, take_bottom(&mut area, 1), &[Span::raw("  "), hint]);
    draw_rule(buffer, area, title, theme)
}

/// Draws the mark before a line to type in, and gives the rest of the line.
pub fn draw_prompt(buffer: &mut Buffer, line: Rect, theme: &Theme) -> Rect {
    text::draw(buffer, line, &[span(PROMPT, theme.accent.patch(BOLD))])
}
