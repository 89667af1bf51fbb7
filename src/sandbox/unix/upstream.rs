//! The proxy that the person's own environment names.

use std::io::{self, Write};
use std::net::TcpStream;

use base64::Engine;
use url::Url;

use super::proxy::{read_array, read_head, read_socks_address};
use crate::policy::hosts::{Destination, split_port};

pub struct Upstream(Url);

fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_uppercase()]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

impl Upstream {
    pub fn for_destination(destination: &Destination, scheme: &str) -> io::Result<Option<Self>> {
        let is_exempt = |entry: &str| {
            let (domain, port) = split_port(
                entry
                    .trim()
                    .trim_start_matches("*.")
                    .trim_start_matches('.'),
            );
            let host = &destination.host;
            let domain = domain.to_ascii_lowercase();
            port.is_none_or(|port| port == destination.port)
                && (domain == "*" || *host == domain || host.ends_with(&format!(".{domain}")))
        };
        let named = [&format!("{scheme}_proxy"), "all_proxy", "https_proxy"]
            .into_iter()
            .take(if scheme == "http" { 2 } else { 3 })
            .find_map(variable);
        let Some(named) = named
            .filter(|_| !variable("no_proxy").is_some_and(|list| list.split(',').any(is_exempt)))
        else {
            return Ok(None);
        };
        let url = Url::parse(&if named.contains("://") {
            named
        } else {
            format!("http://{named}")
        })
        .ok();
        let url = url.filter(|url| ["http", "socks5", "socks5h"].contains(&url.scheme()));
        url.map(|url| Some(Self(url))).ok_or_else(|| {
            io::Error::other("the proxy in your environment is not an http:// or socks5:// URL")
        })
    }

    pub fn speaks_http(&self) -> bool {
        self.0.scheme() == "http"
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect(&self.0.socket_addrs(|| Some(1080))?[..])
    }

    /// A header line, or nothing.
    pub fn authorization(&self) -> String {
        self.credentials()
            .map_or_else(String::new, |(user, password)| {
                let encoded = base64::engine::general_purpose::STANDARD
                    .encode([user, b":".to_vec(), password].concat());
                format!("Proxy-Authorization: Basic {encoded}\r\n")
            })
    }

    pub fn tunnel(&self, destination: &Destination) -> io::Result<TcpStream> {
        let mut stream = self.connect()?;
        let is_open = if self.speaks_http() {
            stream.write_all(
                format!(
                    "CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n{}\r\n",
                    self.authorization()
                )
                .as_bytes(),
            )?;
            read_head(&mut stream)?.get(9) == Some(&b'2')
        } else {
            self.socks_handshake(&mut stream, destination)?
        };
        if is_open {
            Ok(stream)
        } else {
            Err(io::Error::other(format!(
                "the upstream proxy refused {destination}"
            )))
        }
    }

    fn socks_handshake(
        &self,
        stream: &mut TcpStream,
        destination: &Destination,
    ) -> io::Result<bool> {
        let counted = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        stream.write_all(&[5, 2, 0, 2])?;
        match (read_array(stream)?, self.credentials()) {
            ([5, 0], _) => {}
            ([5, 2], Some((user, password))) => {
                stream.write_all(&[vec![1], counted(&user), counted(&password)].concat())?;
                if read_array(stream)? != [1, 0] {
                    return Ok(false);
                }
            }
            _ => return Ok(false),
        }
        stream.write_all(
            &[
                &[5, 1, 0, 3][..],
                &counted(destination.host.as_bytes()),
                &destination.port.to_be_bytes(),
            ]
            .concat(),
        )?;
        let [_, code, _, kind] = read_array(stream)?;
        Ok(code == 0 && read_socks_address(stream, kind).is_ok())
    }

    fn credentials(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let decode = |text| percent_encoding::percent_decode_str(text).collect();
        (!self.0.username().is_empty()).then(|| {
            (
                decode(self.0.username()),
                decode(self.0.password().unwrap_or_default()),
            )
        })
    }
}
