//! Waiting for the terminal, sockets and signals at once, with no async runtime.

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

/// Waits until a source is ready, the time is up or a signal arrives, and tells which are ready.
/// `None` is never ready.
pub fn wait<const N: usize>(
    sources: [Option<Source<'_>>; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    Ok(wait_among(sources, [], timeout)?.0)
}

/// The same with `others` too, of which it tells only whether any is ready.
pub fn wait_among<'a, const N: usize>(
    sources: [Option<Source<'a>>; N],
    others: impl IntoIterator<Item = Source<'a>>,
    timeout: Option<Duration>,
) -> io::Result<([bool; N], bool)> {
    let all = sources.into_iter().flatten().chain(others);
    let mut fds = Vec::from_iter(all.map(|one| PollFd::from_borrowed_fd(one.fd, one.interest)));
    poll(&mut fds, timeout)?;

    let mut readiness = fds.iter().map(|fd| !fd.revents().is_empty());
    let each = sources.map(|source| source.is_some() && readiness.next() == Some(true));
    Ok((each, readiness.any(|is_ready| is_ready)))
}

/// As [`wait`], for any descriptors.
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

pub fn has_lost_its_reader(output: impl AsFd) -> bool {
    let mut fds = [PollFd::new(&output, PollFlags::OUT)];
    poll(&mut fds, Some(Duration::ZERO)).is_ok()
        && fds[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::channel::Channel;

    #[test]
    fn readiness_keeps_the_places_of_absent_sources() {
        let (quiet, _quiet_peer) = Channel::pair().unwrap();
        let (busy, mut busy_peer) = Channel::pair().unwrap();
        busy_peer.send(&1).unwrap();

        let sources = [None, Some(quiet.source()), None, Some(busy.source())];
        assert_eq!(wait(sources, None).unwrap(), [false, false, false, true]);
    }
}
