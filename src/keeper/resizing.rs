//! Fitting the screen to its viewers, and choosing the moment to tell the program.
//!
//! A signal fails a call with EINTR if the witness has not taken it up yet. vim does not try again,
//! so a resize just after `:w` would lose the save. The program is told once it is at rest.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::peer::Pending;
use super::{Keeper, probe};
use crate::protocol::session::Size;
use crate::sandbox::Jail;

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
        if resize.looks < MAX_LOOKS
            && let Some(witness) = self.jail.as_ref().and_then(Jail::listener)
            && !probe::is_at_rest(&self.streams, &mut self.tree, witness)
        {
            self.pending_resize = Some(PendingResize {
                next_look: now + LOOK_AGAIN,
                looks: resize.looks + 1,
            });
            return;
        }

        if let Some(terminal) = &self.streams.terminal {
            let was_signalled = terminal.apply_size();
            // A screen that shrank and grew back meanwhile has still lost cells.
            if !was_signalled {
                let group = terminal.foreground_group();
                self.tree.signal(&[Signal::WINCH], group);
            }
        }
        self.probe_again_soon();
    }
}
