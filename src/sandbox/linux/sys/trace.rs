//! Reaching into another process.

use std::io;

use rustix::process::{Pid, Signal};

use super::checked;

/// A thread that stands still, unseen by its parent, until this is dropped. A call that it was
/// waiting in then starts again.
pub struct Stopped {
    thread: Pid,
    /// One that came as it was stopped, and is its due.
    signal: i32,
}

impl Stopped {
    pub fn new(thread: Pid) -> io::Result<Self> {
        trace(libc::PTRACE_SEIZE as _, thread, 0)?;
        trace(libc::PTRACE_INTERRUPT as _, thread, 0)?;
        let status = wait(thread, 0)?.filter(|status| libc::WIFSTOPPED(*status));
        let status = status.ok_or(io::ErrorKind::NotFound)?;
        let is_event = status >> 16 != 0;
        let signal = if is_event { 0 } else { libc::WSTOPSIG(status) };
        Ok(Self { thread, signal })
    }

    /// Its parent hears of its death only once this has been asked.
    pub fn is_alive(&self) -> bool {
        matches!(wait(self.thread, libc::WNOHANG), Ok(None))
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        // Only a thread that is being killed can't be let go.
        if trace(libc::PTRACE_DETACH as _, self.thread, self.signal).is_err() {
            let _ = wait(self.thread, 0);
        }
    }
}

fn trace(request: i64, thread: Pid, data: i32) -> io::Result<()> {
    // SAFETY: none of the requests above takes a pointer.
    checked(unsafe {
        libc::syscall(
            libc::SYS_ptrace,
            request,
            thread.as_raw_pid(),
            0usize,
            data as usize,
        )
    })
    .map(drop)
}

fn wait(thread: Pid, options: i32) -> io::Result<Option<i32>> {
    let mut status = 0;
    // SAFETY: the kernel writes one number to `status`.
    let changed = checked(unsafe {
        libc::waitpid(thread.as_raw_pid(), &mut status, options | libc::__WALL)
    })?;
    Ok((changed != 0).then_some(status))
}

pub fn write_memory(thread: Pid, address: u64, bytes: &[u8]) -> io::Result<()> {
    let piece = |iov_base| libc::iovec {
        iov_base,
        iov_len: bytes.len(),
    };
    let (local, remote) = (piece(bytes.as_ptr().cast_mut().cast()), piece(address as _));
    // SAFETY: the kernel only reads `bytes`; the remote address is never dereferenced here.
    checked(
        unsafe { libc::process_vm_writev(thread.as_raw_pid(), &local, 1, &remote, 1, 0) } as i64,
    )
    .map(drop)
}

/// The thread must be known to be alive.
pub fn signal_thread(thread: Pid, signal: Signal) {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_tkill, thread.as_raw_pid(), signal.as_raw()) };
}
