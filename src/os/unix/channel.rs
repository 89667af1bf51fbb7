//! A channel's Unix socket, which carries descriptors too.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::PollFlags;
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;

use super::poll::Source;
use super::socket::{AsyncStream, Stream};
use crate::os::channel::{Channel, Pace};
use crate::os::wire;

const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(8));

pub(in crate::os) struct Line {
    stream: UnixStream,
    fds: VecDeque<OwnedFd>,
}

impl Line {
    pub fn new(Stream(stream): Stream) -> Self {
        let fds = VecDeque::new();
        Self { stream, fds }
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(Stream(self.stream.try_clone()?)))
    }

    pub fn into_async(self) -> io::Result<AsyncStream> {
        Stream(self.stream).into_async()
    }

    pub fn readable(&self) -> Source<'_> {
        Source::new(self.stream.as_fd(), PollFlags::IN)
    }

    pub fn readable_or_writable(&self) -> Source<'_> {
        Source::new(self.stream.as_fd(), PollFlags::IN | PollFlags::OUT)
    }

    /// A filter lets this call through, where `sendmsg` would wait for the witness.
    pub fn send(&self, bytes: &[u8], pace: Pace) -> io::Result<usize> {
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::DONTWAIT, pace == Pace::Now);
        Ok(retry_on_intr(|| {
            rustix::net::send(&self.stream, bytes, flags)
        })?)
    }

    fn send_with(&self, bytes: &[u8], fds: &[BorrowedFd]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(fds));
        let (data, flags) = ([IoSlice::new(bytes)], SendFlags::empty());
        Ok(retry_on_intr(|| {
            rustix::net::sendmsg(&self.stream, &data, &mut ancillary, flags)
        })?)
    }

    pub fn receive(&mut self, chunk: &mut [u8], pace: Pace) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut flags = RecvFlags::empty();
        flags.set(RecvFlags::DONTWAIT, pace == Pace::Now);
        #[cfg(target_os = "linux")]
        flags.insert(RecvFlags::CMSG_CLOEXEC);

        let mut data = [IoSliceMut::new(chunk)];
        let got = rustix::net::recvmsg(&self.stream, &mut data, &mut ancillary, flags)?;
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                self.fds.extend(fds);
            }
        }
        Ok(got.bytes)
    }
}

impl Channel {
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

    pub fn send_with(&mut self, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
        self.outbox.extend(wire::encode(message)?);
        if !fds.is_empty() {
            let sent = self.line.send_with(self.outbox.as_slices().0, fds)?;
            self.outbox.drain(..sent);
        }
        self.transmit(Pace::Wait)
    }

    /// What to poll this channel for.
    pub fn interest(&self) -> PollFlags {
        if self.is_flushed() {
            PollFlags::IN
        } else {
            PollFlags::IN | PollFlags::OUT
        }
    }

    /// The oldest descriptor that came with a message.
    pub fn take_fd(&mut self) -> io::Result<OwnedFd> {
        self.line
            .fds
            .pop_front()
            .ok_or_else(|| io::Error::other("a descriptor did not arrive"))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.line.stream.as_fd()
    }
}
