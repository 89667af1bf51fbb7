//! Local connections, open to the user alone. A socket is a file that names a pipe.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::pin::Pin;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

use super::flow::{Inflow, Outflow};
use super::pipe::{Half, Name, Pipe, Stop};
use super::poll::{self, Ready, Source};
use crate::os::{locked, text_file, write_private_file};

/// For the last messages, since a process that exits takes its writing thread along.
const PARTING_LIMIT: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// A connection, to be made into a [`Channel`](crate::os::channel::Channel), an [`AsyncStream`], or
/// the standard input of a child.
#[derive(Debug)]
pub struct Stream(Pipe);

/// A stream that is in use.
pub(super) struct Connection {
    pub inflow: Inflow,
    pub outflow: Outflow,
}

/// A connection for async code. Use it through `AsyncRead`, `AsyncWrite` and `into_split` alone.
pub struct AsyncStream {
    connection: Arc<Connection>,
    /// Dropping the half that writes ends the connection.
    is_for_writing: bool,
}

pub type ReadHalf = AsyncStream;
pub type WriteHalf = AsyncStream;

/// Takes connections from the user's own processes.
pub struct Listener {
    arrivals: Arc<Arrivals>,
    stop: Stop,
}

#[derive(Default)]
struct Arrivals {
    waiting: Mutex<VecDeque<Stream>>,
    came: Notify,
}

/// A [`Listener`] for async code.
pub struct AsyncListener(Listener);

impl Stream {
    pub fn connect(path: &Path) -> io::Result<Self> {
        Name(text_file::read(path, 1024)?).open().map(Self)
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        let name = Name::random();
        Ok((Self(name.create()?), Self(name.open()?)))
    }

    /// The stream that the parent gave as standard input, which then reads as empty.
    pub fn from_parent() -> io::Result<Self> {
        Pipe::new(super::process::take_standard_input()?).map(Self)
    }

    pub fn into_async(self) -> io::Result<AsyncStream> {
        Ok(AsyncStream::on(self.start()))
    }

    pub(super) fn start(self) -> Arc<Connection> {
        let pipe = Arc::new(self.0);
        Arc::new(Connection {
            inflow: Inflow::start(Half(Arc::clone(&pipe))),
            outflow: Outflow::start(Half(pipe)),
        })
    }
}

impl From<Stream> for Stdio {
    fn from(stream: Stream) -> Self {
        stream.0.handle.into()
    }
}

impl Connection {
    fn part(&self) {
        self.outflow.drain(PARTING_LIMIT);
        self.outflow.close();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.part();
    }
}

impl Drop for AsyncStream {
    fn drop(&mut self) {
        if self.is_for_writing {
            self.connection.part();
        }
    }
}

impl AsyncStream {
    pub(super) fn on(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            is_for_writing: true,
        }
    }

    pub fn into_split(self) -> (ReadHalf, WriteHalf) {
        let reader = Self {
            connection: Arc::clone(&self.connection),
            is_for_writing: false,
        };
        (reader, self)
    }
}

fn pending_if_blocked<T>(tried: io::Result<T>) -> Poll<io::Result<T>> {
    match tried {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        done => Poll::Ready(done),
    }
}

impl AsyncRead for AsyncStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let taken = self
            .connection
            .inflow
            .take(into.initialize_unfilled(), Some(cx.waker()));
        pending_if_blocked(taken.map(|count| into.advance(count)))
    }
}

impl AsyncWrite for AsyncStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        pending_if_blocked(self.connection.outflow.offer(bytes, Some(cx.waker())))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.connection.part();
        Poll::Ready(Ok(()))
    }
}

impl Listener {
    /// Replaces a socket that a dead process left at `path`.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = Name::random();
        let mut pipe = name.create()?;
        write_private_file(path, name.0.as_bytes())?;

        let (arrivals, stop) = (Arc::<Arrivals>::default(), Stop::new()?);
        let listener = Self {
            arrivals: Arc::clone(&arrivals),
            stop: stop.clone(),
        };
        std::thread::spawn(move || {
            while pipe.await_client(&stop).is_ok() {
                // The name lasts only while a pipe has it.
                let Ok(next) = name.create_another() else {
                    std::thread::sleep(RETRY_PAUSE);
                    continue;
                };
                locked(&arrivals.waiting).push_back(Stream(std::mem::replace(&mut pipe, next)));
                arrivals.came.notify_one();
                poll::announce();
            }
        });
        Ok(listener)
    }

    pub fn source(&self) -> Source<'_> {
        Source(self)
    }

    /// Never waits.
    pub fn accept(&self) -> io::Result<Stream> {
        let first = locked(&self.arrivals.waiting).pop_front();
        first.ok_or(ErrorKind::WouldBlock.into())
    }
}

impl Ready for Listener {
    fn is_ready(&self) -> bool {
        !locked(&self.arrivals.waiting).is_empty()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.set();
    }
}

impl AsyncListener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        Listener::bind(path).map(Self)
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> io::Result<AsyncStream> {
        loop {
            match self.0.accept() {
                Ok(stream) => return stream.into_async(),
                Err(_) => self.0.arrivals.came.notified().await,
            }
        }
    }
}
