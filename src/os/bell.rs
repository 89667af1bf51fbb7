//! A way to wake processes that are not known by name: each hangs a bell in a shared folder.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use rustix::event::PollFlags;

use super::poll::Source;
use super::socket::by_short_path;
use super::{file, random_hex};

pub const EXTENSION: &str = "bell";

pub struct Bell {
    socket: UnixDatagram,
    path: PathBuf,
}

impl Bell {
    pub fn hang(folder: &Path) -> io::Result<Self> {
        let path = folder.join(random_hex(6)).with_extension(EXTENSION);
        let socket = by_short_path(&path, |short| UnixDatagram::bind(short))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, path })
    }

    pub fn source(&self) -> Source<'_> {
        Source::new(self.socket.as_fd(), PollFlags::IN)
    }

    /// Whether it has rung since this was last asked.
    pub fn take(&self) -> bool {
        std::iter::from_fn(|| self.socket.recv(&mut [0]).ok()).count() > 0
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// It waits for nobody.
pub fn ring_all(folder: &Path) {
    for path in file::list(folder).filter(|path| path.extension() == Some(EXTENSION.as_ref())) {
        // A socket for each, since what a stopped process leaves unread counts against the sender.
        let _ = reach(&path).and_then(|socket| socket.send(&[0]));
    }
}

pub fn clear_if_dead(path: &Path) {
    if reach(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        let _ = std::fs::remove_file(path);
    }
}

fn reach(path: &Path) -> io::Result<UnixDatagram> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    by_short_path(path, |short| socket.connect(short))?;
    Ok(socket)
}
