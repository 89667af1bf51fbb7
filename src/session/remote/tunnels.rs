//! TCP connections carried over one link. Both ends run the same code.
//!
//! Two windows bound what is under way. A connection's own keeps a slow reader from filling memory.
//! The link's keeps all connections together from queueing far ahead of heartbeats and keepers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::protocol::TunnelId;
use crate::protocol::machine::Flow;

const MAX_CONNECTIONS: usize = 64;
/// With the next, part of the protocol: an end that sends more loses the connection.
const PIECE_BYTES: usize = 32 << 10;
/// Pieces of one connection that have not been [`Flow::Taken`].
const CONNECTION_WINDOW: usize = 8;
/// Pieces of all connections that have not [`Flow::Arrived`].
const LINK_WINDOW: usize = 16;

pub struct Tunnels {
    send: Box<dyn Fn(TunnelId, Flow)>,
    open: RefCell<HashMap<TunnelId, Tunnel>>,
    link_room: Arc<Semaphore>,
}

/// Dropping it cuts the connection.
struct Tunnel {
    incoming: mpsc::Sender<Piece>,
    room: Rc<Semaphore>,
    on_the_link: Vec<OwnedSemaphorePermit>,
    _cut: DropGuard,
}

enum Piece {
    Bytes(Vec<u8>),
    End,
}

impl Tunnels {
    pub fn new(send: impl Fn(TunnelId, Flow) + 'static) -> Rc<Self> {
        Rc::new(Self {
            send: Box::new(send),
            open: RefCell::default(),
            link_room: Arc::new(Semaphore::new(LINK_WINDOW)),
        })
    }

    pub fn is_full(&self) -> bool {
        self.open.borrow().len() >= MAX_CONNECTIONS
    }

    /// What comes for `id` is kept until `stream` is there.
    pub fn carry(
        self: &Rc<Self>,
        id: TunnelId,
        stream: impl Future<Output = io::Result<TcpStream>> + 'static,
    ) {
        let (incoming, pieces) = mpsc::channel(CONNECTION_WINDOW + 1);
        let room = Rc::new(Semaphore::new(CONNECTION_WINDOW));
        let cut = CancellationToken::new();
        let tunnel = Tunnel {
            incoming,
            room: Rc::clone(&room),
            on_the_link: Vec::new(),
            _cut: cut.clone().drop_guard(),
        };
        self.open.borrow_mut().insert(id, tunnel);

        let this = Rc::clone(self);
        tokio::task::spawn_local(async move {
            let Some(Ok(mut stream)) = cut.run_until_cancelled(stream).await else {
                return this.reset(id);
            };
            let _ = stream.set_nodelay(true);
            let (reader, writer) = stream.split();
            let both_ways = async {
                tokio::try_join!(
                    this.send_all(id, reader, &room),
                    this.take_all(id, writer, pieces)
                )
            };
            if let Some(Ok(_)) = cut.run_until_cancelled(both_ways).await {
                this.open.borrow_mut().remove(&id);
            } else {
                this.reset(id);
                abort(stream);
            }
        });
    }

    pub fn refuse(&self, id: TunnelId) {
        (self.send)(id, Flow::Reset);
    }

    pub fn on_flow(&self, id: TunnelId, flow: Flow) {
        let mut open = self.open.borrow_mut();
        let Some(tunnel) = open.get_mut(&id) else {
            return;
        };
        let is_in_order = match flow {
            Flow::Data { bytes } => {
                (self.send)(id, Flow::Arrived);
                bytes.len() <= PIECE_BYTES && tunnel.incoming.try_send(Piece::Bytes(bytes)).is_ok()
            }
            Flow::End => tunnel.incoming.try_send(Piece::End).is_ok(),
            Flow::Arrived => tunnel.on_the_link.pop().is_some(),
            Flow::Taken => {
                tunnel.room.add_permits(1);
                tunnel.room.available_permits() <= CONNECTION_WINDOW
            }
            Flow::Reset => return drop(open.remove(&id)),
        };
        if !is_in_order {
            open.remove(&id);
            self.refuse(id);
        }
    }

    /// For when the link has dropped.
    pub fn cut_all(&self) {
        self.open.take();
    }

    fn reset(&self, id: TunnelId) {
        if self.open.borrow_mut().remove(&id).is_some() {
            self.refuse(id);
        }
    }

    async fn send_all(&self, id: TunnelId, mut from: ReadHalf<'_>, room: &Semaphore) -> Result<()> {
        let mut buffer = vec![0; PIECE_BYTES];
        while let count @ 1.. = from.read(&mut buffer).await? {
            room.acquire().await?.forget();
            let place = Arc::clone(&self.link_room).acquire_owned().await?;

            let mut open = self.open.borrow_mut();
            open.get_mut(&id).context("cut")?.on_the_link.push(place);
            let bytes = buffer[..count].to_vec();
            (self.send)(id, Flow::Data { bytes });
        }
        (self.send)(id, Flow::End);
        Ok(())
    }

    async fn take_all(
        &self,
        id: TunnelId,
        mut to: WriteHalf<'_>,
        mut pieces: mpsc::Receiver<Piece>,
    ) -> Result<()> {
        while let Piece::Bytes(bytes) = pieces.recv().await.context("cut")? {
            to.write_all(&bytes).await?;
            (self.send)(id, Flow::Taken);
        }
        // If the program has left already, what it sent is still to be read.
        let _ = to.shutdown().await;
        Ok(())
    }
}

/// Closes with an error, so that half of a download can't pass for the whole.
pub fn abort(stream: TcpStream) {
    let _ = stream.set_zero_linger();
}
