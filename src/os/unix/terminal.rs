//! This process's own terminal, on standard input and output.

use std::io::{self, IsTerminal};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::termios::{
    self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};

use super::poll::{Source, poll};

pub use crossterm::terminal::{disable_raw_mode, enable_raw_mode};

pub fn is_present() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub fn has_output_lost_its_reader() -> bool {
    let output = io::stdout();
    let mut fds = [PollFd::new(&output, PollFlags::OUT)];
    poll(&mut fds, Some(Duration::ZERO)).is_ok()
        && fds[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Ready when [`read`] would not block.
pub fn input() -> Source<'static> {
    Source::new(rustix::stdio::stdin(), PollFlags::IN)
}

/// Reads with no buffer in between, so [`input`] stays exact. `None` when the terminal has gone;
/// an empty slice when nothing came after all.
pub fn read(buffer: &mut [u8]) -> Option<&[u8]> {
    match rustix::io::read(rustix::stdio::stdin(), &mut *buffer) {
        Ok(count @ 1..) => Some(&buffer[..count]),
        Err(Errno::INTR | Errno::AGAIN) => Some(&[]),
        Ok(0) | Err(_) => None,
    }
}

/// Writes with no buffer in between, so a frame is not split at its line ends.
pub fn write_all(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = rustix::io::retry_on_intr(|| rustix::io::write(io::stdout(), bytes))?;
        bytes = &bytes[written..];
    }
    Ok(())
}

/// Rows and columns, if the terminal knows them.
pub fn size() -> Option<(u16, u16)> {
    let size = termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row, size.ws_col))
}

/// Drops input that has not been read.
pub fn discard_input() {
    let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
}

/// Whether standard input is a pipe, a file or a socket, and so neither a terminal nor the null device.
pub fn input_is_redirected() -> bool {
    let kind = rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(
        kind,
        Ok(FileType::Fifo | FileType::RegularFile | FileType::Socket)
    )
}

/// Until this is dropped, each key can be read at once, with no echo, Ctrl+C included. Unlike in
/// raw mode, output is shown as usual.
pub struct SingleKeys {
    usual: Termios,
}

impl SingleKeys {
    /// `None` when standard input is not a terminal.
    pub fn enable() -> io::Result<Option<Self>> {
        let Ok(usual) = termios::tcgetattr(io::stdin()) else {
            return Ok(None);
        };
        let mut modes = usual.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        Ok(Some(Self { usual }))
    }
}

impl Drop for SingleKeys {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.usual);
    }
}
