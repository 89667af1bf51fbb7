//! Streams that never wait, each made from a blocking one and a thread.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use super::poll::{self, Ready, Source};
use crate::os::locked;

const CHUNK_BYTES: usize = 64 << 10;
/// Past this, the side that is ahead waits.
const BUFFER_BYTES: usize = 256 << 10;

pub struct Inflow(Arc<Buffer>);

/// What it has taken is still written after it is dropped.
pub struct Outflow(Arc<Buffer>);

#[derive(Default)]
struct Buffer {
    state: Mutex<State>,
    /// For the thread.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    bytes: VecDeque<u8>,
    /// By either side.
    is_closed: bool,
    waker: Option<Waker>,
}

impl Buffer {
    /// For the thread.
    fn wait_while(&self, goes_on: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_while(locked(&self.state), |state| {
            !state.is_closed && goes_on(state)
        });
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// For the thread.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let waker = {
            let mut state = locked(&self.state);
            change(&mut state);
            state.waker.take()
        };
        waker.into_iter().for_each(Waker::wake);
        poll::announce();
    }

    fn close(&self) {
        locked(&self.state).is_closed = true;
        self.changed.notify_one();
    }
}

impl Inflow {
    pub fn start(mut reader: impl Read + Send + 'static) -> Self {
        let buffer = Arc::<Buffer>::default();
        let flow = Self(Arc::clone(&buffer));
        std::thread::spawn(move || {
            let mut chunk = vec![0; CHUNK_BYTES];
            while !buffer
                .wait_while(|state| state.bytes.len() >= BUFFER_BYTES)
                .is_closed
                && let Ok(count @ 1..) = reader.read(&mut chunk)
            {
                buffer.change(|state| state.bytes.extend(&chunk[..count]));
            }
            buffer.change(|state| state.is_closed = true);
        });
        flow
    }

    /// As a read. `waker` is woken once it is worth trying again after a `WouldBlock`.
    pub fn take(&self, into: &mut [u8], waker: Option<&Waker>) -> io::Result<usize> {
        let mut state = locked(&self.0.state);
        if state.bytes.is_empty() && !state.is_closed {
            state.waker = waker.cloned();
            return Err(ErrorKind::WouldBlock.into());
        }
        self.0.changed.notify_one();
        state.bytes.read(into)
    }

    pub fn source(&self) -> Source<'_> {
        Source(self)
    }
}

impl Ready for Inflow {
    fn is_ready(&self) -> bool {
        let state = locked(&self.0.state);
        state.is_closed || !state.bytes.is_empty()
    }
}

impl Drop for Inflow {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Outflow {
    pub fn start(mut writer: impl Write + Send + 'static) -> Self {
        let buffer = Arc::<Buffer>::default();
        let flow = Self(Arc::clone(&buffer));
        let next = |buffer: &Buffer| -> Vec<u8> {
            let state = buffer.wait_while(|state| state.bytes.is_empty());
            state.bytes.iter().copied().take(CHUNK_BYTES).collect()
        };
        std::thread::spawn(move || {
            while let chunk @ [_, ..] = &next(&buffer)[..]
                && writer.write_all(chunk).is_ok()
            {
                buffer.change(|state| _ = state.bytes.drain(..chunk.len()));
            }
            buffer.change(|state| state.is_closed = true);
        });
        flow
    }

    /// As a write. `waker` is woken once it is worth trying again after a `WouldBlock`.
    pub fn offer(&self, bytes: &[u8], waker: Option<&Waker>) -> io::Result<usize> {
        let mut state = locked(&self.0.state);
        let room = BUFFER_BYTES - state.bytes.len();
        if state.is_closed {
            return Err(ErrorKind::BrokenPipe.into());
        } else if room == 0 {
            state.waker = waker.cloned();
            return Err(ErrorKind::WouldBlock.into());
        }
        self.0.changed.notify_one();
        state.bytes.write(&bytes[..room.min(bytes.len())])
    }

    /// Waits until all has been written or never can be, for at most `limit`.
    pub(super) fn drain(&self, limit: Duration) {
        let is_drained = || {
            let state = locked(&self.0.state);
            state.is_closed || state.bytes.is_empty()
        };
        poll::until(is_drained, Some(limit));
    }

    pub(super) fn close(&self) {
        self.0.close();
    }

    pub fn source(&self) -> Source<'_> {
        Source(self)
    }
}

impl Ready for Outflow {
    fn is_ready(&self) -> bool {
        let state = locked(&self.0.state);
        state.is_closed || state.bytes.len() < BUFFER_BYTES
    }
}

impl Drop for Outflow {
    fn drop(&mut self) {
        self.close();
    }
}
