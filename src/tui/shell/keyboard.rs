//! What has come from the terminal, and is yet to be offered to a view.

use std::collections::VecDeque;
use std::time::Instant;

use crate::tui::input::{Decoder, Input};

#[derive(Default)]
pub struct Keyboard {
    pub decoder: Decoder,
    /// Each with its bytes. They stay here only while the view waits for its host.
    pub inputs: VecDeque<(Input, Vec<u8>)>,
}

impl Keyboard {
    pub fn decode(&mut self, bytes: &[u8], now: Instant) {
        self.inputs.extend(self.decoder.push(bytes, now));
    }
}
