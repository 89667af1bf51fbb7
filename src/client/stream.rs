//! A connection to a host, for a client that runs on tokio.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::exchange::Exchange;
use super::greeting;
use crate::config::Paths;
use crate::os::locked;
use crate::os::wire::{self, Inbox};
use crate::protocol::ConversationId;
use crate::protocol::host::{Op, OpId, Request, Role, ToClient};

/// Dropping the last of its clones closes the connection.
#[derive(Clone)]
pub struct Sender {
    exchange: Arc<Mutex<Exchange>>,
    requests: UnboundedSender<Request>,
}

/// As [`Connection::open`](super::Connection::open). When the host has gone, the receiver gives a
/// refusal for each operation that it left unanswered, and then ends.
pub fn connect(
    paths: &Paths,
    conversation: &ConversationId,
    after: Option<u64>,
    role: Role,
) -> Result<(Sender, UnboundedReceiver<ToClient>)> {
    let welcomed = greeting::reach_host(paths, conversation, after, role)?;
    let exchange = Arc::new(Mutex::new(Exchange::new(welcomed.version)));

    let (stream, inbox) = welcomed.channel.into_async()?;
    let (reader, writer) = stream.into_split();

    let (requests, unsent) = mpsc::unbounded_channel();
    let (received, messages) = mpsc::unbounded_channel();
    tokio::spawn(write_requests(writer, unsent));
    tokio::spawn(read_messages(
        reader,
        inbox,
        Arc::clone(&exchange),
        received,
    ));
    Ok((Sender { exchange, requests }, messages))
}

impl Sender {
    /// The receiver gets one [`ToClient::Response`] with this id, unless it has ended already.
    pub fn send(&self, op: Op) -> OpId {
        // Held to the end, so that requests go out in the order of their ids.
        let mut exchange = locked(&self.exchange);
        let (op_id, requests) = exchange.start(op);
        for request in requests {
            let _ = self.requests.send(request);
        }
        op_id
    }
}

async fn write_requests(
    mut writer: impl AsyncWrite + Unpin,
    mut unsent: UnboundedReceiver<Request>,
) {
    while let Some(request) = unsent.recv().await {
        if let Ok(line) = wire::encode(&request) {
            // The reader finds out that the host has gone.
            let _ = writer.write_all(&line).await;
        }
    }
}

async fn read_messages(
    mut reader: impl AsyncRead + Unpin,
    mut inbox: Inbox,
    exchange: Arc<Mutex<Exchange>>,
    received: UnboundedSender<ToClient>,
) {
    while let Some(message) = inbox.read(&mut reader).await {
        if let Some(message) = locked(&exchange).receive(message)
            && received.send(message).is_err()
        {
            return;
        }
    }
    while let Some(refusal) = locked(&exchange).give_up_on_next() {
        let _ = received.send(refusal);
    }
}
