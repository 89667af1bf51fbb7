//! Reading a pipe through which a flood comes. Only Linux can do better than `read`.

use std::os::fd::{AsFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::Result;

/// A pipe is locked while bytes are copied out of it, so its writer would wait for each read. Its
/// pages are moved to this second pipe instead, which takes no time, and are copied from here.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Siding {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl Siding {
    /// Makes `pipe` hold `bytes` too. `None` if the system refuses.
    pub fn beside(_pipe: impl AsFd, _bytes: usize) -> Option<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).ok()?;
            fcntl_setpipe_size(&writer, _bytes).ok()?;
            fcntl_setpipe_size(_pipe, _bytes).ok()?;
            Some(Self { reader, writer })
        }
        #[cfg(not(target_os = "linux"))]
        None
    }

    /// As a `read` of `pipe` into the spare room of `bytes`. Nothing stays behind in here.
    pub fn read(&self, pipe: impl AsFd, bytes: &mut Vec<u8>) -> Result<usize> {
        #[cfg(target_os = "linux")]
        {
            use rustix::pipe::{SpliceFlags, splice};
            let room = bytes.capacity() - bytes.len();
            let moved = splice(pipe, None, &self.writer, None, room, SpliceFlags::NONBLOCK)?;
            // What was written as packets comes one at a time.
            let end = bytes.len() + moved;
            while bytes.len() < end {
                rustix::io::read(&self.reader, spare_capacity(bytes))?;
            }
            Ok(moved)
        }
        #[cfg(not(target_os = "linux"))]
        rustix::io::read(pipe, spare_capacity(bytes))
    }
}
