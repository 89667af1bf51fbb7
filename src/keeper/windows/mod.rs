//! A keeper on Windows: a job holds the tree, and a pseudo console stands for a PTY.

mod ends;
mod tree;

use anyhow::{Context, Result};

pub use ends::{InputEnd, OutputEnd, Pty};
pub use tree::Tree;

use super::handover::Handover;
use super::streams::Streams;
use super::{Keeper, enter_sandbox};
use crate::os::channel::Channel;
use crate::os::poll;
use crate::os::signal::Signal;
use crate::os::windows::console;
use crate::protocol::keeper::Launch;
use crate::protocol::session::{Input, State};
use crate::sandbox::Jail;

const INTERRUPT_KEY: &[u8] = b"\x03";

/// Returns once the program is running.
pub fn start(
    mut launch: Launch,
    handover: &Handover,
    caller: &mut Channel,
) -> Result<(Streams, Tree, Option<Jail>)> {
    let jail = enter_sandbox(&mut launch)?;
    let (streams, stdio) = ends::open(launch.spec.io, caller).context("opening its streams")?;
    let restraint = jail.as_ref().map(Jail::restraint);
    let tree = Tree::start(&launch.spec, &streams, stdio, handover, restraint)?;
    Ok((streams, tree, jail))
}

/// With no view of system calls, an idle program that shows a prompt or a screen is taken to wait.
pub fn wanted_input(streams: &Streams, tree: &mut Tree) -> Input {
    let is_idle = tree.is_idle() && ends::are_quiet(streams);
    match &streams.terminal {
        _ if !is_idle => Input::NotWanted,
        Some(terminal) if terminal.shows_password_prompt() => Input::Password,
        Some(terminal) if terminal.shows_prompt() => Input::Polled,
        _ => Input::NotWanted,
    }
}

impl Keeper {
    /// Serves nothing if a timer is due first.
    pub(super) fn wait_and_serve(&mut self) -> Result<()> {
        let input = self
            .streams
            .input()
            .filter(|_| self.streams.has_queued_input());
        let warden = self
            .jail
            .as_ref()
            .map(Jail::warden)
            .filter(|warden| warden.is_open());
        let sources = [
            self.streams.output().map(OutputEnd::source),
            input.map(InputEnd::source),
            warden.map(Channel::source),
            Some(self.tree.reaper.source()),
            Some(self.listener.source()),
        ];
        let peers = self.peers.iter().map(|peer| peer.channel.source());
        let (ready, has_requests) = poll::wait_among(sources, peers, self.time_to_next_timer())?;

        let handlers = [
            Self::on_output,
            Self::on_room_for_input,
            Self::on_warden,
            Self::on_reaper,
            Self::on_connection,
        ];
        for (handler, _) in handlers.iter().zip(ready).filter(|(_, is_ready)| *is_ready) {
            handler(self);
        }
        if has_requests {
            (0..self.peers.len()).for_each(|index| self.serve_peer(index));
        }
        Ok(())
    }

    pub(super) fn deliver(&mut self, signal: Signal) {
        match signal {
            Signal::INT if self.streams.terminal.is_some() => self.streams.write(INTERRUPT_KEY),
            Signal::INT => console::interrupt_all(),
            Signal::HUP | Signal::QUIT | Signal::TERM | Signal::KILL => self.end(State::Killed),
            Signal::TSTP => self.note_problem("Windows can't suspend a program.".to_owned()),
            _ => {}
        }
    }

    pub(super) fn could_signal_fail_a_call(&mut self) -> bool {
        false
    }
}
