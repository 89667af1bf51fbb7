//! The ports on this machine's loopback that lead to far sessions' servers.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;

use super::tunnels::{self, Tunnels};
use crate::protocol::TunnelId;
use crate::protocol::forwarding::{Forwarding, MAX_FORWARDED};
use crate::protocol::machine::{Flow, ToServer};
use crate::protocol::session::{Port, Status};

/// After an accept has failed, as for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// They outlast a link, so that an address stays the same.
#[derive(Default)]
pub struct Doors {
    open: RefCell<BTreeMap<Target, Door>>,
    /// Where the latest ports that were taken here went, so that a restart keeps its address.
    moved: RefCell<BTreeMap<u16, u16>>,
    passage: Rc<Passage>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    /// As the server itself knows it.
    number: u16,
    /// On the far machine's loopback.
    published_at: u16,
}

struct Door {
    port: u16,
    /// A session goes on reporting a port that it has closed, so there can be several.
    sessions: BTreeSet<String>,
    accepting: AbortHandle,
}

/// What a new connection goes through.
#[derive(Default)]
struct Passage {
    /// `None` while there is none that carries connections.
    link: RefCell<Option<Link>>,
    next_id: Cell<u64>,
}

struct Link {
    outbox: UnboundedSender<ToServer>,
    tunnels: Rc<Tunnels>,
}

impl Doors {
    /// Only for a server that forwards ports.
    pub fn on_link_up(&self, outbox: UnboundedSender<ToServer>) {
        let flows = outbox.clone();
        let tunnels =
            Tunnels::new(move |tunnel, flow| _ = flows.send(ToServer::Flow { tunnel, flow }));
        self.passage.link.replace(Some(Link { outbox, tunnels }));
    }

    pub fn on_link_lost(&self) {
        if let Some(link) = self.passage.link.take() {
            link.tunnels.cut_all();
        }
    }

    pub fn on_flow(&self, tunnel: TunnelId, flow: Flow) {
        if let Some(link) = &*self.passage.link.borrow() {
            link.tunnels.on_flow(tunnel, flow);
        }
    }

    /// Opens the ports that a status reports, and makes it tell where they are on this machine.
    pub fn follow(&self, session: &str, status: &mut Status) {
        if status.has_ended() {
            return self.on_ended(session, status);
        }

        let forwarding = match *self.passage.link.borrow() {
            Some(_) => Forwarding::Carried,
            None => Forwarding::ServerTooOld,
        };
        status.forwarding = Some(forwarding);
        status.ports.truncate(MAX_FORWARDED);
        for port in &mut status.ports {
            let number = port.number;
            let published_at = port.outside().filter(|_| forwarding == Forwarding::Carried);
            let wanted = published_at.map(|published_at| Target {
                number,
                published_at,
            });
            self.close(session, |old| old.number == number && Some(old) != wanted);
            *port = Port::at(
                number,
                wanted.and_then(|target| self.claim(session, target)),
            );
        }
    }

    pub fn on_ended(&self, session: &str, last: &mut Status) {
        last.ports.clear();
        self.close(session, |_| true);
    }

    /// Connections go on, since a server's last words may still be on their way.
    fn close(&self, session: &str, is_over: impl Fn(Target) -> bool) {
        self.open.borrow_mut().retain(|target, door| {
            if is_over(*target) {
                door.sessions.remove(session);
            }
            !door.sessions.is_empty()
        });
    }

    /// Gives the port here.
    fn claim(&self, session: &str, target: Target) -> Option<u16> {
        let mut open = self.open.borrow_mut();
        if !open.contains_key(&target) && open.len() < MAX_FORWARDED {
            open.insert(target, self.open_door(target)?);
        }
        let door = open.get_mut(&target)?;
        door.sessions.insert(session.to_owned());
        Some(door.port)
    }

    fn open_door(&self, target: Target) -> Option<Door> {
        let mut moved = self.moved.borrow_mut();
        // The kernel's choice comes last. The next number up is one that another server may want.
        let choices = [Some(target.number), moved.remove(&target.number), Some(0)];
        let mut choices = choices.into_iter().flatten();
        let (listener, port) = choices.find_map(|port| listen(port).ok())?;
        if port != target.number {
            if moved.len() >= MAX_FORWARDED {
                moved.pop_last();
            }
            moved.insert(target.number, port);
        }

        let passage = Rc::clone(&self.passage);
        let accepting = tokio::task::spawn_local(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => passage.admit(stream, target.published_at),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Some(Door {
            port,
            sessions: BTreeSet::new(),
            accepting: accepting.abort_handle(),
        })
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

impl Passage {
    fn admit(&self, stream: TcpStream, port: u16) {
        let link = self.link.borrow();
        let Some(link) = link.as_ref().filter(|link| !link.tunnels.is_full()) else {
            return tunnels::abort(stream);
        };
        let tunnel = TunnelId(self.next_id.replace(self.next_id.get() + 1));
        let _ = link.outbox.send(ToServer::Connect { tunnel, port });
        link.tunnels.carry(tunnel, async { Ok(stream) });
    }
}

fn listen(port: u16) -> io::Result<(TcpListener, u16)> {
    // macOS would let this one take the connections of a server that listens on every address.
    ensure_free((Ipv4Addr::UNSPECIFIED, port).into())?;
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let port = listener.local_addr()?.port();
    // A browser would find that other server at `localhost`.
    ensure_free((Ipv6Addr::LOCALHOST, port).into())?;
    listener.set_nonblocking(true)?;
    Ok((TcpListener::from_std(listener)?, port))
}

/// It never listens. An address that the machine lacks is free.
fn ensure_free(address: SocketAddr) -> io::Result<()> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    };
    match socket.and_then(|socket| {
        socket
            .set_reuseaddr(true)
            .and_then(|()| socket.bind(address))
    }) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(error),
        _ => Ok(()),
    }
}
