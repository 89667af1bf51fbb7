//! All that is on the screen is a layer. Layers are drawn bottom-up, and offered keys top-down.

mod activity;
mod board;
mod card;
mod composer;
mod keys;
mod pager;
mod pages;
mod pane;
mod review;
mod stack;
mod status;
mod strip;
mod suggestions;
mod transcript;

use std::any::Any;
use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use card::Cards;
pub use pager::Pager;
pub use review::Review;
pub use stack::{Slot, Stack};
pub use suggestions::Suggestions;

use super::input::Mouse;
use super::keymap::Keypress;
use super::view::{Chat, Context};
use super::window::Window;
use crate::protocol::SessionId;
use crate::protocol::session::Size;

pub trait Layer: Any {
    fn slot(&self) -> Slot;

    /// Cuts its own area out of what is still `free`.
    fn place(&mut self, _free: &mut Rect, _cx: &mut Context) -> Rect {
        Rect::ZERO
    }

    /// Gives the place of the cursor, if it has one.
    fn draw(&mut self, _buffer: &mut Buffer, _area: Rect, _cx: &mut Context) -> Option<Position> {
        None
    }

    fn on_key(&mut self, _key: &Keypress, _cx: &mut Context) -> Outcome {
        Outcome::Passed
    }

    fn on_event(&mut self, _event: Event, _cx: &mut Context) -> Outcome {
        Outcome::Passed
    }

    /// When it changes by itself, and is to be drawn again.
    fn deadline(&self, _chat: &Chat, _window: &Window) -> Option<Instant> {
        None
    }

    /// The session whose output it shows. The topmost layer that names one gets it.
    fn follows(&self, _chat: &Chat, _window: &Window) -> Option<Followed> {
        None
    }
}

/// What a layer did with a key or an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It goes on to the layer below.
    Passed,
    Taken,
    /// It is taken, and the layer leaves the stack.
    Closed,
    ClosedAndPassed,
}

/// All that a layer hears of, other than keys.
#[derive(Clone, Copy)]
pub enum Event {
    Mouse(Mouse, Position),
    /// The conversation, the draft or the time may have changed.
    Changed,
    /// The person's keys went elsewhere: to a layer above, or to another program.
    MissedKeys,
    /// No key was waiting to be read at this time. The clock alone can't show a pause, since this
    /// process may have been the one that paused.
    Silence(Instant),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Followed {
    pub session: SessionId,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// All of its output, for the pager.
    Log,
    /// Its screen, beside a menu.
    Preview,
    Pane,
    /// Its screen at the pane's size, while the person types in it.
    Typing(Size),
}

/// Cuts `rows` off the bottom of `area`, or as many as it has.
pub fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = area.height.min(rows.try_into().unwrap_or(u16::MAX));
    area.height -= height;
    Rect {
        y: area.bottom(),
        height,
        ..*area
    }
}
