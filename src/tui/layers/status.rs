//! The last line: the model, the modes, and what the conversation has used.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Layer, Slot, take_bottom};
use crate::config::Action;
use crate::protocol::host::{Overview, SandboxMode};
use crate::protocol::text::{count, dollars, one_line};
use crate::tui::text::{self, Spans, span};
use crate::tui::theme::{REVERSED, Theme};
use crate::tui::view::{Chat, Context};
use crate::tui::window::Window;

const MAX_MODEL_CHARS: usize = 40;
const TIGHT_CONTEXT_PERCENT: u64 = 70;

pub struct StatusLine;

/// A window of one or two rows has none.
pub fn take_line(screen: &mut Rect) -> Rect {
    take_bottom(screen, usize::from(screen.height > 2))
}

impl Layer for StatusLine {
    fn slot(&self) -> Slot {
        Slot::Status
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        take_line(free)
    }

    fn draw(&mut self, buffer: &mut Buffer, line: Rect, cx: &mut Context) -> Option<Position> {
        let theme = &cx.window.theme;
        let Some(overview) = cx.chat.overview() else {
            let model = one_line(cx.chat.expected_model.as_ref()?, MAX_MODEL_CHARS);
            text::draw(buffer, line, &[span(model, theme.accent)]);
            return None;
        };

        let mut rest = line;
        let mut separator = "";
        let call = cx.window.roster.call_for_help(Some(&overview.conversation));
        let call = call.map(|call| {
            let key = cx.window.key_name(Action::Board);
            span(format!(" {call}: {key} "), theme.warning.patch(REVERSED))
        });
        for fact in call
            .into_iter()
            .chain(facts(overview, cx.chat, line.width.into(), theme))
        {
            let piece = [span(separator, theme.faint), fact];
            if text::width(&piece) <= rest.width.into() {
                rest = text::draw(buffer, rest, &piece);
            }
            separator = " · ";
        }

        if let Some(flash) = cx.window.flashed() {
            text::draw_right(buffer, line, &[span(format!(" {flash} "), REVERSED)]);
        } else {
            let folder = match cx.chat.worktree.as_ref() {
                Some(name) => format!("worktree {name}"),
                None => cx.window.short_path(&overview.workspace.label()),
            };
            text::draw_right(buffer, rest, &[span(format!("  {folder}"), theme.faint)]);
        }
        None
    }

    fn deadline(&self, _: &Chat, window: &Window) -> Option<Instant> {
        window.flash_deadline()
    }
}

fn facts(overview: &Overview, chat: &Chat, width: usize, theme: &Theme) -> Spans {
    let warning_if = |is_notable| {
        if is_notable {
            theme.warning
        } else {
            theme.faint
        }
    };
    let model = overview.model.as_deref().unwrap_or("no model");
    let is_unconfined = overview.sandbox_mode == SandboxMode::DangerFullAccess;
    let mut facts = vec![
        span(one_line(model, width.min(MAX_MODEL_CHARS)), theme.accent),
        span(overview.approval_policy.to_string(), theme.faint),
        match overview.is_planning {
            true => span("plan mode", theme.accent.patch(REVERSED)),
            false => span(overview.sandbox_mode.to_string(), warning_if(is_unconfined)),
        },
    ];

    let tokens = chat.transcript.context_tokens;
    if tokens > 0
        && let Some(percent) = tokens
            .saturating_mul(100)
            .checked_div(overview.context_window)
    {
        let style = warning_if(percent > TIGHT_CONTEXT_PERCENT);
        facts.push(span(format!("{percent}% context"), style));
    }
    if chat.transcript.cost_usd > 0.0 {
        facts.push(span(dollars(chat.transcript.cost_usd), theme.faint));
    }
    if !chat.sessions().is_empty() {
        facts.push(span(count(chat.sessions().len(), "session"), theme.faint));
    }
    facts
}
