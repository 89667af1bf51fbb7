//! The console's events, under the names and numbers of Linux's signals.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

use super::check;
use super::poll::{self, Ready, Source};
use crate::os::locked;

const NAMES: [(Signal, &str); 8] = [
    (Signal::HUP, "SIGHUP"),
    (Signal::INT, "SIGINT"),
    (Signal::QUIT, "SIGQUIT"),
    (Signal::KILL, "SIGKILL"),
    (Signal::TERM, "SIGTERM"),
    (Signal::CONT, "SIGCONT"),
    (Signal::TSTP, "SIGTSTP"),
    (Signal::WINCH, "SIGWINCH"),
];
/// When its console closes, a process lives only until its handler returns.
const TIME_TO_TIDY_UP: Duration = Duration::from_secs(4);

static CATCHERS: Mutex<Vec<(Signal, Weak<AtomicBool>)>> = Mutex::new(Vec::new());

/// A signal that this system has a name for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signal(i32);

impl Signal {
    pub const HUP: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const QUIT: Self = Self(3);
    pub const KILL: Self = Self(9);
    pub const TERM: Self = Self(15);
    pub const CONT: Self = Self(18);
    pub const TSTP: Self = Self(20);
    pub const WINCH: Self = Self(28);

    pub fn from_number(number: i32) -> Option<Self> {
        name(number).map(|_| Self(number))
    }

    pub fn number(self) -> i32 {
        self.0
    }
}

/// Such as `SIGINT`.
pub fn name(number: i32) -> Option<&'static str> {
    let found = NAMES.iter().find(|(signal, _)| signal.0 == number);
    found.map(|(_, name)| *name)
}

/// Tells whether anybody catches it.
pub(super) fn raise(signal: Signal) -> bool {
    let mut is_caught = false;
    for (_, flag) in locked(&CATCHERS)
        .iter()
        .filter(|(wanted, _)| *wanted == signal)
    {
        if let Some(flag) = flag.upgrade() {
            flag.store(true, Ordering::SeqCst);
            is_caught = true;
        }
    }
    poll::announce();
    is_caught
}

extern "system" fn on_console_event(event: u32) -> BOOL {
    let signal = match event {
        CTRL_C_EVENT => Signal::INT,
        CTRL_BREAK_EVENT => Signal::QUIT,
        _ => Signal::HUP,
    };
    let is_caught = raise(signal);
    if is_caught && signal == Signal::HUP {
        std::thread::sleep(TIME_TO_TIDY_UP);
    }
    is_caught.into()
}

/// Signals that are noted instead of taking their usual effect, until this is dropped.
pub struct Signals(Arc<AtomicBool>);

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        // SAFETY: the handler is a plain function, which may run on any thread.
        check(unsafe { SetConsoleCtrlHandler(Some(on_console_event), 1) })?;
        let flag = Arc::default();
        locked(&CATCHERS).extend(
            signals
                .iter()
                .map(|signal| (*signal, Arc::downgrade(&flag))),
        );
        Ok(Self(flag))
    }

    /// Ready until [`take`](Self::take) is called.
    pub fn source(&self) -> Source<'_> {
        Source(self)
    }

    /// Whether any has arrived since the last call. Never waits.
    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::SeqCst)
    }
}

impl Ready for Signals {
    fn is_ready(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// Windows ends a process without asking it.
pub struct Termination;

impl Termination {
    pub fn catch() -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn requested(&mut self) {
        std::future::pending().await
    }
}

/// A command on this process's console gets its events by itself, so they are only outlived.
pub struct Forwarding(Signals);

impl Forwarding {
    pub fn start(signals: &[Signal], _: impl FnMut(Signal) + Send + 'static) -> io::Result<Self> {
        Signals::catch(signals).map(Self)
    }
}

/// Windows has no job control.
pub fn suspend_self() {}
