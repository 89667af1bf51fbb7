//! Named pipes that only the user can open, and that one thread can read while another writes.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use windows_sys::Win32::Foundation::{
    ERROR_IO_PENDING, ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, HANDLE, WAIT_OBJECT_0,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile,
    SECURITY_IDENTIFICATION, WriteFile,
};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
    WaitNamedPipeW,
};
use windows_sys::Win32::System::Threading::{
    CreateEventW, INFINITE, SetEvent, WaitForMultipleObjects,
};
use windows_sys::core::BOOL;

use super::security::{Descriptor, is_users};
use super::{check, has_code, own, wide};
use crate::os::random_hex;

const PREFIX: &str = r"\\.\pipe\perch-";
const BUFFER_BYTES: u32 = 128 << 10;
/// A listener is busy for a moment after each connection.
const BUSY_LIMIT_MS: u32 = 5000;

/// It can't be guessed, so nobody can have taken it first.
pub struct Name(pub String);

#[derive(Debug)]
pub struct Pipe {
    pub handle: OwnedHandle,
    stop: Stop,
}

/// Once it is set, every wait that has it fails.
#[derive(Debug, Clone)]
pub struct Stop(Arc<OwnedHandle>);

/// One direction of a pipe. Dropping either ends the other.
pub struct Half(pub Arc<Pipe>);

impl Stop {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(event()?)))
    }

    pub fn set(&self) {
        // SAFETY: the event is open.
        unsafe { SetEvent(self.0.as_raw_handle()) };
    }
}

fn event() -> io::Result<OwnedHandle> {
    // SAFETY: it takes no memory, and gives a new handle.
    unsafe { own(CreateEventW(null(), 1, 0, null())) }
}

impl Name {
    pub fn random() -> Self {
        Self(random_hex(16))
    }

    /// Makes the pipe.
    pub fn create(&self) -> io::Result<Pipe> {
        self.instance(FILE_FLAG_FIRST_PIPE_INSTANCE)
    }

    /// For one more client.
    pub fn create_another(&self) -> io::Result<Pipe> {
        self.instance(0)
    }

    fn instance(&self, flags: u32) -> io::Result<Pipe> {
        let private = Descriptor::private()?;
        // SAFETY: the name and the descriptor outlive the call, which gives a new handle.
        Pipe::new(unsafe {
            own(CreateNamedPipeW(
                wide(self.path()).as_ptr(),
                PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | flags,
                PIPE_REJECT_REMOTE_CLIENTS,
                PIPE_UNLIMITED_INSTANCES,
                BUFFER_BYTES,
                BUFFER_BYTES,
                0,
                &private.attributes(),
            ))
        }?)
    }

    pub fn open(&self) -> io::Result<Pipe> {
        let path = self.path();
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .custom_flags(FILE_FLAG_OVERLAPPED);
        options.security_qos_flags(SECURITY_IDENTIFICATION);
        let file = loop {
            match options.open(&path) {
                Err(error) if has_code(&error, ERROR_PIPE_BUSY) => {
                    // SAFETY: the name outlives the call.
                    check(unsafe { WaitNamedPipeW(wide(&path).as_ptr(), BUSY_LIMIT_MS) })?;
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(ErrorKind::ConnectionRefused.into());
                }
                opened => break opened?,
            }
        };
        // Another user may have taken the name of a process that died.
        if !is_users(&file)? {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Pipe::new(file.into())
    }

    fn path(&self) -> String {
        format!("{PREFIX}{}", self.0)
    }
}

impl Pipe {
    /// `handle` must have been opened for overlapped use.
    pub fn new(handle: OwnedHandle) -> io::Result<Self> {
        let stop = Stop::new()?;
        Ok(Self { handle, stop })
    }

    /// A client that has left again counts too, since what it wrote can still be read.
    pub fn await_client(&self, stop: &Stop) -> io::Result<()> {
        // SAFETY: `finish` keeps `overlapped` until the call is over.
        match self.finish(stop, |pipe, overlapped| unsafe {
            ConnectNamedPipe(pipe, overlapped)
        }) {
            Err(error)
                if has_code(&error, ERROR_PIPE_CONNECTED) || has_code(&error, ERROR_NO_DATA) =>
            {
                Ok(())
            }
            connected => connected.map(drop),
        }
    }

    /// Returns only once the system has let go of all that `start` gave it.
    fn finish(
        &self,
        stop: &Stop,
        start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> BOOL,
    ) -> io::Result<usize> {
        let (pipe, done) = (self.handle.as_raw_handle(), event()?);
        let mut overlapped = OVERLAPPED {
            hEvent: done.as_raw_handle(),
            ..OVERLAPPED::default()
        };
        let overlapped = &raw mut overlapped;
        if let Err(error) = check(start(pipe, overlapped))
            && !has_code(&error, ERROR_IO_PENDING)
        {
            return Err(error);
        }

        let events = [done.as_raw_handle(), stop.0.as_raw_handle()];
        let mut count = 0;
        // SAFETY: the handles are open, and `overlapped` lives until the last call has waited.
        unsafe {
            if WaitForMultipleObjects(2, events.as_ptr(), 0, INFINITE) != WAIT_OBJECT_0 {
                CancelIoEx(pipe, overlapped);
            }
            check(GetOverlappedResult(pipe, overlapped, &mut count, 1))?;
        }
        Ok(count as usize)
    }
}

impl Read for Half {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = bytes.len().min(BUFFER_BYTES as usize) as u32;
        // SAFETY: `bytes` is that long, and is borrowed until `finish` returns.
        self.0.finish(&self.0.stop, |pipe, overlapped| unsafe {
            ReadFile(pipe, bytes.as_mut_ptr(), length, null_mut(), overlapped)
        })
    }
}

impl Write for Half {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(BUFFER_BYTES as usize) as u32;
        // SAFETY: as for a read.
        self.0.finish(&self.0.stop, |pipe, overlapped| unsafe {
            WriteFile(pipe, bytes.as_ptr(), length, null_mut(), overlapped)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Half {
    fn drop(&mut self) {
        self.0.stop.set();
    }
}
