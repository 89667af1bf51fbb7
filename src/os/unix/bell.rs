//! A bell is a datagram socket.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use rustix::event::PollFlags;

use super::poll::Source;
use super::socket::by_short_path;

pub struct Receiver(UnixDatagram);

impl Receiver {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let socket = by_short_path(path, |short| UnixDatagram::bind(short))?;
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    pub fn source(&self) -> Source<'_> {
        Source::new(self.0.as_fd(), PollFlags::IN)
    }

    pub fn take_one(&self) -> bool {
        self.0.recv(&mut [0]).is_ok()
    }
}

/// With a socket of its own, since what a stopped process leaves unread counts against the sender.
pub fn ring(path: &Path) -> io::Result<()> {
    reach(path)?.send(&[0]).map(drop)
}

pub fn reach(path: &Path) -> io::Result<UnixDatagram> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    by_short_path(path, |short| socket.connect(short))?;
    Ok(socket)
}
