//! Messages over a local socket, for processes with no async runtime.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::native::channel::Line;
use super::poll::{self, Source};
use super::socket::{AsyncStream, Stream};
use super::wire::{self, Inbox};

pub struct Channel {
    pub(super) line: Line,
    inbox: Inbox,
    pub(super) outbox: VecDeque<u8>,
    open: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Wait,
    /// Fails with `WouldBlock` instead.
    Now,
}

impl Channel {
    pub fn new(stream: Stream) -> Self {
        Self::on(Line::new(stream))
    }

    fn on(line: Line) -> Self {
        Self {
            line,
            inbox: Inbox::default(),
            outbox: VecDeque::new(),
            open: true,
        }
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        Stream::pair().map(|(near, far)| (Self::new(near), Self::new(far)))
    }

    /// For going on in async code, with nothing left to send. Must be called inside a runtime.
    pub fn into_async(self) -> io::Result<(AsyncStream, Inbox)> {
        Ok((self.line.into_async()?, self.inbox))
    }

    /// A second end for another thread to send on.
    pub fn sender(&self) -> io::Result<Self> {
        self.line.try_clone().map(Self::on)
    }

    /// False once the other end has gone. Messages that came before can still be popped.
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Sends and waits until the socket has taken all of it.
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.outbox.extend(wire::encode(message)?);
        self.transmit(Pace::Wait)
    }

    /// Sends what fits and keeps the rest for [`flush`](Self::flush), so a slow reader stalls nobody.
    pub fn post(&mut self, message: &impl Serialize) {
        if let Ok(line) = wire::encode(message) {
            self.outbox.extend(line);
        }
        self.flush();
    }

    pub fn flush(&mut self) {
        let sent = self.transmit(Pace::Now);
        if sent.is_err_and(|error| error.kind() != ErrorKind::WouldBlock) {
            self.outbox.clear();
        }
    }

    /// Gives a slow reader until `deadline` to take what was posted.
    pub fn flush_by(&mut self, deadline: Instant) {
        while !self.is_flushed()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            let _ = poll::wait([Some(self.source())], Some(left));
            self.transfer();
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    /// Ready when there is something to [`transfer`](Self::transfer).
    pub fn source(&self) -> Source<'_> {
        if self.is_flushed() {
            self.line.readable()
        } else {
            self.line.readable_or_writable()
        }
    }

    /// Sends and takes in what it can without waiting.
    pub fn transfer(&mut self) {
        self.flush();
        self.fill();
    }

    /// Takes in what has arrived, without waiting.
    pub fn fill(&mut self) {
        self.receive(Pace::Now);
    }

    pub fn pop<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.inbox.pop()
    }

    /// See [`Inbox::pop_or`].
    pub fn pop_or<T: DeserializeOwned, U: DeserializeOwned>(&mut self) -> Option<Result<T, U>> {
        self.inbox.pop_or()
    }

    /// As [`recv`](Self::recv), but fails with `TimedOut` at `deadline`. Meanwhile it sends what was posted.
    pub fn recv_by<T: DeserializeOwned>(&mut self, deadline: Instant) -> io::Result<Option<T>> {
        loop {
            let message = self.inbox.pop();
            if message.is_some() || !self.open {
                return Ok(message);
            }
            let left = deadline.checked_duration_since(Instant::now());
            let left = left.ok_or(ErrorKind::TimedOut)?;
            poll::wait([Some(self.source())], Some(left))?;
            self.transfer();
        }
    }

    pub fn recv_within<T: DeserializeOwned>(&mut self, limit: Duration) -> io::Result<Option<T>> {
        self.recv_by(Instant::now() + limit)
    }

    /// Waits for the next message; `None` when the other end has gone.
    pub fn recv<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match self.inbox.pop() {
                None if self.open => self.receive(Pace::Wait),
                message => return message,
            }
        }
    }

    pub(super) fn transmit(&mut self, pace: Pace) -> io::Result<()> {
        while !self.outbox.is_empty() {
            let sent = self.line.send(self.outbox.as_slices().0, pace)?;
            self.outbox.drain(..sent);
        }
        Ok(())
    }

    fn receive(&mut self, pace: Pace) {
        let mut chunk = [0; 16 << 10];
        match self.line.receive(&mut chunk, pace) {
            Ok(count @ 1..) => self.open = self.inbox.push(&chunk[..count]).is_ok(),
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) => {}
            _ => self.open = false,
        }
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
