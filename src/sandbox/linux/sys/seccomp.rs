//! Installing a filter, and answering the calls that it pauses.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::Pid;

use super::checked;
use crate::sandbox::linux::abi::Abi;

const SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP: libc::c_ulong = 1;
/// From Linux 7.4: a call that a signal interrupts before it is received starts again.
const SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV: libc::c_ulong = 1 << 6;

fn install(program: &[libc::sock_filter], flags: libc::c_ulong) -> io::Result<i64> {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    // SAFETY: `program` points at `len` instructions, which the kernel only reads.
    checked(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    })
}

pub fn install_filter(program: &[libc::sock_filter]) -> io::Result<()> {
    install(program, 0).map(drop)
}

/// Installs a filter and gives the descriptor on which its calls arrive.
pub fn install_watched_filter(program: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    // Without WAIT_KILLABLE_RECV any handled signal would cancel a hold.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let fd = match install(program, flags | SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => install(program, flags),
        installed => installed,
    }?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// A system call that is paused until it gets a [`Response`].
#[derive(Clone, Copy)]
pub struct Trap {
    id: u64,
    pub thread: Pid,
    pub abi: Abi,
    pub number: i64,
    pub args: [u64; 6],
}

impl Trap {
    /// For reading the arguments of a call that no filter has paused.
    pub fn seen_elsewhere(thread: Pid, abi: Abi, number: i64, args: [u64; 6]) -> Self {
        Self {
            id: 0,
            thread,
            abi,
            number,
            args,
        }
    }
}

pub enum Response {
    /// Let the kernel run and judge it. The arguments may have changed since they were read, so
    /// this never stands for permission.
    Continue,
    Return(Result<(), Errno>),
    Count(usize),
    Opened {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

pub struct Listener(OwnedFd);

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        // Hands the CPU straight back and forth. Kernels before 6.6 refuse it, and are only slower.
        // SAFETY: this request takes its flags by value.
        unsafe {
            libc::ioctl(
                fd.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS as _,
                SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP,
            )
        };
        Self(fd)
    }

    pub fn next(&self) -> Option<Trap> {
        // SAFETY: all zeros is a valid `seccomp_notif`, and the one that the kernel demands.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        checked(unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV as _,
                &mut call,
            )
        })
        .ok()?;
        let thread = Pid::from_raw(call.pid as i32)?;
        Some(Trap {
            id: call.id,
            thread,
            abi: Abi::of(call.data.arch),
            number: call.data.nr.into(),
            args: call.data.args,
        })
    }

    /// Whether the thread still waits, and so whether what was read under its id was its own.
    pub fn is_waiting(&self, trap: &Trap) -> bool {
        // SAFETY: this request reads one `u64`.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID as _,
                &trap.id,
            ) == 0
        }
    }

    pub fn respond(&self, trap: &Trap, response: Response) {
        let val = if let Response::Count(count) = response {
            count as i64
        } else {
            0
        };
        let (error, flags) = match response {
            Response::Count(_) => (0, 0),
            Response::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Response::Return(result) => (result.err().map_or(0, Errno::raw_os_error), 0),
            Response::Opened {
                file,
                close_on_exec,
            } => match self.hand_over(trap, file, close_on_exec) {
                Ok(()) => return,
                Err(error) => (error.raw_os_error().unwrap_or(libc::EMFILE), 0),
            },
        };
        let reply = libc::seccomp_notif_resp {
            id: trap.id,
            val,
            error: -error,
            flags,
        };
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the thread is gone.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND as _,
                &reply,
            )
        };
    }

    fn hand_over(&self, trap: &Trap, file: OwnedFd, close_on_exec: bool) -> io::Result<()> {
        let request = libc::seccomp_notif_addfd {
            id: trap.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        checked(unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ADDFD as _,
                &request,
            )
        })
        .map(drop)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
