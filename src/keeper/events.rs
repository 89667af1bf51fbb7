//! What a keeper does when something is ready, or a time has come.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::peer::{Peer, Pending};
use super::{Keeper, native};
use crate::os::channel::Channel;
use crate::protocol::session::{Exit, Input, State};
use crate::sandbox::Jail;

/// How long what a command left running may go on writing before the exit is reported.
const DRAIN: Duration = Duration::from_millis(50);
/// A reaper with nothing left is about to exit, and its exit completes the report.
const REAPER_EXIT_LIMIT: Duration = Duration::from_secs(30);

/// From the reaper.
#[derive(Serialize, Deserialize)]
pub struct Exited {
    pub exit: Exit,
    /// Nothing else of the tree is left.
    pub alone: bool,
}

impl Keeper {
    pub(super) fn time_to_next_timer(&self) -> Option<Duration> {
        let now = Instant::now();
        let own = [
            self.deadline(),
            self.tree.next_kill,
            self.typing_until,
            self.pending_resize.map(|resize| resize.next_look),
            self.draining.map(|(_, until)| until),
            self.next_probe(),
            self.jail.as_ref().and_then(|jail| jail.next_tick(now)),
        ];
        let updates = self.peers.iter().map(|peer| peer.due(now));
        let next = own.into_iter().chain(updates).flatten().min()?;
        Some(next.saturating_duration_since(now))
    }

    pub(super) fn on_output(&mut self) {
        if self.read_output() {
            self.probe_again_soon();
        }
    }

    pub(super) fn on_room_for_input(&mut self) {
        self.streams.flush();
        self.note_dropped_input();
        self.announce(Pending::Output);
    }

    pub(super) fn on_connection(&mut self) {
        if let Ok(stream) = self.listener.accept() {
            self.peers.push(Peer::new(Channel::new(stream)));
        }
    }

    pub(super) fn on_warden(&mut self) {
        let Some(jail) = &mut self.jail else { return };
        jail.on_warden();
        if !jail.warden().is_open() {
            self.end(State::Lost);
        }
        self.announce(Pending::News);
    }

    pub(super) fn on_reaper(&mut self) {
        self.tree.reaper.fill();
        if let Some(Exited { exit, alone }) = self.tree.reaper.pop() {
            let wait = if alone { REAPER_EXIT_LIMIT } else { DRAIN };
            self.draining = Some((exit, Instant::now() + wait));
        }
    }

    pub(super) fn run_timers(&mut self) {
        let now = Instant::now();
        let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);

        self.tick_holds();
        if self
            .jail
            .as_mut()
            .is_some_and(|jail| jail.is_over_limit(now))
        {
            self.end_at_once();
        }
        if is_due(self.deadline()) {
            self.status.timed_out = self.final_state == State::Exited;
            self.timeout = None;
            self.end(State::Killed);
        }
        if self.ends_with_caller && self.peers.is_empty() {
            self.end(State::Killed);
        }
        self.tree.kill_if_due(now);
        self.signal_resize_if_due(now);

        if is_due(self.typing_until) {
            self.typing_until = None;
            self.announce(Pending::News);
        }
        if let Some((exit, until)) = self.draining
            && until <= now
        {
            // A tree that is being ended reports its exit only when all of it has gone.
            match self.tree.next_kill {
                Some(next) => self.draining = Some((exit, next)),
                None => self.report_exit(exit),
            }
        }
        if is_due(self.next_probe()) {
            self.probe();
        }
    }

    /// The command's clock stands still while it is held.
    fn tick_holds(&mut self) {
        if self.jail.as_mut().is_some_and(Jail::tick) {
            self.announce(Pending::News);
        }
        let is_held = self.jail.as_ref().is_some_and(Jail::is_holding);
        if !is_held && !self.status.holds.is_empty() {
            self.status.holds.clear();
            self.announce(Pending::News);
        }
        let has_exited = self.draining.is_some() || self.status.exit.is_some();
        self.stopwatch.set_running(!is_held && !has_exited);
    }

    fn deadline(&self) -> Option<Instant> {
        self.stopwatch.reaches(self.timeout?)
    }

    fn next_probe(&self) -> Option<Instant> {
        self.probing.as_ref()?.due
    }

    fn probe(&mut self) {
        let seen = native::wanted_input(&self.streams, &mut self.tree);
        // What it wrote before it began to wait belongs to the answer, and may be a query.
        if self.read_output() {
            return self.probe_again_soon();
        }

        let is_watched = self.peers.iter().any(|peer| peer.is_watching);
        let input = match &mut self.probing {
            Some(probing) => probing.conclude(seen, is_watched),
            None => Input::NotWanted,
        };
        if self.status.input != input {
            self.jail.iter_mut().for_each(Jail::look_at_changes);
            self.status.input = input;
            self.announce(Pending::News);
        }
    }
}
