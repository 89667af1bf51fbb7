//! Judging calls on sockets. The witness makes every connection itself, since a command could
//! swap both the socket and the address under a call that was let through.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, sockopt};

use super::internet::parse_address;
use super::listeners::Side;
use super::perform::Outside;
use super::place::{Links, Place};
use super::{JailState, Judgement, Paused, Witness};
use crate::policy::sockets::{self, Service};
use crate::protocol::receipt::{Denial, Operation, Rule};
use crate::protocol::sandbox::Confinement;
use crate::sandbox::linux::filter::{NETLINK_PROTOCOLS, ROUTING_OPTIONS, SOCKET_TYPE_BITS};
use crate::sandbox::linux::sys::{self, Response};
use crate::sandbox::warden::link::ToWarden;

/// An address that has been judged, in the form in which the witness can use it.
pub struct Allowed {
    pub address: Vec<u8>,
    /// The socket's file, which the address names by this descriptor.
    _file: Option<OwnedFd>,
}

impl From<&[u8]> for Allowed {
    fn from(address: &[u8]) -> Self {
        Self {
            address: address.to_vec(),
            _file: None,
        }
    }
}

impl Witness {
    pub(super) fn judge_connect(
        &mut self,
        paused: &Paused,
        socket: BorrowedFd,
        address: &[u8],
        jail: &mut JailState,
    ) -> Judgement {
        let kind = match sockopt::socket_type(socket) {
            Ok(kind) => kind,
            Err(errno) => return Judgement::fail(errno),
        };
        if kind == SocketType::STREAM
            && is_internet(socket)
            && let Some(target) = parse_address(address)
        {
            return self.connect_tcp(paused, socket, address, target, jail);
        }
        // This one undoes a connection.
        if address.starts_with(&[0, 0]) {
            return connect(socket, address);
        }
        match self.judge_address(paused, socket, address, jail) {
            Ok(allowed) => connect(socket, &allowed.address),
            Err(judgement) => judgement,
        }
    }

    /// For all but a TCP connection.
    pub(super) fn judge_address(
        &self,
        paused: &Paused,
        socket: BorrowedFd,
        address: &[u8],
        jail: &mut JailState,
    ) -> Result<Allowed, Judgement> {
        let (family, rest) = address
            .split_first_chunk()
            .ok_or(Judgement::fail(Errno::INVAL))?;
        if is_internet(socket) {
            return self.judge_udp(paused, socket, address, jail);
        }
        if self.confinement == Confinement::Landlock
            && sockopt::socket_type(socket) == Ok(SocketType::DGRAM)
        {
            // It may be given a name by this call, and be answered there.
            self.listeners.claim(socket);
        }
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            // Abstract names belong to the network namespace.
            (libc::AF_UNIX, [0, name @ ..]) if self.confinement != Confinement::Namespaces => {
                match self.listeners.at_name(rest) {
                    Some(found) if found.is_empty() => Err(Judgement::fail(Errno::CONNREFUSED)),
                    Some(found) if self.are_claimed(&found) => Ok(address.into()),
                    _ => {
                        let name =
                            format!("@{}", String::from_utf8_lossy(name).trim_end_matches('\0'));
                        Err(self.refuse_socket(
                            paused,
                            name.as_ref(),
                            Denial::new(Operation::Connect, &name, Rule::OutsideSocket),
                            jail,
                        ))
                    }
                }
            }
            (libc::AF_UNIX, path @ [1..=u8::MAX, ..]) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
                let file = self.socket_file(paused, Path::new(OsStr::from_bytes(path)), jail)?;
                let name = format!("self/fd/{}\0", file.as_raw_fd());
                Ok(Allowed {
                    address: [family, name.as_bytes()].concat(),
                    _file: Some(file),
                })
            }
            _ => Ok(address.into()),
        }
    }

    pub(super) fn are_claimed(&self, inodes: &[u64]) -> bool {
        inodes.iter().all(|inode| self.listeners.is_claimed(*inode))
    }

    fn socket_file(
        &self,
        paused: &Paused,
        path: &Path,
        jail: &mut JailState,
    ) -> Result<OwnedFd, Judgement> {
        let profile = jail.profile;
        // A mask has none of the folders that it hides.
        let masked = || {
            Some(Place::at(path.to_owned(), None, None))
                .filter(|_| profile.check_read(path).is_err())
        };
        let place = Place::find(
            &self.proc,
            paused.trap.thread,
            libc::AT_FDCWD,
            path,
            Links::Follow,
        )
        .or_else(masked);
        let place = place.ok_or(Judgement::fail(Errno::NOENT))?;
        let hidden_by = profile.check_read(&place.path).err();

        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = match (&place.parent, place.path.file_name(), place.existing) {
            _ if hidden_by.is_some() => match Outside(&self.outside).entry(&place.path) {
                Ok((file, FileType::Socket)) => Ok(file),
                _ => Err(Errno::NOENT),
            },
            (Some(parent), Some(name), Some(FileType::Socket)) => {
                rustix::fs::openat(parent, name, flags, Mode::empty())
            }
            (None, ..) => Err(Errno::ACCESS),
            (.., None) => Err(Errno::NOENT),
            _ => Err(Errno::CONNREFUSED),
        };
        let file = file.map_err(Judgement::fail)?;
        if profile.allow_sockets.contains(&place.path) {
            return Ok(file);
        }

        if hidden_by.is_none() {
            let inside = self
                .listeners
                .at_file(Side::Inside, &self.proc, file.as_fd());
            if !inside.is_empty()
                && (self.confinement == Confinement::Namespaces || self.are_claimed(&inside))
            {
                return Ok(file);
            }
            let is_the_sandboxs =
                profile.check_write(&place.path).is_ok() || place.path.starts_with("/dev/shm");
            if is_the_sandboxs
                && self
                    .listeners
                    .at_file(Side::Outside, &self.proc, file.as_fd())
                    .is_empty()
            {
                // Left behind by a server that has ended.
                return Err(Judgement::fail(Errno::CONNREFUSED));
            }
        }
        let grant = profile.socket_grant(&place.path);
        let rule = hidden_by
            .filter(|_| grant.is_none())
            .unwrap_or(Rule::OutsideSocket);
        let denial = Denial::new(Operation::Connect, place.path.display(), rule).with_grant(grant);
        Err(self.refuse_socket(paused, &place.path, denial, jail))
    }

    fn refuse_socket(
        &self,
        paused: &Paused,
        path: &Path,
        denial: Denial,
        jail: &mut JailState,
    ) -> Judgement {
        if Service::at(path) == Service::Desktop {
            jail.denials.suspected = Some(self.by_caller(paused, denial));
        } else if !sockets::is_harmless(path) {
            return Judgement::Deny(denial, Errno::ACCESS);
        }
        Judgement::fail(Errno::ACCESS)
    }

    pub(super) fn judge_listen(
        &mut self,
        socket: BorrowedFd,
        backlog: i32,
        jail: &mut JailState,
    ) -> Judgement {
        if self.confinement == Confinement::Landlock {
            self.listeners.claim(socket);
        }
        let port = || {
            SocketAddr::try_from(rustix::net::getsockname(socket).ok()?)
                .ok()
                .map(|address| address.port())
        };
        if port().is_none() {
            return Judgement::CONTINUE;
        }
        if let Err(errno) = rustix::net::listen(socket, backlog) {
            return Judgement::fail(errno);
        }
        let port = port().unwrap_or_default();
        jail.warden.post(&ToWarden::Listened { port });
        Judgement::AwaitPublishing(port)
    }

    /// As the filter would.
    pub(super) fn make_socket(&self, family: i32, kind: i32, protocol: i32) -> Judgement {
        let plain_kind = kind & SOCKET_TYPE_BITS as i32;
        let is_guarded = match family {
            libc::AF_UNIX => true,
            libc::AF_INET | libc::AF_INET6 => {
                self.confinement == Confinement::Namespaces
                    || matches!(
                        (plain_kind, protocol),
                        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP)
                            | (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP)
                    )
            }
            libc::AF_NETLINK => NETLINK_PROTOCOLS.contains(&protocol),
            _ => return Judgement::fail(Errno::AFNOSUPPORT),
        };
        if !is_guarded {
            return Judgement::fail(Errno::PERM);
        }
        let made = rustix::net::socket_with(
            AddressFamily::from_raw(family as _),
            SocketType::from_raw(plain_kind as _),
            SocketFlags::from_bits_retain((kind - plain_kind) as _),
            std::num::NonZero::new(protocol as _).map(Protocol::from_raw),
        );
        match made {
            Ok(file) => Judgement::Respond(Response::Opened {
                file,
                close_on_exec: kind & libc::SOCK_CLOEXEC != 0,
            }),
            Err(errno) => Judgement::fail(errno),
        }
    }
}

/// Only numbers, since any other value has another form in a 32-bit program.
pub(super) fn set_option(
    socket: BorrowedFd,
    level: i32,
    name: i32,
    value: Option<i32>,
) -> Judgement {
    let value = value.filter(|_| !ROUTING_OPTIONS.contains(&(level, name)));
    let set = value.map_or(Err(Errno::NOPROTOOPT), |value| {
        sys::set_option(socket, level, name, value)
    });
    Judgement::Respond(Response::Return(set))
}

pub(super) fn is_internet(socket: BorrowedFd) -> bool {
    matches!(
        sockopt::socket_domain(socket),
        Ok(AddressFamily::INET | AddressFamily::INET6)
    )
}

/// Connects without ever blocking the keeper.
pub(super) fn connect(socket: BorrowedFd, address: &[u8]) -> Judgement {
    let Ok(flags) = rustix::fs::fcntl_getfl(socket) else {
        return Judgement::fail(Errno::BADF);
    };
    let _ = rustix::fs::fcntl_setfl(socket, flags | OFlags::NONBLOCK);
    // On loopback the handshake is over by the second call, which gives its outcome.
    let result = sys::connect(socket, address).or_else(|errno| {
        if errno == Errno::INPROGRESS {
            sys::connect(socket, address)
        } else {
            Err(errno)
        }
    });
    let _ = rustix::fs::fcntl_setfl(socket, flags);
    match result {
        Err(Errno::ALREADY | Errno::AGAIN) if !flags.contains(OFlags::NONBLOCK) => {
            Judgement::TryAgainSoon
        }
        Err(Errno::ALREADY) => Judgement::fail(Errno::INPROGRESS),
        result => Judgement::Respond(Response::Return(result)),
    }
}
