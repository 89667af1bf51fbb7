//! Waiting for descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

/// Something to wait for. Channels, signals and the terminal each give one.
#[derive(Debug, Clone, Copy)]
pub struct Source<'a> {
    fd: BorrowedFd<'a>,
    interest: PollFlags,
}

impl<'a> Source<'a> {
    pub(super) fn new(fd: BorrowedFd<'a>, interest: PollFlags) -> Self {
        Self { fd, interest }
    }
}

/// Waits for any of them, and tells of each whether it is ready.
pub fn readiness<'a>(
    sources: impl Iterator<Item = Source<'a>>,
    timeout: Option<Duration>,
) -> io::Result<impl Iterator<Item = bool>> {
    let mut fds = Vec::from_iter(sources.map(|one| PollFd::from_borrowed_fd(one.fd, one.interest)));
    poll(&mut fds, timeout)?;
    Ok(fds.into_iter().map(|fd| !fd.revents().is_empty()))
}

/// A signal ends the wait early.
pub fn poll(fds: &mut [PollFd<'_>], timeout: Option<Duration>) -> io::Result<()> {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match rustix::event::poll(fds, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Whether a read would not block, now or within `limit`.
pub fn is_readable(fd: impl AsFd, limit: Duration) -> io::Result<bool> {
    let mut fds = [PollFd::new(&fd, PollFlags::IN)];
    poll(&mut fds, Some(limit))?;
    Ok(!fds[0].revents().is_empty())
}
