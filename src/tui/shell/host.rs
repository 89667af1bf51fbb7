//! The connection to a conversation's host, and what to say when it responds.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::client::{Connection, Role};
use crate::config::Paths;
use crate::os::poll::Source;
use crate::protocol::ConversationId;
use crate::protocol::event::Level;
use crate::protocol::host::{Op, OpId, Outcome, Response, ToClient};
use crate::protocol::model::Message;
use crate::protocol::text::capitalized;
use crate::tui::effect::Effect;
use crate::tui::view::View;
use crate::tui::window::Window;

/// A host that dies this often in `RECONNECTION_PERIOD` will not get better.
const MAX_RECONNECTIONS: usize = 20;
const RECONNECTION_PERIOD: Duration = Duration::from_secs(60);
const TAKEN_OVER: &str =
    "The conversation's host stopped, and a new one has taken over its sessions.";

pub struct Host {
    conversation: ConversationId,
    connection: Connection,
    follow_ups: HashMap<OpId, FollowUp>,
    reconnections: Vec<Instant>,
}

enum FollowUp {
    SayIfDone(String),
    PerformIfDone(Effect),
    PerformOrFlash(Effect),
    /// The text of a message.
    GiveBackIfRefused(String),
    /// The person did not ask for it, so they don't hear of a refusal.
    Nothing,
}

impl Host {
    pub fn connect(paths: &Paths, conversation: &ConversationId) -> Result<Self> {
        Ok(Self {
            conversation: conversation.clone(),
            connection: Connection::open(paths, conversation, Some(0), Role::Person)?,
            follow_ups: HashMap::new(),
            reconnections: Vec::new(),
        })
    }

    /// `None` once the host has gone.
    pub fn source(&self) -> Option<Source<'_>> {
        let connection = &self.connection;
        connection.is_open().then(|| connection.channel().source())
    }

    /// A refusal goes to the transcript.
    pub fn send(&mut self, op: Op) {
        self.connection.send(op);
    }

    pub fn send_then(&mut self, op: Op, effect: Effect) {
        let op_id = self.connection.send(op);
        self.follow_ups
            .insert(op_id, FollowUp::PerformIfDone(effect));
    }

    /// For a page, which covers the transcript.
    pub fn send_from_page(&mut self, op: Op, then: Effect) {
        let op_id = self.connection.send(op);
        self.follow_ups
            .insert(op_id, FollowUp::PerformOrFlash(then));
    }

    pub fn configure(&mut self, overrides: Vec<String>, then: Option<String>) {
        let op_id = self.connection.send(Op::Configure { overrides });
        if let Some(text) = then {
            self.follow_ups.insert(op_id, FollowUp::SayIfDone(text));
        }
    }

    pub fn send_quietly(&mut self, op: Op) {
        let op_id = self.connection.send(op);
        self.follow_ups.insert(op_id, FollowUp::Nothing);
    }

    pub fn submit(&mut self, message: Message, op: fn(Message) -> Op) {
        let follow_up = FollowUp::GiveBackIfRefused(message.text.clone());
        let op_id = self.connection.send(op(message));
        self.follow_ups.insert(op_id, follow_up);
    }

    /// The earlier events come before the overview, and none of them is drawn by itself.
    pub fn replay(&mut self, view: &mut View, window: &mut Window) -> Result<()> {
        while view.chat.overview().is_none()
            && let Some(message) = self.connection.recv()?
        {
            self.deliver(message, view, window);
        }
        self.deliver_all(view, window);
        Ok(())
    }

    /// Leaves a host that has gone as it is.
    pub fn take_in(&mut self, view: &mut View, window: &mut Window) {
        self.connection.transfer();
        self.deliver_all(view, window);
    }

    pub fn receive(&mut self, paths: &Paths, view: &mut View, window: &mut Window) -> Result<()> {
        self.take_in(view, window);
        if !self.connection.is_open() {
            self.reconnect(paths, view.chat.transcript.last_seq)?;
            view.chat.transcript.void_stream();
            view.chat.say(Level::Warning, TAKEN_OVER);
            // The new host's replay may have come along with its welcome.
            self.deliver_all(view, window);
        }
        Ok(())
    }

    fn deliver_all(&mut self, view: &mut View, window: &mut Window) {
        while let Some(message) = self.connection.pop() {
            self.deliver(message, view, window);
        }
    }

    fn deliver(&mut self, message: ToClient, view: &mut View, window: &mut Window) {
        match message {
            ToClient::Record(record) => view.on_record(record, window),
            ToClient::Live(live) => view.on_live(live, window),
            ToClient::Response(response) => self.on_response(response, view, window),
        }
    }

    fn on_response(&mut self, response: Response, view: &mut View, window: &mut Window) {
        let follow_up = self.follow_ups.remove(&response.op_id);
        match response.outcome {
            Outcome::Done => match follow_up {
                Some(FollowUp::SayIfDone(text)) => view.chat.say(Level::Info, text),
                Some(FollowUp::PerformIfDone(effect) | FollowUp::PerformOrFlash(effect)) => {
                    view.chat.request(effect)
                }
                Some(FollowUp::GiveBackIfRefused(_) | FollowUp::Nothing) | None => {}
            },
            Outcome::Refused { .. } if matches!(follow_up, Some(FollowUp::Nothing)) => {}
            Outcome::Refused { reason } => {
                if let Some(FollowUp::PerformOrFlash(_)) = follow_up {
                    window.flash(capitalized(reason.rsplit(": ").next().unwrap_or_default()));
                }
                view.chat.report(&anyhow::Error::msg(reason));
                // A host that has stopped may have stored the message first.
                if let Some(FollowUp::GiveBackIfRefused(text)) = follow_up
                    && self.connection.is_open()
                {
                    view.chat.draft.put_in_front(vec![text]);
                }
            }
        }
    }

    fn reconnect(&mut self, paths: &Paths, last_seq: u64) -> Result<()> {
        self.reconnections
            .retain(|earlier| earlier.elapsed() < RECONNECTION_PERIOD);
        self.reconnections.push(Instant::now());
        ensure!(
            self.reconnections.len() <= MAX_RECONNECTIONS,
            "the conversation's host keeps stopping; see the log in {}",
            paths.logs().display()
        );
        self.connection = Connection::open(paths, &self.conversation, Some(last_seq), Role::Person)
            .context("the conversation's host stopped")?;
        Ok(())
    }
}
