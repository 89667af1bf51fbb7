//! What a host does for its clients.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, timeout_at};

use super::clients::Client;
use super::settings::Change;
use super::work::{Need, Sent};
use super::{Host, blocking};
use crate::agent::AnswerSchema;
use crate::config::{Files, Offer, plan_override};
use crate::orchestrator::{Call, cards};
use crate::policy::rules::Route;
use crate::protocol::approval::{Answer, Question, TOO_LATE};
use crate::protocol::changes::{Reversal, Selection};
use crate::protocol::event::{Event, Level};
use crate::protocol::host::{Live, Op, Terms};
use crate::protocol::session::Size;
use crate::protocol::{CardId, SessionId, text};
use crate::session::{Origin, Request};

/// Far more than a keeper gives a process between asking it to end and killing it.
const STOP_LIMIT: Duration = Duration::from_secs(20);

/// Whether the client's next operations go ahead while this one waits for a person, a server or a
/// process. All others are performed in the order in which they were sent.
pub fn is_slow(op: &Op) -> bool {
    matches!(
        op,
        Op::Shell { .. }
            | Op::UnsandboxedShell { .. }
            | Op::Kill { .. }
            | Op::CleanBackgroundTerminals
            | Op::ListModels
            | Op::ListCommands
            | Op::ListServers
            | Op::Server { .. }
            | Op::Context
            | Op::Diff
            | Op::DiffOf(_)
            | Op::Undo
            | Op::Reverse(_)
            | Op::ListFiles
            | Op::Trust
            | Op::Apply
    )
}

impl Host {
    pub(super) async fn perform(self: &Rc<Self>, op: Op, client: &Client) -> Result<()> {
        let say = |text: String| client.say(Level::Info, text);
        match op {
            Op::Hello { .. } => bail!("this connection has said hello already"),
            Op::Configure { overrides } => {
                let change = Change::Add(overrides.into());
                self.configure_for(client, change).await?;
            }
            Op::ConfigureForNow { overrides } => {
                let change = Change::ReplaceTemporary(overrides.into());
                self.configure_for(client, change).await?;
            }
            Op::Terms(terms) => self.take_terms(terms, client).await?,
            Op::Submit(message) => self.submit(message, Sent::AsMessage, client).await?,
            Op::Invoke(message) => self.submit(message, Sent::AsCommand, client).await?,
            Op::ListCommands => self.show_commands(client).await?,
            Op::Unqueue => self.journal.record(None, Event::QueueEmptied),
            Op::Shell { command, size } => self.run_shell(command, size, Route::Sandboxed).await?,
            Op::UnsandboxedShell { command, size } => {
                self.run_shell(command, size, Route::Escalated).await?
            }
            Op::Retry => self.retry(client)?,
            Op::Interrupt => self.interrupt(client)?,
            Op::Kill { session } => say(self.stop_sessions(Some(session)).await?),
            Op::CleanBackgroundTerminals => say(self.stop_sessions(None).await?),
            Op::Answer {
                card,
                answer,
                message,
            } => _ = self.answer_card(card, answer, message)?,
            Op::Ping => {}
            Op::Look { is_looking } => {
                self.clients.set_looking(client.id(), is_looking);
                self.show_standing();
            }
            Op::Detach => client.detach(),
            Op::TakeBack { path, hunk } => self.take_back(path, hunk).await?,
            Op::Apply => self.apply_worktree(client).await?,
            Op::ListPermissions => say(self.orchestrator.permissions().describe()),
            Op::Revoke { number } => say(self.orchestrator.permissions().revoke(number)?),
            Op::ListModels => {
                let names = self.agent.list_models().await?;
                client.show(Live::Models { names });
            }
            Op::Context => say(self.agent.describe_context().await?),
            Op::Status => say(self.describe_status()?),
            Op::Cost => say(self.describe_cost()),
            Op::ListServers => say(self.agent.servers().describe().await),
            Op::Server { name, action } => self.act_on_server(&name, action, client).await?,
            Op::Rename { title } => say(self.rename(&title)?),
            Op::Compact => self.compact(client)?,
            Op::Diff => self.show_diff(Selection::default(), client).await?,
            Op::DiffOf(selection) => self.show_diff(selection, client).await?,
            Op::Undo => {
                self.reverse(Reversal::Undo(Selection::default()), client)
                    .await?
            }
            Op::Reverse(reversal) => self.reverse(reversal, client).await?,
            Op::Reversed { order, account } => self.note_reversal(&order, &account),
            Op::ListFiles => {
                let names = self.orchestrator.changes().list_files().await?;
                client.show(Live::Files { names });
            }
            Op::Trust => self.trust(client).await?,
            Op::Call(call) => self.start_call(call)?,
            Op::CancelCall { id } => self.calls.cancel(&id),
        }
        Ok(())
    }

    pub(super) fn perform_for_watcher(self: &Rc<Self>, op: Op, watcher: &Client) -> Result<()> {
        match op {
            Op::Ping => watcher.show(Live::Standing(Box::new(self.standing()))),
            Op::Answer {
                card,
                answer,
                message,
            } => ensure!(self.answer_card(card, answer, message)?, TOO_LATE),
            _ => bail!("open the conversation to do that"),
        }
        Ok(())
    }

    /// Tells whether the card was waiting, and offers that answer.
    fn answer_card(
        self: &Rc<Self>,
        card: CardId,
        answer: Answer,
        message: Option<String>,
    ) -> Result<bool> {
        let approvals = self.orchestrator.approvals();
        if approvals.accepts_plan(card, answer) {
            let change = Change::Add(vec![plan_override(false)].into());
            self.configure(self.settings.files(), change)?;
        }
        Ok(approvals.answer(card, answer, message))
    }

    pub(super) async fn configure_for(
        self: &Rc<Self>,
        client: &Client,
        change: Change,
    ) -> Result<()> {
        self.wait_in_line(client, Need::NoTurn).await?;
        let files = self.settings.read_files().await?;
        // The person may have begun a turn while they were read.
        self.wait_in_line(client, Need::NoTurn).await?;
        self.configure(files, change)
    }

    /// Applies the settings' files, if they have changed since this host read them.
    pub(super) async fn follow_settings_files(self: &Rc<Self>) -> Result<()> {
        let files = self.settings.read_files().await?;
        if self.settings.are_made_from(&files) {
            return Ok(());
        }
        self.configure(files, Change::FilesOnly)
    }

    /// All of the change applies, or none of it.
    fn configure(self: &Rc<Self>, files: Files, change: Change) -> Result<()> {
        let current = self.orchestrator.settings();
        let (proposal, config) = self.settings.propose(files, change, &current.config)?;
        self.orchestrator.configure(config)?;

        let conversation = self.journal.conversation();
        if let Some(overrides) = self.settings.accept(proposal) {
            let store = self.journal.store();
            let saved = store.set_overrides(conversation, overrides.as_slice());
            self.journal.check("the settings", saved);
        }

        self.agent.follow_settings();

        self.show_changes();
        self.learn_model_for_people();
        Ok(())
    }

    /// A status line needs the model's name, which may have to be asked for.
    pub(super) fn learn_model_for_people(self: &Rc<Self>) {
        if self.clients.people() > 0 {
            let host = Rc::clone(self);
            tokio::task::spawn_local(async move {
                host.agent.warm_up().await;
                host.show_changes();
            });
        }
    }

    async fn take_terms(&self, terms: Terms, client: &Client) -> Result<()> {
        if let Some(schema) = &terms.output_schema {
            AnswerSchema::new(schema.clone())?;
        }
        self.wait_in_line(client, Need::NoOtherScript).await?;
        client.set_terms(terms);
        Ok(())
    }

    async fn run_shell(&self, command: String, size: Size, route: Route) -> Result<()> {
        let request = Request {
            command,
            tty: Some(true),
            size: Some(size),
            ..Request::default()
        };
        self.orchestrator
            .commands()
            .run_for_person(request, route)
            .await
    }

    /// All of them, with no id.
    async fn stop_sessions(&self, only: Option<SessionId>) -> Result<String> {
        let mut sessions = self.orchestrator.sessions().live();
        if let Some(id) = only {
            sessions.retain(|session| session.info().id == id);
            ensure!(
                !sessions.is_empty(),
                "session {id} is not running in this conversation; /ps lists those that are"
            );
        }

        for session in &sessions {
            session.stop_for_person();
        }
        let deadline = Instant::now() + STOP_LIMIT;
        for session in &sessions {
            let ended = timeout_at(deadline, session.handle().ended_or_unreachable()).await;
            ensure!(
                matches!(ended, Ok(Ok(_))),
                "session {} was told to stop, and does not answer; /ps shows how it is doing",
                session.info().id
            );
        }

        Ok(match &sessions[..] {
            [] => "No sessions are running.".to_owned(),
            [one] => format!("Stopped session {}.", one.info().label()),
            all => format!("Stopped {}.", text::count(all.len(), "session")),
        })
    }

    async fn trust(self: &Rc<Self>, client: &Client) -> Result<()> {
        let project = self.settings.project();
        let project =
            project.context("only a workspace on this machine has settings of its own")?;
        let outside = self.agent.named_outside().await?;
        let offers = self.settings.untrusted(outside).await?;
        ensure!(
            !offers.is_empty(),
            "this repository has no settings that wait to be trusted"
        );

        let question = cards::trust(
            &Offer::show(&offers),
            &self.orchestrator.workspace().label(),
        );
        if !self.person_agrees(question).await {
            return Ok(());
        }
        blocking::run("saving the trusted settings", move || {
            project.trust(&offers)
        })
        .await?;
        self.follow_settings_files().await?;

        client.say(
            Level::Info,
            "The repository's settings now apply. `perch trust --revoke` takes that back.",
        );
        Ok(())
    }

    pub(super) async fn person_agrees(&self, question: Question) -> bool {
        let call = Call::outside_turn(Origin::Person);
        let verdict = self
            .orchestrator
            .approvals()
            .ask_person(question, &call)
            .await;
        verdict.answer.allows()
    }
}
