//! Who listens at a socket: the conversation, or a program outside it.

use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::AtFlags;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use rustix::process::Pid;

use super::place::mount_id;
use crate::os::unix::procfs::Proc;
use crate::sandbox::unix::claims;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const STATE_LISTEN: u8 = 10;
/// The attributes of an answer. Bit N of a request asks for attribute N.
const NAME: u16 = 0;
const FILE: u16 = 1;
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
        claims::claim(&self.warden_folder, socket);
    }

    pub fn is_claimed(&self, inode: u64) -> bool {
        rustix::fs::statat(&self.warden_folder, inode.to_string(), AtFlags::empty()).is_ok()
    }

    /// Tells the conversation's other keepers of this one.
    pub fn claim_keeper(&self, proc: &Proc) {
        if let Some(name) = keeper_name(proc, rustix::process::getpid()) {
            claims::claim_name(&self.warden_folder, &name);
        }
    }

    pub fn is_keeper(&self, proc: &Proc, process: Pid) -> bool {
        keeper_name(proc, process).is_some_and(|name| {
            rustix::fs::statat(&self.warden_folder, name, AtFlags::empty()).is_ok()
        })
    }

    /// The inodes of the sockets that receive at `file`, in the network namespace of one side.
    pub fn at_file(&self, side: Side, proc: &Proc, file: BorrowedFd) -> Vec<u64> {
        let wanted = rustix::fs::fstat(file).ok().zip(device(proc, file));
        let found = wanted.and_then(|(stat, device)| {
            let wanted = [stat.st_ino as u32, device].map(u32::to_ne_bytes).concat();
            match side {
                Side::Inside => find(&diagnostics()?, FILE, &wanted),
                Side::Outside => find(self.outside.as_ref()?, FILE, &wanted),
            }
        });
        found.unwrap_or_default()
    }

    /// The same for an abstract name, which starts with a zero. `None` if that can't be known.
    pub fn at_name(&self, name: &[u8]) -> Option<Vec<u64>> {
        find(self.outside.as_ref()?, NAME, name)
    }
}

/// With the time of its start, since a process id is used again.
fn keeper_name(proc: &Proc, process: Pid) -> Option<String> {
    let stat = proc.read(&format!("{process}/stat"))?;
    let started = stat.rsplit_once(") ")?.1.split(' ').nth(19)?;
    Some(format!("keeper-{process}-{started}"))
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

fn find(diagnostics: &OwnedFd, attribute: u16, wanted: &[u8]) -> Option<Vec<u64>> {
    let kind_and_flags = [
        SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        ((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
    ]
    .concat();
    let body = [libc::AF_UNIX as u32, u32::MAX, 0, 1 << attribute, 0, 0]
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
    let mut found = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    loop {
        let (length, _) =
            rustix::net::recv(diagnostics, &mut buffer[..], RecvFlags::DONTWAIT).ok()?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let message = rest.get(..(word(rest, 0)? as usize).max(HEADER_BYTES))?;
            match word(message, 4)? as u16 {
                SOCK_DIAG_BY_FAMILY => {}
                kind => return (i32::from(kind) == libc::NLMSG_DONE).then_some(found),
            }
            // What was asked for is the first attribute, when the socket has it.
            let start = HEADER_BYTES + UNIX_DIAG_MSG_BYTES;
            let header = word(message, start).filter(|header| (header >> 16) as u16 == attribute);
            let value = header
                .and_then(|header| message.get(start + 4..start + usize::from(header as u16)));
            let [_, kind, state, _] = word(message, HEADER_BYTES)?.to_ne_bytes();
            if value == Some(wanted)
                && (state == STATE_LISTEN || i32::from(kind) == libc::SOCK_DGRAM)
            {
                found.extend(word(message, HEADER_BYTES + 4).map(u64::from));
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
