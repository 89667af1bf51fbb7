//! The keeper's ends of a command's standard streams.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::Errno;

use super::terminal::{END_OF_INPUT, Terminal};
use crate::os;
use crate::os::channel::Channel;
use crate::protocol::session::{DroppedInput, Io};
use crate::screen::{self, Emulator};

/// Large enough that the emulator can skip most of a flood.
const BATCH_BYTES: usize = 512 << 10;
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
/// Once a program has left this much unread, further input is refused, each write as a whole.
const MAX_QUEUED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Streams {
    output: Option<OwnedFd>,
    input: Option<OwnedFd>,
    queued: VecDeque<u8>,
    pub dropped: DroppedInput,
    closing: bool,
    batch: Vec<u8>,
    piped_bytes: usize,
    is_wide: bool,
    pub terminal: Option<Terminal>,
}

impl Streams {
    /// Also gives the command's three ends. `caller` brought them along, for [`Io::Caller`].
    pub fn open(io: Io, caller: &mut Channel) -> Result<(Self, [OwnedFd; 3])> {
        let mut streams = Self::default();
        let (stdin, stdout) = match io {
            Io::Caller => {
                let ends = [caller.take_fd()?, caller.take_fd()?, caller.take_fd()?];
                return Ok((streams, ends));
            }
            Io::Pty(size) => {
                let terminal = Terminal::open(screen::clamp(size)).context("opening a PTY")?;
                streams.output = Some(terminal.master_descriptor()?);
                streams.input = Some(terminal.master_descriptor()?);
                let ends = (terminal.slave.try_clone()?, terminal.slave.try_clone()?);
                streams.terminal = Some(terminal);
                ends
            }
            Io::Pipes | Io::PipesWithStdin => {
                let (output, stdout) = pipe()?;
                streams.output = Some(output);
                if io == Io::Pipes {
                    (File::open("/dev/null")?.into(), stdout)
                } else {
                    let (stdin, input) = pipe()?;
                    streams.input = Some(input);
                    (stdin, stdout)
                }
            }
        };
        for own in streams.output.iter().chain(&streams.input) {
            rustix::io::ioctl_fionbio(own, true)?;
        }
        Ok((streams, [stdin, stdout.try_clone()?, stdout]))
    }

    pub fn output(&self) -> Option<BorrowedFd<'_>> {
        self.output.as_ref().map(AsFd::as_fd)
    }

    pub fn input(&self) -> Option<BorrowedFd<'_>> {
        self.input.as_ref().map(AsFd::as_fd)
    }

    pub fn emulator(&self) -> Option<&Emulator> {
        self.terminal.as_ref().map(|terminal| &terminal.emulator)
    }

    pub fn foreground_group(&self) -> Option<i32> {
        self.terminal.as_ref()?.foreground_group()
    }

    pub fn has_queued_input(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn queued_bytes(&self) -> u64 {
        self.queued.len() as u64
    }

    pub fn takes_input(&self) -> bool {
        self.input.is_some() && !self.closing
    }

    /// Takes in one batch of output and gives `log` its part. Tells whether there was any.
    pub fn read(&mut self, log: impl FnOnce(&[u8])) -> bool {
        self.fill_batch();
        if self.batch.is_empty() {
            return false;
        }
        match &mut self.terminal {
            None => {
                log(&self.batch);
                self.widen_for_flood();
            }
            Some(Terminal { emulator, .. }) => {
                emulator.feed(&self.batch);
                log(&emulator.take_history());
                let replies = emulator.take_replies();
                if !self.is_backed_up() {
                    self.queued.extend(replies);
                    self.flush();
                }
            }
        }
        true
    }

    fn fill_batch(&mut self) {
        self.batch.clear();
        self.batch.reserve_exact(BATCH_BYTES);
        let started = Instant::now();
        let mut rested_at = 0;
        while self.batch.len() < BATCH_BYTES
            && let Some(output) = &self.output
        {
            match rustix::io::read(output, rustix::buffer::spare_capacity(&mut self.batch)) {
                Ok(1..) | Err(Errno::INTR) => {}
                Err(Errno::AGAIN) if self.terminal.is_some() && self.batch.len() >= FLOOD_BYTES => {
                    let Some(left) = MAX_BATCH_AGE.checked_sub(started.elapsed()) else {
                        return;
                    };
                    std::thread::sleep(FLOOD_REST);
                    if !os::is_readable(output, left.min(MAX_FLOOD_GAP)).unwrap_or(false) {
                        return;
                    }
                }
                Err(Errno::AGAIN)
                    if self.is_wide
                        && self.batch.len() >= FLOOD_BYTES + rested_at
                        && started.elapsed() < MAX_BATCH_AGE =>
                {
                    rested_at = self.batch.len();
                    std::thread::sleep(FLOOD_REST);
                }
                Err(Errno::AGAIN) => return,
                Ok(0) | Err(_) => self.output = None,
            }
        }
    }

    fn widen_for_flood(&mut self) {
        let before = self.piped_bytes;
        self.piped_bytes = before.saturating_add(self.batch.len());
        if (before..self.piped_bytes).contains(&WIDE_PIPE_BYTES)
            && let Some(pipe) = &self.output
        {
            self.is_wide = os::resize_pipe(pipe, WIDE_PIPE_BYTES);
        }
    }

    fn is_backed_up(&self) -> bool {
        self.queued.len() >= MAX_QUEUED_BYTES
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.flush();
        if !self.takes_input() {
            self.dropped.never_read += bytes.len() as u64;
        } else if self.is_backed_up() {
            self.dropped.past_limit += bytes.len() as u64;
        } else {
            if let Some(terminal) = &self.terminal {
                self.dropped.past_line_limit += terminal.would_cut(bytes);
            }
            self.queued.extend(bytes);
            self.flush();
        }
    }

    /// The end comes after all that is queued.
    pub fn close_input(&mut self) {
        match self.terminal {
            Some(_) => self.queued.push_back(END_OF_INPUT),
            None => self.closing = true,
        }
        self.flush();
    }

    /// For when nothing is left to read it.
    pub fn give_up_input(&mut self) {
        self.dropped.never_read += std::mem::take(&mut self.queued).len() as u64;
        self.input = None;
    }

    pub fn flush(&mut self) {
        while self.has_queued_input()
            && let Some(input) = &self.input
        {
            match rustix::io::write(input, self.queued.as_slices().0) {
                Ok(count) => _ = self.queued.drain(..count),
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) => self.give_up_input(),
            }
        }
        if self.closing {
            self.input = None;
        }
    }
}

fn pipe() -> std::io::Result<(OwnedFd, OwnedFd)> {
    std::io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}
