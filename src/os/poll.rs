//! Waiting for the terminal, sockets and signals at once, with no async runtime.

use std::io;
use std::time::Duration;

pub use super::native::poll::Source;
use super::native::poll::readiness;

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
    let mut readiness = readiness(all, timeout)?;
    let each = sources.map(|source| source.is_some() && readiness.next() == Some(true));
    Ok((each, readiness.any(|is_ready| is_ready)))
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
