//! The system calls of the sandbox that have no safe wrapper.
#![allow(unsafe_code)]

mod net;
mod seccomp;
mod trace;

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::io::Errno;

pub use net::{bring_loopback_up, connect, send, set_option};
pub use seccomp::{Listener, Response, Trap, install_filter, install_watched_filter};
pub use trace::{Stopped, signal_thread, write_memory};

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into())
        .filter(|value| *value >= 0)
        .ok_or_else(io::Error::last_os_error)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Top,
    Recursive,
}

/// Sets and clears `MOUNT_ATTR_*` flags on the mount whose root is `mount`.
pub fn change_mount(mount: impl AsFd, set: u64, clear: u64, depth: Depth) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: set,
        attr_clr: clear,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = libc::AT_EMPTY_PATH
        | if depth == Depth::Recursive {
            libc::AT_RECURSIVE
        } else {
            0
        };
    let fd = mount.as_fd().as_raw_fd();
    let size = size_of::<libc::mount_attr>();
    // SAFETY: the path and `attributes` outlive the call, and `size` is that of `attributes`.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &attributes,
            size,
        )
    })
    .map(drop)
}

/// The kernel's Landlock version, or why it has none.
pub fn landlock_abi() -> io::Result<i32> {
    // SAFETY: with this flag, which asks for the version, the pointer must be null.
    checked(unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            1u32,
        )
    })
    .map(|abi| abi as i32)
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::INVAL)
}

/// While it holds, whoever opens the file waits, and this process gets SIGIO. It can't be taken
/// while another has the file open.
pub fn take_lease(file: impl AsFd) -> io::Result<()> {
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: these requests take a number.
    checked(unsafe {
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_WRLCK)
    })
    .map(drop)
}

pub fn holds_lease(file: impl AsFd) -> bool {
    // SAFETY: this request takes no argument.
    unsafe { libc::fcntl(file.as_fd().as_raw_fd(), libc::F_GETLEASE) == libc::F_WRLCK }
}

/// Asks for short turns on the CPU, which come sooner. Kernels before 6.12 take no notice.
pub fn prefer_short_turns() {
    const KEEP_POLICY: u64 = 8;
    let nice = rustix::process::getpriority_process(None).unwrap_or_default();
    // SAFETY: all zeros is a valid `sched_attr`.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    attributes.size = size_of::<libc::sched_attr>() as u32;
    attributes.sched_flags = KEEP_POLICY;
    attributes.sched_nice = nice;
    attributes.sched_runtime = 100_000;
    // SAFETY: the kernel reads `size` bytes of `attributes`.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0) };
}
