//! What a keeper waits for, and what it does when a descriptor is ready or a time has come.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};

use super::peer::{Peer, Pending};
use super::reaper::Exited;
use super::{Keeper, probe};
use crate::os::channel::Channel;
use crate::os::{self, socket};
use crate::protocol::session::{Input, State};
use crate::sandbox::Jail;

/// How long what a command left running may go on writing before the exit is reported.
const DRAIN: Duration = Duration::from_millis(50);
/// A reaper with nothing left is about to exit, and its exit completes the report.
const REAPER_EXIT_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Source {
    Output,
    Input,
    Witness,
    Alarm,
    Warden,
    Reaper,
    Listener,
    Termination,
    Peer(usize),
}

impl Keeper {
    /// Gives the sources that are ready, which are none if a timer is due first.
    pub(super) fn wait(&self) -> Result<Vec<(Source, PollFlags)>> {
        let (sources, mut fds) = self.sources();
        let now = Instant::now();
        let next = self.next_timer(now);
        self.jail.iter().for_each(Jail::before_wait);
        os::poll(
            &mut fds,
            next.map(|next| next.saturating_duration_since(now)),
        )?;

        let events = fds.iter().map(PollFd::revents);
        let all = sources.into_iter().zip(events);
        Ok(all.filter(|(_, events)| !events.is_empty()).collect())
    }

    fn sources(&self) -> (Vec<Source>, Vec<PollFd<'_>>) {
        let mut sources = Vec::with_capacity(8 + self.peers.len());
        let mut fds = Vec::with_capacity(sources.capacity());
        let mut add = |source, fd, interest| {
            sources.push(source);
            fds.push(PollFd::from_borrowed_fd(fd, interest));
        };

        // First, since a signal can fail a call until it is taken up.
        if let Some(witness) = self.jail.as_ref().and_then(Jail::listener) {
            add(Source::Witness, witness, PollFlags::IN);
        }
        if let Some(output) = self.streams.output() {
            add(Source::Output, output, PollFlags::IN);
        }
        if let Some(input) = self.streams.input()
            && self.streams.has_queued_input()
        {
            add(Source::Input, input, PollFlags::OUT);
        }
        if let Some(jail) = &self.jail {
            if let Some(alarm) = jail.alarm() {
                add(Source::Alarm, alarm, PollFlags::IN);
            }
            let warden = jail.warden();
            if warden.is_open() {
                add(Source::Warden, warden.as_fd(), warden.interest());
            }
        }
        add(Source::Reaper, self.tree.reaper.as_fd(), PollFlags::IN);
        add(Source::Listener, self.listener.as_fd(), PollFlags::IN);
        add(Source::Termination, self.termination.as_fd(), PollFlags::IN);
        for (index, Peer { channel, .. }) in self.peers.iter().enumerate() {
            add(Source::Peer(index), channel.as_fd(), channel.interest());
        }
        (sources, fds)
    }

    fn next_timer(&self, now: Instant) -> Option<Instant> {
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
        own.into_iter().chain(updates).flatten().min()
    }

    pub(super) fn on_ready(&mut self, source: Source, events: PollFlags) {
        match source {
            Source::Output => {
                if self.read_output() {
                    self.probe_again_soon();
                }
            }
            Source::Input => {
                self.streams.flush();
                self.note_dropped_input();
                self.announce(Pending::Output);
            }
            Source::Witness => self.on_witness(events),
            Source::Alarm => self.jail.iter_mut().for_each(Jail::on_alarm),
            Source::Warden => self.on_warden(),
            Source::Reaper => self.on_reaper(),
            Source::Listener => {
                if let Ok((stream, _)) = self.listener.accept()
                    && socket::peer_is_user(&stream)
                {
                    self.peers.push(Peer::new(Channel::new(stream)));
                }
            }
            Source::Termination => {
                self.termination.take();
                self.end(State::Killed);
            }
            Source::Peer(index) => self.serve_peer(index),
        }
    }

    fn on_witness(&mut self, events: PollFlags) {
        let Some(jail) = &mut self.jail else { return };
        if !events.contains(PollFlags::IN) {
            jail.on_listener_closed();
        } else if jail.on_call() {
            self.announce(Pending::News);
        }
    }

    fn on_warden(&mut self) {
        let Some(jail) = &mut self.jail else { return };
        jail.on_warden();
        if !jail.warden().is_open() {
            self.end(State::Lost);
        }
        self.announce(Pending::News);
    }

    fn on_reaper(&mut self) {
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
        let seen = probe::wanted_input(&self.streams, &mut self.tree);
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
