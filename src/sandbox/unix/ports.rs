//! Publishing the sandbox's servers on the person's loopback.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use super::claims;
use super::proxy::Keeper;
use super::relay::{self, Service};
use super::system::Init;
use crate::os::locked;
use crate::protocol::session::Port;
use crate::sandbox::warden::link::FromWarden;

/// Nothing tells when a listener closes, nor, with no witness, when one opens.
const REFRESH: Duration = Duration::from_millis(500);

pub struct Ports {
    /// `None` when the sandbox shares the person's network.
    init: Option<Arc<Init>>,
    warden_folder: File,
    has_witness: bool,
    table: Mutex<Table>,
    has_work: Condvar,
}

#[derive(Default)]
struct Table {
    /// By the port inside. `None` if no port outside could be had.
    published: HashMap<u16, Option<Door>>,
    /// Where each port that was taken outside last led in, so that a restart keeps its address.
    moved: HashMap<u16, u16>,
    /// The inodes of the warden's own listeners inside.
    own: HashSet<u64>,
    /// With no witness nobody knows whose a port is, so the newest session is told.
    keepers: Vec<Weak<Keeper>>,
}

/// A port on the person's loopback that leads inside.
struct Door {
    port: u16,
    _services: Vec<Service>,
}

impl Ports {
    pub fn start(init: Option<Arc<Init>>, warden_folder: File, has_witness: bool) -> Arc<Self> {
        let ports = Arc::new(Self {
            init,
            warden_folder,
            has_witness,
            table: Mutex::default(),
            has_work: Condvar::new(),
        });
        let watching = Arc::clone(&ports);
        std::thread::spawn(move || {
            loop {
                watching.wait_for_work();
                std::thread::sleep(REFRESH);
                watching.refresh();
            }
        });
        ports
    }

    fn wait_for_work(&self) {
        let is_idle = |table: &mut Table| table.published.is_empty() && table.keepers.is_empty();
        drop(self.has_work.wait_while(locked(&self.table), is_idle));
    }

    pub fn report_to(&self, keeper: &Arc<Keeper>) {
        if !self.has_witness && self.init.is_some() {
            locked(&self.table).keepers.push(Arc::downgrade(keeper));
            self.has_work.notify_one();
        }
    }

    pub fn serve_inside(
        &self,
        listener: TcpListener,
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Service> {
        if !self.has_witness {
            locked(&self.table)
                .own
                .insert(rustix::fs::fstat(&listener)?.st_ino);
        }
        Service::start(listener, serve)
    }

    /// Whether this port on the person's loopback leads inside.
    pub fn is_published(&self, port: u16) -> bool {
        let table = locked(&self.table);
        let mut doors = table.published.values().flatten();
        doors.any(|door| door.port == port)
    }

    pub fn publish(&self, port: u16) -> Port {
        let outside = match &self.init {
            Some(init) => self.door_to(init, port),
            None => Some(port),
        };
        Port {
            number: port,
            published: outside == Some(port),
            moved_to: outside.filter(|outside| *outside != port),
        }
    }

    fn door_to(&self, init: &Arc<Init>, port: u16) -> Option<u16> {
        let mut table = locked(&self.table);
        self.has_work.notify_one();
        // The kernel's choice comes last. The next number up is one that another server may want.
        let choices = [Some(port), table.moved.get(&port).copied(), Some(0)];
        let door = table.published.entry(port).or_default();
        if door.is_none() {
            let mut choices = choices.into_iter().flatten();
            *door = choices.find_map(|outside| self.open_door(init, outside, port));
        }

        let outside = door.as_ref()?.port;
        if outside != port {
            table.moved.insert(port, outside);
        }
        Some(outside)
    }

    fn open_door(&self, init: &Arc<Init>, outside: u16, inside: u16) -> Option<Door> {
        let [v4, _] = relay::loopback(outside);
        let v4 = TcpListener::bind(v4).ok()?;
        let port = v4.local_addr().ok()?.port();
        let mut services = vec![self.lead_in(v4, Arc::clone(init), inside)?];

        let [_, v6] = relay::loopback(port);
        match TcpListener::bind(v6) {
            Ok(v6) => services.extend(self.lead_in(v6, Arc::clone(init), inside)),
            // A browser would find that other server at `localhost`.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return None,
            Err(_) => {}
        }
        Some(Door {
            port,
            _services: services,
        })
    }

    pub fn refresh(&self) {
        let Some(init) = &self.init else { return };
        let mut table = locked(&self.table);
        table.keepers.retain(|keeper| keeper.strong_count() > 0);
        if table.published.is_empty() && table.keepers.is_empty() {
            return;
        }
        let mut inside = init.tcp_listeners();
        inside.retain(|listener| !table.own.contains(&listener.inode));
        table
            .published
            .retain(|port, _| inside.iter().any(|listener| listener.port == *port));
        inside.retain(|listener| !table.published.contains_key(&listener.port));
        let newest = table.keepers.last().and_then(Weak::upgrade);
        drop(table);
        if let Some(keeper) = newest {
            for listener in inside {
                keeper.send(&FromWarden::Port(self.publish(listener.port)));
            }
        }
    }

    fn lead_in(&self, listener: TcpListener, init: Arc<Init>, port: u16) -> Option<Service> {
        claims::claim(&self.warden_folder, listener.as_fd());
        let [v4, v6] = relay::loopback(port);
        Service::start(listener, move |client| {
            relay::both_ways(client, init.connect(v4).or_else(|_| init.connect(v6))?)
        })
        .ok()
    }
}
