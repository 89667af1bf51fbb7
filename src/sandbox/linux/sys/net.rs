//! Calls on sockets, with their arguments as a command gave them.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType};

use super::{checked, errno};

pub fn bring_loopback_up() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: this request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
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
    checked(result).map(drop).map_err(errno)
}

/// Never waits, and raises no signal. An empty `address` is none.
pub fn send(
    socket: BorrowedFd,
    address: &[u8],
    data: &[u8],
    control: &[u8],
    flags: i32,
) -> Result<usize, Errno> {
    let pointer = |bytes: &[u8]| {
        if bytes.is_empty() {
            std::ptr::null_mut()
        } else {
            bytes.as_ptr().cast_mut().cast()
        }
    };
    let mut piece = libc::iovec {
        iov_base: pointer(data),
        iov_len: data.len(),
    };
    // SAFETY: all zeros is a valid `msghdr`.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    message.msg_name = pointer(address);
    message.msg_namelen = address.len() as _;
    message.msg_iov = &mut piece;
    message.msg_iovlen = 1;
    message.msg_control = pointer(control);
    message.msg_controllen = control.len() as _;
    // With MSG_ZEROCOPY the kernel would read `data` after this has returned.
    let flags = (flags | libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) & !libc::MSG_ZEROCOPY;
    // SAFETY: each pointer is null or valid for its length, and the kernel only copies from them.
    let sent = unsafe { libc::sendmsg(socket.as_raw_fd(), &message, flags) };
    checked(sent as i64)
        .map(|count| count as usize)
        .map_err(errno)
}

/// For an option whose value is a number.
pub fn set_option(socket: BorrowedFd, level: i32, name: i32, value: i32) -> Result<(), Errno> {
    let size = size_of::<i32>() as _;
    // SAFETY: the kernel reads at most `size` bytes of `value`.
    checked(unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            level,
            name,
            (&raw const value).cast(),
            size,
        )
    })
    .map(drop)
    .map_err(errno)
}
