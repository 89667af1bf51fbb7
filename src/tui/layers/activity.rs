//! The lines under the transcript: the turn's spinner, and the messages that wait for its next step.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Layer, Slot, take_bottom};
use crate::config::Action;
use crate::protocol::text::{duration, one_line};
use crate::tui::text::{self, Spans, plain, span};
use crate::tui::view::{Chat, Context};
use crate::tui::window::Window;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPINNER_STEP_MS: u64 = 120;
const MAX_QUEUED_ROWS: usize = 3;

pub struct Activity;

impl Layer for Activity {
    fn slot(&self) -> Slot {
        Slot::Body
    }

    fn place(&mut self, free: &mut Rect, cx: &mut Context) -> Rect {
        let queued = take_bottom(free, cx.chat.transcript.queued.len().min(MAX_QUEUED_ROWS));
        let has_spinner = spinning_since(cx.chat).is_some() && free.height > 2;
        let spinner = take_bottom(free, has_spinner.into());

        let has_room_for_gap = free.height > 8;
        take_bottom(free, has_room_for_gap.into());
        Rect {
            height: spinner.height + queued.height,
            ..spinner
        }
    }

    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, cx: &mut Context) -> Option<Position> {
        for message in cx.chat.transcript.queued.iter().rev().take(MAX_QUEUED_ROWS) {
            let line = take_bottom(&mut area, 1);
            text::draw(buffer, line, &queued(&message.text, line.width, cx.window));
        }
        if let Some(started_ms) = spinning_since(cx.chat) {
            text::draw(buffer, area, &spinner(started_ms, cx));
        }
        None
    }

    fn deadline(&self, chat: &Chat, window: &Window) -> Option<Instant> {
        spinning_since(chat).map(|_| window.now + Duration::from_millis(SPINNER_STEP_MS))
    }
}

/// A turn that waits on a card is not at work.
fn spinning_since(chat: &Chat) -> Option<u64> {
    chat.transcript
        .turn_started_ms
        .filter(|_| chat.card().is_none())
}

fn queued(message: &str, width: u16, window: &Window) -> Spans {
    let label = span("↳ queued: ", window.theme.faint);
    let key = window.key_name(Action::Unqueue);
    let hint = span(format!("  {key} edits"), window.theme.faint);
    let room = usize::from(width).saturating_sub(label.width() + hint.width() + 2);
    vec![label, plain(one_line(message, room.max(10))), hint]
}

fn spinner(started_ms: u64, cx: &Context) -> Spans {
    let elapsed_ms = cx.window.now_ms.saturating_sub(started_ms);
    let frame = SPINNER[(elapsed_ms / SPINNER_STEP_MS) as usize % SPINNER.len()];
    let (doing, time) = match cx.chat.retry_at_ms().saturating_sub(cx.window.now_ms) {
        0 if elapsed_ms < 1000 => ("Working", String::new()),
        0 => ("Working", duration(elapsed_ms) + " "),
        left_ms => ("Trying again in", format!("{}s ", left_ms.div_ceil(1000))),
    };

    let key = cx.window.key_name(Action::Interrupt);
    vec![
        span(format!("{frame} {doing} "), cx.window.theme.accent),
        span(format!("{time}· {key} interrupts"), cx.window.theme.faint),
    ]
}
