//! The kernel's signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::event::PollFlags;
use tokio::signal::unix::SignalKind;

use super::poll::Source;
use super::process;

/// A signal that this system has a name for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signal(pub rustix::process::Signal);

impl Signal {
    pub const HUP: Self = Self(rustix::process::Signal::HUP);
    pub const INT: Self = Self(rustix::process::Signal::INT);
    pub const QUIT: Self = Self(rustix::process::Signal::QUIT);
    pub const KILL: Self = Self(rustix::process::Signal::KILL);
    pub const TERM: Self = Self(rustix::process::Signal::TERM);
    pub const CONT: Self = Self(rustix::process::Signal::CONT);
    pub const TSTP: Self = Self(rustix::process::Signal::TSTP);
    pub const WINCH: Self = Self(rustix::process::Signal::WINCH);

    pub fn from_number(number: i32) -> Option<Self> {
        rustix::process::Signal::from_named_raw(number).map(Self)
    }

    pub fn number(self) -> i32 {
        self.0.as_raw()
    }
}

/// Such as `SIGINT`.
pub fn name(number: i32) -> Option<&'static str> {
    signal_hook::low_level::signal_name(number)
}

/// Signals that are noted instead of taking their usual effect, for the rest of the process's life.
pub struct Signals(UnixStream);

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let signals: Vec<_> = signals.iter().map(|signal| signal.0).collect();
        process::signal_pipe(&signals).map(Self)
    }

    /// Ready until [`take`](Self::take) is called.
    pub fn source(&self) -> Source<'_> {
        Source::new(self.0.as_fd(), PollFlags::IN)
    }

    /// Whether any has arrived since the last call. Never waits.
    pub fn take(&self) -> bool {
        process::drain(self.0.as_fd())
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A plain `kill` of this process, for async code.
pub struct Termination(tokio::signal::unix::Signal);

impl Termination {
    /// Must be called inside a runtime.
    pub fn catch() -> io::Result<Self> {
        tokio::signal::unix::signal(SignalKind::terminate()).map(Self)
    }

    /// Safe to cancel.
    pub async fn requested(&mut self) {
        self.0.recv().await;
    }
}

/// Hands signals to a function on a thread of its own, until this is dropped.
pub struct Forwarding(signal_hook::iterator::Handle);

impl Forwarding {
    pub fn start(
        signals: &[Signal],
        mut forward: impl FnMut(Signal) + Send + 'static,
    ) -> io::Result<Self> {
        let numbers = signals.iter().map(|signal| signal.number());
        let mut arrivals = signal_hook::iterator::Signals::new(numbers)?;
        let handle = arrivals.handle();
        std::thread::spawn(move || {
            for signal in arrivals.forever().filter_map(Signal::from_number) {
                forward(signal);
            }
        });
        Ok(Self(handle))
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Stops this process, as Ctrl+Z would, and returns when it is resumed.
pub fn suspend_self() {
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP);
}
