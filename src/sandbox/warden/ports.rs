//! Publishing the sandbox's servers on the person's loopback.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use super::link::{self, FromWarden};
use super::locked;
use super::proxy::Keeper;
use super::relay::{self, Service};
use crate::protocol::session::Port;
use crate::sandbox::native::Init;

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
    /// No service means that the port is taken outside.
    published: HashMap<u16, Vec<Service>>,
    /// The inodes of the warden's own listeners inside.
    own: HashSet<u64>,
    /// With no witness nobody knows whose a port is, so the newest session is told.
    keepers: Vec<Weak<Keeper>>,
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

    pub fn is_published(&self, port: u16) -> bool {
        locked(&self.table)
            .published
            .get(&port)
            .is_some_and(|services| !services.is_empty())
    }

    pub fn publish(&self, port: u16) -> Port {
        let Some(init) = &self.init else {
            return Port {
                number: port,
                published: true,
            };
        };
        let mut table = locked(&self.table);
        let services = table.published.entry(port).or_default();
        if services.is_empty() {
            // IPv6 is a courtesy; the port counts as taken if the IPv4 one is.
            *services = relay::loopback(port)
                .into_iter()
                .map_while(|address| {
                    self.lead_in(TcpListener::bind(address).ok()?, Arc::clone(init), port)
                })
                .collect();
        }
        self.has_work.notify_one();
        Port {
            number: port,
            published: !services.is_empty(),
        }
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
        link::claim(&self.warden_folder, listener.as_fd());
        let [v4, v6] = relay::loopback(port);
        Service::start(listener, move |client| {
            relay::both_ways(client, init.connect(v4).or_else(|_| init.connect(v6))?)
        })
        .ok()
    }
}
