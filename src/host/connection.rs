//! One client's connection: the greeting, the replay, and then operations in and messages out.

use std::ops::ControlFlow;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::timeout;

use super::clients::Client;
use super::{Host, operations};
use crate::os::socket::{AsyncStream, ReadHalf, WriteHalf};
use crate::os::wire::{self, Inbox};
use crate::protocol::event::Level;
use crate::protocol::host::{Live, Op, OpId, Request, Role, ToClient, VERSION};
use crate::protocol::text::capitalized;

/// A connection that says nothing must not keep the host alive.
const HELLO_LIMIT: Duration = Duration::from_secs(30);
/// A client that falls this many messages behind is dropped, and catches up when it connects again.
const MAX_BACKLOG: usize = 100_000;
const BACKLOG_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const MAX_MESSAGES_PER_WRITE: usize = 256;
/// For the last messages to a client that is being hung up on.
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

type Unsent = UnboundedReceiver<Rc<[u8]>>;

#[derive(Deserialize)]
#[serde(untagged)]
enum Incoming {
    Known(Box<Request>),
    /// From a later release. It gets its answer too.
    Unknown {
        op_id: OpId,
    },
}

impl Host {
    pub(super) fn admit(self: &Rc<Self>, stream: AsyncStream) {
        self.spawn(async |host| host.serve_client(stream).await);
    }

    async fn serve_client(self: &Rc<Self>, stream: AsyncStream) {
        let (mut reader, mut writer) = stream.into_split();
        let mut inbox = Inbox::default();
        let hello = timeout(HELLO_LIMIT, inbox.read(&mut reader)).await;
        let Ok(Some(Op::Hello {
            version,
            after,
            attended,
            watching,
        })) = hello
        else {
            return;
        };
        if watching {
            let serve = Rc::clone(self).serve_watcher(reader, inbox, writer, after);
            // Not as a job, which would keep the host alive.
            tokio::task::spawn_local(serve);
            return;
        }

        let role = if attended { Role::Person } else { Role::Script };
        let other_clients = self.clients.count();
        let (outbox, mut unsent) = mpsc::unbounded_channel();
        let client = Rc::new(self.clients.add(role, outbox));
        self.update_attendance();

        self.greet(&client, other_clients, after, &mut writer).await;
        let (received, requests) = mpsc::unbounded_channel();
        tokio::select! {
            biased;
            () = deliver(&mut writer, &mut unsent) => {}
            () = read_ahead(reader, inbox, &client, received) => {}
            () = self.perform_all(requests, &client, version) => {}
        }

        self.clients.remove(client.id());
        self.turns.cancel_reservation(client.id());
        self.update_attendance();
        deliver_the_rest(writer, unsent).await;
    }

    async fn serve_watcher(
        self: Rc<Self>,
        mut reader: ReadHalf,
        mut inbox: Inbox,
        mut writer: WriteHalf,
        after: Option<u64>,
    ) {
        welcome(&mut writer, self.clients.count()).await;
        let (outbox, mut unsent) = mpsc::unbounded_channel();
        if let Some(after) = after {
            let _ = self.replay(after, &mut writer).await;
            self.journal.listen(outbox.clone());
        }
        let watcher = self.clients.add_watcher(outbox);
        watcher.show(Live::Standing(Box::new(self.standing())));

        let perform_all = async {
            while let Some(Request { op_id, op }) = inbox.read(&mut reader).await {
                watcher.respond(op_id, self.perform_for_watcher(op, &watcher));
            }
        };
        tokio::select! {
            () = deliver(&mut writer, &mut unsent) => {}
            () = perform_all => {}
        }
    }

    /// A client that has gone meanwhile may still have sent operations, so no failure ends this.
    async fn greet(
        self: &Rc<Self>,
        client: &Client,
        other_clients: usize,
        after: Option<u64>,
        writer: &mut WriteHalf,
    ) {
        welcome(writer, other_clients).await;
        let mut problems = Vec::new();
        if client.role() == Role::Person && !client.is_first() {
            problems.extend(self.follow_settings_files().await.err());
        }
        if let Some(after) = after {
            problems.extend(self.replay(after, writer).await.err());
        }

        // Nothing is awaited between the replay's end and the listening, so no event is missed.
        self.show_changes();
        self.journal.listen(client.listener());
        let sessions = self.live_sessions();
        client.show(Live::Sessions { sessions });
        client.show(Live::Overview(self.overview()));

        for problem in problems {
            client.respond(None, Err(problem));
        }
        for limit in self.orchestrator.notices().said() {
            client.say(Level::Warning, limit);
        }
    }

    /// It goes at the client's pace, so only one page is ever in memory.
    async fn replay(&self, mut after: u64, writer: &mut WriteHalf) -> Result<()> {
        while let Some(page) = self.journal.page_after(after)? {
            after = page.last_seq;
            writer.write_all(&page.lines).await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn perform_all(
        self: &Rc<Self>,
        mut requests: UnboundedReceiver<Incoming>,
        client: &Rc<Client>,
        version: u32,
    ) {
        self.mention_untrusted_settings(client).await;
        // The client draws its first screen before the slower things are made ready.
        tokio::task::yield_now().await;
        self.warm_up(client);

        while let Some(incoming) = requests.recv().await {
            match incoming {
                Incoming::Known(request) => {
                    if self.answer(*request, client, version).await.is_break() {
                        return;
                    }
                }
                Incoming::Unknown { op_id } => {
                    let error = anyhow!(
                        "the conversation's host is of an earlier release, which can't do that; \
                         close its windows and stop its sessions, then try again"
                    );
                    client.respond(Some(op_id), Err(error));
                }
            }
        }
    }

    /// Breaks to hang up on the client.
    async fn answer(
        self: &Rc<Self>,
        Request { op_id, op }: Request,
        client: &Rc<Client>,
        version: u32,
    ) -> ControlFlow<()> {
        if operations::is_slow(&op) {
            let client = Rc::clone(client);
            self.spawn(async move |host| client.respond(op_id, host.perform(op, &client).await));
            return ControlFlow::Continue(());
        }

        let performed = self.perform(op, client).await;
        // A script of version 1 takes no notice of a refusal: it would go on under the old
        // settings, or wait for a turn that never comes.
        let must_be_stopped = performed.is_err() && client.role() == Role::Script && version < 2;
        client.respond(op_id, performed);
        if must_be_stopped {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    async fn mention_untrusted_settings(&self, client: &Client) {
        let command = match client.role() {
            Role::Person => "/trust",
            Role::Script => "`perch trust`",
        };
        let offers = match self.settings.untrusted(Vec::new()).await {
            Ok(offers) => offers,
            Err(error) => return client.say(Level::Warning, capitalized(&format!("{error:#}."))),
        };
        for offer in offers {
            let text = format!(
                "This repository's {} is new or has changed, and is not used. {command} shows it.",
                offer.part.name()
            );
            client.say(Level::Warning, text);
        }
    }

    fn warm_up(self: &Rc<Self>, client: &Client) {
        let (is_first, is_first_visit) = (client.is_first(), self.clients.take_first_visit());
        let orchestrator = Rc::clone(&self.orchestrator);
        tokio::task::spawn_local(async move {
            if is_first {
                orchestrator.warm_up().await;
            }
            // Only now is it known whether there is a witness.
            if is_first_visit {
                orchestrator.changes().warm_up();
            }
        });
        if client.role() == Role::Person {
            self.learn_model_for_people();
        }
    }
}

async fn welcome(writer: &mut WriteHalf, other_clients: usize) {
    let welcome = ToClient::Live(Live::Welcome {
        version: VERSION,
        other_clients,
        can_be_watched: true,
    });
    if let Ok(line) = wire::encode(&welcome) {
        let _ = writer.write_all(&line).await;
    }
}

/// Never returns. It reads on while an operation waits in line, to see whether the client gives up.
async fn read_ahead(
    mut reader: ReadHalf,
    mut inbox: Inbox,
    client: &Client,
    received: UnboundedSender<Incoming>,
) {
    while let Some(incoming) = inbox.read(&mut reader).await {
        if let Incoming::Known(request) = &incoming
            && matches!(request.op, Op::Interrupt)
        {
            client.patience().cancel();
        }
        let _ = received.send(incoming);
    }

    client.patience().cancel();
    drop(received);
    std::future::pending().await
}

/// Returns only to drop a client that is too slow. One that has gone may still have sent operations.
async fn deliver(writer: &mut WriteHalf, unsent: &mut Unsent) {
    let mut lines = Vec::new();
    while unsent.recv_many(&mut lines, MAX_MESSAGES_PER_WRITE).await > 0 {
        let bytes = std::mem::take(&mut lines).concat();
        let mut written = pin!(writer.write_all(&bytes));
        while timeout(BACKLOG_CHECK_INTERVAL, &mut written).await.is_err() {
            if unsent.len() > MAX_BACKLOG {
                return;
            }
        }
    }
}

async fn deliver_the_rest(mut writer: WriteHalf, mut unsent: Unsent) {
    // A client that was dropped has part of a message, and must get the rest from a replay.
    if unsent.len() <= MAX_BACKLOG {
        unsent.close();
        let _ = timeout(FAREWELL_LIMIT, deliver(&mut writer, &mut unsent)).await;
    }
}
