//! One conversation that an editor has open.

use agent_client_protocol::v1::schema::{
    self, LoadSessionResponse, PromptResponse, SessionNotification, SessionUpdate, TerminalId,
};
use anyhow::{Result, anyhow};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use super::cards::Cards;
use super::terminal::Terminals;
use super::updates::{self, Updates};
use super::{Editor, Later, prompt};
use crate::client::{Role, stream};
use crate::config::Paths;
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::host::{Live, Op, OpId, Outcome, Response, ToClient};
use crate::protocol::model::Message;
use crate::protocol::{SessionId, text};
use crate::store::Conversation;

pub enum Order {
    Prompt(Message, oneshot::Sender<Result<PromptResponse>>),
    Cancel,
    /// A session runs in the editor's terminal with this id.
    ShowTerminal(SessionId, TerminalId),
}

struct Open {
    id: schema::SessionId,
    editor: Editor,
    host: stream::Sender,
    updates: Updates,
    cards: Cards,
    prompts: Vec<Prompt>,
    settings: Settings,
    /// Until the earlier events have all come.
    replaying: Option<oneshot::Sender<Result<LoadSessionResponse>>>,
}

/// No prompt is sent unless the editor's settings apply.
enum Settings {
    Sent(OpId),
    Applied,
    Refused(String),
}

struct Prompt {
    op_id: OpId,
    message: Message,
    /// Whether the model has been given the message.
    is_delivered: bool,
    asker: oneshot::Sender<Result<PromptResponse>>,
}

pub fn open(
    paths: &Paths,
    conversation: Conversation,
    overrides: Vec<String>,
    terminals: Option<Terminals>,
    editor: Editor,
) -> Result<(UnboundedSender<Order>, Later<LoadSessionResponse>)> {
    let (host, messages) = stream::connect(paths, &conversation.id, Some(0), Role::Person)?;
    let settings = if overrides.is_empty() {
        Settings::Applied
    } else {
        Settings::Sent(host.send(Op::ConfigureForNow { overrides }))
    };

    let (orders, queue) = mpsc::unbounded_channel();
    let terminals = terminals.map(|terminals| terminals.serve(editor.clone(), orders.downgrade()));
    let terminals = terminals.map(tokio::spawn);

    let (replaying, replayed) = oneshot::channel();
    let open = Open {
        id: schema::SessionId::new(conversation.id.0),
        editor,
        host,
        updates: Updates::new(conversation.workspace.folder().to_owned()),
        cards: Cards::default(),
        prompts: Vec::new(),
        settings,
        replaying: Some(replaying),
    };
    tokio::spawn(async move {
        open.serve(messages, queue).await;
        if let Some(terminals) = terminals {
            terminals.abort();
        }
    });
    Ok((orders, replayed))
}

impl Open {
    /// Returns when the host or the editor has gone.
    async fn serve(
        mut self,
        mut messages: UnboundedReceiver<ToClient>,
        mut orders: UnboundedReceiver<Order>,
    ) -> Option<()> {
        loop {
            let is_configured = !matches!(self.settings, Settings::Sent(_));
            tokio::select! {
                message = messages.recv() => self.on_host(message?),
                order = orders.recv(), if is_configured => self.on_order(order?),
            }
        }
    }

    fn on_order(&mut self, order: Order) {
        match order {
            Order::Prompt(message, asker) => match &self.settings {
                Settings::Refused(reason) => {
                    let _ = asker.send(Err(anyhow!("{reason}; nothing was sent")));
                }
                Settings::Sent(_) | Settings::Applied => self.prompts.push(Prompt {
                    op_id: self.host.send(Op::Submit(message.clone())),
                    message,
                    is_delivered: false,
                    asker,
                }),
            },
            Order::Cancel => {
                self.host.send(Op::Interrupt);
            }
            Order::ShowTerminal(session, terminal) => {
                let update = self.updates.of_terminal(session, terminal);
                self.notify(update);
            }
        }
    }

    fn on_host(&mut self, message: ToClient) {
        match message {
            ToClient::Record(record) => self.on_record(record),
            ToClient::Response(response) => self.on_response(response),
            ToClient::Live(Live::Overview(_)) => {
                if let Some(loader) = self.replaying.take() {
                    let _ = loader.send(Ok(LoadSessionResponse::new()));
                }
            }
            ToClient::Live(live) => {
                let update = self.updates.of_live(live);
                self.notify(update);
            }
        }
        if self.replaying.is_none() {
            self.cards.ask(&self.id, &self.editor, &self.host);
        }
    }

    fn on_response(&mut self, Response { op_id, outcome }: Response) {
        let is_for_settings = matches!(self.settings, Settings::Sent(sent) if sent == op_id);
        match outcome {
            Outcome::Done if is_for_settings => self.settings = Settings::Applied,
            Outcome::Done => {}
            Outcome::Refused { reason } if is_for_settings => {
                self.notify(updates::remark(&text::capitalized(&reason)));
                self.settings = Settings::Refused(reason);
            }
            Outcome::Refused { reason } => {
                for prompt in self.prompts.extract_if(.., |prompt| prompt.op_id == op_id) {
                    let _ = prompt.asker.send(Err(anyhow!(reason.clone())));
                }
            }
        }
    }

    fn on_record(&mut self, record: Record) {
        match &record.event {
            // The editor shows its own message already.
            Event::UserMessage(message) if self.deliver(message) => return,
            Event::ApprovalRequested { card } => self.cards.add(card.clone()),
            Event::ApprovalSettled { card, .. } => self.cards.remove(*card),
            Event::TurnEnded { outcome } => self.end_turn(outcome),
            _ => {}
        }
        let updates = self.updates.of_record(record);
        self.notify(updates);
    }

    /// Tells whether the message is the editor's.
    fn deliver(&mut self, message: &Message) -> bool {
        let mut waiting = self.prompts.iter_mut().filter(|own| !own.is_delivered);
        let Some(own) = waiting.find(|own| own.message == *message) else {
            return false;
        };
        own.is_delivered = true;
        true
    }

    fn end_turn(&mut self, outcome: &TurnOutcome) {
        // A stop reason has no words, and the editor stops listening once it has one.
        if let TurnOutcome::Failed { error, cause } = outcome
            && prompt::stop_reason(*cause).is_some()
        {
            self.notify(updates::remark(&text::capitalized(error)));
        }
        for own in self.prompts.extract_if(.., |own| own.is_delivered) {
            let _ = own.asker.send(prompt::response(outcome));
        }
    }

    fn notify(&self, updates: impl IntoIterator<Item = SessionUpdate>) {
        for update in updates {
            let notification = SessionNotification::new(self.id.clone(), update);
            let _ = self.editor.send_notification(notification);
        }
    }
}
