//! One conversation that an editor has open.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    PromptResponse, RequestPermissionOutcome, RequestPermissionRequest, SessionNotification,
    StopReason,
};
use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::terminal::Terminals;
use super::updates::{self, Updates};
use super::{Editor, typed};
use crate::client::stream;
use crate::config::Paths;
use crate::protocol::approval::{Answer, Card};
use crate::protocol::event::{Cause, Event, TurnOutcome};
use crate::protocol::host::{FromHost, Live, Op};
use crate::protocol::model::Message;
use crate::protocol::{CardId, ConversationId, SessionId, text};
use crate::store::Conversation;

pub enum Order {
    Prompt(Message, oneshot::Sender<Result<PromptResponse>>),
    Cancel,
    /// A session runs in the editor's terminal with this id.
    ShowTerminal(SessionId, Value),
}

struct Open {
    id: ConversationId,
    editor: Editor,
    host: UnboundedSender<Op>,
    updates: Updates,
    /// Until the earlier events have all come.
    replaying: Option<oneshot::Sender<()>>,
    /// Each with whether the model has been given its message.
    prompts: Vec<(Message, bool, oneshot::Sender<Result<PromptResponse>>)>,
    cards: HashMap<CardId, (Card, Option<AbortHandle>)>,
}

pub fn open(
    paths: &Paths,
    conversation: Conversation,
    overrides: Vec<String>,
    terminals: Option<Terminals>,
    editor: Editor,
) -> Result<(UnboundedSender<Order>, oneshot::Receiver<()>)> {
    let (host, mut messages) = stream::open(paths, &conversation.id, Some(0), true)?;
    if !overrides.is_empty() {
        host.send(Op::ConfigureForNow { overrides })?;
    }
    let ((orders, mut queue), (replaying, replayed)) =
        (mpsc::unbounded_channel(), oneshot::channel());
    let terminals = terminals
        .map(|terminals| tokio::spawn(terminals.serve(editor.clone(), orders.downgrade())));
    let (id, updates) = (conversation.id, Updates::new(conversation.workspace));
    let mut open = Open {
        id,
        editor,
        host,
        updates,
        replaying: Some(replaying),
        prompts: Vec::new(),
        cards: HashMap::new(),
    };
    tokio::spawn(async move {
        loop {
            tokio::select! {
                message = messages.recv() => if let Some(message) = message { open.on_host(message) } else { break },
                order = queue.recv() => if let Some(order) = order { open.on_order(order) } else { break },
            }
        }
        terminals.iter().for_each(|terminals| terminals.abort());
    });
    Ok((orders, replayed))
}

impl Open {
    fn on_order(&mut self, order: Order) {
        match order {
            Order::Prompt(message, asker) => {
                let _ = self.host.send(Op::Submit(message.clone()));
                self.prompts.push((message, false, asker));
            }
            Order::Cancel => _ = self.host.send(Op::Interrupt),
            Order::ShowTerminal(session, terminal) => self
                .updates
                .of_terminal(session, terminal)
                .into_iter()
                .for_each(|update| self.notify(update)),
        }
    }

    fn on_host(&mut self, message: FromHost) {
        let record = match message {
            FromHost::Record(record) => record,
            FromHost::Live(Live::Overview(_)) => {
                self.replaying.take().map(|waiter| waiter.send(()));
                return self.ask_about_cards();
            }
            FromHost::Live(live) => {
                return self
                    .updates
                    .of_live(live)
                    .into_iter()
                    .for_each(|update| self.notify(update));
            }
        };
        match &record.event {
            Event::UserMessage(message) => {
                if let Some((_, is_delivered, _)) = self
                    .prompts
                    .iter_mut()
                    .find(|(own, is_delivered, _)| own == message && !is_delivered)
                {
                    // The editor shows its own message already.
                    return *is_delivered = true;
                }
            }
            Event::ApprovalRequested { card } => {
                _ = self.cards.insert(card.id, (card.clone(), None))
            }
            Event::ApprovalSettled { card, .. } => self
                .cards
                .remove(card)
                .and_then(|(_, asking)| asking)
                .iter()
                .for_each(AbortHandle::abort),
            Event::TurnEnded { outcome } => {
                // A stop reason has no words, and the editor stops listening once it has one.
                if let TurnOutcome::Failed { error, cause } = outcome
                    && stop_reason(*cause).is_some()
                {
                    updates::remark(&text::capitalized(error))
                        .into_iter()
                        .for_each(|update| self.notify(update));
                }
                for (_, _, asker) in self
                    .prompts
                    .extract_if(.., |(_, is_delivered, _)| *is_delivered)
                {
                    let _ = asker.send(match outcome {
                        TurnOutcome::Completed => Ok(PromptResponse::new(StopReason::EndTurn)),
                        TurnOutcome::Interrupted => Ok(PromptResponse::new(StopReason::Cancelled)),
                        TurnOutcome::Failed { error, cause } => stop_reason(*cause)
                            .map(PromptResponse::new)
                            .ok_or_else(|| anyhow!(error.clone())),
                    });
                }
            }
            _ => {}
        }
        self.updates
            .of_record(record)
            .into_iter()
            .for_each(|update| self.notify(update));
        self.ask_about_cards();
    }

    fn notify(&self, update: Value) {
        let _ = typed::<SessionNotification>(json!({"sessionId": self.id, "update": update}))
            .map(|update| self.editor.send_notification(update));
    }

    fn ask_about_cards(&mut self) {
        for (card, asking) in self
            .cards
            .values_mut()
            .filter(|(_, asking)| asking.is_none() && self.replaying.is_none())
        {
            let request = json!({"sessionId": self.id, "toolCall": self.updates.of_card(card), "options": updates::options(card)});
            let (editor, host, id, offered) = (
                self.editor.clone(),
                self.host.clone(),
                card.id,
                card.question.choices.clone(),
            );
            let ask = async move {
                let outcome = editor
                    .send_request(typed::<RequestPermissionRequest>(request).ok()?)
                    .block_task()
                    .await
                    .ok()?
                    .outcome;
                let RequestPermissionOutcome::Selected(selected) = outcome else {
                    return None;
                };
                offered
                    .iter()
                    .map(|choice| choice.answer)
                    .find(|answer| answer.key().to_string() == selected.option_id.to_string())
            };
            *asking = Some(
                tokio::spawn(async move {
                    host.send(Op::Answer {
                        card: id,
                        answer: ask.await.unwrap_or(Answer::No),
                        message: None,
                    })
                })
                .abort_handle(),
            );
        }
    }
}

/// `None` where the protocol has no reason for it, and an error is the answer.
fn stop_reason(cause: Option<Cause>) -> Option<StopReason> {
    match cause? {
        Cause::Refusal => Some(StopReason::Refusal),
        Cause::OutputLimit => Some(StopReason::MaxTokens),
        Cause::MaxSteps | Cause::Repetition => Some(StopReason::MaxTurnRequests),
        Cause::MaxCost | Cause::OutputSchema | Cause::Other => None,
    }
}
