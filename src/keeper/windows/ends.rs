//! The handles at both ends of a command's standard streams.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::windows::io::OwnedHandle;
use std::time::{Duration, Instant};

use crate::keeper::streams::{BATCH_BYTES, Streams};
use crate::keeper::terminal::Terminal;
use crate::os::channel::Channel;
use crate::os::poll::{self, Source};
use crate::os::windows::console::{self, PseudoConsole};
use crate::os::windows::flow::{Inflow, Outflow};
use crate::protocol::session::{Io, Size};
use crate::screen::{self, Reading};

/// A console draws by frames, so an answer can be a few of them late.
const QUIET: Duration = Duration::from_millis(100);

pub struct Pty {
    /// `None` once it has been hung up.
    pub console: Option<PseudoConsole>,
}

pub struct InputEnd {
    flow: Outflow,
    is_keyboard: bool,
    last_use: Instant,
}

pub struct OutputEnd {
    flow: Inflow,
    last_use: Instant,
    ends_by: Option<Instant>,
}

/// Also gives the command's three ends, unless it has a console. `caller` brought them along, for [`Io::Caller`].
pub fn open(io: Io, caller: &mut Channel) -> io::Result<(Streams, Option<[OwnedHandle; 3]>)> {
    match io {
        Io::Caller => Ok((Streams::default(), Some(caller.take_stdio()?))),
        Io::Pty(size) => {
            let size = screen::clamp(size);
            let (console, output, input) = PseudoConsole::open(size.rows, size.cols)?;
            let terminal = Terminal::new(
                Pty {
                    console: Some(console),
                },
                size,
            );
            let input = InputEnd {
                is_keyboard: true,
                ..input.into()
            };
            Ok((
                Streams::new(output.into(), Some(input), Some(terminal)),
                None,
            ))
        }
        Io::Pipes | Io::PipesWithStdin => {
            console::use_utf8();
            let (output, stdout) = io::pipe()?;
            let (stdin, input) = if io == Io::Pipes {
                (File::open("NUL")?.into(), None)
            } else {
                let (stdin, input) = io::pipe()?;
                (stdin.into(), Some(input.into()))
            };
            let ends = [stdin, stdout.try_clone()?.into(), stdout.into()];
            Ok((Streams::new(output.into(), input, None), Some(ends)))
        }
    }
}

/// Whether nothing has gone either way for a while.
pub fn are_quiet(streams: &Streams) -> bool {
    let uses = [
        streams.input().map(|end| end.last_use),
        streams.output().map(|end| end.last_use),
    ];
    !streams.has_queued_input() && uses.iter().flatten().all(|last| last.elapsed() >= QUIET)
}

impl Pty {
    /// Ctrl+Z, and Enter.
    pub const END_OF_INPUT: &[u8] = b"\x1a\r";

    pub fn resize(&self, Size { rows, cols }: Size) -> bool {
        self.console
            .as_ref()
            .is_some_and(|console| console.resize(rows, cols).is_ok())
    }

    /// A console does not say.
    pub fn reading(&self) -> Reading {
        Reading::Lines
    }

    pub fn would_cut(&self, _: &[u8]) -> u64 {
        0
    }

    /// It then draws its last frame, and its output ends.
    pub fn hang_up(&mut self) {
        self.console = None;
    }
}

impl From<PipeWriter> for InputEnd {
    fn from(pipe: PipeWriter) -> Self {
        Self {
            flow: Outflow::start(pipe),
            is_keyboard: false,
            last_use: Instant::now(),
        }
    }
}

impl InputEnd {
    /// Never waits.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.last_use = Instant::now();
        match bytes {
            // To a console a line feed is Ctrl+Enter, which ends no line.
            [b'\r', b'\n', ..] if self.is_keyboard => self.flow.offer(b"\r", None).map(|_| 2),
            [b'\n', ..] if self.is_keyboard => self.flow.offer(b"\r", None),
            [_, rest @ ..] if self.is_keyboard => {
                let line = memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
                self.flow.offer(&bytes[..=line], None)
            }
            _ => self.flow.offer(bytes, None),
        }
    }

    pub fn source(&self) -> Source<'_> {
        self.flow.source()
    }
}

impl From<PipeReader> for OutputEnd {
    fn from(pipe: PipeReader) -> Self {
        Self {
            flow: Inflow::start(pipe),
            last_use: Instant::now(),
            ends_by: None,
        }
    }
}

impl OutputEnd {
    /// Tells whether more can come.
    pub fn fill(&mut self, batch: &mut Vec<u8>) -> bool {
        if let Some(deadline) = self.ends_by {
            let left = deadline.saturating_duration_since(Instant::now());
            let _ = poll::wait([Some(self.source())], Some(left));
        }
        let mut chunk = [0; 16 << 10];
        while batch.len() < BATCH_BYTES {
            match self.flow.take(&mut chunk, None) {
                Ok(0) => return false,
                Ok(count) => batch.extend(&chunk[..count]),
                Err(_) => break,
            }
            self.last_use = Instant::now();
        }
        true
    }

    pub fn expect_end_by(&mut self, deadline: Instant) {
        self.ends_by = Some(deadline);
    }

    pub fn source(&self) -> Source<'_> {
        self.flow.source()
    }
}
