//! Messages and descriptors over a Unix socket, for processes with no async runtime.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::poll::Source;
use super::socket::AsyncStream;
use super::wire::{self, Inbox};

const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(8));

pub struct Channel {
    stream: UnixStream,
    inbox: Inbox,
    outbox: VecDeque<u8>,
    fds: VecDeque<OwnedFd>,
    open: bool,
}

impl Channel {
    pub fn new(stream: impl Into<UnixStream>) -> Self {
        let (inbox, outbox, fds) = Default::default();
        Self {
            stream: stream.into(),
            inbox,
            outbox,
            fds,
            open: true,
        }
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(near, far)| (Self::new(near), Self::new(far)))
    }

    /// For going on in async code, with nothing left to send. Must be called inside a runtime.
    pub fn into_async(self) -> io::Result<(AsyncStream, Inbox)> {
        self.stream.set_nonblocking(true)?;
        Ok((AsyncStream::from_std(self.stream)?, self.inbox))
    }

    // SWEEP: use into_async instead
    pub fn into_parts(self) -> (UnixStream, Inbox) {
        (self.stream, self.inbox)
    }

    /// A second end for another thread to send on.
    pub fn sender(&self) -> io::Result<Self> {
        self.stream.try_clone().map(Self::new)
    }

    /// False once the other end has gone. Messages that came before can still be popped.
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Sends and waits until the socket has taken all of it.
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(
        &mut self,
        message: &impl Serialize,
        mut fds: &[BorrowedFd],
    ) -> io::Result<()> {
        self.outbox.extend(wire::encode(message)?);
        while !self.outbox.is_empty() {
            self.transmit(fds, SendFlags::empty())?;
            fds = &[];
        }
        Ok(())
    }

    /// Sends what fits and keeps the rest for [`flush`](Self::flush), so a slow reader stalls nobody.
    pub fn post(&mut self, message: &impl Serialize) {
        if let Ok(line) = wire::encode(message) {
            self.outbox.extend(line);
        }
        self.flush();
    }

    pub fn flush(&mut self) {
        while !self.outbox.is_empty() {
            match self.transmit(&[], SendFlags::DONTWAIT) {
                Ok(()) => {}
                Err(Errno::AGAIN) => return,
                Err(_) => self.outbox.clear(),
            }
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    /// Ready when there is something to [`fill`](Self::fill) or to [`flush`](Self::flush). Do both.
    pub fn source(&self) -> Source<'_> {
        Source::new(self.stream.as_fd(), self.interest())
    }

    /// What to poll this channel for.
    pub fn interest(&self) -> PollFlags {
        if self.is_flushed() {
            PollFlags::IN
        } else {
            PollFlags::IN | PollFlags::OUT
        }
    }

    /// Takes in what has arrived, without waiting.
    pub fn fill(&mut self) {
        self.receive(RecvFlags::DONTWAIT);
    }

    pub fn pop<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.inbox.pop()
    }

    /// Waits for the next message; `None` when the other end has gone.
    pub fn recv<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match self.inbox.pop() {
                None if self.open => self.receive(RecvFlags::empty()),
                message => return message,
            }
        }
    }

    /// The oldest descriptor that came with a message.
    pub fn take_fd(&mut self) -> io::Result<OwnedFd> {
        self.fds
            .pop_front()
            .ok_or_else(|| io::Error::other("a descriptor did not arrive"))
    }

    fn transmit(&mut self, fds: &[BorrowedFd], flags: SendFlags) -> Result<(), Errno> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            ancillary.push(SendAncillaryMessage::ScmRights(fds));
        }
        let data = [IoSlice::new(self.outbox.as_slices().0)];
        let sent = rustix::io::retry_on_intr(|| {
            rustix::net::sendmsg(&self.stream, &data, &mut ancillary, flags)
        })?;
        self.outbox.drain(..sent);
        Ok(())
    }

    fn receive(&mut self, flags: RecvFlags) {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut chunk = [0; 16 << 10];
        #[cfg(target_os = "linux")]
        let flags = flags | RecvFlags::CMSG_CLOEXEC;
        let mut data = [IoSliceMut::new(&mut chunk)];
        match rustix::net::recvmsg(&self.stream, &mut data, &mut ancillary, flags) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(got) if got.bytes > 0 => self.open = self.inbox.push(&chunk[..got.bytes]).is_ok(),
            _ => self.open = false,
        }
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                self.fds.extend(fds);
            }
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
