//! Judging `connect` and `listen`. The witness makes every connection itself, since a command could
//! swap both the socket and the address under a call that was let through.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::SocketType;
use rustix::process::{Pid, getpid};

use super::listeners::Side;
use super::place::{Links, Place};
use super::{JailState, Judgement, Witness};
use crate::policy::grants::is_harmless_socket;
use crate::policy::hosts::{Destination, is_loopback};
use crate::protocol::receipt::{Denial, Grant, Operation, Rule};
use crate::protocol::sandbox::Confinement;
use crate::sandbox::linux::sys::{self, Response, Trap};
use crate::sandbox::warden::link::{self, ToWarden};

const DNS_PORT: u16 = 53;

impl Witness {
    pub(super) fn judge_connect(
        &mut self,
        trap: &Trap,
        socket: BorrowedFd,
        address: &[u8],
        jail: &mut JailState,
    ) -> Judgement {
        let Some((family, rest)) = address.split_first_chunk() else {
            return Judgement::fail(Errno::INVAL);
        };
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            // Abstract names belong to the network namespace.
            (libc::AF_UNIX, [0, ..]) if self.confinement == Confinement::Namespaces => {
                connect(socket, address)
            }
            (libc::AF_UNIX, [0, name @ ..]) => {
                let name = format!("@{}", String::from_utf8_lossy(name).trim_end_matches('\0'));
                Judgement::Deny(denial(name, Rule::OutsideSocket, None), Errno::ACCESS)
            }
            (libc::AF_UNIX, path) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
                self.connect_unix(trap, socket, Path::new(OsStr::from_bytes(path)), jail)
            }
            (family @ (libc::AF_INET | libc::AF_INET6), _) => match parse_inet(family, rest) {
                Some(target) => self.connect_inet(trap, socket, address, target, jail),
                None => Judgement::fail(Errno::INVAL),
            },
            (libc::AF_UNSPEC | libc::AF_NETLINK, _) => connect(socket, address),
            _ => Judgement::fail(Errno::AFNOSUPPORT),
        }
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

    fn connect_unix(
        &self,
        trap: &Trap,
        socket: BorrowedFd,
        path: &Path,
        jail: &JailState,
    ) -> Judgement {
        let Some(place) = Place::find(&self.proc, trap.thread, libc::AT_FDCWD, path, Links::Follow)
        else {
            return Judgement::fail(Errno::NOENT);
        };
        let refuse = |rule| {
            if is_harmless_socket(&place.path) {
                return Judgement::fail(Errno::ACCESS);
            }
            Judgement::Deny(
                denial(place.path.to_string_lossy().into_owned(), rule, None),
                Errno::ACCESS,
            )
        };
        if let Err(rule) = jail.profile.check_read(&place.path) {
            return refuse(rule);
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = match (&place.parent, place.path.file_name(), place.existing) {
            (Some(parent), Some(name), Some(FileType::Socket)) => {
                rustix::fs::openat(parent, name, flags, Mode::empty())
            }
            (None, ..) => Err(Errno::ACCESS),
            (.., None) => Err(Errno::NOENT),
            _ => Err(Errno::CONNREFUSED),
        };
        let file = match file {
            Ok(file) => file,
            Err(errno) => return Judgement::fail(errno),
        };
        let inside = self.listeners.unix(Side::Inside, &self.proc, file.as_fd());
        if inside.is_some_and(|inode| {
            self.confinement == Confinement::Namespaces || self.listeners.is_claimed(inode)
        }) {
            let address = [
                &(libc::AF_UNIX as u16).to_ne_bytes()[..],
                format!("self/fd/{}\0", file.as_raw_fd()).as_bytes(),
            ]
            .concat();
            connect(socket, &address)
        } else if jail.profile.check_write(&place.path).is_err()
            || self
                .listeners
                .unix(Side::Outside, &self.proc, file.as_fd())
                .is_some()
        {
            refuse(Rule::OutsideSocket)
        } else {
            // Left behind by a server that has ended.
            Judgement::fail(Errno::CONNREFUSED)
        }
    }

    fn connect_inet(
        &mut self,
        trap: &Trap,
        socket: BorrowedFd,
        address: &[u8],
        target: SocketAddr,
        jail: &mut JailState,
    ) -> Judgement {
        let has_own_network = self.confinement == Confinement::Namespaces;
        let bypass = denial(target.to_string(), Rule::BypassesProxy, None);
        if rustix::net::sockopt::socket_type(socket) != Ok(SocketType::STREAM) {
            if target.port() == DNS_PORT && jail.denials.suspected.is_none() {
                let target = format!("{target} to look up a name");
                jail.denials.suspected = Some(Denial {
                    target,
                    program: self.program(trap.thread),
                    ..bypass
                });
            }
            return if has_own_network {
                connect(socket, address)
            } else {
                Judgement::fail(Errno::NETUNREACH)
            };
        }
        if !is_loopback(target.ip()) {
            return Judgement::Deny(bypass, Errno::NETUNREACH);
        }
        if target == SocketAddr::from(([127, 0, 0, 1], self.proxy_port)) {
            self.last_proxy_user = self.program(trap.thread);
            return connect(socket, address);
        }
        if has_own_network {
            match connect(socket, address) {
                Judgement::Respond(Response::Return(Err(Errno::CONNREFUSED))) => {}
                judgement => return judgement,
            }
        }
        let listening = |pid| {
            self.proc
                .tcp_listeners(pid)
                .into_iter()
                .filter(|listener| listener.port == target.port())
                .collect::<Vec<_>>()
        };
        let outside = listening(Pid::from_raw(jail.welcome.pid).unwrap_or_else(getpid));
        if outside
            .iter()
            .all(|listener| self.listeners.is_claimed(listener.inode))
        {
            return if has_own_network || outside.is_empty() {
                Judgement::fail(Errno::CONNREFUSED)
            } else {
                connect(socket, address)
            };
        }
        // The sandbox has its own server on this port, on the other kind of address.
        if has_own_network && !listening(getpid()).is_empty() {
            return Judgement::fail(Errno::CONNREFUSED);
        }
        let destination = Destination::at(target.ip(), target.port());
        if !destination.is_allowed_by(&jail.profile.allow_hosts) {
            let refused = denial(
                destination.to_string(),
                destination.rule(),
                Some(destination.narrowest_grant()),
            );
            return Judgement::Deny(refused, Errno::CONNREFUSED);
        }
        if has_own_network && link::forward(jail.warden, target).is_err() {
            return Judgement::fail(Errno::CONNREFUSED);
        }
        connect(socket, address)
    }
}

/// Connects without ever blocking the keeper.
fn connect(socket: BorrowedFd, address: &[u8]) -> Judgement {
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

fn parse_inet(family: i32, after_family: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = after_family.split_first_chunk()?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        _ => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
    };
    Some(SocketAddr::new(
        ip.to_canonical(),
        u16::from_be_bytes(*port),
    ))
}

fn denial(target: String, rule: Rule, grant: Option<Grant>) -> Denial {
    Denial {
        operation: Operation::Connect,
        target,
        program: None,
        rule,
        grant,
    }
}
