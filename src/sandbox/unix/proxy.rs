//! The sandbox's one way out: HTTP, CONNECT and SOCKS5 on one port. The session's keeper decides.

mod carry;
mod http;
mod socks;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

pub use http::read_head;
pub use socks::read_socks_address;

use super::ports::Ports;
use super::relay;
use super::upstream::Upstream;
use crate::os::channel::Channel;
use crate::os::locked;
use crate::policy::hosts::{Destination, is_private};
use crate::sandbox::warden::link::FromWarden;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A keeper, as the proxy sees it.
pub struct Keeper {
    channel: Mutex<Channel>,
    /// `None` once the keeper has gone.
    waiting: Mutex<Option<HashMap<u64, mpsc::Sender<bool>>>>,
    next_request: AtomicU64,
    ports: Arc<Ports>,
}

enum Route {
    Direct(Vec<SocketAddr>),
    Through(Upstream),
}

impl Keeper {
    pub fn new(channel: Channel, ports: Arc<Ports>) -> Self {
        Self {
            channel: Mutex::new(channel),
            waiting: Mutex::new(Some(HashMap::new())),
            next_request: AtomicU64::new(0),
            ports,
        }
    }

    pub fn send(&self, message: &FromWarden) {
        let _ = locked(&self.channel).send(message);
    }

    pub fn on_verdict(&self, request: u64, allow: bool) {
        if let Some(waiter) = locked(&self.waiting)
            .as_mut()
            .and_then(|waiting| waiting.remove(&request))
        {
            let _ = waiter.send(allow);
        }
    }

    pub fn on_gone(&self) {
        locked(&self.waiting).take();
    }

    pub fn proxy(&self, client: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(&client);
        let server = if reader.fill_buf()?.first() == Some(&socks::VERSION) {
            socks::serve(self, &mut reader)?
        } else {
            match http::serve(self, &mut reader) {
                Ok(Some(server)) => server,
                Ok(None) => return Ok(()),
                Err(error) => return http::refuse(reader, &error),
            }
        };
        (&server).write_all(reader.buffer())?;
        relay::both_ways(client, server)
    }

    fn open(&self, destination: &Destination, scheme: &str) -> io::Result<TcpStream> {
        self.route(destination, scheme)?.connect(destination)
    }

    /// A name is looked up only once it is allowed, since a lookup carries data out too.
    fn route(&self, destination: &Destination, scheme: &str) -> io::Result<Route> {
        if !(destination.is_localhost() && self.ports.is_published(destination.port)) {
            self.ask(destination.clone(), None)?;
        }

        if !destination.is_named_loopback()
            && let Some(upstream) = Upstream::for_destination(destination, scheme)?
        {
            return Ok(Route::Through(upstream));
        }
        self.direct_route(destination)
    }

    /// For a destination that is allowed.
    fn direct_route(&self, destination: &Destination) -> io::Result<Route> {
        let Destination { host, port } = destination;
        let addresses: Vec<SocketAddr> = if destination.is_named_loopback() {
            relay::loopback(*port).into()
        } else {
            (host.as_str(), *port).to_socket_addrs()?.collect()
        };

        let (private, public): (Vec<SocketAddr>, Vec<SocketAddr>) = addresses
            .into_iter()
            .partition(|address| is_private(address.ip()));
        let Some(first) = private.first().filter(|_| public.is_empty()) else {
            return Ok(Route::Direct(public));
        };

        let resolved = Destination::at(first.ip(), *port);
        if resolved != *destination {
            self.ask(resolved.clone(), Some(host.clone()))?;
        }
        Ok(Route::Direct(
            private
                .into_iter()
                .filter(|address| Destination::at(address.ip(), *port) == resolved)
                .collect(),
        ))
    }

    fn ask(&self, destination: Destination, name: Option<String>) -> io::Result<()> {
        let request = self.next_request.fetch_add(1, Ordering::Relaxed);
        let (sender, verdict) = mpsc::channel();
        match locked(&self.waiting).as_mut() {
            Some(waiting) => _ = waiting.insert(request, sender),
            // The keeper has gone, and a closed channel is a no.
            None => drop(sender),
        }

        let refusal = format!("{destination} is not allowed");
        self.send(&FromWarden::Ask {
            request,
            destination,
            name,
        });
        if verdict.recv() == Ok(true) {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::PermissionDenied, refusal))
        }
    }
}

impl Route {
    fn connect(self, destination: &Destination) -> io::Result<TcpStream> {
        match self {
            Self::Through(upstream) => upstream.tunnel(destination),
            Self::Direct(addresses) => {
                let mut connected = Err(io::Error::other("the name has no address"));
                for address in &addresses {
                    connected =
                        connected.or_else(|_| TcpStream::connect_timeout(address, CONNECT_TIMEOUT));
                }
                connected
            }
        }
    }
}

fn destination(host: &str, port: u16) -> io::Result<Destination> {
    Destination::new(host, port).ok_or_else(|| invalid("not a host name"))
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

pub fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

/// Serves the bytes as a client's, for a keeper that has gone and so allows nothing.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) -> io::Result<()> {
    static PORTS: std::sync::OnceLock<Arc<Ports>> = std::sync::OnceLock::new();
    let folder = std::fs::File::open("/")?;
    // The fuzzer does not ignore SIGPIPE, so the far end stays open.
    let (near, _far) = Channel::pair()?;
    let keeper = Keeper::new(
        near,
        Arc::clone(PORTS.get_or_init(|| Ports::start(None, folder, true))),
    );
    keeper.on_gone();
    let (mut client, served) = std::os::unix::net::UnixStream::pair()?;
    client.write_all(&bytes[..bytes.len().min(4096)])?;
    client.shutdown(std::net::Shutdown::Write)?;
    let _ = keeper.proxy(std::os::fd::OwnedFd::from(served).into());
    let mut answer = [0; 12];
    let count = client.read(&mut answer).unwrap_or(0);
    assert!(
        !answer[..count].starts_with(b"HTTP/1.1 200")
            && !answer[..count].starts_with(&[5, 0, 5, 0])
    );
    Ok(())
}
