//! The process that owns one session: its tree, its streams, its screen, its log and its sandbox.
//!
//! It has one thread and one `poll`, and it outlives the host that started it.

mod ending;
pub mod log;
mod pace;
mod peer;
mod probe;
mod reaper;
mod requests;
mod resizing;
mod streams;
#[cfg(target_os = "linux")]
mod syscalls;
mod tree;

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use crate::os::channel::Channel;
use crate::os::procfs::Proc;
use crate::os::{self, process, socket};
use crate::protocol::keeper::{FromKeeper, Launch, files};
use crate::protocol::session::{Exit, Input, Io, State, Status};
use crate::sandbox::Jail;
use pace::{Probing, Stopwatch};
use peer::{Owed, Peer};
use reaper::Exited;
use streams::Streams;
use tree::Tree;

/// How long what a command left running may go on writing before the exit is reported.
const DRAIN: Duration = Duration::from_millis(50);
/// A reaper with nothing left is about to exit, and its exit completes the report.
const REAPER_PATIENCE: Duration = Duration::from_secs(30);
/// How long a stopped peer can delay the keeper's own exit.
const FAREWELL: Duration = Duration::from_secs(1);

struct Keeper {
    folder: File,
    listener: UnixListener,
    termination: UnixStream,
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
    untold: Option<resizing::Untold>,
    /// The command's exit, and when to report it if the rest of the tree lives on.
    draining: Option<(Exit, Instant)>,
    ends_with_caller: bool,
}

#[derive(Clone, Copy)]
enum Source {
    Output,
    Input,
    Witness,
    Warden,
    Reaper,
    Listener,
    Termination,
    Peer(usize),
}

pub fn main() -> Result<()> {
    process::set_name(c"perch-keeper");
    let mut host = Channel::new(process::take_parent_socket()?);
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
    fn start(
        Launch {
            mut spec,
            folder: path,
            warden,
        }: Launch,
        mut host: Channel,
    ) -> Result<Self> {
        rustix::process::setsid()?;
        // None of these can be opened from inside the sandbox.
        let (folder, proc) = (File::open(&path)?, Proc::open()?);
        let listener = socket::listen(&path.join(files::SOCKET))?;
        listener.set_nonblocking(true)?;
        let enter = |profile| {
            Jail::enter(
                warden.as_deref().context("the sandbox has no warden")?,
                profile,
            )
        };
        let mut jail = spec
            .sandbox
            .take()
            .map(enter)
            .transpose()
            .context("entering the sandbox")?;
        jail.iter().for_each(|jail| jail.adjust_env(&mut spec.env));
        let (streams, stdio) = Streams::open(spec.io, &mut host)?;
        let terminal = streams
            .terminal
            .as_ref()
            .map(|terminal| terminal.path.as_path());
        let tree = Tree::start(&spec, stdio, terminal, jail.as_mut(), proc)?;
        Ok(Self {
            log: log::Writer::new(folder.try_clone()?),
            termination: process::signal_pipe(&[Signal::TERM, Signal::HUP, Signal::INT])?,
            peers: vec![Peer::new(host)],
            carried_out: HashMap::new(),
            status: Status::default(),
            final_state: State::Exited,
            stopwatch: Stopwatch::start(),
            timeout: spec.timeout_ms.map(Duration::from_millis),
            probing: streams.input().map(|_| Probing::soon()),
            typing_until: None,
            untold: None,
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
                self.attend(source, events);
            }
            self.drop_closed_peers();
            self.keep_time();
        }
        self.finish();
        Ok(())
    }

    fn wait(&self) -> Result<Vec<(Source, PollFlags)>> {
        let warden = self
            .jail
            .as_ref()
            .map(Jail::warden)
            .filter(|warden| warden.is_open());
        let fixed = [
            (Source::Output, self.streams.output(), PollFlags::IN),
            (
                Source::Input,
                self.streams
                    .input()
                    .filter(|_| self.streams.has_queued_input()),
                PollFlags::OUT,
            ),
            (
                Source::Witness,
                self.jail.as_ref().and_then(Jail::listener),
                PollFlags::IN,
            ),
            (
                Source::Warden,
                warden.map(AsFd::as_fd),
                warden.map_or(PollFlags::IN, Channel::interest),
            ),
            (
                Source::Reaper,
                Some(self.tree.reaper.as_fd()),
                PollFlags::IN,
            ),
            (Source::Listener, Some(self.listener.as_fd()), PollFlags::IN),
            (
                Source::Termination,
                Some(self.termination.as_fd()),
                PollFlags::IN,
            ),
        ];
        let peers = self.peers.iter().enumerate().map(|(index, peer)| {
            (
                Source::Peer(index),
                Some(peer.channel.as_fd()),
                peer.channel.interest(),
            )
        });
        let wanted = fixed
            .into_iter()
            .chain(peers)
            .filter_map(|(source, fd, flags)| Some((source, PollFd::from_borrowed_fd(fd?, flags))));
        let (sources, mut fds): (Vec<Source>, Vec<PollFd>) = wanted.unzip();
        let now = Instant::now();
        let clocks = [
            self.deadline(),
            self.tree.next_kill,
            self.typing_until,
            self.untold.map(|untold| untold.next_look),
            self.draining.map(|(_, until)| until),
            self.probing.as_ref().and_then(|probing| probing.due),
            self.jail
                .as_ref()
                .and_then(Jail::patience)
                .map(|patience| now + patience),
        ];
        let next = clocks
            .into_iter()
            .chain(self.peers.iter().map(|peer| peer.due(now)))
            .flatten()
            .min();
        os::poll(
            &mut fds,
            next.map(|next| next.saturating_duration_since(now)),
        )?;
        Ok(sources
            .into_iter()
            .zip(fds.iter().map(PollFd::revents))
            .filter(|(_, events)| !events.is_empty())
            .collect())
    }

    fn attend(&mut self, source: Source, events: PollFlags) {
        match (source, &mut self.jail) {
            (Source::Output, _) => {
                if self.read_output() {
                    self.stir();
                }
            }
            (Source::Input, _) => {
                self.streams.flush();
                self.note_dropped_input();
                self.announce(Owed::Output);
            }
            (Source::Witness, Some(jail)) if !events.contains(PollFlags::IN) => {
                jail.on_listener_closed()
            }
            (Source::Witness, Some(jail)) => {
                if jail.on_call() {
                    self.announce(Owed::News);
                }
            }
            (Source::Warden, Some(jail)) => {
                jail.on_warden();
                if !jail.warden().is_open() {
                    self.end(State::Lost);
                }
                self.announce(Owed::News);
            }
            (Source::Witness | Source::Warden, None) => {}
            (Source::Reaper, _) => {
                self.tree.reaper.fill();
                if let Some(Exited { exit, alone }) = self.tree.reaper.pop() {
                    self.draining = Some((
                        exit,
                        Instant::now() + if alone { REAPER_PATIENCE } else { DRAIN },
                    ));
                }
            }
            (Source::Listener, _) => {
                let accepted = self
                    .listener
                    .accept()
                    .ok()
                    .filter(|(stream, _)| socket::peer_is_user(stream));
                self.peers
                    .extend(accepted.map(|(stream, _)| Peer::new(Channel::new(stream))));
            }
            (Source::Termination, _) => {
                process::drain(self.termination.as_fd());
                self.end(State::Killed);
            }
            (Source::Peer(index), _) => self.serve_peer(index),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.stopwatch.reaches(self.timeout?)
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        self.jail.iter_mut().for_each(Jail::tick);
        let is_held = self.jail.as_ref().is_some_and(Jail::is_holding);
        if !is_held && !std::mem::take(&mut self.status.holds).is_empty() {
            self.announce(Owed::News);
        }
        self.stopwatch
            .set_running(!is_held && self.draining.is_none() && self.status.exit.is_none());
        if is_due(self.deadline()) {
            (self.status.timed_out, self.timeout) = (self.final_state == State::Exited, None);
            self.end(State::Killed);
        }
        if self.ends_with_caller && self.peers.is_empty() {
            self.end(State::Killed);
        }
        self.tree.kill_if_due(now);
        self.tell_size_if_due(now);
        if self.typing_until.take_if(|until| *until <= now).is_some() {
            self.announce(Owed::News);
        }
        // A tree that is being ended reports its exit only when all of it has gone.
        if let Some((exit, _)) = self.draining.filter(|(_, until)| *until <= now) {
            match self.tree.next_kill {
                Some(next) => self.draining = Some((exit, next)),
                None => self.report_exit(exit),
            }
        }
        if is_due(self.probing.as_ref().and_then(|probing| probing.due)) {
            self.probe();
        }
    }

    fn probe(&mut self) {
        let seen = probe::wanted_input(&self.streams, &mut self.tree);
        // What it wrote before it began to wait belongs to the answer, and may be a query.
        if self.read_output() {
            return self.stir();
        }
        let is_watched = self.peers.iter().any(|peer| peer.is_watching);
        let input = self.probing.as_mut().map_or(Input::NotWanted, |probing| {
            probing.conclude(seen, is_watched)
        });
        if std::mem::replace(&mut self.status.input, input) != input {
            self.announce(Owed::News);
        }
    }

    fn read_output(&mut self) -> bool {
        let mut written = Ok(());
        let had_output = self.streams.read(|bytes| written = self.log.append(bytes));
        self.note_log_failure(written);
        if had_output {
            self.announce(Owed::Output);
        }
        had_output
    }

    fn record(&mut self, bytes: &[u8]) {
        let written = self.log.append(bytes);
        self.note_log_failure(written);
    }

    fn note_log_failure(&mut self, written: std::io::Result<()>) {
        if let Err(error) = written {
            self.note_problem(format!("Some output could not be saved: {error}"));
        }
    }

    fn note_problem(&mut self, problem: String) {
        if !self.status.problems.contains(&problem) {
            self.status.problems.push(problem);
            self.announce(Owed::News);
        }
    }

    fn announce(&mut self, owed: Owed) {
        self.peers.iter_mut().for_each(|peer| peer.owe(owed));
    }

    fn update_peers(&mut self) {
        let now = Instant::now();
        let is_due = |peer: &Peer| peer.due(now).is_some_and(|due| due <= now);
        if self
            .peers
            .iter()
            .any(|peer| is_due(peer) && peer.wants_status())
        {
            self.refresh_status();
        }
        let emulator = self
            .streams
            .terminal
            .as_ref()
            .map(|terminal| &terminal.emulator);
        self.peers
            .iter_mut()
            .filter(|peer| is_due(peer))
            .for_each(|peer| peer.update(&self.status, emulator));
    }

    fn refresh_status(&mut self) {
        let status = &mut self.status;
        self.jail.iter_mut().for_each(|jail| jail.report(status));
        status.run_ms = self.stopwatch.elapsed().as_millis() as u64;
        status.logged = self.log.position;
        status.stdin_open = self.streams.takes_input();
        status.queued_input = self.streams.queued_bytes();
        status.dropped_input = self.streams.dropped;
        status.person_is_typing = self.typing_until.is_some();
        if let Some(terminal) = &self.streams.terminal {
            status.unlogged = terminal.emulator.lines();
            status.full_screen = terminal.emulator.full_screen();
            status.painted = terminal.emulator.painted(terminal.reading());
        }
    }
}
