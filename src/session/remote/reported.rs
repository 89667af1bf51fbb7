//! The far end of forwarding: it connects only to its own loopback, at ports that sessions report.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedSender;

use super::tunnels::Tunnels;
use crate::protocol::TunnelId;
use crate::protocol::machine::{Flow, FromServer};
use crate::protocol::session::Status;

const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

pub struct Reported {
    /// For each live session that the host has joined, where each of its ports is published.
    ports: RefCell<HashMap<String, HashMap<u16, Option<u16>>>>,
    tunnels: Rc<Tunnels>,
}

impl Reported {
    /// The tunnels' windows bound what waits in `outbox`.
    pub fn new(outbox: UnboundedSender<FromServer>) -> Self {
        let send = move |tunnel, flow| _ = outbox.send(FromServer::Flow { tunnel, flow });
        Self {
            ports: RefCell::default(),
            tunnels: Tunnels::new(send),
        }
    }

    pub fn follow(&self, session: &str, status: &Status) {
        let mut ports = self.ports.borrow_mut();
        if status.has_ended() {
            ports.remove(session);
        } else {
            // Added to, since another channel may bring an earlier status later.
            let published = status
                .ports
                .iter()
                .map(|port| (port.number, port.outside()));
            ports
                .entry(session.to_owned())
                .or_default()
                .extend(published);
        }
    }

    pub fn connect(&self, tunnel: TunnelId, port: u16) {
        let ports = self.ports.borrow();
        let mut published = ports.values().flat_map(HashMap::values);
        let is_reported = published.any(|outside| *outside == Some(port));
        if !is_reported || self.tunnels.is_full() {
            return self.tunnels.refuse(tunnel);
        }
        let addresses = LOOPBACK.map(|address| SocketAddr::new(address, port));
        let stream = async move { TcpStream::connect(&addresses[..]).await };
        self.tunnels.carry(tunnel, stream);
    }

    pub fn on_flow(&self, tunnel: TunnelId, flow: Flow) {
        self.tunnels.on_flow(tunnel, flow);
    }
}
