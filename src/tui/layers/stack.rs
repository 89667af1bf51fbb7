//! The layers of one view, in their order.

use std::any::Any;
use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::activity::Activity;
use super::card::Cards;
use super::composer::Composer;
use super::keys::{SessionKeys, WindowKeys};
use super::pane::SessionPane;
use super::status::StatusLine;
use super::strip::SessionStrip;
use super::transcript::TranscriptArea;
use super::{Event, Followed, Layer, Outcome, Suggestions, board};
use crate::tui::keymap::Keypress;
use crate::tui::view::{Chat, Context};
use crate::tui::window::Window;

/// Where in the stack a layer goes, from the bottom up. Within a slot, the newest is on top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Status,
    /// The transcript, and what shares its room.
    Body,
    Composer,
    /// The board's list of conversations.
    List,
    Card,
    /// Over the whole screen.
    Page,
    /// In the composer's place.
    Dialog,
    /// Shows nothing, and sees each key first.
    Keys,
}

impl Slot {
    /// The order in which layers take their room, from the bottom of the screen up.
    const PLACING_ORDER: [Self; 7] = [
        Self::Status,
        Self::Dialog,
        Self::Page,
        Self::Composer,
        Self::List,
        Self::Card,
        Self::Body,
    ];

    fn hides(self, lower: Self) -> bool {
        match self {
            Self::Page => lower != Self::Status,
            Self::Dialog => matches!(lower, Self::Dialog | Self::Composer),
            Self::Status | Self::Body | Self::Composer | Self::List | Self::Card | Self::Keys => {
                false
            }
        }
    }
}

/// From the bottom up.
pub struct Stack(Vec<Box<dyn Layer>>);

impl Stack {
    /// With the layers that are always there.
    pub fn new() -> Self {
        Self(vec![
            Box::new(StatusLine),
            Box::new(TranscriptArea),
            Box::new(SessionPane),
            Box::new(Activity),
            Box::new(SessionStrip),
            Box::new(Composer),
            Box::new(Suggestions::default()),
            Box::new(Cards::default()),
            Box::new(WindowKeys),
            Box::new(SessionKeys),
        ])
    }

    /// The chat is that of the selected conversation, and the draft is a new task.
    pub fn for_board() -> Self {
        Self(vec![
            Box::new(board::Footer),
            Box::new(board::Preview),
            Box::new(board::TaskField),
            Box::new(board::List::default()),
            Box::new(Cards::on_board()),
            Box::new(WindowKeys),
        ])
    }

    pub fn push(&mut self, layer: Box<dyn Layer>) {
        // There is one page at a time.
        if layer.slot() == Slot::Page {
            self.0.retain(|lower| lower.slot() != Slot::Page);
        }
        let index = self.0.partition_point(|lower| lower.slot() <= layer.slot());
        self.0.insert(index, layer);
    }

    pub fn find<L: Layer>(&mut self) -> Option<&mut L> {
        let mut layers = self.0.iter_mut().rev();
        layers.find_map(|layer| (layer.as_mut() as &mut dyn Any).downcast_mut())
    }

    pub fn has_dialog(&self) -> bool {
        self.0.iter().any(|layer| layer.slot() == Slot::Dialog)
    }

    pub fn offer_key(&mut self, key: &Keypress, cx: &mut Context) {
        let missed = self.offer_until_taken(|layer| layer.on_key(key, cx));
        for layer in &mut self.0[..missed] {
            layer.on_event(Event::MissedKeys, cx);
        }
    }

    pub fn offer(&mut self, event: Event, cx: &mut Context) {
        self.offer_until_taken(|layer| layer.on_event(event, cx));
    }

    /// Gives the number of layers that it did not reach.
    fn offer_until_taken(&mut self, mut offer: impl FnMut(&mut dyn Layer) -> Outcome) -> usize {
        for index in (0..self.0.len()).rev() {
            let outcome = offer(self.0[index].as_mut());
            if matches!(outcome, Outcome::Closed | Outcome::ClosedAndPassed) {
                self.0.remove(index);
            }
            if matches!(outcome, Outcome::Closed | Outcome::Taken) {
                return index;
            }
        }
        0
    }

    pub fn deadline(&self, chat: &Chat, window: &Window) -> Option<Instant> {
        self.0
            .iter()
            .filter_map(|layer| layer.deadline(chat, window))
            .min()
    }

    pub fn followed(&self, chat: &Chat, window: &Window) -> Option<Followed> {
        self.0
            .iter()
            .rev()
            .find_map(|layer| layer.follows(chat, window))
    }

    /// Gives the cursor of the topmost layer that has one.
    pub fn draw(&mut self, buffer: &mut Buffer, cx: &mut Context) -> Option<Position> {
        let mut free = buffer.area;
        let mut areas = vec![None; self.0.len()];
        for slot in Slot::PLACING_ORDER {
            for index in (0..self.0.len()).rev() {
                if self.0[index].slot() == slot && !self.is_hidden(index) {
                    areas[index] = Some(self.0[index].place(&mut free, cx));
                }
            }
        }

        let mut cursor = None;
        for (layer, area) in self.0.iter_mut().zip(areas) {
            if let Some(area) = area {
                cursor = layer.draw(buffer, area, cx).or(cursor);
            }
        }
        cursor.filter(|cursor| buffer.area.contains(*cursor))
    }

    fn is_hidden(&self, index: usize) -> bool {
        let slot = self.0[index].slot();
        self.0[index + 1..]
            .iter()
            .any(|above| above.slot().hides(slot))
    }
}
