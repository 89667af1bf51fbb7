//! The sandbox's resolver. It answers each name with an address that stands for it, and looks
//! nothing up: a lookup would carry the name out before it is allowed.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::Path;
use std::sync::{Arc, Mutex};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, RCODE, ResourceRecord, TYPE};

use crate::os::locked;
use crate::os::text_file;
use crate::policy::hosts::{Destination, STAND_INS};

const FIRST_STAND_IN: u32 = STAND_INS.start.to_bits();
const MAX_NAMES: usize = (STAND_INS.end.to_bits() - FIRST_STAND_IN) as usize;
const TIME_TO_LIVE: u32 = 3600;
const MAX_QUERY_BYTES: usize = 1232;
const MAX_HOSTS_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Names(Mutex<Table>);

#[derive(Default)]
struct Table {
    in_order: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Names {
    pub fn serve(self: &Arc<Self>, socket: UdpSocket) -> io::Result<()> {
        let names = Arc::clone(self);
        std::thread::Builder::new().spawn(move || {
            let mut query = [0; MAX_QUERY_BYTES];
            loop {
                if let Ok((length, client)) = socket.recv_from(&mut query)
                    && let Some(reply) = names.reply_to(&query[..length])
                {
                    let _ = socket.send_to(&reply, client);
                }
            }
        })?;
        Ok(())
    }

    /// What a command is after when it connects to `address`. Of several names, one that is
    /// allowed is taken, since they all lead to the same place.
    pub fn meant_by(&self, address: SocketAddr, allow_hosts: &[String]) -> Destination {
        let bare = Destination::at(address.ip(), address.port());
        let names = match self.standing_for(address.ip()) {
            Some(name) => vec![name],
            None if bare.is_allowed_by(allow_hosts) => return bare,
            None => in_hosts_file(address.ip()),
        };
        names
            .iter()
            .filter_map(|name| Destination::new(name, address.port()))
            .min_by_key(|named| !named.is_allowed_by(allow_hosts))
            .unwrap_or(bare)
    }

    /// The name that a command was given `address` for.
    fn standing_for(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address else {
            return None;
        };
        let number = address.to_bits().checked_sub(FIRST_STAND_IN)?;
        locked(&self.0).in_order.get(number as usize).cloned()
    }

    pub fn reply_to(&self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query)
            .ok()
            .filter(|query| !query.has_flags(PacketFlag::RESPONSE))?;
        let question = query.questions.first()?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());

        let name = Destination::new(&question.qname.to_string(), 0).map(|named| named.host);
        let is_in = |name: &str, domain| name.rsplit('.').next() == Some(domain);
        match name.filter(|name| !is_in(name, "invalid") && !is_in(name, "arpa")) {
            None => *reply.rcode_mut() = RCODE::NameError,
            Some(_) if question.qtype != TYPE::A.into() => {}
            Some(name) => {
                let own_name = rustix::system::uname();
                let is_own = own_name
                    .nodename()
                    .to_bytes()
                    .eq_ignore_ascii_case(name.as_bytes());
                let address = if is_own || is_in(&name, "localhost") {
                    Some(Ipv4Addr::LOCALHOST)
                } else {
                    self.stand_in(name)
                };
                match address {
                    Some(address) => reply.answers.push(ResourceRecord::new(
                        question.qname.clone(),
                        CLASS::IN,
                        TIME_TO_LIVE,
                        RData::A(address.into()),
                    )),
                    None => *reply.rcode_mut() = RCODE::ServerFailure,
                }
            }
        }
        reply.build_bytes_vec_compressed().ok()
    }

    fn stand_in(&self, name: String) -> Option<Ipv4Addr> {
        let Table { in_order, numbers } = &mut *locked(&self.0);
        if !numbers.contains_key(&name) && in_order.len() < MAX_NAMES {
            numbers.insert(name.clone(), in_order.len() as u32);
            in_order.push(name.clone());
        }
        Some(Ipv4Addr::from_bits(FIRST_STAND_IN + numbers.get(&name)?))
    }
}

/// A command reads that file by itself, and so asks no resolver.
fn in_hosts_file(address: IpAddr) -> Vec<String> {
    let hosts = text_file::read_lossy(Path::new("/etc/hosts"), MAX_HOSTS_FILE_BYTES);
    let hosts = hosts.unwrap_or_default();
    let names = hosts.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        (words.next()?.parse() == Ok(address)).then_some(words)
    });
    names.flatten().map(String::from).collect()
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(query: &[u8]) {
    if let Some(reply) = Names::default().reply_to(query) {
        assert_eq!(reply[..2], query[..2], "a reply has its query's id");
    }
}
