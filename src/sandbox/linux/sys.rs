//! The system calls of the sandbox that have no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::Pid;

const SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP: libc::c_ulong = 1;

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

pub fn bring_loopback_up() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: this request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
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

/// Connects to an address given as the bytes of a `sockaddr`.
pub fn connect(socket: BorrowedFd, address: &[u8]) -> Result<(), Errno> {
    // SAFETY: the kernel copies exactly `address.len()` bytes, and needs no alignment.
    let result = unsafe {
        libc::connect(
            socket.as_raw_fd(),
            address.as_ptr().cast(),
            address.len() as _,
        )
    };
    checked(result)
        .map(drop)
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::INVAL))
}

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
    let fd = install(
        program,
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
    )?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// A system call that is paused until it gets a [`Response`].
#[derive(Clone, Copy)]
pub struct Trap {
    id: u64,
    pub thread: Pid,
    pub number: i64,
    pub args: [u64; 6],
}

pub enum Response {
    /// Let the kernel run and judge it. The arguments may have changed since they were read, so
    /// this never stands for permission.
    Continue,
    Return(Result<(), Errno>),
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
        let (error, flags) = match response {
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
            val: 0,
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
