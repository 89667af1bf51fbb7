//! Sees each call that would change a file or open a connection, before the kernel runs it.
//!
//! A command can change a call's arguments after they are read. So the witness either fails the
//! call, lets the kernel judge it, or carries it out itself on its own copy of the arguments.

pub mod call;
mod effects;
mod files;
mod listeners;
mod perform;
mod place;
mod sockets;

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rustix::io::Errno;
use rustix::process::Pid;

use super::sys::{Listener, Response, Trap};
use crate::os::procfs::Proc;
use crate::protocol::receipt::Denial;
use crate::protocol::sandbox::{Access, Confinement, Profile};
use crate::protocol::session::Changes;
use crate::sandbox::jail::{JailState, Waiter};
use crate::sandbox::warden::link::Welcome;
use call::Call;
use listeners::Listeners;

/// How often a connection that the other side is not ready for is tried again.
const CONNECT_RETRY: Duration = Duration::from_millis(5);

pub struct Witness {
    listener: Option<Listener>,
    confinement: Confinement,
    proc: Proc,
    /// The root as the person sees it. Nothing but regular files opened below it is ever handed over.
    outside: OwnedFd,
    listeners: Listeners,
    /// The folders that the kernel itself lets the command write in.
    opened: HashSet<PathBuf>,
    changes: Changes,
    proxy_port: u16,
    last_proxy_user: Option<String>,
    connecting: Vec<Paused>,
    /// `listen` calls that return once their port is published.
    publishing: Vec<(Trap, u16)>,
}

pub struct Paused {
    trap: Trap,
    call: Call,
    /// What the call fails with if it is refused.
    errno: Errno,
}

enum Judgement {
    Respond(Response),
    Deny(Denial, Errno),
    TryAgainSoon,
    AwaitPublishing(u16),
}

impl Judgement {
    const CONTINUE: Self = Self::Respond(Response::Continue);

    fn fail(errno: Errno) -> Self {
        Self::Respond(Response::Return(Err(errno)))
    }
}

impl Witness {
    /// Call before entering the sandbox, from which these things can't be opened.
    pub fn prepare(warden_folder: &Path, welcome: &Welcome, profile: &Profile) -> Result<Self> {
        Ok(Self {
            listener: None,
            confinement: welcome.abilities.confinement,
            proc: Proc::open()?,
            outside: File::open("/")?.into(),
            listeners: Listeners::new(warden_folder)?,
            opened: profile
                .paths(Access::Writable)
                .map(Path::to_owned)
                .collect(),
            changes: Changes {
                witnessed: true,
                ..Changes::default()
            },
            proxy_port: 0,
            last_proxy_user: None,
            connecting: Vec::new(),
            publishing: Vec::new(),
        })
    }

    pub fn entered(&mut self, proxy_port: u16) {
        self.proxy_port = proxy_port;
    }

    /// Call once the command has been forked, since it must inherit neither of these.
    pub fn listen(&mut self, listener: OwnedFd) -> Result<()> {
        // Makes `self/fd/N` a usable path, where the sandbox's own /proc does not show this process.
        rustix::process::fchdir(&self.proc)?;
        rustix::process::umask(rustix::fs::Mode::empty());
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
        (!self.connecting.is_empty()).then_some(CONNECT_RETRY)
    }

    pub fn is_waiting(&self, paused: &Paused) -> bool {
        self.listener
            .as_ref()
            .is_some_and(|listener| listener.is_waiting(&paused.trap))
    }

    /// Tells whether there is anything new to report.
    pub(in crate::sandbox) fn judge_next(&mut self, jail: &mut JailState) -> bool {
        let Some(trap) = self.listener.as_ref().and_then(Listener::next) else {
            return false;
        };
        match call::read(&trap, &self.proc) {
            Ok(Some(call)) => {
                let errno = Errno::ACCESS;
                return self.resume(Paused { trap, call, errno }, jail);
            }
            Ok(None) => self.respond(&trap, Response::Continue),
            Err(errno) => self.respond(&trap, Response::Return(Err(errno))),
        }
        false
    }

    /// Judges a call, perhaps for a second time with a wider profile.
    pub(in crate::sandbox) fn resume(&mut self, paused: Paused, jail: &mut JailState) -> bool {
        let git_controls = self.changes.git_controls.len();
        let judgement = match &paused.call {
            Call::File(call) => self.judge_file(&paused, call, jail),
            Call::Connect { socket, address } if self.is_waiting(&paused) => {
                self.judge_connect(&paused.trap, socket.as_fd(), address, jail)
            }
            Call::Listen { socket, backlog } if self.is_waiting(&paused) => {
                self.judge_listen(socket.as_fd(), *backlog, jail)
            }
            Call::Connect { .. } | Call::Listen { .. } => return false,
        };
        match judgement {
            Judgement::Respond(response) => self.respond(&paused.trap, response),
            Judgement::TryAgainSoon => self.connecting.push(paused),
            Judgement::AwaitPublishing(port) => self.publishing.push((paused.trap, port)),
            Judgement::Deny(denial, errno) => {
                let denial = Denial {
                    program: self.program(paused.trap.thread),
                    ..denial
                };
                let waiter = Waiter::Call(Paused { errno, ..paused });
                if let Some(Waiter::Call(paused)) = jail.denials.deny(denial, waiter) {
                    self.fail(paused);
                }
                return true;
            }
        }
        self.changes.git_controls.len() != git_controls
    }

    pub fn fail(&mut self, paused: Paused) {
        self.respond(&paused.trap, Response::Return(Err(paused.errno)));
    }

    pub(in crate::sandbox) fn retry_connections(&mut self, jail: &mut JailState) {
        for paused in std::mem::take(&mut self.connecting) {
            self.resume(paused, jail);
        }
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

    fn respond(&self, trap: &Trap, response: Response) {
        if let Some(listener) = &self.listener {
            listener.respond(trap, response);
        }
    }

    /// A thread has a name of its own, so this goes by its process.
    fn program(&self, thread: Pid) -> Option<String> {
        Some(self.proc.process(self.proc.leader_of(thread)?)?.name)
    }
}
