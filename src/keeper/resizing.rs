//! Fitting the screen to its viewers, and choosing the moment to tell the program.
//!
//! A signal fails a call with EINTR if the witness has not taken it up yet. vim does not try again,
//! so a resize just after `:w` would lose the save. The program is told once it is at rest.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::peer::Owed;
use super::{Keeper, probe};
use crate::protocol::session::Size;
use crate::sandbox::Jail;

const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// Some programs never rest. A count, unlike a deadline, can't run out while the keeper itself is stalled.
const MAX_LOOKS: u32 = 100;

/// A resize that the program has not been told of.
#[derive(Clone, Copy)]
pub struct Untold {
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
        if terminal.resize(size.unwrap_or(terminal.first_size)) {
            let history = terminal.emulator.take_history();
            self.record(&history);
            self.announce(Owed::Output);
            let now = Instant::now();
            self.untold
                .get_or_insert(Untold {
                    next_look: now,
                    looks: 0,
                })
                .next_look = now;
            self.tell_size_if_due(now);
        }
    }

    pub(super) fn tell_size_if_due(&mut self, now: Instant) {
        let Some(untold) = self
            .untold
            .as_mut()
            .filter(|untold| untold.next_look <= now)
        else {
            return;
        };
        let witness = self
            .jail
            .as_ref()
            .and_then(Jail::listener)
            .filter(|_| untold.looks < MAX_LOOKS);
        if witness.is_some_and(|witness| !probe::is_at_rest(&self.streams, &mut self.tree, witness))
        {
            *untold = Untold {
                next_look: now + LOOK_AGAIN,
                looks: untold.looks + 1,
            };
            return;
        }
        self.untold = None;
        // A screen that shrank and grew back meanwhile has still lost cells.
        if let Some(terminal) = self
            .streams
            .terminal
            .as_ref()
            .filter(|terminal| !terminal.tell_size())
        {
            self.tree
                .signal(&[Signal::WINCH], terminal.foreground_group());
        }
        self.stir();
    }
}
