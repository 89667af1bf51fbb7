//! Sees each call that would change a file or open a connection, before the kernel runs it.
//!
//! A command can change a call's arguments after they are read. So the witness either fails the
//! call, lets the kernel judge it, or carries it out itself on its own copy of the arguments.

mod call;
mod changes;
mod devices;
mod effects;
mod files;
mod git;
mod internet;
mod listeners;
mod memory;
mod perform;
mod place;
mod reading;
mod reads;
mod recent;
mod sending;
mod signals;
mod sockets;

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::io::Errno;
use rustix::process::Pid;

use super::ruleset;
use super::stand_ins::StandIns;
use super::sys::{self, Listener, Response, Trap};
use crate::os::unix::procfs::Proc;
use crate::policy::reads::Reads;
use crate::protocol::receipt::Denial;
use crate::protocol::sandbox::{Access, Confinement, Profile};
use crate::protocol::session::Changes;
use crate::sandbox::unix::jail::{JailState, Waiter};
use crate::sandbox::warden::link::Welcome;
use call::Call;
use internet::Carry;
use listeners::Listeners;
use reads::Readable;
use recent::RecentFolders;

/// A call that the other side is not ready for is tried again after a part of the time that it has
/// waited, within these bounds.
const SOONEST_RETRY: Duration = Duration::from_millis(1);
const LATEST_RETRY: Duration = Duration::from_millis(50);

pub struct Witness {
    listener: Option<Listener>,
    confinement: Confinement,
    proc: Proc,
    recent: RecentFolders,
    /// The root as the person sees it. Nothing but regular files opened below it is ever handed over.
    outside: OwnedFd,
    listeners: Listeners,
    /// The folders that the kernel itself lets the command write in.
    opened: HashSet<PathBuf>,
    kernel_guards_truncation: bool,
    /// `None` when the kernel lets the command read all that its profile does, or reads are not seen.
    readable: Option<Readable>,
    stand_ins: StandIns,
    looked_at_keys: HashSet<(Pid, PathBuf)>,
    /// Some process may have its descriptors changed by another.
    shares_descriptors: bool,
    changes: Changes,
    /// The threads whose recorded calls may not have run yet.
    callers: HashSet<Pid>,
    proxy_port: u16,
    last_proxy_user: Option<String>,
    carries: Vec<Carry>,
    waiting: Vec<Paused>,
    /// How many there were at the start of the last tick.
    most_waiting: usize,
    next_retry: Instant,
    /// Kept until [`send_last_response`](Self::send_last_response).
    last_response: Cell<Option<(Trap, Response)>>,
    /// `listen` calls that return once their port is published.
    publishing: Vec<(Trap, u16)>,
}

pub struct Paused {
    trap: Trap,
    call: Call,
    /// What the call fails with if it is refused.
    errno: Errno,
    since: Instant,
    has_seen_signal: bool,
}

impl Paused {
    fn new(trap: Trap, call: Call) -> Self {
        Self {
            trap,
            call,
            errno: Errno::ACCESS,
            since: Instant::now(),
            has_seen_signal: false,
        }
    }
}

enum Judgement {
    Respond(Response),
    Deny(Denial, Errno),
    TryAgainSoon,
    AwaitPublishing(u16),
}

impl Judgement {
    const CONTINUE: Self = Self::Respond(Response::Continue);
    const SUCCEED: Self = Self::Respond(Response::Return(Ok(())));

    fn fail(errno: Errno) -> Self {
        Self::Respond(Response::Return(Err(errno)))
    }
}

impl Witness {
    /// Call before entering the sandbox, from which these things can't be opened.
    pub fn prepare(
        warden_folder: &Path,
        welcome: &Welcome,
        profile: &Profile,
        reads: Reads,
    ) -> Result<Self> {
        let confinement = welcome.abilities.confinement;
        let is_landlock = confinement == Confinement::Landlock;
        let proc = Proc::open()?;
        let listeners = Listeners::new(warden_folder)?;
        if is_landlock {
            listeners.claim_keeper(&proc);
        }
        let roots = profile.paths(Access::Writable).filter(|root| root.exists());
        Ok(Self {
            listener: None,
            confinement,
            proc,
            recent: RecentFolders::default(),
            outside: File::open("/")?.into(),
            listeners,
            opened: roots.map(Path::to_owned).collect(),
            kernel_guards_truncation: !is_landlock || ruleset::guards_truncation(),
            readable: (is_landlock && reads == Reads::Watched).then(|| Readable::under(profile)),
            stand_ins: StandIns::default(),
            looked_at_keys: HashSet::new(),
            shares_descriptors: false,
            changes: Changes {
                witnessed: true,
                ..Changes::default()
            },
            callers: HashSet::new(),
            proxy_port: 0,
            last_proxy_user: None,
            carries: Vec::new(),
            waiting: Vec::new(),
            most_waiting: 0,
            next_retry: Instant::now(),
            last_response: Cell::new(None),
            publishing: Vec::new(),
        })
    }

    pub(super) fn keep(&mut self, stand_ins: StandIns) {
        self.stand_ins = stand_ins;
    }

    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.stand_ins.alarm()
    }

    pub fn on_alarm(&mut self) {
        self.stand_ins.note_openings();
        self.next_retry = Instant::now();
    }

    pub(in crate::sandbox) fn on_grant(&mut self, jail: &JailState) {
        self.recent.forget();
        self.stand_ins.uncover_granted(jail.profile);
    }

    pub fn entered(&mut self, proxy_port: u16) {
        self.proxy_port = proxy_port;
    }

    /// Call once the command has been forked, since it must inherit neither of these.
    pub fn listen(&mut self, listener: OwnedFd) -> Result<()> {
        // Makes `self/fd/N` a usable path, where the sandbox's own /proc does not show this process.
        rustix::process::fchdir(&self.proc)?;
        rustix::process::umask(rustix::fs::Mode::empty());
        // Each call that waits takes one or two.
        crate::os::process::raise_file_limit();
        sys::prefer_short_turns();
        self.listener = Some(Listener::new(listener));
        Ok(())
    }

    pub fn stop(&mut self) {
        self.listener = None;
    }

    pub fn listener(&self) -> Option<BorrowedFd<'_>> {
        self.listener.as_ref().map(AsFd::as_fd)
    }

    pub fn changes(&self) -> Changes {
        self.changes.clone()
    }

    pub fn last_proxy_user(&self) -> Option<String> {
        self.last_proxy_user.clone()
    }

    pub fn time_to_tick(&self) -> Option<Duration> {
        let has_work = !self.waiting.is_empty() || self.stand_ins.need_attention();
        has_work.then(|| self.next_retry.saturating_duration_since(Instant::now()))
    }

    pub fn is_waiting(&self, paused: &Paused) -> bool {
        if let Call::OpenStandIn { thread, .. } = &paused.call {
            return thread.is_alive();
        }
        self.listener
            .as_ref()
            .is_some_and(|listener| listener.is_waiting(&paused.trap))
    }

    /// Tells whether there is anything new to report.
    pub(in crate::sandbox) fn judge_next(&mut self, jail: &mut JailState) -> bool {
        let Some(trap) = self.listener.as_ref().and_then(Listener::next) else {
            return false;
        };
        match self.read(&trap) {
            Ok(Some(call)) => return self.resume(Paused::new(trap, call), jail),
            Ok(None) => self.respond(&trap, Response::Continue),
            Err(errno) => self.respond(&trap, Response::Return(Err(errno))),
        }
        false
    }

    /// `Ok(None)` is a call that the kernel can be left to judge.
    fn read(&self, trap: &Trap) -> Result<Option<Call>, Errno> {
        reading::read(trap, &self.proc, &self.recent)
    }

    /// Judges a call, perhaps for a second time with a wider profile.
    pub(in crate::sandbox) fn resume(&mut self, paused: Paused, jail: &mut JailState) -> bool {
        let git_controls = self.changes.git_controls.len();
        let judgement = match &paused.call {
            Call::File(call) => {
                if call.takes_folder_away() {
                    self.recent.forget();
                }
                self.judge_file(&paused, call, jail)
            }
            Call::Probe(place) => self.judge_probe(&paused, place, jail),
            // It goes on when it is dropped, and finds the real file.
            Call::OpenStandIn { .. } => return false,
            // What was read may be another process's.
            _ if !self.is_waiting(&paused) => return false,
            Call::Bind { socket } => {
                self.listeners.claim(socket.as_fd());
                Judgement::CONTINUE
            }
            Call::Connect { socket, address } => {
                self.judge_connect(&paused, socket.as_fd(), address, jail)
            }
            Call::Listen { socket, backlog } => self.judge_listen(socket.as_fd(), *backlog, jail),
            Call::Send(sending) => self.judge_send(&paused, sending, jail),
            Call::Kill { target, signal } => self.judge_kill(&paused, *target, *signal),
            Call::Clone => {
                self.shares_descriptors = true;
                Judgement::CONTINUE
            }
            Call::Socket {
                family,
                kind,
                protocol,
            } => self.make_socket(*family, *kind, *protocol),
            Call::SetOption {
                socket,
                level,
                name,
                value,
            } => sockets::set_option(socket.as_fd(), *level, *name, *value),
        };
        match judgement {
            Judgement::Respond(response) => self.respond(&paused.trap, response),
            Judgement::TryAgainSoon => self.keep_waiting(paused),
            Judgement::AwaitPublishing(port) => self.publishing.push((paused.trap, port)),
            Judgement::Deny(denial, errno) => {
                self.deny(Paused { errno, ..paused }, denial, jail);
                return true;
            }
        }
        self.changes.git_controls.len() != git_controls
    }

    fn deny(&mut self, paused: Paused, denial: Denial, jail: &mut JailState) {
        let denial = self.by_caller(&paused, denial);
        if let Some(Waiter::Call(paused)) =
            jail.denials.deny(denial, Waiter::Call(Box::new(paused)))
        {
            self.fail(*paused);
        }
    }

    pub fn fail(&mut self, paused: Paused) {
        let Call::OpenStandIn { credential, .. } = &paused.call else {
            return self.respond(&paused.trap, Response::Return(Err(paused.errno)));
        };
        let opened = self
            .stand_ins
            .files
            .iter_mut()
            .find(|file| file.path == *credential);
        opened.into_iter().for_each(|stand_in| stand_in.close());
    }

    fn keep_waiting(&mut self, mut paused: Paused) {
        let (progress, since) = match &paused.call {
            Call::Send(sending) => (sending.progress(), sending.last_progress.get()),
            _ => (None, paused.since),
        };
        if let Some(errno) = self.interruption(&mut paused) {
            return self.respond(
                &paused.trap,
                progress.unwrap_or(Response::Return(Err(errno))),
            );
        }
        let wait = (since.elapsed() / 8).clamp(SOONEST_RETRY, LATEST_RETRY);
        self.next_retry = self.next_retry.min(Instant::now() + wait);
        self.waiting.push(paused);
    }

    /// Tells whether there is anything new to report.
    pub(in crate::sandbox) fn tick(&mut self, jail: &mut JailState) -> bool {
        if self.time_to_tick() != Some(Duration::ZERO) {
            return false;
        }
        let started = Instant::now();
        let mut has_news = self.tend_stand_ins(jail);
        let rest = if self.stand_ins.need_attention() {
            SOONEST_RETRY + started.elapsed() * 4
        } else {
            LATEST_RETRY
        };
        self.next_retry = Instant::now() + rest;
        self.most_waiting = self.waiting.len();
        for paused in std::mem::take(&mut self.waiting) {
            has_news |= self.resume(paused, jail);
        }
        has_news
    }

    pub fn on_published(&mut self, number: u16) {
        let ready: Vec<_> = self
            .publishing
            .extract_if(.., |(_, port)| *port == number)
            .collect();
        for (trap, _) in ready {
            self.respond(&trap, Response::Return(Ok(())));
        }
    }

    fn respond(&self, trap: &Trap, mut response: Response) {
        // Whatever was read, the kernel would cut short the file that the path names by now.
        if matches!(response, Response::Continue)
            && !self.kernel_guards_truncation
            && reading::is_truncation(trap)
        {
            let exists = matches!(self.read(trap), Ok(Some(Call::File(call))) if call.place.existing.is_some());
            response = Response::Return(Err(if exists { Errno::ACCESS } else { Errno::NOENT }));
        }
        self.send_last_response();
        self.last_response.set(Some((*trap, response)));
    }

    /// Call just before waiting. The caller then runs at once and may make its next call, and
    /// before Linux 7.4 a signal fails a call that has yet to be received. So nothing else may be
    /// left to do by then.
    pub fn send_last_response(&self) {
        if let Some(((trap, response), listener)) =
            self.last_response.take().zip(self.listener.as_ref())
        {
            listener.respond(&trap, response);
        }
    }

    fn by_caller(&self, paused: &Paused, denial: Denial) -> Denial {
        Denial {
            program: self.program(paused.trap.thread),
            ..denial
        }
    }

    /// A thread has a name of its own, so this goes by its process.
    fn program(&self, thread: Pid) -> Option<String> {
        Some(self.proc.process(self.proc.leader_of(thread)?)?.name)
    }
}
