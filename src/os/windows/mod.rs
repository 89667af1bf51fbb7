//! Windows.
#![allow(unsafe_code)]

pub(super) mod bell;
pub(super) mod channel;
mod command_line;
pub mod console;
pub(super) mod entry;
pub(super) mod file;
pub mod flow;
pub mod job;
pub(super) mod lock;
pub mod permissions;
mod pipe;
pub(super) mod poll;
pub(super) mod process;
pub mod security;
pub(super) mod signal;
pub mod socket;
pub mod spawn;
pub mod terminal;

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::core::{BOOL, HRESULT};

/// With a NUL at the end.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

fn check(succeeded: BOOL) -> io::Result<()> {
    match succeeded {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn check_result(result: HRESULT) -> io::Result<()> {
    match result {
        0.. => Ok(()),
        _ => Err(io::Error::from_raw_os_error(result)),
    }
}

fn is_wine() -> bool {
    // SAFETY: both names end in NUL, and ntdll is always loaded.
    unsafe {
        let system = GetModuleHandleW(wide("ntdll").as_ptr());
        GetProcAddress(system, c"wine_get_version".as_ptr().cast()).is_some()
    }
}

fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

/// # Safety
///
/// `handle` must be what a call has just returned, and so nobody else's to close.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller vouches for it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
