//! Messages and descriptors over a Unix socket, for processes with no async runtime.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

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
        Self {
            stream: stream.into(),
            inbox: Inbox::default(),
            outbox: VecDeque::new(),
            fds: VecDeque::new(),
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

    /// Hands over this process's standard streams too, or `errors` in place of the third.
    pub fn send_with_stdio(
        &mut self,
        message: &impl Serialize,
        errors: Option<&io::PipeWriter>,
    ) -> io::Result<()> {
        let errors = errors.map_or(rustix::stdio::stderr(), AsFd::as_fd);
        let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), errors];
        self.send_with(message, &streams)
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

    /// Ready when there is something to [`transfer`](Self::transfer).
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

    /// Sends and takes in what it can without waiting.
    pub fn transfer(&mut self) {
        self.flush();
        self.fill();
    }

    /// Takes in what has arrived, without waiting.
    pub fn fill(&mut self) {
        self.receive(RecvFlags::DONTWAIT);
    }

    pub fn pop<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.inbox.pop()
    }

    /// See [`Inbox::pop_or`].
    pub fn pop_or<T: DeserializeOwned, U: DeserializeOwned>(&mut self) -> Option<Result<T, U>> {
        self.inbox.pop_or()
    }

    /// As [`recv`](Self::recv), but fails with `TimedOut` after `limit`.
    pub fn recv_within<T: DeserializeOwned>(&mut self, limit: Duration) -> io::Result<Option<T>> {
        let deadline = Instant::now() + limit;
        loop {
            let message = self.inbox.pop();
            if message.is_some() || !self.open {
                return Ok(message);
            }
            let left = deadline.checked_duration_since(Instant::now());
            super::is_readable(&self.stream, left.ok_or(io::ErrorKind::TimedOut)?)?;
            self.fill();
        }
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
        let data = self.outbox.as_slices().0;
        let sent = rustix::io::retry_on_intr(|| {
            // A filter lets `send` through, where `sendmsg` would wait for the witness.
            if fds.is_empty() {
                return rustix::net::send(&self.stream, data, flags);
            }
            ancillary.clear();
            ancillary.push(SendAncillaryMessage::ScmRights(fds));
            rustix::net::sendmsg(&self.stream, &[IoSlice::new(data)], &mut ancillary, flags)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_with_a_limit_tells_a_message_from_silence_and_from_the_end() {
        let long = Duration::from_secs(3600);
        let (mut near, mut far) = Channel::pair().unwrap();
        let silence = near.recv_within::<u8>(Duration::ZERO).unwrap_err();
        assert_eq!(silence.kind(), io::ErrorKind::TimedOut);

        far.send(&7).unwrap();
        drop(far);
        assert_eq!(near.recv_within(long).unwrap(), Some(7));
        assert_eq!(near.recv_within::<u8>(long).unwrap(), None);
    }
}
