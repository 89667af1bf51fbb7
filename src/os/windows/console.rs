//! The consoles that commands run on: a pseudo console, or their keeper's own.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::Console::{
    COORD, CTRL_C_EVENT, ClosePseudoConsole, CreatePseudoConsole, GenerateConsoleCtrlEvent, HPCON,
    ResizePseudoConsole, SetConsoleCtrlHandler, SetConsoleOutputCP,
};

use super::{check_result, is_wine};

const UTF_8: u32 = 65001;

pub struct PseudoConsole(pub(super) HPCON);

fn corner(rows: u16, cols: u16) -> COORD {
    COORD {
        X: cols as i16,
        Y: rows as i16,
    }
}

impl PseudoConsole {
    /// Also gives what it draws, and where to type.
    pub fn open(rows: u16, cols: u16) -> io::Result<(Self, PipeReader, PipeWriter)> {
        let ((typed, input), (output, drawn)) = (io::pipe()?, io::pipe()?);
        let (typed_handle, drawn_handle) = (typed.as_raw_handle(), drawn.as_raw_handle());
        let mut console = 0;
        // SAFETY: it copies the two handles, and the pointer is to a value of the right type.
        check_result(unsafe {
            CreatePseudoConsole(
                corner(rows, cols),
                typed_handle,
                drawn_handle,
                0,
                &mut console,
            )
        })?;
        Ok((Self(console), output, input))
    }

    pub fn resize(&self, rows: u16, cols: u16) -> io::Result<()> {
        // SAFETY: the console is open.
        check_result(unsafe { ResizePseudoConsole(self.0, corner(rows, cols)) })
    }
}

/// The standard streams to name for a program on a pseudo console. Windows makes them when none
/// are named. Wine does not, but has handles that lead to the console of whoever uses them.
pub(super) fn standard_streams() -> io::Result<Vec<File>> {
    let open = |name| {
        File::options()
            .read(true)
            .write(true)
            .open(format!(r"\\?\GLOBALROOT\Device\ConDrv\{name}"))
    };
    ["Input", "Output", "Output"]
        .iter()
        .filter(|_| is_wine())
        .map(open)
        .collect()
}

impl Drop for PseudoConsole {
    fn drop(&mut self) {
        let console = self.0;
        // On a thread, since it waits until its last output has been read.
        // SAFETY: nothing uses the console any more.
        std::thread::spawn(move || unsafe { ClosePseudoConsole(console) });
    }
}

/// Children inherit an order to ignore Ctrl+C, so one far above would deafen every command.
pub fn heed_interrupts() {
    // SAFETY: it takes no handler.
    unsafe { SetConsoleCtrlHandler(None, 0) };
}

/// Programs on this process's console then write UTF-8, into pipes too.
pub fn use_utf8() {
    // SAFETY: it takes no pointer.
    unsafe { SetConsoleOutputCP(UTF_8) };
}

/// Ctrl+C for all on this process's console, which includes this process.
pub fn interrupt_all() {
    // SAFETY: it takes no pointer.
    unsafe { GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0) };
}
