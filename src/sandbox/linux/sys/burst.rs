//! Waiting for the next call in the request that receives it, and not in `poll`.
//!
//! Before Linux 7.4, a signal fails a call that the witness has yet to receive. This makes that
//! moment as short as it can be. The request has no time limit, so a timer's signal ends it.

use std::time::{Duration, Instant};

use super::{Listener, Trap};

/// The keeper's other work waits for so long.
const LENGTH: Duration = Duration::from_millis(1);

pub struct Burst {
    started: Instant,
}

impl Burst {
    /// Call once, when no more processes are to be forked.
    pub fn prepare() {
        extern "C" fn wake(_: i32) {}
        mask_alarm(libc::SIG_BLOCK);
        // SAFETY: all zeros is a valid `sigaction`, and the handler does nothing. With no
        // SA_RESTART, it interrupts.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = wake as extern "C" fn(i32) as usize;
            libc::sigaction(libc::SIGALRM, &action, std::ptr::null_mut());
        }
    }

    pub fn start() -> Self {
        // It repeats, since one signal could come just before the wait.
        set_timer(LENGTH);
        Self {
            started: Instant::now(),
        }
    }

    pub fn next(&self, listener: &Listener) -> Option<Trap> {
        if self.started.elapsed() >= LENGTH {
            return None;
        }
        // No other call of the keeper's is to be interrupted.
        mask_alarm(libc::SIG_UNBLOCK);
        let trap = listener.next();
        mask_alarm(libc::SIG_BLOCK);
        trap
    }
}

impl Drop for Burst {
    fn drop(&mut self) {
        set_timer(Duration::ZERO);
    }
}

fn mask_alarm(how: i32) {
    // SAFETY: all zeros is an empty set, which outlives both calls.
    unsafe {
        let mut alarm: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut alarm, libc::SIGALRM);
        libc::sigprocmask(how, &alarm, std::ptr::null_mut());
    }
}

fn set_timer(period: Duration) {
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: period.subsec_micros().into(),
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: the kernel reads one `itimerval`.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0usize) };
}
