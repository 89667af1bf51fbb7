//! A keeper on Linux and macOS. It has one thread, so it can fork and enter namespaces.

mod ends;
mod probe;
mod pty;
mod reaper;
#[cfg(target_os = "linux")]
mod syscalls;
mod tree;
mod waiting;

use anyhow::Result;

pub use ends::{InputEnd, OutputEnd};
pub use probe::wanted_input;
pub use pty::Pty;
pub use tree::Tree;

use super::handover::Handover;
use super::streams::Streams;
use super::{Keeper, enter_sandbox};
use crate::os::channel::Channel;
use crate::os::signal::Signal;
use crate::os::unix::procfs::Proc;
use crate::protocol::keeper::Launch;
use crate::sandbox::Jail;

/// Returns once the program is running.
pub fn start(
    mut launch: Launch,
    handover: &Handover,
    caller: &mut Channel,
) -> Result<(Streams, Tree, Option<Jail>)> {
    // The sandbox has another `/proc`.
    let proc = Proc::open()?;
    let mut jail = enter_sandbox(&mut launch)?;
    let (streams, stdio) = ends::open(launch.spec.io, caller)?;
    let terminal = streams.terminal.as_ref();
    let terminal = terminal.map(|terminal| terminal.pty.path.as_path());
    let tree = Tree::start(&launch.spec, stdio, handover, terminal, jail.as_mut(), proc)?;
    Ok((streams, tree, jail))
}

impl Streams {
    fn foreground_group(&self) -> Option<i32> {
        self.terminal.as_ref()?.pty.foreground_group()
    }
}

impl Keeper {
    pub(super) fn deliver(&mut self, signal: Signal) {
        let group = self.streams.foreground_group();
        self.tree.signal(&[signal.0], group);
    }

    pub(super) fn could_signal_fail_a_call(&mut self) -> bool {
        let witness = self.jail.as_ref().and_then(Jail::listener);
        witness.is_some_and(|witness| !probe::is_at_rest(&self.streams, &mut self.tree, witness))
    }
}
