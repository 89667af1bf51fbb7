//! The framing that every perch socket uses: one JSON value on each line.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Far above any message that perch sends, and small enough to buffer.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Collects bytes and gives back whole messages.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    consumed: usize,
    searched: usize,
}

impl Inbox {
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes.drain(..self.consumed);
        self.searched -= self.consumed;
        self.consumed = 0;
        if self.searched > MAX_MESSAGE_BYTES {
            return Err(io::Error::other(
                "a message is larger than the limit of 64 MiB",
            ));
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Skips what it can't read, which is how an older release meets a newer one's messages.
    pub fn pop<T: DeserializeOwned>(&mut self) -> Option<T> {
        let Ok(message) = self.pop_or::<T, Never>()?;
        Some(message)
    }

    /// As [`pop`](Self::pop), but a message that is no `T` is given as a `U` if it is one.
    pub fn pop_or<T: DeserializeOwned, U: DeserializeOwned>(&mut self) -> Option<Result<T, U>> {
        loop {
            let line = self.next_line()?;
            let error = match serde_json::from_slice(line) {
                Ok(message) => return Some(Ok(message)),
                Err(error) => error,
            };
            match serde_json::from_slice(line) {
                Ok(other) => return Some(Err(other)),
                // The error's own text may quote the message, and so a secret.
                Err(_) => tracing::warn!("skipped a message: {:?}", error.classify()),
            }
        }
    }

    /// The next message, or `None` when the stream has ended. Safe to cancel.
    pub async fn read<T: DeserializeOwned>(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Option<T> {
        let Ok(message) = self.read_or::<T, Never>(stream).await?;
        Some(message)
    }

    /// As [`read`](Self::read), with the choice of [`pop_or`](Self::pop_or).
    pub async fn read_or<T: DeserializeOwned, U: DeserializeOwned>(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Option<Result<T, U>> {
        let mut chunk = [0; 8192];
        loop {
            if let Some(message) = self.pop_or() {
                return Some(message);
            }
            let Ok(count @ 1..) = stream.read(&mut chunk).await else {
                return None;
            };
            self.push(&chunk[..count]).ok()?;
        }
    }

    fn next_line(&mut self) -> Option<&[u8]> {
        let Some(found) = memchr::memchr(b'\n', &self.bytes[self.searched..]) else {
            self.searched = self.bytes.len();
            return None;
        };
        let line = self.consumed..self.searched + found;
        self.consumed = line.end + 1;
        self.searched = self.consumed;
        Some(&self.bytes[line])
    }
}

/// No message is one of these.
#[derive(Deserialize)]
enum Never {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_past_the_limit_is_refused_before_its_end() {
        let mut inbox = Inbox::default();
        let chunk = vec![b'1'; 1 << 20];
        let taken =
            (0..100).take_while(|_| inbox.push(&chunk).is_ok() && inbox.pop::<u32>().is_none());
        assert_eq!(taken.count(), 65);
    }

    #[test]
    fn messages_survive_any_split_and_unreadable_neighbours() {
        let stream = b"1\n\"not a number\"\n22\n333\n";
        for size in 1..stream.len() {
            let mut inbox = Inbox::default();
            let mut numbers = Vec::new();
            for chunk in stream.chunks(size) {
                inbox.push(chunk).unwrap();
                numbers.extend(std::iter::from_fn(|| inbox.pop::<u32>()));
            }
            assert_eq!(numbers, [1, 22, 333]);
        }
    }
}
