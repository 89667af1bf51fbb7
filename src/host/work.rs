//! Starting and ending the agent's work: turns, and calls for other agents.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::timeout;

use super::Host;
use super::clients::Client;
use super::settings::Change;
use super::turns::Owner;
use crate::config::plan_override;
use crate::os::process;
use crate::protocol::event::{Event, Level, TurnOutcome};
use crate::protocol::guidance::invocation;
use crate::protocol::host::{Role, Terms};
use crate::protocol::mention;
use crate::protocol::model::{Message, ToolCall};
use crate::record::RunningTurn;

/// The first message, and so the title, of a conversation in which another agent makes the calls.
const CALLS_TITLE: &str = "Terminals lent to another agent";

const EXPANSION_LIMIT: Duration = Duration::from_secs(25);

#[derive(Clone, Copy)]
pub enum Sent {
    /// It may still be a command.
    AsMessage,
    AsCommand,
}

#[derive(Clone, Copy)]
enum Work {
    Answer,
    Compact,
}

/// What a script needs before its operation can go ahead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    NoOtherScript,
    /// Its settings and limits must not bear on a turn that is not its own.
    NoTurn,
}

impl Host {
    /// A person never waits. A script waits for as long as the turns ahead of it take.
    pub(super) async fn wait_in_line(&self, client: &Client, need: Need) -> Result<()> {
        let may_go = || {
            self.turns.reserve(client.id())
                && (need == Need::NoOtherScript || !self.turns.is_running())
        };
        if client.role() == Role::Person || may_go() {
            return Ok(());
        }

        client.say(
            Level::Info,
            "Waiting for the conversation's running turn to end.",
        );
        while !may_go() {
            let freed = client.patience().run_until_cancelled(self.turns.freed());
            freed.await.context("interrupted before its turn began")?;
        }
        Ok(())
    }

    pub(super) async fn submit(
        self: &Rc<Self>,
        mut message: Message,
        sent: Sent,
        client: &Client,
    ) -> Result<()> {
        ensure!(!message.text.trim().is_empty(), "the message is empty");
        client.note_message();
        self.attach_far_images(&mut message).await?;
        self.expand(&mut message, sent, client).await?;
        let need = if client.has_terms() {
            Need::NoTurn
        } else {
            Need::NoOtherScript
        };
        self.wait_in_line(client, need).await?;
        if client.role() == Role::Script && !client.is_first() {
            self.follow_settings_files().await?;
            // The person may have begun a turn while they were read.
            self.wait_in_line(client, need).await?;
        }

        let terms = client.take_terms();
        if terms != Terms::default() {
            self.agent.agree_to(terms)?;
        }
        self.take_message(message, Owner::of(client));
        Ok(())
    }

    async fn expand(
        self: &Rc<Self>,
        message: &mut Message,
        mut sent: Sent,
        client: &Client,
    ) -> Result<()> {
        if let Some(("plan", task)) = invocation(&message.text) {
            ensure!(!task.is_empty(), "say what to plan: /plan TASK");
            let change = Change::Add(vec![plan_override(true)].into());
            self.configure_for(client, change).await?;
            message.expanded = Some(task.to_owned());
            sent = Sent::AsMessage;
        }

        // The client's later operations wait behind this one.
        let is_command = timeout(EXPANSION_LIMIT, self.agent.expand(message)).await;
        let is_command =
            is_command.context("what the message names could not be read in time")??;
        if let (Sent::AsCommand, false, Some((name, _))) =
            (sent, is_command, invocation(&message.text))
        {
            bail!(
                "there is no command /{name}; /help lists them. \
                 To send this as a message, put a space before it"
            );
        }
        Ok(())
    }

    /// A client attaches those that are on its own machine.
    async fn attach_far_images(&self, message: &mut Message) -> Result<()> {
        if self.orchestrator.workspace().local_folder().is_some() || !message.images.is_empty() {
            return Ok(());
        }
        for name in mention::image_names(&message.text) {
            let image = self.orchestrator.file_jobs().read_image(name).await;
            let image = image.with_context(|| format!("can't attach {name}"))?;
            message.images.extend(image);
        }
        Ok(())
    }

    pub(super) fn take_message(self: &Rc<Self>, message: Message, from: Owner) {
        // A turn with a script's terms takes no other message, and stays the script's.
        if !(self.turns.is_running() && self.agent.has_terms()) {
            self.turns.note_request(from);
        }
        self.journal.together(|| {
            // Messages that a host which died had left waiting go first.
            if self.has_queued() || self.turns.is_running() {
                self.turns.note_queued(from);
                self.journal.record(None, Event::Queued(message));
            } else {
                self.journal.record(None, Event::UserMessage(message));
            }

            if self.turns.is_running() {
                self.update_attendance();
            } else {
                self.start_turn(Work::Answer, from);
            }
        });
    }

    /// The agent takes waiting messages without a word to the host, which catches up here.
    fn has_queued(&self) -> bool {
        let has_queued = self.agent.has_queued();
        if !has_queued {
            self.turns.note_queue_emptied();
        }
        has_queued
    }

    pub(super) fn retry(self: &Rc<Self>, client: &Client) -> Result<()> {
        self.ensure_no_turn()?;
        ensure!(!self.agent.has_answered(), "there is nothing to try again");

        let owner = Owner::of(client);
        self.turns.note_request(owner);
        self.start_turn(Work::Answer, owner);
        Ok(())
    }

    pub(super) fn compact(self: &Rc<Self>, client: &Client) -> Result<()> {
        self.ensure_no_turn()?;
        self.start_turn(Work::Compact, Owner::of(client));
        Ok(())
    }

    pub(super) fn ensure_no_turn(&self) -> Result<()> {
        ensure!(
            !self.turns.is_running(),
            "a turn is running; wait for it, or press Esc"
        );
        Ok(())
    }

    /// A script that has sent no message is `perch kill`, which is there to stop anyone's turn.
    pub(super) fn interrupt(&self, client: &Client) -> Result<()> {
        let asker = Owner::of(client);
        let is_limited = client.role() == Role::Script && client.has_sent_message();
        if is_limited && self.turns.owner() != Some(asker) {
            if self.has_queued() && self.turns.sole_queuer() == Some(asker) {
                self.journal.record(None, Event::QueueEmptied);
            }
            bail!("the turn is not this script's own, so it goes on");
        }

        self.turns.interrupt();
        Ok(())
    }

    pub(super) fn wake_if_due(self: &Rc<Self>) {
        if self.turns.may_wake() && self.orchestrator.sessions().has_unseen_exit() {
            self.turns.note_wake_up();
            self.start_turn(Work::Answer, Owner::Person);
        }
    }

    fn start_turn(self: &Rc<Self>, work: Work, owner: Owner) {
        let cancel = self.turns.start(owner);
        self.update_attendance();
        self.journal.record(None, Event::TurnStarted);

        self.spawn(async move |host| {
            let claim = host.claim_changes();
            let outcome = match work {
                Work::Answer => host.agent.run_turn(&cancel).await,
                Work::Compact => host.agent.run_compaction(&cancel).await,
            };
            drop(claim);
            // Ending this turn may start the next.
            let answer = host.agent.last_answer();
            host.journal.together(|| host.end_turn(&outcome));

            host.agent.after_turn(&outcome, &answer).await;
            host.orchestrator.changes().wait_until_idle().await;
            // A turn's requests are as large as its history, and the host may now idle for hours.
            process::release_free_memory();
        });
    }

    /// Until it is dropped, other conversations ask before they change what this turn has.
    fn claim_changes(&self) -> Option<RunningTurn> {
        let workspace = self.orchestrator.workspace().local_folder()?;
        RunningTurn::announce(&self.paths.record(), self.journal.conversation(), workspace).ok()
    }

    fn end_turn(self: &Rc<Self>, outcome: &TurnOutcome) {
        if let TurnOutcome::Failed { error, .. } = outcome {
            tracing::warn!("a turn of {} failed: {error}", self.journal.conversation());
        }
        self.show_changes();
        let ended = Event::TurnEnded {
            outcome: outcome.clone(),
        };
        self.journal.record(None, ended);
        if *outcome == TurnOutcome::Interrupted && self.turns.owner() == Some(Owner::Person) {
            self.mention_running_sessions();
        }

        self.mark_if_unseen();

        let has_queued = self.has_queued();
        self.turns.end(outcome);
        if has_queued {
            let owner = self.turns.sole_queuer().unwrap_or(Owner::Person);
            self.turns.note_request(owner);
            self.start_turn(Work::Answer, owner);
        } else {
            self.update_attendance();
        }
        self.orchestrator.changed().notify_one();
    }

    fn mention_running_sessions(&self) {
        let sessions = self.orchestrator.sessions().live();
        let labels: Vec<String> = sessions
            .iter()
            .map(|session| session.info().label())
            .collect();
        if !labels.is_empty() {
            let labels = labels.join(", ");
            let text =
                format!("Still running: {labels}. /kill ID stops one, and /clean stops all.");
            self.journal.notice(Level::Info, text);
        }
    }

    /// Its result comes as an event.
    pub(super) fn start_call(self: &Rc<Self>, call: ToolCall) -> Result<()> {
        let cancel = self.calls.start(&call.id)?;
        self.update_attendance();
        if !self.agent.has_message() {
            let title = Message::from(CALLS_TITLE.to_owned());
            self.journal.record(None, Event::UserMessage(title));
        }

        self.spawn(async move |host| {
            let id = call.id.clone();
            host.agent.run_call_for_another(call, cancel).await;
            host.calls.end(&id);
            host.update_attendance();
        });
        Ok(())
    }
}
