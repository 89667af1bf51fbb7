//! xorshift, so that a seed means the same choices everywhere.

use std::cell::Cell;
use std::time::Duration;

pub struct Random(Cell<u64>);

impl Random {
    pub fn new(seed: usize) -> Self {
        let spread = (seed as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(Cell::new(spread | 1))
    }

    pub fn below(&self, limit: usize) -> usize {
        let mut state = self.0.get();
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        self.0.set(state);
        ((state >> 16) % limit as u64) as usize
    }

    pub fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&self, among: &[T]) -> T {
        among[self.below(among.len())]
    }

    pub fn size(&self, least: u16, spread: usize) -> u16 {
        least + self.below(spread) as u16
    }

    /// Moves a fault to another moment of the work that is under way. No check rests on its length.
    pub fn pause(&self) {
        let longest_micros = self.pick(&[1_000, 10_000, 100_000]);
        std::thread::sleep(Duration::from_micros(self.below(longest_micros) as u64));
    }
}
