//! One client's connection.

use std::rc::Rc;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::Host;
use crate::os::wire::Inbox;
use crate::protocol::event::Level;
use crate::protocol::host::{
    FromHost, Live, Op, OpId, Outcome, Request, Response, ToClient, VERSION,
};
use crate::store::{Journal, Listener};

/// A client that falls this far behind its replay is dropped, and catches up when it connects again.
const MAX_BACKLOG: usize = 100_000;

#[derive(Clone)]
pub struct Client {
    outbox: Listener,
    /// Whether a person sits behind it.
    pub is_attended: bool,
    op_id: Option<OpId>,
}

impl Client {
    pub fn tell(&self, live: Live) {
        Journal::send(&self.outbox, &FromHost::Live(live));
    }

    pub fn reply(&self, answer: anyhow::Result<String>) {
        if let Some(op_id) = self.op_id {
            let outcome = match answer {
                Ok(text) => {
                    Self {
                        op_id: None,
                        ..self.clone()
                    }
                    .reply(Ok(text));
                    Outcome::Done
                }
                Err(error) => Outcome::refused(format!("{error:#}")),
            };
            let response = ToClient::Response(Response { op_id, outcome });
            let _ = crate::os::wire::encode(&response).map(|line| self.outbox.send(line.into()));
            return;
        }
        match answer {
            Ok(text) if text.is_empty() => {}
            Ok(text) => self.tell(Live::Reply {
                level: Level::Info,
                text,
            }),
            Err(error) => self.tell(Live::Reply {
                level: Level::Error,
                text: crate::protocol::text::capitalized(&format!("{error:#}")),
            }),
        }
    }
}

impl Host {
    pub(super) fn admit(self: &Rc<Self>, stream: UnixStream) {
        self.spawn(async |host| {
            let ((mut reader, writer), mut inbox) = (stream.into_split(), Inbox::default());
            let Some(Op::Hello {
                after, attended, ..
            }) = inbox.read(&mut reader).await
            else {
                return;
            };
            let (outbox, queue) = mpsc::unbounded_channel();
            let client = Client {
                outbox,
                is_attended: attended,
                op_id: None,
            };
            client.tell(Live::Welcome {
                version: VERSION,
                other_clients: host.clients.get(),
            });
            host.journal.subscribe(client.outbox.clone(), after);
            client.tell(Live::Sessions {
                sessions: host.live_sessions(),
            });
            client.tell(Live::Overview(host.overview()));
            host.orchestrator.limits().into_iter().for_each(|text| {
                client.tell(Live::Reply {
                    level: Level::Warning,
                    text,
                })
            });
            host.mention_untrusted_settings(&client);
            let operations = async {
                // The client draws its first screen before the slower things are made ready.
                tokio::task::yield_now().await;
                host.warm_up(attended);
                while let Some(Request { op_id, op }) = inbox.read(&mut reader).await {
                    host.perform(
                        op,
                        &Client {
                            op_id,
                            ..client.clone()
                        },
                    );
                }
            };
            host.clients.update(|count| count + 1);
            host.attended_clients
                .update(|count| count + usize::from(attended));
            tokio::select! {
                biased;
                () = deliver(writer, queue) => {}
                () = operations => {}
            }
            host.clients.update(|count| count - 1);
            host.attended_clients
                .update(|count| count - usize::from(attended));
        });
    }

    fn warm_up(self: &Rc<Self>, is_attended: bool) {
        if !self.is_warm.replace(true) {
            let host = Rc::clone(self);
            tokio::task::spawn_local(async move { host.orchestrator.warm_up().await });
            if is_attended {
                self.checkpoints.warm_up();
                self.warm_up_model();
            }
        }
    }

    pub(super) fn warm_up_model(self: &Rc<Self>) {
        let host = Rc::clone(self);
        tokio::task::spawn_local(async move { host.agent.warm_up().await });
    }
}

/// Returns only to drop a client that is too slow. One that has gone may still have sent operations.
async fn deliver(mut writer: OwnedWriteHalf, mut queue: UnboundedReceiver<Rc<[u8]>>) {
    let (mut lines, limit) = (Vec::new(), queue.len() + MAX_BACKLOG);
    while queue.recv_many(&mut lines, 256).await > 0 {
        let bytes = std::mem::take(&mut lines).concat();
        let mut written = std::pin::pin!(writer.write_all(&bytes));
        while tokio::time::timeout(std::time::Duration::from_secs(10), &mut written)
            .await
            .is_err()
        {
            if queue.len() > limit {
                return;
            }
        }
    }
}
