//! The process that owns one session: its tree, its streams, its screen, its log and its sandbox.
//!
//! It has one thread and one `poll`, and it outlives the host that started it.

mod ending;
mod events;
pub mod log;
mod pace;
mod peer;
mod probe;
mod reaper;
mod reporting;
mod requests;
mod resizing;
mod streams;
#[cfg(target_os = "linux")]
mod syscalls;
mod terminal;
mod tree;

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::os::channel::Channel;
use crate::os::process;
use crate::os::procfs::Proc;
use crate::os::signal::Signals;
use crate::os::socket::{self, Stream};
use crate::protocol::keeper::{FromKeeper, Launch, files};
use crate::protocol::session::{Exit, Io, Spec, State, Status};
use crate::sandbox::Jail;
use pace::{Probing, Stopwatch};
use peer::Peer;
use resizing::PendingResize;
use streams::Streams;
use tree::Tree;

struct Keeper {
    folder: File,
    listener: UnixListener,
    termination: Signals,
    peers: Vec<Peer>,
    /// The last request that was carried out for each stream.
    carried_out: HashMap<String, u64>,
    tree: Tree,
    streams: Streams,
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
    process::set_name(c"perch-keeper");
    let mut host = Channel::new(Stream::from_parent()?);
    let launch: Launch = host.recv().context("no launch arrived")?;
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
        rustix::process::setsid()?;

        // None of these can be opened from inside the sandbox.
        let folder = File::open(&launch.folder)?;
        let proc = Proc::open()?;
        let listener = socket::listen(&launch.folder.join(files::SOCKET))?;
        listener.set_nonblocking(true)?;

        let mut spec = launch.spec;
        let mut jail = enter_sandbox(&mut spec, launch.warden.as_deref(), &launch.record)
            .context("entering the sandbox")?;
        let (streams, stdio) = Streams::open(spec.io, &mut host)?;
        let terminal = streams.terminal.as_ref();
        let terminal_path = terminal.map(|terminal| terminal.path.as_path());
        let tree = Tree::start(&spec, stdio, terminal_path, jail.as_mut(), proc)?;

        Ok(Self {
            log: log::Writer::new(folder.try_clone()?),
            termination: Signals::termination()?,
            peers: vec![Peer::new(host)],
            carried_out: HashMap::new(),
            status: Status::default(),
            final_state: State::Exited,
            stopwatch: Stopwatch::start(),
            timeout: spec.timeout_ms.map(Duration::from_millis),
            probing: streams.input().map(|_| Probing::soon()),
            typing_until: None,
            pending_resize: None,
            draining: None,
            ends_with_caller: spec.io == Io::Caller,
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
            for (source, events) in self.wait()? {
                self.on_ready(source, events);
            }
            self.drop_closed_peers();
            self.run_timers();
        }
        self.finish();
        Ok(())
    }
}

/// Does nothing for a command that runs unconfined.
fn enter_sandbox(spec: &mut Spec, warden: Option<&Path>, record: &Path) -> Result<Option<Jail>> {
    let Some(profile) = spec.sandbox.take() else {
        return Ok(None);
    };
    let warden = warden.context("the sandbox has no warden")?;
    let jail = Jail::enter(warden, record, profile, spec)?;
    jail.adjust_env(&mut spec.env);
    Ok(Some(jail))
}
