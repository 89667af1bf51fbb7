//! The descriptors at both ends of a command's standard streams.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::Errno;

use super::Pty;
use crate::keeper::streams::{BATCH_BYTES, Streams};
use crate::keeper::terminal::Terminal;
use crate::os::channel::Channel;
use crate::os::unix::{Siding, is_readable};
use crate::protocol::session::Io;
use crate::screen;

/// Output that comes this fast is worth a short wait for more.
const FLOOD_BYTES: usize = 2048;
const MAX_BATCH_AGE: Duration = Duration::from_millis(10);
/// A flood that stops for this long may be waiting for the keeper.
const MAX_FLOOD_GAP: Duration = Duration::from_millis(1);
/// Holds what a flood writes while a batch is saved. A user's pipes share 64 MiB, so only a pipe that
/// has carried this much is widened.
const WIDE_PIPE_BYTES: usize = BATCH_BYTES;
/// Waking for each small write of a flood would cost the writer more than the write does.
const FLOOD_REST: Duration = Duration::from_micros(100);

pub struct InputEnd(OwnedFd);

pub struct OutputEnd {
    fd: OwnedFd,
    kind: Kind,
}

enum Kind {
    Terminal,
    /// With the bytes that it has carried.
    Pipe(usize),
    WidePipe(Siding),
}

/// Also gives the command's three ends. `caller` brought them along, for [`Io::Caller`].
pub fn open(io: Io, caller: &mut Channel) -> Result<(Streams, [OwnedFd; 3])> {
    let (streams, stdin, stdout) = match io {
        Io::Caller => {
            let ends = [caller.take_fd()?, caller.take_fd()?, caller.take_fd()?];
            return Ok((Streams::default(), ends));
        }
        Io::Pty(size) => {
            let size = screen::clamp(size);
            let pty = Pty::open(size).context("opening a PTY")?;
            let output = OutputEnd::new(pty.master.try_clone()?, Kind::Terminal)?;
            let input = InputEnd::new(pty.master.try_clone()?)?;
            let (stdin, stdout) = (pty.slave.try_clone()?, pty.slave.try_clone()?);
            let terminal = Terminal::new(pty, size);
            (
                Streams::new(output, Some(input), Some(terminal)),
                stdin,
                stdout,
            )
        }
        Io::Pipes | Io::PipesWithStdin => {
            let (output, stdout) = io::pipe()?;
            let output = OutputEnd::new(output.into(), Kind::Pipe(0))?;
            let (stdin, input) = if io == Io::Pipes {
                (File::open("/dev/null")?.into(), None)
            } else {
                let (stdin, input) = io::pipe()?;
                (stdin.into(), Some(InputEnd::new(input.into())?))
            };
            (Streams::new(output, input, None), stdin, stdout.into())
        }
    };
    Ok((streams, [stdin, stdout.try_clone()?, stdout]))
}

impl InputEnd {
    fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(Self(fd))
    }

    /// Never waits.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| {
            rustix::io::write(&self.0, bytes)
        })?)
    }
}

impl OutputEnd {
    fn new(fd: OwnedFd, kind: Kind) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        Ok(Self { fd, kind })
    }

    /// Reads into the spare room of `batch`, and tells whether more can come.
    pub fn fill(&mut self, batch: &mut Vec<u8>) -> bool {
        let started = Instant::now();
        let padding = batch.len();
        let mut rested_at = padding;
        while batch.len() < BATCH_BYTES {
            let read = match &self.kind {
                Kind::WidePipe(siding) => siding.read(&self.fd, batch),
                _ => rustix::io::read(&self.fd, rustix::buffer::spare_capacity(batch)),
            };
            match read {
                Ok(1..) | Err(Errno::INTR) => {}
                Err(Errno::AGAIN)
                    if matches!(self.kind, Kind::Terminal)
                        && batch.len() >= FLOOD_BYTES + padding =>
                {
                    let Some(left) = MAX_BATCH_AGE.checked_sub(started.elapsed()) else {
                        break;
                    };
                    std::thread::sleep(FLOOD_REST);
                    if !is_readable(&self.fd, left.min(MAX_FLOOD_GAP)).unwrap_or(false) {
                        break;
                    }
                }
                Err(Errno::AGAIN)
                    if matches!(self.kind, Kind::WidePipe(_))
                        && batch.len() >= FLOOD_BYTES + rested_at
                        && started.elapsed() < MAX_BATCH_AGE =>
                {
                    rested_at = batch.len();
                    std::thread::sleep(FLOOD_REST);
                }
                Err(Errno::AGAIN) => break,
                Ok(0) | Err(_) => return false,
            }
        }
        self.widen_for_flood(batch.len() - padding);
        true
    }

    fn widen_for_flood(&mut self, more: usize) {
        let Kind::Pipe(before) = self.kind else {
            return;
        };
        let carried = before.saturating_add(more);
        let is_due = (before..carried).contains(&WIDE_PIPE_BYTES);
        let siding = is_due.then(|| Siding::beside(&self.fd, WIDE_PIPE_BYTES));
        self.kind = siding.flatten().map_or(Kind::Pipe(carried), Kind::WidePipe);
    }

    /// All that was written can be read already.
    pub fn expect_end_by(&mut self, _: Instant) {}
}

impl AsFd for InputEnd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsFd for OutputEnd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
