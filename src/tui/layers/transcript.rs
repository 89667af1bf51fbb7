//! The transcript's part of the screen, which is all that the other layers leave.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use super::{Event, Layer, Outcome, Slot, take_bottom};
use crate::config::Action;
use crate::tui::dialogs;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::text::{self, Break, Sheet, plain, span};
use crate::tui::theme::{BOLD, REVERSED};
use crate::tui::view::Context;
use crate::tui::viewport::{Blocks, Released};

const WELCOME: &str = "Describe a task, or run a command with !. \
    What is started keeps running after Esc, and after you quit.";
const IN_WORKTREE: &str = "This is a worktree, which has none of your uncommitted changes. \
    /apply brings its work into your checkout.";
const SWITCHING: &str = "Instructions, commands and skills for Claude Code and Codex work here. \
    `perch import` brings their servers, rules and hooks, and /context shows what is in use.";

pub struct TranscriptArea;

impl Layer for TranscriptArea {
    fn slot(&self) -> Slot {
        Slot::Body
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        take_bottom(free, usize::MAX)
    }

    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, cx: &mut Context) -> Option<Position> {
        cx.chat.viewport.draw(&mut cx.chat.transcript, buffer, area);
        if cx.chat.transcript.count() == 0 {
            draw_welcome(buffer, area, cx);
        } else if !cx.chat.viewport.is_at_end() {
            let hint = format!(" ↓ {} goes to the end ", cx.window.key_name(Action::Bottom));
            text::draw_right(buffer, take_bottom(&mut area, 1), &[span(hint, REVERSED)]);
        }
        None
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        match key.stroke {
            Stroke::Action(Action::Search) => dialogs::search_transcript("", cx),
            Stroke::Action(Action::Expand) => cx.chat.transcript.toggle_all(),
            Stroke::Action(action) => cx.chat.viewport.apply(action, &mut cx.chat.transcript),
            _ => return Outcome::Passed,
        }
        Outcome::Taken
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        let Event::Mouse(mouse, at) = event else {
            return Outcome::Passed;
        };
        match cx
            .chat
            .viewport
            .on_mouse(mouse, at, &mut cx.chat.transcript)
        {
            Some(Released::Selected(text)) => cx.copy(&text),
            Some(Released::Click { block }) => cx.chat.transcript.toggle(block),
            None => {}
        }
        Outcome::Taken
    }
}

fn draw_welcome(buffer: &mut Buffer, area: Rect, cx: &Context) {
    let theme = &cx.window.theme;
    let name = vec![
        span("perch ", theme.accent.patch(BOLD)),
        span(env!("CARGO_PKG_VERSION"), theme.faint),
    ];

    let mut sheet = Sheet::new(area.width.into());
    sheet.blank();
    sheet.indent(plain("  "));
    sheet.write(name, Break::AtWords);
    if let Some(overview) = cx.chat.overview() {
        sheet.say(
            cx.window.short_path(&overview.workspace.label()),
            theme.faint,
        );
    }
    sheet.blank();
    sheet.say(WELCOME, Style::new());
    if cx.chat.worktree.is_some() {
        sheet.blank();
        sheet.say(IN_WORKTREE, Style::new());
    }
    if cx.window.is_switching {
        sheet.blank();
        sheet.say(SWITCHING, Style::new());
    }

    for (row, line) in sheet.rows.iter().zip(area.rows()) {
        row.draw(buffer, line);
    }
}
