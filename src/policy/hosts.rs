//! Which hosts a profile lets a command reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::protocol::receipt::{Grant, Rule};

/// A host in one spelling: lower case, no final dot, and `localhost` for loopback addresses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    pub host: String,
    pub port: u16,
}

impl Destination {
    /// `None` for what is neither a name nor an address.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let address = match host.parse() {
            Ok(address) => address,
            // The URL parser also reads the octal and one-number forms of an address.
            Err(_) => match url::Host::parse(host.trim_end_matches('.')).ok()? {
                url::Host::Ipv4(address) => address.into(),
                url::Host::Ipv6(address) => address.into(),
                url::Host::Domain(host) => {
                    let is_name = host
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
                    return (is_name && host.len() <= 253).then_some(Self { host, port });
                }
            },
        };
        Some(Self::at(address, port))
    }

    pub fn at(address: IpAddr, port: u16) -> Self {
        let host = if is_loopback(address) {
            "localhost".to_owned()
        } else {
            address.to_canonical().to_string()
        };
        Self { host, port }
    }

    pub fn is_localhost(&self) -> bool {
        self.host == "localhost"
    }

    pub fn is_named_loopback(&self) -> bool {
        self.is_localhost() || self.host.ends_with(".localhost")
    }

    pub fn is_private(&self) -> bool {
        self.is_localhost() || self.host.parse().is_ok_and(is_private)
    }

    pub fn rule(&self) -> Rule {
        if self.is_private() {
            Rule::PrivateAddress
        } else {
            Rule::HostNotAllowed
        }
    }

    /// A name on the web's two ports is one site; anything else is one service.
    pub fn narrowest_grant(&self) -> Grant {
        let is_site =
            matches!(self.port, 80 | 443) && !self.is_private() && !self.host.contains(':');
        Grant::Host(if is_site {
            self.host.clone()
        } else {
            self.to_string()
        })
    }

    pub fn is_allowed_by(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| self.matches(pattern.trim()))
    }

    fn matches(&self, pattern: &str) -> bool {
        let (host, port) = split_port(pattern);
        let host_matches = match host.strip_prefix('*') {
            Some("") => !self.is_private(),
            Some(suffix) => {
                suffix.starts_with('.')
                    && !self.is_private()
                    && self.host.ends_with(&suffix.to_ascii_lowercase())
            }
            None => Self::new(host, self.port).is_some_and(|allowed| allowed.host == self.host),
        };
        host_matches && port.is_none_or(|port| port == self.port)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

/// Splits `host:port`, and leaves a bare IPv6 address whole.
pub fn split_port(authority: &str) -> (&str, Option<u16>) {
    let split = authority
        .rsplit_once(':')
        .filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
    split
        .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))))
        .unwrap_or((authority, None))
}

/// Connecting to the unspecified address reaches this machine too.
pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
}

/// 198.18.0.0/15 is kept for tests of network devices, so the sandbox's resolver hands it out.
pub const STAND_INS: Range<Ipv4Addr> =
    Ipv4Addr::new(198, 18, 0, 1)..Ipv4Addr::new(198, 19, 255, 255);

pub fn is_stand_in(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(address) if STAND_INS.contains(&address))
}

pub fn is_private(address: IpAddr) -> bool {
    is_loopback(address)
        || match address.to_canonical() {
            IpAddr::V4(v4) => {
                v4.is_private()
                    || v4.is_link_local()
                    || matches!(v4.octets(), [0, ..] | [100, 64..128, ..])
            }
            IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names_in_any_spelling() {
        let table = [
            ("example.org", "EXAMPLE.org.", 8443, true),
            ("example.org", "notexample.org", 443, false),
            ("*.example.org", "a.b.example.org", 443, true),
            ("*.example.org", "example.org", 443, false),
            ("localhost:5432", "127.0.0.1", 5432, true),
            ("localhost:5432", "::ffff:127.0.0.1", 5432, true),
            ("localhost:5432", "localhost", 22, false),
            ("*", "example.org", 443, true),
            ("*", "2130706433", 80, false),
            ("*", "10.1.2.3", 80, false),
            ("[fd00::1]:80", "fd00::1", 80, true),
        ];
        for (pattern, host, port, allowed) in table {
            let destination = Destination::new(host, port).unwrap();
            assert_eq!(
                destination.is_allowed_by(&[pattern.to_owned()]),
                allowed,
                "{pattern} {host}"
            );
        }
        assert_eq!(Destination::new("*.example.org", 80), None);
    }
}
