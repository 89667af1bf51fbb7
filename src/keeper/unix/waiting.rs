//! The keeper's one `poll`.

use std::os::fd::AsFd;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};

use crate::keeper::Keeper;
use crate::keeper::peer::{Peer, Pending};
use crate::os::unix::poll;
use crate::protocol::session::State;
use crate::sandbox::Jail;

#[derive(Clone, Copy)]
enum Source {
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
    /// Serves nothing if a timer is due first.
    pub(in crate::keeper) fn wait_and_serve(&mut self) -> Result<()> {
        let (sources, mut fds) = self.sources();
        let timeout = self.time_to_next_timer();
        self.jail.iter().for_each(Jail::before_wait);
        poll(&mut fds, timeout)?;

        let all = sources.into_iter().zip(fds.iter().map(PollFd::revents));
        for (source, events) in Vec::from_iter(all.filter(|(_, events)| !events.is_empty())) {
            self.on_ready(source, events);
        }
        Ok(())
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
            add(Source::Output, output.as_fd(), PollFlags::IN);
        }
        if let Some(input) = self.streams.input()
            && self.streams.has_queued_input()
        {
            add(Source::Input, input.as_fd(), PollFlags::OUT);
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
        add(
            Source::Termination,
            self.tree.termination.as_fd(),
            PollFlags::IN,
        );
        for (index, Peer { channel, .. }) in self.peers.iter().enumerate() {
            add(Source::Peer(index), channel.as_fd(), channel.interest());
        }
        (sources, fds)
    }

    fn on_ready(&mut self, source: Source, events: PollFlags) {
        match source {
            Source::Output => self.on_output(),
            Source::Input => self.on_room_for_input(),
            Source::Witness => self.on_witness(events),
            Source::Alarm => self.jail.iter_mut().for_each(Jail::on_alarm),
            Source::Warden => self.on_warden(),
            Source::Reaper => self.on_reaper(),
            Source::Listener => self.on_connection(),
            Source::Termination => {
                self.tree.termination.take();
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
}
