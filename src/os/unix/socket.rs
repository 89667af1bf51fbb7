//! Local sockets at paths of any length, open to the user alone.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Stdio;

use rustix::event::PollFlags;

use super::poll::Source;

/// A socket address holds 108 bytes, which a deep home folder exceeds.
const MAX_ADDRESS_BYTES: usize = 100;

/// A connection for async code. Use it through `AsyncRead`, `AsyncWrite` and `into_split` alone.
pub type AsyncStream = tokio::net::UnixStream;
pub type ReadHalf = tokio::net::unix::OwnedReadHalf;
pub type WriteHalf = tokio::net::unix::OwnedWriteHalf;

/// A connection, to be made into a [`Channel`](crate::os::channel::Channel), an [`AsyncStream`], or
/// the standard input of a child.
#[derive(Debug)]
pub struct Stream(pub(super) UnixStream);

impl Stream {
    pub fn connect(path: &Path) -> io::Result<Self> {
        by_short_path(path, |short| UnixStream::connect(short)).map(Self)
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = UnixStream::pair()?;
        Ok((Self(near), Self(far)))
    }

    /// The stream that the parent gave as standard input, which then reads as empty.
    pub fn from_parent() -> io::Result<Self> {
        super::process::take_parent_socket().map(Self)
    }

    /// Must be called inside a runtime.
    pub fn into_async(self) -> io::Result<AsyncStream> {
        self.0.set_nonblocking(true)?;
        AsyncStream::from_std(self.0)
    }
}

impl From<Stream> for Stdio {
    fn from(stream: Stream) -> Self {
        OwnedFd::from(stream.0).into()
    }
}

/// Takes connections from the user's own processes, and drops all others.
pub struct Listener(UnixListener);

impl Listener {
    /// Replaces a socket that a dead process left at `path`.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let _ = std::fs::remove_file(path);
        let listener = by_short_path(path, |short| UnixListener::bind(short))?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    pub fn source(&self) -> Source<'_> {
        Source::new(self.as_fd(), PollFlags::IN)
    }

    /// Never waits.
    pub fn accept(&self) -> io::Result<Stream> {
        let (stream, _) = self.0.accept()?;
        if !peer_is_user(&stream) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if cfg!(target_os = "macos") {
            stream.set_nonblocking(false)?;
        }
        Ok(Stream(stream))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A [`Listener`] for async code.
pub struct AsyncListener(tokio::net::UnixListener);

impl AsyncListener {
    /// Must be called inside a runtime.
    pub fn bind(path: &Path) -> io::Result<Self> {
        tokio::net::UnixListener::from_std(Listener::bind(path)?.0).map(Self)
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> io::Result<AsyncStream> {
        loop {
            let (stream, _) = self.0.accept().await?;
            if peer_is_user(&stream) {
                return Ok(stream);
            }
        }
    }
}

fn peer_is_user(stream: impl AsFd) -> bool {
    super::process::peer_user(stream.as_fd()) == Some(rustix::process::geteuid().as_raw())
}

pub(super) fn by_short_path<T>(
    path: &Path,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let needs_detour = cfg!(target_os = "linux") && path.as_os_str().len() > MAX_ADDRESS_BYTES;
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if needs_detour => {
            let folder = File::open(parent)?;
            let short_folder = format!("/proc/self/fd/{}", folder.as_raw_fd());
            act(&Path::new(&short_folder).join(name))
        }
        _ => act(path),
    }
}
