//! Judging TCP and UDP.
//!
//! A connection to another machine is led to a port on loopback, at which the warden joins it to
//! the real host. So the program needs to know nothing of the proxy.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::process::{Pid, getpid};

use super::call::Call;
use super::sockets::{Allowed, connect};
use super::{JailState, Judgement, Paused, Witness};
use crate::policy::hosts::{Destination, is_loopback, is_stand_in};
use crate::protocol::receipt::{Denial, Operation, Rule};
use crate::protocol::sandbox::Confinement;
use crate::sandbox::linux::sys::{self, Response};
use crate::sandbox::unix::claims;
use crate::sandbox::warden::link::ToWarden;

const DNS_PORT: u16 = 53;
/// For so long a caller that does not want to wait is kept waiting, to give it the true outcome.
/// After that it learns of the outcome only when the kernel tries again, a second or more later.
const BRIEF_WAIT: Duration = Duration::from_millis(400);
/// A caller that was interrupted may never come back for the outcome.
const MAX_CARRIES: usize = 512;

/// A connection that the warden is making.
pub struct Carry {
    /// The inode of the command's socket.
    id: u64,
    /// It takes no connection until the host has answered.
    gate: SocketAddr,
    since: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Awaited,
    /// The caller was told that it is in progress, and its socket is knocking at the gate.
    Released,
    /// The same, with the gate open.
    Admitted,
    Done(Result<(), Errno>),
}

impl Witness {
    pub(super) fn connect_tcp(
        &mut self,
        paused: &Paused,
        socket: BorrowedFd,
        address: &[u8],
        target: SocketAddr,
        jail: &mut JailState,
    ) -> Judgement {
        let has_own_network = self.confinement == Confinement::Namespaces;
        if !is_loopback(target.ip()) {
            return self
                .carry(paused, socket, address, target, jail)
                .unwrap_or_else(|error| {
                    Judgement::fail(Errno::from_io_error(&error).unwrap_or(Errno::NETUNREACH))
                });
        }
        if target == SocketAddr::from(([127, 0, 0, 1], self.proxy_port)) {
            self.last_proxy_user = self.program(paused.trap.thread);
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
            let refused = Denial::new(Operation::Connect, &destination, destination.rule())
                .with_grant(destination.narrowest_grant());
            return Judgement::Deny(refused, Errno::CONNREFUSED);
        }
        if has_own_network && claims::forward(jail.warden, target).is_err() {
            return Judgement::fail(Errno::CONNREFUSED);
        }
        connect(socket, address)
    }

    fn carry(
        &mut self,
        paused: &Paused,
        socket: BorrowedFd,
        address: &[u8],
        target: SocketAddr,
        jail: &mut JailState,
    ) -> io::Result<Judgement> {
        if jail.welcome.resolver.is_none() {
            let denial = Denial::new(Operation::Connect, target, Rule::BypassesProxy);
            return Ok(Judgement::Deny(denial, Errno::NETUNREACH));
        }
        if rustix::net::getpeername(socket).is_ok() {
            return Err(Errno::ISCONN.into());
        }
        let id = rustix::fs::fstat(socket)?.st_ino;
        let index = match self.carries.iter().position(|carry| carry.id == id) {
            Some(index) => index,
            None => self.start_carry(paused, id, target, jail)?,
        };

        let carry = &mut self.carries[index];
        let gate = with_target(address, carry.gate);
        if jail.denials.holds().next().is_some() {
            carry.since = Instant::now();
        }
        let flags = rustix::fs::fcntl_getfl(socket)?;
        let patience = if flags.contains(OFlags::NONBLOCK) {
            Some(BRIEF_WAIT)
        } else {
            sockopt::socket_timeout(socket, Timeout::Send)?
        };
        Ok(match carry.stage {
            Stage::Done(outcome) => {
                self.carries.remove(index);
                outcome?;
                connect(socket, &gate)
            }
            Stage::Released | Stage::Admitted => Judgement::fail(Errno::ALREADY),
            Stage::Awaited
                if patience.is_some_and(|patience| carry.since.elapsed() >= patience) =>
            {
                carry.stage = Stage::Released;
                rustix::fs::fcntl_setfl(socket, flags | OFlags::NONBLOCK)?;
                let started = sys::connect(socket, &gate);
                rustix::fs::fcntl_setfl(socket, flags)?;
                Judgement::Respond(Response::Return(started))
            }
            Stage::Awaited => Judgement::TryAgainSoon,
        })
    }

    fn start_carry(
        &mut self,
        paused: &Paused,
        id: u64,
        target: SocketAddr,
        jail: &mut JailState,
    ) -> io::Result<usize> {
        if self.carries.len() >= MAX_CARRIES {
            let unclaimed = self
                .carries
                .iter()
                .position(|carry| matches!(carry.stage, Stage::Done(_) | Stage::Admitted));
            self.carries.remove(unclaimed.ok_or(Errno::NOBUFS)?);
        }
        let loopback: IpAddr = if target.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        };
        let gate = TcpListener::bind((loopback, 0))?;
        // With its queue full, a listener neither accepts a connection nor refuses it.
        rustix::net::listen(&gate, 0)?;
        TcpStream::connect_timeout(&gate.local_addr()?, BRIEF_WAIT)?;

        self.last_proxy_user = self.program(paused.trap.thread);
        jail.warden.send_with(
            &ToWarden::Carry {
                id,
                address: target,
                allow_hosts: jail.profile.allow_hosts.clone(),
            },
            &[gate.as_fd()],
        )?;
        self.carries.push(Carry {
            id,
            gate: gate.local_addr()?,
            since: Instant::now(),
            stage: Stage::Awaited,
        });
        Ok(self.carries.len() - 1)
    }

    /// The caller hears of it at the next tick.
    pub fn on_carried(&mut self, id: u64, errno: Option<i32>) {
        let Some(index) = self.carries.iter().position(|carry| carry.id == id) else {
            return;
        };
        let carry = &mut self.carries[index];
        let outcome = errno.map(Errno::from_raw_os_error).map_or(Ok(()), Err);
        match (carry.stage, outcome) {
            (Stage::Released, Ok(())) => carry.stage = Stage::Admitted,
            (Stage::Released, Err(_)) => _ = self.carries.remove(index),
            _ => carry.stage = Stage::Done(outcome),
        }
        self.next_retry = Instant::now();
    }

    /// UDP reaches the resolver and the conversation's own sockets, and nothing else.
    pub(super) fn judge_udp(
        &self,
        paused: &Paused,
        socket: BorrowedFd,
        address: &[u8],
        jail: &mut JailState,
    ) -> Result<Allowed, Judgement> {
        let has_own_network = self.confinement == Confinement::Namespaces;
        let Some(target) = parse_address(address) else {
            // To UDP, an address with no family is an IPv4 one.
            let errno = if address.len() < size_of::<libc::sockaddr_in>() {
                Errno::INVAL
            } else {
                Errno::AFNOSUPPORT
            };
            return if has_own_network {
                Ok(address.into())
            } else {
                Err(Judgement::fail(errno))
            };
        };
        if let Some(resolver) = jail.welcome.resolver.filter(|_| target.port() == DNS_PORT) {
            return Ok(with_target(address, resolver)[..].into());
        }

        let is_own = is_loopback(target.ip())
            && (has_own_network
                || self.are_claimed(&self.proc.udp_sockets(getpid(), target.port())));
        if is_own {
            if !has_own_network {
                self.listeners.claim(socket);
            }
            return Ok(address.into());
        }
        let denial = Denial::new(Operation::Connect, target, Rule::Datagram);
        let is_for_one_host = matches!(paused.call, Call::Send(_)) && !target.ip().is_multicast();
        if is_for_one_host || is_loopback(target.ip()) {
            return Err(Judgement::Deny(denial, Errno::NETUNREACH));
        }
        // Programs connect to each address of a name, only to put them in order.
        if !is_stand_in(target.ip()) {
            jail.denials
                .suspected
                .get_or_insert_with(|| self.by_caller(paused, denial));
        }
        Err(Judgement::fail(Errno::NETUNREACH))
    }
}

pub fn parse_address(address: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = address.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(
        ip.to_canonical(),
        u16::from_be_bytes(*port),
    ))
}

/// `target`, in the family of `address`.
fn with_target(address: &[u8], target: SocketAddr) -> Vec<u8> {
    let is_v4 = address.starts_with(&(libc::AF_INET as u16).to_ne_bytes());
    let ip = match target.ip() {
        IpAddr::V4(ip) if is_v4 => [&ip.octets()[..], &[0; 8]].concat(),
        IpAddr::V4(ip) => [&[0; 4][..], &ip.to_ipv6_mapped().octets(), &[0; 4]].concat(),
        IpAddr::V6(ip) => [&[0; 4][..], &ip.octets(), &[0; 4]].concat(),
    };
    [&address[..2], &target.port().to_be_bytes(), &ip].concat()
}
