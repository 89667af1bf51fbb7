//! The sandbox's one way out: HTTP, CONNECT and SOCKS5 on one port. The session's keeper decides.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::link::FromWarden;
use super::ports::Ports;
use super::upstream::Upstream;
use super::{locked, relay};
use crate::os::channel::Channel;
use crate::policy::hosts::{Destination, is_private, split_port};

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_DRAINED_BYTES: u64 = 16 << 20;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const SOCKS_VERSION: u8 = 5;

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

    pub fn tell(&self, message: &FromWarden) {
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
        if reader.fill_buf()?.first() == Some(&SOCKS_VERSION) {
            let server = self.socks(&mut reader)?;
            (&server).write_all(reader.buffer())?;
            return relay::both_ways(client, server);
        }
        match self.http(&mut reader) {
            Ok(Some(server)) => {
                (&server).write_all(reader.buffer())?;
                relay::both_ways(client, server)
            }
            Ok(None) => Ok(()),
            Err(error) => {
                let status = match error.kind() {
                    io::ErrorKind::PermissionDenied => "403 Forbidden",
                    io::ErrorKind::InvalidData => "400 Bad Request",
                    _ => "502 Bad Gateway",
                };
                let body = format!("perch sandbox: {error}\n");
                write!(
                    &client,
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                )?;
                // Closing with input unread resets the connection, and the client may lose the answer.
                client.shutdown(Shutdown::Write)?;
                client.set_read_timeout(Some(DRAIN_TIMEOUT))?;
                io::copy(&mut reader.take(MAX_DRAINED_BYTES), &mut io::sink()).map(drop)
            }
        }
    }

    /// Gives the server to relay to, or `None` when the exchange is already over.
    fn http(&self, reader: &mut BufReader<&TcpStream>) -> io::Result<Option<TcpStream>> {
        let head = read_head(reader)?;
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).map_err(invalid)?;
        let (method, target) = request
            .method
            .zip(request.path)
            .ok_or_else(|| invalid("an incomplete request"))?;
        let mut client = *reader.get_ref();
        if method == "CONNECT" {
            let (host, port) = split_port(target);
            let server = self.open(&destination(host, port.unwrap_or(443))?, "https")?;
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            return Ok(Some(server));
        }
        let url = url::Url::parse(target)
            .ok()
            .filter(|url| url.scheme() == "http")
            .ok_or_else(|| invalid("not a proxy request"))?;
        let destination =
            destination(url.host_str().unwrap_or_default(), url.port().unwrap_or(80))?;
        let header = |name: &str| {
            request
                .headers
                .iter()
                .find(|header| header.name.eq_ignore_ascii_case(name))
        };
        let rewritten = |target: &str, extra: &str| {
            let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
            let mut head = format!(
                "{method} {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{extra}"
            )
            .into_bytes();
            let is_ours = |name: &str| {
                [
                    "host",
                    "connection",
                    "proxy-connection",
                    "proxy-authorization",
                ]
                .contains(&name.to_ascii_lowercase().as_str())
            };
            for header in request
                .headers
                .iter()
                .filter(|header| !is_ours(header.name))
            {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
            [head, b"\r\n".to_vec()].concat()
        };
        match self.route(&destination, "http")? {
            // Anything after this one request could name another host, so exactly that much is sent.
            Route::Through(upstream) if upstream.speaks_http() => {
                let lengths = request
                    .headers
                    .iter()
                    .filter(|header| header.name.eq_ignore_ascii_case("content-length"))
                    .count();
                if lengths > 1 || header("transfer-encoding").is_some() {
                    return Err(invalid(
                        "a body needs one Content-Length to pass the upstream proxy",
                    ));
                }
                let length = header("content-length")
                    .map_or(Ok(0), |header| {
                        String::from_utf8_lossy(header.value).parse()
                    })
                    .map_err(invalid)?;
                let mut server = upstream.connect()?;
                server.write_all(&rewritten(url.as_str(), &upstream.authorization()))?;
                io::copy(&mut reader.take(length), &mut server)?;
                relay::one_way(&server, client);
                Ok(None)
            }
            route => {
                let mut server = route.connect(&destination)?;
                server.write_all(&rewritten(
                    &url[url::Position::BeforePath..url::Position::AfterQuery],
                    "",
                ))?;
                Ok(Some(server))
            }
        }
    }

    fn socks(&self, reader: &mut BufReader<&TcpStream>) -> io::Result<TcpStream> {
        let mut client = *reader.get_ref();
        let [_, methods] = read_array(reader)?;
        read_counted(reader, methods)?;
        client.write_all(&[SOCKS_VERSION, 0])?;
        let [_, command, _, kind] = read_array(reader)?;
        let (host, port) = read_socks_address(reader, kind)?;
        let server = match command {
            1 => destination(&host, port).and_then(|destination| self.open(&destination, "all")),
            _ => Err(io::ErrorKind::Unsupported.into()),
        };
        let code = server.as_ref().map_or_else(
            |error| match error.kind() {
                io::ErrorKind::PermissionDenied => 2,
                io::ErrorKind::Unsupported => 7,
                _ => 5,
            },
            |_| 0,
        );
        client.write_all(&[SOCKS_VERSION, code, 0, 1, 0, 0, 0, 0, 0, 0])?;
        server
    }

    fn open(&self, destination: &Destination, scheme: &str) -> io::Result<TcpStream> {
        self.route(destination, scheme)?.connect(destination)
    }

    /// A name is looked up only once it is allowed, since a lookup carries data out too.
    fn route(&self, destination: &Destination, scheme: &str) -> io::Result<Route> {
        let Destination { host, port } = destination;
        if !(destination.is_localhost() && self.ports.is_published(*port)) {
            self.ask(destination.clone(), None)?;
        }
        let addresses: Vec<SocketAddr> =
            if destination.is_localhost() || host.ends_with(".localhost") {
                relay::loopback(*port).into()
            } else if let Some(upstream) = Upstream::for_destination(destination, scheme)? {
                return Ok(Route::Through(upstream));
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
        let (request, (sender, verdict)) = (
            self.next_request.fetch_add(1, Ordering::Relaxed),
            mpsc::channel(),
        );
        locked(&self.waiting)
            .as_mut()
            .map(move |waiting| waiting.insert(request, sender));
        let refusal = format!("{destination} is not allowed");
        self.tell(&FromWarden::Ask {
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

/// Up to the blank line, and not a byte further.
pub fn read_head(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
        if head.len() as u64 >= MAX_HEAD_BYTES {
            return Err(invalid("the headers are larger than the limit of 64 KiB"));
        }
        head.extend(read_array::<1>(reader)?);
    }
    Ok(head)
}

pub fn read_socks_address(reader: &mut impl Read, kind: u8) -> io::Result<(String, u16)> {
    let host = match kind {
        1 => IpAddr::from(read_array::<4>(reader)?).to_string(),
        4 => IpAddr::from(read_array::<16>(reader)?).to_string(),
        3 => {
            let [length] = read_array(reader)?;
            String::from_utf8(read_counted(reader, length)?).map_err(invalid)?
        }
        _ => return Err(invalid("an unknown kind of address")),
    };
    Ok((host, u16::from_be_bytes(read_array(reader)?)))
}

pub fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

fn read_counted(reader: &mut impl Read, count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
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
    client.shutdown(Shutdown::Write)?;
    let _ = keeper.proxy(std::os::fd::OwnedFd::from(served).into());
    let mut answer = [0; 12];
    let count = client.read(&mut answer).unwrap_or(0);
    assert!(
        !answer[..count].starts_with(b"HTTP/1.1 200")
            && !answer[..count].starts_with(&[5, 0, 5, 0])
    );
    Ok(())
}
