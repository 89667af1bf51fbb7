//! The process that owns one session: its tree, its streams, its screen, its log and its sandbox.
//!
//! It waits in one place, and outlives the host that started it.

mod ending;
mod events;
mod handover;
pub mod log;
mod pace;
mod peer;
mod reporting;
mod requests;
mod resizing;
mod streams;
mod terminal;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::os::channel::Channel;
use crate::os::entry::Folder;
use crate::os::process;
use crate::os::socket::{Listener, Stream};
use crate::protocol::keeper::{FromKeeper, Launch, files};
use crate::protocol::session::{Exit, Io, Spec, State, Status};
use crate::sandbox::Jail;
use handover::Handover;
use native::Tree;
use pace::{Probing, Stopwatch};
use peer::Peer;
use resizing::PendingResize;
use streams::Streams;
#[cfg(unix)]
use unix as native;
#[cfg(windows)]
use windows as native;

struct Keeper {
    folder: Folder,
    listener: Listener,
    peers: Vec<Peer>,
    /// The last request that was carried out for each stream.
    carried_out: HashMap<String, u64>,
    tree: Tree,
    streams: Streams,
    carry: Option<File>,
    log: log::Writer,
    jail: Option<Jail>,
    status: Status,
    /// What the state becomes when the tree has ended.
    final_state: State,
    stopwatch: Stopwatch,
    timeout: Option<Duration>,
    probing: Option<Probing>,
    typing_until: Option<Instant>,
    pending_resize: Option<PendingResize>,
    /// The command's exit, and when to report it if the rest of the tree lives on.
    draining: Option<(Exit, Instant)>,
    ends_with_caller: bool,
}

pub fn main() -> Result<()> {
    // It may have been started ahead of need, and never be given a command.
    process::set_name(c"perch-spare");
    process::leave_terminal()?;
    let mut host = Channel::new(Stream::from_parent()?);
    let Some(launch) = host.recv::<Launch>() else {
        return Ok(());
    };
    process::set_name(c"perch-keeper");
    let mut answer = host.sender()?;
    match Keeper::start(launch, host) {
        Ok(keeper) => keeper.run(),
        Err(error) => Ok(answer.send(&FromKeeper::CouldNotStart {
            reason: format!("{error:#}"),
        })?),
    }
}

/// The status that a keeper left in `folder` when its tree ended.
pub fn final_status(folder: &Path) -> Option<Status> {
    serde_json::from_slice(&std::fs::read(folder.join(files::ENDED)).ok()?).ok()
}

impl Keeper {
    fn start(launch: Launch, mut host: Channel) -> Result<Self> {
        // Neither can be opened from inside the sandbox.
        let folder = Folder::open(&launch.folder)?;
        let listener = Listener::bind(&launch.folder.join(files::SOCKET))?;

        let handover = Handover::new(&launch.spec)?;
        let Spec { io, timeout_ms, .. } = launch.spec;
        let (streams, tree, jail) = native::start(launch, &handover, &mut host)?;

        Ok(Self {
            log: log::Writer::new(folder.clone()),
            carry: handover.carry,
            peers: vec![Peer::new(host)],
            carried_out: HashMap::new(),
            status: Status::default(),
            final_state: State::Exited,
            stopwatch: Stopwatch::start(),
            timeout: timeout_ms.map(Duration::from_millis),
            probing: streams.input().map(|_| Probing::soon()),
            typing_until: None,
            pending_resize: None,
            draining: None,
            ends_with_caller: io == Io::Caller,
            folder,
            listener,
            tree,
            streams,
            jail,
        })
    }

    fn run(mut self) -> Result<()> {
        // Requests may have come in along with the launch.
        self.serve_peer(0);
        while self.tree.reaper.is_open() {
            self.update_peers();
            self.wait_and_serve()?;
            self.drop_closed_peers();
            self.run_timers();
        }
        self.finish();
        Ok(())
    }
}

/// Does nothing for a command that runs unconfined.
fn enter_sandbox(launch: &mut Launch) -> Result<Option<Jail>> {
    let spec = &mut launch.spec;
    let Some(profile) = spec.sandbox.take() else {
        return Ok(None);
    };
    let entered = (launch.warden.as_deref())
        .context("the sandbox has no warden")
        .and_then(|warden| Jail::enter(warden, &launch.record, profile, spec));
    let jail = entered.context("entering the sandbox")?;
    jail.adjust_env(&mut spec.env);
    Ok(Some(jail))
}
