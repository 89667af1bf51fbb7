//! A channel's pipe, and lending standard streams over it.

use std::io::{self, PipeWriter};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle};
use windows_sys::Win32::System::Console::{AttachConsole, FreeConsole};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};

use super::poll::{self, Ready, Source};
use super::socket::{AsyncStream, Connection, Stream};
use super::{check, own};
use crate::os::channel::{Channel, Pace};

pub(in crate::os) struct Line(Arc<Connection>);

/// Handles as the process that has them numbers them.
#[derive(Serialize, Deserialize)]
struct Lent {
    process: u32,
    streams: [usize; 3],
}

impl Line {
    pub fn new(stream: Stream) -> Self {
        Self(stream.start())
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(Arc::clone(&self.0)))
    }

    pub fn into_async(self) -> io::Result<AsyncStream> {
        Ok(AsyncStream::on(self.0))
    }

    pub fn readable(&self) -> Source<'_> {
        self.0.inflow.source()
    }

    pub fn readable_or_writable(&self) -> Source<'_> {
        Source(self)
    }

    pub fn send(&self, bytes: &[u8], pace: Pace) -> io::Result<usize> {
        let outflow = &self.0.outflow;
        if pace == Pace::Wait {
            poll::until(|| outflow.is_ready(), None);
        }
        outflow.offer(bytes, None)
    }

    pub fn receive(&mut self, chunk: &mut [u8], pace: Pace) -> io::Result<usize> {
        let inflow = &self.0.inflow;
        if pace == Pace::Wait {
            poll::until(|| inflow.is_ready(), None);
        }
        inflow.take(chunk, None)
    }
}

impl Ready for Line {
    fn is_ready(&self) -> bool {
        self.0.inflow.is_ready() || self.0.outflow.is_ready()
    }
}

impl Channel {
    /// Hands over this process's standard streams too, or `errors` in place of the third. That
    /// must stay open until the other end has answered.
    pub fn send_with_stdio(
        &mut self,
        message: &impl Serialize,
        errors: Option<&PipeWriter>,
    ) -> io::Result<()> {
        let errors = errors.map_or(io::stderr().as_raw_handle(), AsRawHandle::as_raw_handle);
        let streams = [
            io::stdin().as_raw_handle(),
            io::stdout().as_raw_handle(),
            errors,
        ];
        self.send(message)?;
        self.send(&Lent {
            process: std::process::id(),
            streams: streams.map(|handle| handle as usize),
        })
    }

    /// Those that came with the last message. This process joins the lender's console, in which
    /// alone they work.
    pub fn take_stdio(&mut self) -> io::Result<[OwnedHandle; 3]> {
        let Lent { process, streams } = self.recv().ok_or(io::ErrorKind::UnexpectedEof)?;
        // SAFETY: none takes a pointer. This process uses no console of its own.
        let lender = unsafe {
            FreeConsole();
            AttachConsole(process);
            own(OpenProcess(PROCESS_DUP_HANDLE, 0, process))?
        };
        // SAFETY: the number is only looked up in the other process, and the copy is new.
        let copy = |number: usize| unsafe {
            let (from, to, mut copy) = (lender.as_raw_handle(), GetCurrentProcess(), null_mut());
            check(DuplicateHandle(
                from,
                number as _,
                to,
                &mut copy,
                0,
                0,
                DUPLICATE_SAME_ACCESS,
            ))?;
            own(copy)
        };
        let [input, output, errors] = streams.map(copy);
        Ok([input?, output?, errors?])
    }
}
