//! One conversation that an editor has open.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    self, ConfigOptionUpdate, CurrentModeUpdate, PromptResponse, SessionConfigOption,
    SessionModeState, SessionNotification, SessionUpdate, StopReason, TerminalId,
};
use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use super::cards::Cards;
use super::terminal::Terminals;
use super::updates::{self, Updates};
use super::{Editor, options, prompt};
use crate::client::{Role, commands, stream};
use crate::config::{Paths, plan_override};
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::host::{Live, Op, OpId, Outcome, Overview, Response, ToClient};
use crate::protocol::model::Message;
use crate::protocol::{SessionId, text};
use crate::store::Conversation;

pub type Awaited<T> = oneshot::Receiver<Result<T>>;
type Asker<T> = oneshot::Sender<Result<T>>;

pub struct Opening {
    pub conversation: Conversation,
    pub overrides: Vec<String>,
    pub terminals: Option<Terminals>,
    pub replay: Replay,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    Shown,
    /// The editor has the history. Cards that wait are still put to it.
    Silent,
}

pub enum Order {
    Prompt(Message, Asker<PromptResponse>),
    /// Holds an override.
    Configure(String, Asker<Menus>),
    Cancel,
    Close,
    /// A session runs in the editor's terminal with this id.
    ShowTerminal(SessionId, TerminalId),
}

pub struct Menus {
    pub options: Vec<SessionConfigOption>,
    pub modes: SessionModeState,
}

struct Open {
    id: schema::SessionId,
    editor: Editor,
    host: stream::Sender,
    updates: Updates,
    cards: Cards,
    prompts: Vec<Prompt>,
    choices: HashMap<OpId, Asker<Menus>>,
    settings: Settings,
    replay: Replay,
    /// `None` until the earlier events have all come.
    overview: Option<Overview>,
    models: Vec<String>,
    /// Until the editor has had its answer.
    opener: Option<Asker<Menus>>,
}

/// No prompt is sent unless the editor's settings apply.
enum Settings {
    Sent(OpId),
    Applied,
    Refused(String),
}

struct Prompt {
    op_id: OpId,
    waits_for: Awaits,
    asker: Asker<PromptResponse>,
}

#[derive(PartialEq)]
enum Awaits {
    /// The model has yet to be given it.
    Delivery(Message),
    TurnEnd,
    /// A slash command that starts no turn.
    Response,
}

pub fn open(
    paths: &Paths,
    opening: Opening,
    editor: Editor,
) -> Result<(UnboundedSender<Order>, Awaited<Menus>)> {
    let Opening {
        conversation,
        overrides,
        terminals,
        replay,
    } = opening;
    let (host, messages) = stream::connect(paths, &conversation.id, Some(0), Role::Person)?;
    let settings = if overrides.is_empty() {
        Settings::Applied
    } else {
        Settings::Sent(host.send(Op::ConfigureForNow { overrides }))
    };

    let (orders, queue) = mpsc::unbounded_channel();
    let terminals = terminals.map(|terminals| terminals.serve(editor.clone(), orders.downgrade()));
    let terminals = terminals.map(tokio::spawn);

    let (opener, opened) = oneshot::channel();
    let mut open = Open {
        id: schema::SessionId::new(conversation.id.0),
        editor,
        host,
        updates: Updates::new(conversation.workspace.folder().to_owned()),
        cards: Cards::default(),
        prompts: Vec::new(),
        choices: HashMap::new(),
        settings,
        replay,
        overview: None,
        models: Vec::new(),
        opener: Some(opener),
    };
    tokio::spawn(async move {
        open.serve(messages, queue).await;
        open.cards.withdraw_all();
        if let Some(terminals) = terminals {
            terminals.abort();
        }
    });
    Ok((orders, opened))
}

impl Open {
    /// Returns when the host or the editor has gone.
    async fn serve(
        &mut self,
        mut messages: UnboundedReceiver<ToClient>,
        mut orders: UnboundedReceiver<Order>,
    ) -> Option<()> {
        loop {
            tokio::select! {
                message = messages.recv() => self.on_host(message?),
                order = orders.recv(), if self.opener.is_none() => self.on_order(order?),
            }
        }
    }

    fn on_order(&mut self, order: Order) {
        match order {
            Order::Prompt(message, asker) => match self.send(message) {
                Ok((op_id, waits_for)) => self.prompts.push(Prompt {
                    op_id,
                    waits_for,
                    asker,
                }),
                Err(error) => _ = asker.send(Err(error)),
            },
            Order::Configure(setting, asker) => {
                let overrides = vec![setting];
                self.choices
                    .insert(self.host.send(Op::Configure { overrides }), asker);
            }
            Order::Cancel => _ = self.host.send(Op::Interrupt),
            Order::Close => {
                for prompt in self.prompts.drain(..) {
                    self.host.send(Op::Unqueue);
                    self.host.send(Op::Interrupt);
                    let _ = prompt
                        .asker
                        .send(Ok(PromptResponse::new(StopReason::Cancelled)));
                }
            }
            Order::ShowTerminal(session, terminal) => {
                let update = self.updates.of_terminal(session, terminal);
                self.notify(update);
            }
        }
    }

    fn send(&self, message: Message) -> Result<(OpId, Awaits)> {
        if let Settings::Refused(reason) = &self.settings {
            return Err(anyhow!("{reason}; nothing was sent"));
        }
        let is_planning = self
            .overview
            .as_ref()
            .is_some_and(|overview| overview.is_planning);
        let (op, waits_for) = match commands::operation(message.text.trim_end()).transpose()? {
            Some(Op::Compact) => (Op::Compact, Awaits::TurnEnd),
            Some(op) => (op, Awaits::Response),
            None if message.text.trim_end() == "/plan" => {
                let overrides = vec![plan_override(!is_planning)];
                (Op::Configure { overrides }, Awaits::Response)
            }
            None => (Op::Submit(message.clone()), Awaits::Delivery(message)),
        };
        Ok((self.host.send(op), waits_for))
    }

    fn on_host(&mut self, message: ToClient) {
        match message {
            ToClient::Record(record) => self.on_record(record),
            ToClient::Response(response) => self.on_response(response),
            ToClient::Live(Live::Overview(overview)) => self.on_overview(overview),
            ToClient::Live(Live::Models { names }) => {
                self.models = names;
                self.show_options();
            }
            ToClient::Live(live) => {
                let update = self.updates.of_live(live);
                self.notify(update);
            }
        }

        let is_ready = self.overview.is_some() && !matches!(self.settings, Settings::Sent(_));
        if let Some(opener) = self.opener.take_if(|_| is_ready) {
            let _ = opener.send(self.menus());
            // Their answers come after the editor has had its own.
            self.host.send(Op::ListCommands);
            self.host.send(Op::ListModels);
        }
        if self.opener.is_none() {
            self.cards.ask(&self.id, &self.editor, &self.host);
        }
    }

    fn on_overview(&mut self, overview: Overview) {
        let mode = options::mode(&overview);
        let usage = self.updates.of_window(overview.context_window);
        let earlier = self.overview.replace(overview);
        self.notify(usage);
        if self.opener.is_none() && earlier.is_some_and(|earlier| options::mode(&earlier) != mode) {
            self.notify([SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(
                mode,
            ))]);
        }
        self.show_options();
    }

    fn menus(&self) -> Result<Menus> {
        let overview = self
            .overview
            .as_ref()
            .context("the conversation is not open")?;
        Ok(Menus {
            options: options::all(overview, &self.models),
            modes: options::modes(overview),
        })
    }

    fn show_options(&self) {
        let menus = self.menus().ok().filter(|_| self.opener.is_none());
        self.notify(menus.map(|menus| {
            SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(menus.options))
        }));
    }

    fn on_response(&mut self, Response { op_id, outcome }: Response) {
        if matches!(self.settings, Settings::Sent(sent) if sent == op_id) {
            self.settings = Settings::Applied;
            if let Outcome::Refused { reason } = outcome {
                self.notify(updates::remark(&text::capitalized(&reason)));
                self.settings = Settings::Refused(reason);
            }
        } else if let Some(asker) = self.choices.remove(&op_id) {
            let _ = asker.send(outcome.into_result().and_then(|()| self.menus()));
        } else {
            let is_over = |prompt: &mut Prompt| {
                prompt.op_id == op_id
                    && (prompt.waits_for == Awaits::Response || outcome != Outcome::Done)
            };
            for prompt in self.prompts.extract_if(.., is_over) {
                let done = outcome.clone().into_result();
                let _ = prompt
                    .asker
                    .send(done.map(|()| PromptResponse::new(StopReason::EndTurn)));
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
        let is_it = |own: &&mut Prompt| matches!(&own.waits_for, Awaits::Delivery(sent) if message.came_as(sent));
        let own = self.prompts.iter_mut().find(is_it);
        own.map(|own| own.waits_for = Awaits::TurnEnd).is_some()
    }

    fn end_turn(&mut self, outcome: &TurnOutcome) {
        // A stop reason has no words, and the editor stops listening once it has one.
        if let TurnOutcome::Failed { error, cause } = outcome
            && prompt::stop_reason(*cause).is_some()
        {
            self.notify(updates::remark(&text::capitalized(error)));
        }
        for own in self
            .prompts
            .extract_if(.., |own| own.waits_for == Awaits::TurnEnd)
        {
            let _ = own.asker.send(prompt::response(outcome));
        }
    }

    fn notify(&self, updates: impl IntoIterator<Item = SessionUpdate>) {
        if self.overview.is_none() && self.replay == Replay::Silent {
            return;
        }
        for update in updates {
            let notification = SessionNotification::new(self.id.clone(), update);
            let _ = self.editor.send_notification(notification);
        }
    }
}
