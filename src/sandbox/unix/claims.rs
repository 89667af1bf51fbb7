//! Telling a warden which sockets are the conversation's own.

use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{Mode, OFlags};

use crate::os::channel::Channel;
use crate::sandbox::warden::link::ToWarden;

/// Makes a port on the person's loopback reachable at `address` in the caller's namespace.
pub fn forward(warden: &mut Channel, address: SocketAddr) -> io::Result<()> {
    warden.send_with(&ToWarden::Forward, &[TcpListener::bind(address)?.as_fd()])
}

/// Records that a socket is the conversation's own.
pub fn claim(warden_folder: &File, socket: BorrowedFd) {
    if let Ok(stat) = rustix::fs::fstat(socket) {
        claim_name(warden_folder, &stat.st_ino.to_string());
    }
}

pub fn claim_name(warden_folder: &File, name: &str) {
    let flags = OFlags::CREATE | OFlags::CLOEXEC;
    let _ = rustix::fs::openat(warden_folder, name, flags, Mode::RUSR);
}
