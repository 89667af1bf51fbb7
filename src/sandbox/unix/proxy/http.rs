//! The proxy's HTTP side: CONNECT, and plain requests.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use httparse::Header;
use url::{Position, Url};

use super::{Keeper, Route, destination, invalid, read_array};
use crate::policy::hosts::split_port;
use crate::sandbox::unix::relay;

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_DRAINED_BYTES: u64 = 16 << 20;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The proxy writes these itself, or they were meant for it alone.
const OWN_HEADERS: [&str; 4] = [
    "host",
    "connection",
    "proxy-connection",
    "proxy-authorization",
];

/// A request for an `http://` address.
struct PlainRequest<'a> {
    method: &'a str,
    url: Url,
    headers: &'a [Header<'a>],
}

/// Gives the server to relay to, or `None` when the exchange is already over.
pub fn serve(keeper: &Keeper, reader: &mut BufReader<&TcpStream>) -> io::Result<Option<TcpStream>> {
    let head = read_head(reader)?;
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(invalid)?;
    let (method, target) = request
        .method
        .zip(request.path)
        .ok_or_else(|| invalid("an incomplete request"))?;

    if method == "CONNECT" {
        let (host, port) = split_port(target);
        let server = keeper.open(&destination(host, port.unwrap_or(443))?, "https")?;
        let mut client = *reader.get_ref();
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
        return Ok(Some(server));
    }

    let url = Url::parse(target)
        .ok()
        .filter(|url| url.scheme() == "http")
        .ok_or_else(|| invalid("not a proxy request"))?;
    let plain = PlainRequest {
        method,
        url,
        headers: request.headers,
    };
    plain.forward(keeper, reader)
}

impl PlainRequest<'_> {
    fn forward(
        &self,
        keeper: &Keeper,
        reader: &mut BufReader<&TcpStream>,
    ) -> io::Result<Option<TcpStream>> {
        let url = &self.url;
        let destination =
            destination(url.host_str().unwrap_or_default(), url.port().unwrap_or(80))?;
        match keeper.route(&destination, "http")? {
            // Anything after this one request could name another host, so exactly that much is sent.
            Route::Through(upstream) if upstream.speaks_http() => {
                let length = self.body_length()?;
                let mut server = upstream.connect()?;
                server.write_all(&self.head(url.as_str(), &upstream.authorization()))?;
                io::copy(&mut reader.take(length), &mut server)?;
                relay::one_way(&server, reader.get_ref());
                Ok(None)
            }
            route => {
                let mut server = route.connect(&destination)?;
                let path = &url[Position::BeforePath..Position::AfterQuery];
                server.write_all(&self.head(path, ""))?;
                Ok(Some(server))
            }
        }
    }

    /// As it is sent on. `extra` is whole header lines.
    fn head(&self, target: &str, extra: &str) -> Vec<u8> {
        let method = self.method;
        let host = &self.url[Position::BeforeHost..Position::AfterPort];
        let start =
            format!("{method} {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{extra}");

        let mut head = start.into_bytes();
        for header in self.headers {
            if !OWN_HEADERS.contains(&header.name.to_ascii_lowercase().as_str()) {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        head
    }

    fn body_length(&self) -> io::Result<u64> {
        let is_chunked = !self.values_of("transfer-encoding").is_empty();
        match self.values_of("content-length")[..] {
            [] if !is_chunked => Ok(0),
            [length] if !is_chunked => String::from_utf8_lossy(length).parse().map_err(invalid),
            _ => Err(invalid(
                "a body needs one Content-Length to pass the upstream proxy",
            )),
        }
    }

    fn values_of(&self, name: &str) -> Vec<&[u8]> {
        self.headers
            .iter()
            .filter(|header| header.name.eq_ignore_ascii_case(name))
            .map(|header| header.value)
            .collect()
    }
}

/// Tells the client why its request went nowhere.
pub fn refuse(reader: BufReader<&TcpStream>, error: &io::Error) -> io::Result<()> {
    let status = match error.kind() {
        io::ErrorKind::PermissionDenied => "403 Forbidden",
        io::ErrorKind::InvalidData => "400 Bad Request",
        _ => "502 Bad Gateway",
    };
    let body = format!("perch sandbox: {error}\n");
    let mut client = *reader.get_ref();
    write!(
        client,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;

    // Closing with input unread resets the connection, and the client may lose the answer.
    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(DRAIN_TIMEOUT))?;
    io::copy(&mut reader.take(MAX_DRAINED_BYTES), &mut io::sink()).map(drop)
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
