//! Who listens at a socket: the conversation, or a program outside it.

use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::AtFlags;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::place::mount_id;
use crate::os::procfs::Proc;
use crate::sandbox::warden::link;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const STATE_LISTEN: u32 = 10;
const UDIAG_SHOW_VFS: u32 = 2;
const UNIX_DIAG_VFS: u16 = 1;
const HEADER_BYTES: usize = 16;
const UNIX_DIAG_MSG_BYTES: usize = 16;

pub struct Listeners {
    warden_folder: File,
    outside: Option<OwnedFd>,
}

#[derive(Clone, Copy)]
pub enum Side {
    Inside,
    Outside,
}

impl Listeners {
    pub fn new(warden_folder: &Path) -> io::Result<Self> {
        Ok(Self {
            warden_folder: File::open(warden_folder)?,
            outside: diagnostics(),
        })
    }

    pub fn claim(&self, socket: BorrowedFd) {
        link::claim(&self.warden_folder, socket);
    }

    pub fn is_claimed(&self, inode: u64) -> bool {
        rustix::fs::statat(&self.warden_folder, inode.to_string(), AtFlags::empty()).is_ok()
    }

    /// The inode of the socket that listens at `file`, in the network namespace of one side.
    pub fn unix(&self, side: Side, proc: &Proc, file: BorrowedFd) -> Option<u64> {
        let wanted = (
            rustix::fs::fstat(file).ok()?.st_ino as u32,
            device(proc, file)?,
        );
        match side {
            Side::Inside => find(&diagnostics()?, wanted),
            Side::Outside => find(self.outside.as_ref()?, wanted),
        }
    }
}

/// It reports on the network namespace in which it was made.
fn diagnostics() -> Option<OwnedFd> {
    rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )
    .ok()
}

/// The device as the kernel numbers it. `stat` gives another on btrfs and overlayfs.
fn device(proc: &Proc, file: BorrowedFd) -> Option<u32> {
    let start = format!("{} ", mount_id(file)?);
    let table = proc.read("self/mountinfo")?;
    let (major, minor) = table
        .lines()
        .find(|line| line.starts_with(&start))?
        .split(' ')
        .nth(2)?
        .split_once(':')?;
    Some(major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?)
}

fn find(diagnostics: &OwnedFd, wanted: (u32, u32)) -> Option<u64> {
    let kind_and_flags = [
        SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        ((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
    ]
    .concat();
    let body = [
        libc::AF_UNIX as u32,
        1 << STATE_LISTEN,
        0,
        UDIAG_SHOW_VFS,
        0,
        0,
    ]
    .map(u32::to_ne_bytes)
    .concat();
    let request = [
        &((HEADER_BYTES + body.len()) as u32).to_ne_bytes()[..],
        &kind_and_flags,
        &[0; 8],
        &body,
    ]
    .concat();
    rustix::net::send(diagnostics, &request, SendFlags::empty()).ok()?;
    let mut found = None;
    let mut buffer = vec![0; 32 << 10];
    loop {
        let (length, _) =
            rustix::net::recv(diagnostics, &mut buffer[..], RecvFlags::DONTWAIT).ok()?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let message = rest.get(..(word(rest, 0)? as usize).max(HEADER_BYTES))?;
            if word(message, 4)? as u16 != SOCK_DIAG_BY_FAMILY {
                return found;
            }
            // The file is the first attribute, when the socket has one.
            let attribute = HEADER_BYTES + UNIX_DIAG_MSG_BYTES;
            let has_file = word(message, attribute)
                .is_some_and(|header| (header >> 16) as u16 == UNIX_DIAG_VFS);
            if has_file
                && word(message, attribute + 4).zip(word(message, attribute + 8)) == Some(wanted)
            {
                found = word(message, HEADER_BYTES + 4).map(u64::from);
            }
            rest = rest
                .get(message.len().next_multiple_of(4)..)
                .unwrap_or_default();
        }
    }
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}
