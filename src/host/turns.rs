//! Starting and ending turns.

use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use super::Host;
use crate::agent;
use crate::protocol::event::{Event, Level, TurnOutcome};
use crate::protocol::model::{Message, ToolCall};

const MAX_WAKE_UPS: u8 = 3;

#[derive(Clone, Copy)]
pub enum Work {
    Answer,
    Compact,
}

impl Host {
    pub(super) fn submit(self: &Rc<Self>, message: Message, is_attended: bool) {
        self.work_for(is_attended);
        // Messages that a host which died had left waiting go first.
        let must_wait =
            self.turn.borrow().is_some() || !agent::queued(&self.journal.records()).is_empty();
        self.journal.record(
            None,
            if must_wait {
                Event::Queued(message)
            } else {
                Event::UserMessage(message)
            },
        );
        self.start_turn(Work::Answer);
    }

    /// A script's message that joins a person's turn does not take their cards away.
    pub(super) fn work_for(&self, is_attended: bool) {
        if is_attended || self.turn.borrow().is_none() {
            self.wake_ups_left
                .set(if is_attended { MAX_WAKE_UPS } else { 0 });
            self.orchestrator.approvals.is_attended.set(is_attended);
        }
    }

    /// Does nothing while a turn is running.
    pub(super) fn start_turn(self: &Rc<Self>, work: Work) {
        if self.turn.borrow().is_some() {
            return;
        }
        let cancel = CancellationToken::new();
        self.turn.replace(Some(cancel.clone()));
        self.journal.record(None, Event::TurnStarted);
        self.spawn(async move |host| {
            let outcome = match work {
                Work::Answer => host.agent.run_turn(&cancel).await,
                Work::Compact => host.agent.run_compaction(&cancel).await,
            };
            // Ending this turn may start the next.
            let answer = host.agent.last_answer();
            host.end_turn(outcome.clone());
            host.agent.after_turn(&outcome, &answer).await;
            host.checkpoints.settle(true).await;
        });
    }

    fn end_turn(self: &Rc<Self>, outcome: TurnOutcome) {
        if outcome != TurnOutcome::Completed {
            self.wake_ups_left.set(0);
        }
        if let TurnOutcome::Failed { error, .. } = &outcome {
            tracing::warn!("a turn of {} failed: {error}", self.journal.conversation);
        }
        self.show_changes();
        self.journal.record(
            None,
            Event::TurnEnded {
                outcome: outcome.clone(),
            },
        );
        let running: Vec<String> = self
            .orchestrator
            .sessions
            .live()
            .iter()
            .map(|session| session.info.label())
            .collect();
        if outcome == TurnOutcome::Interrupted
            && !running.is_empty()
            && self.orchestrator.approvals.is_attended.get()
        {
            self.journal.notice(
                Level::Info,
                format!(
                    "Still running: {}. /kill ID stops one, and /clean stops all.",
                    running.join(", ")
                ),
            );
        }
        self.turn.take();
        if !agent::queued(&self.journal.records()).is_empty() {
            self.start_turn(Work::Answer);
        }
        self.orchestrator.changed.notify_one();
    }

    /// A card is put up only while a person has the conversation open.
    pub(super) fn lend(self: &Rc<Self>, call: ToolCall) {
        self.orchestrator
            .approvals
            .is_attended
            .set(self.attended_clients.get() > 0);
        if self
            .journal
            .records()
            .iter()
            .all(|record| !matches!(record.event, Event::UserMessage(_)))
        {
            self.journal.record(
                None,
                Event::UserMessage("Terminals lent to another agent".to_owned().into()),
            );
        }
        let (id, cancel) = (call.id.clone(), CancellationToken::new());
        self.lent.borrow_mut().insert(id.clone(), cancel.clone());
        self.spawn(async move |host| {
            host.agent.lend(call, cancel).await;
            host.lent.borrow_mut().remove(&id);
        });
    }

    pub(super) fn wake_if_due(self: &Rc<Self>) {
        if self.turn.borrow().is_none()
            && self.wake_ups_left.get() > 0
            && self.orchestrator.has_unseen_exit()
        {
            self.wake_ups_left.set(self.wake_ups_left.get() - 1);
            self.start_turn(Work::Answer);
        }
    }
}
