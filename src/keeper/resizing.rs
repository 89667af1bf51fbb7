//! Fitting the screen to its viewers, and choosing the moment to tell the program.
//!
//! A signal fails a call with EINTR if the witness has not taken it up yet. vim does not try again,
//! so a resize just after `:w` would lose the save. The program is told once it is at rest.

use std::time::{Duration, Instant};

use super::Keeper;
use super::peer::Pending;
use crate::os::signal::Signal;
use crate::protocol::session::Size;

const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// Some programs never rest. A count, unlike a deadline, can't run out while the keeper itself is stalled.
const MAX_LOOKS: u32 = 100;

/// A resize that the program has not been told of.
#[derive(Clone, Copy)]
pub struct PendingResize {
    pub next_look: Instant,
    looks: u32,
}

impl Keeper {
    /// The screen is as large as every viewer can show, and goes back to its first size with none.
    pub(super) fn fit_screen(&mut self) {
        let Some(terminal) = &mut self.streams.terminal else {
            return;
        };
        let sizes = self.peers.iter().filter_map(|peer| peer.size);
        let size = sizes.reduce(|a, b| Size {
            rows: a.rows.min(b.rows),
            cols: a.cols.min(b.cols),
        });
        if !terminal.resize(size.unwrap_or(terminal.first_size)) {
            return;
        }
        let history = terminal.emulator.take_history();
        self.record(&history);
        self.announce(Pending::Output);

        let now = Instant::now();
        self.pending_resize = Some(PendingResize {
            next_look: now,
            looks: self.pending_resize.map_or(0, |earlier| earlier.looks),
        });
        self.signal_resize_if_due(now);
    }

    pub(super) fn signal_resize_if_due(&mut self, now: Instant) {
        let Some(resize) = self
            .pending_resize
            .take_if(|resize| resize.next_look <= now)
        else {
            return;
        };
        if resize.looks < MAX_LOOKS && self.could_signal_fail_a_call() {
            self.pending_resize = Some(PendingResize {
                next_look: now + LOOK_AGAIN,
                looks: resize.looks + 1,
            });
            return;
        }

        // A screen that shrank and grew back meanwhile has still lost cells.
        if let Some(terminal) = &self.streams.terminal
            && !terminal.apply_size()
        {
            self.deliver(Signal::WINCH);
        }
        self.probe_again_soon();
    }
}
