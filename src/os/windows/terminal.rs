//! This process's own console, made to speak the escape codes of any other terminal.

use std::io::{self, IsTerminal, Write};
use std::os::windows::io::AsRawHandle;
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex};
use std::thread::{self, Thread};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_TYPE_DISK, FILE_TYPE_PIPE, GetFileType, WriteFile,
};
use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, DISABLE_NEWLINE_AUTO_RETURN, ENABLE_EXTENDED_FLAGS,
    ENABLE_PROCESSED_OUTPUT, ENABLE_VIRTUAL_TERMINAL_INPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING,
    ENABLE_WINDOW_INPUT, FlushConsoleInputBuffer, GetConsoleMode, GetConsoleScreenBufferInfo,
    GetNumberOfConsoleInputEvents, INPUT_RECORD, KEY_EVENT, ReadConsoleInputW, SetConsoleMode,
    WINDOW_BUFFER_SIZE_EVENT,
};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForSingleObject};

use super::check;
use super::poll::{self, Ready, Source};
use super::signal::{self, Signal};
use crate::os::locked;

const RAW_INPUT: u32 = ENABLE_VIRTUAL_TERMINAL_INPUT | ENABLE_WINDOW_INPUT | ENABLE_EXTENDED_FLAGS;
const RAW_OUTPUT: u32 =
    ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING | DISABLE_NEWLINE_AUTO_RETURN;
/// The most that one UTF-16 unit comes to, with the half that went before it.
const BYTES_PER_EVENT: usize = 4;

/// The modes of input and output before raw mode.
static USUAL: Mutex<Option<(u32, u32)>> = Mutex::new(None);
/// The first half of a character whose second has not come yet.
static HALF: Mutex<Option<u16>> = Mutex::new(None);
/// It reads nothing, so it takes no key from an editor that has the console.
static WATCHER: LazyLock<Thread> = LazyLock::new(|| {
    let watch = || loop {
        thread::park();
        // SAFETY: it takes no pointer.
        unsafe { WaitForSingleObject(keys(), INFINITE) };
        poll::announce();
    };
    thread::spawn::<_, ()>(watch).thread().clone()
});

fn keys() -> HANDLE {
    io::stdin().as_raw_handle()
}

fn screen() -> HANDLE {
    io::stdout().as_raw_handle()
}

fn mode(stream: HANDLE) -> io::Result<u32> {
    let mut mode = 0;
    // SAFETY: the pointer is to a value of the right type.
    check(unsafe { GetConsoleMode(stream, &mut mode) }).map(|()| mode)
}

fn set_mode(stream: HANDLE, mode: u32) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    check(unsafe { SetConsoleMode(stream, mode) })
}

fn waiting_events() -> Option<usize> {
    let mut count = 0;
    // SAFETY: the pointer is to a value of the right type.
    check(unsafe { GetNumberOfConsoleInputEvents(keys(), &mut count) }).ok()?;
    Some(count as usize)
}

pub fn is_present() -> bool {
    mode(keys()).is_ok() && mode(screen()).is_ok()
}

pub fn enable_raw_mode() -> io::Result<()> {
    let usual = *locked(&USUAL).get_or_insert((mode(keys())?, mode(screen())?));
    set_mode(screen(), usual.1 | RAW_OUTPUT)?;
    set_mode(keys(), RAW_INPUT)
}

pub fn disable_raw_mode() -> io::Result<()> {
    let Some((input, output)) = locked(&USUAL).take() else {
        return Ok(());
    };
    set_mode(screen(), output)?;
    set_mode(keys(), input)
}

pub fn has_output_lost_its_reader() -> bool {
    let mut count = 0;
    // SAFETY: no byte is read, and the pointer is to a value of the right type.
    !io::stdout().is_terminal()
        && unsafe { WriteFile(screen(), null(), 0, &mut count, null_mut()) } == 0
}

struct Keyboard;

impl Ready for Keyboard {
    fn is_ready(&self) -> bool {
        let is_quiet = waiting_events() == Some(0);
        if is_quiet {
            WATCHER.unpark();
        }
        !is_quiet
    }
}

/// Ready when [`read`] would not block.
pub fn input() -> Source<'static> {
    Source(&Keyboard)
}

/// Reads with no buffer in between, so [`input`] stays exact. `None` when the console has gone;
/// an empty slice when no key came after all.
pub fn read(buffer: &mut [u8]) -> Option<&[u8]> {
    let wanted = waiting_events()?.min(buffer.len() / BYTES_PER_EVENT);
    let mut events = vec![INPUT_RECORD::default(); wanted];
    let mut count = 0;
    if wanted > 0 {
        // SAFETY: there is room for as many events as are asked for.
        check(unsafe { ReadConsoleInputW(keys(), events.as_mut_ptr(), wanted as u32, &mut count) })
            .ok()?;
    }

    let mut half = locked(&HALF);
    let mut units = Vec::from_iter(half.take());
    units.extend(events.iter().take(count as usize).filter_map(typed));
    *half = units.pop_if(|last| (0xd800..0xdc00).contains(last));

    let text = String::from_utf16_lossy(&units);
    let length = (&mut *buffer).write(text.as_bytes()).ok()?;
    Some(&buffer[..length])
}

fn typed(event: &INPUT_RECORD) -> Option<u16> {
    match event.EventType.into() {
        WINDOW_BUFFER_SIZE_EVENT => _ = signal::raise(Signal::WINCH),
        KEY_EVENT => {
            // SAFETY: the event's type says that it is a key, whose character is read as UTF-16.
            let (key, unit) =
                unsafe { (event.Event.KeyEvent, event.Event.KeyEvent.uChar.UnicodeChar) };
            return (key.bKeyDown != 0 && unit != 0).then_some(unit);
        }
        _ => {}
    }
    None
}

pub fn write_all(bytes: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes)?;
    output.flush()
}

/// Rows and columns, if the console knows them.
pub fn size() -> Option<(u16, u16)> {
    let mut found = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: the pointer is to a value of the right type.
    check(unsafe { GetConsoleScreenBufferInfo(screen(), &mut found) }).ok()?;
    let window = found.srWindow;
    let span = |first: i16, last: i16| {
        u16::try_from(last - first + 1)
            .ok()
            .filter(|span| *span > 0)
    };
    span(window.Top, window.Bottom).zip(span(window.Left, window.Right))
}

/// Drops input that has not been read.
pub fn discard_input() {
    // SAFETY: it takes no pointer.
    unsafe { FlushConsoleInputBuffer(keys()) };
}

/// Whether standard input is a pipe or a file, and so neither a console nor the null device.
pub fn input_is_redirected() -> bool {
    // SAFETY: it takes no pointer.
    let kind = unsafe { GetFileType(keys()) };
    matches!(kind, FILE_TYPE_DISK | FILE_TYPE_PIPE)
}

/// Until this is dropped, each key can be read at once, with no echo, Ctrl+C included. Unlike in
/// raw mode, output is shown as usual.
pub struct SingleKeys {
    usual: u32,
}

impl SingleKeys {
    /// `None` when standard input is not a console.
    pub fn enable() -> io::Result<Option<Self>> {
        let Ok(usual) = mode(keys()) else {
            return Ok(None);
        };
        set_mode(keys(), ENABLE_VIRTUAL_TERMINAL_INPUT)?;
        Ok(Some(Self { usual }))
    }
}

impl Drop for SingleKeys {
    fn drop(&mut self) {
        discard_input();
        let _ = set_mode(keys(), self.usual);
    }
}
