//! The keeper's ends of a command's standard streams.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::Instant;

use super::native::{InputEnd, OutputEnd, Pty};
use super::terminal::Terminal;
use crate::protocol::session::DroppedInput;
use crate::screen::Emulator;

/// Large enough that the emulator can skip most of a flood.
pub const BATCH_BYTES: usize = 512 << 10;
/// A pipe can be written in packets of up to a page, and a read with less room drops the rest of one.
const BATCH_ROOM: usize = BATCH_BYTES + (64 << 10);
/// A large allocation starts 16 bytes into a page, and some of AMD's processors copy a page to there
/// several times as slowly.
const BATCH_ALIGNMENT: usize = 128;
/// Once a program has left this much unread, further input is refused, each write as a whole.
const MAX_QUEUED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Streams {
    output: Option<OutputEnd>,
    input: Option<InputEnd>,
    queued: VecDeque<u8>,
    pub dropped: DroppedInput,
    closing: bool,
    batch: Vec<u8>,
    pub terminal: Option<Terminal>,
}

impl Streams {
    pub fn new(output: OutputEnd, input: Option<InputEnd>, terminal: Option<Terminal>) -> Self {
        Self {
            output: Some(output),
            input,
            terminal,
            ..Self::default()
        }
    }

    pub fn output(&self) -> Option<&OutputEnd> {
        self.output.as_ref()
    }

    pub fn input(&self) -> Option<&InputEnd> {
        self.input.as_ref()
    }

    pub fn emulator(&self) -> Option<&Emulator> {
        self.terminal.as_ref().map(|terminal| &terminal.emulator)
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
        self.batch.clear();
        self.batch.reserve_exact(BATCH_ROOM);
        let padding = self.batch.as_ptr().align_offset(BATCH_ALIGNMENT);
        self.batch.resize(padding, 0);
        self.output.take_if(|output| !output.fill(&mut self.batch));
        let batch = &self.batch[padding..];
        if batch.is_empty() {
            return false;
        }
        match &mut self.terminal {
            None => log(batch),
            Some(Terminal { emulator, .. }) => {
                emulator.feed(batch);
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

    /// The tree has ended. Until `deadline`, [`read`](Self::read) waits for what is on its way.
    pub fn hang_up(&mut self, deadline: Instant) {
        if let Some(terminal) = &mut self.terminal {
            terminal.pty.hang_up();
        }
        if let Some(output) = &mut self.output {
            output.expect_end_by(deadline);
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
                self.dropped.past_line_limit += terminal.pty.would_cut(bytes);
            }
            self.queued.extend(bytes);
            self.flush();
        }
    }

    /// The end comes after all that is queued.
    pub fn close_input(&mut self) {
        match self.terminal {
            Some(_) => self.queued.extend(Pty::END_OF_INPUT),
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
            && let Some(input) = &mut self.input
        {
            match input.write(self.queued.as_slices().0) {
                Ok(count) => _ = self.queued.drain(..count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.give_up_input(),
            }
        }
        if self.closing {
            self.input = None;
        }
    }
}
