//! The turn loop: ask the model, run what it calls for, and go on until it has nothing more to call.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::compaction::Keep;
use super::history::History;
use super::instructions::PLANNING;
use super::model::ActiveModel;
use super::repetition::Repetitions;
use super::role::Role;
use super::shared::Shared;
use super::step::Step;
use super::sub_agents::Spawner;
use super::terms::Stop;
use crate::orchestrator::Call;
use crate::protocol::event::{Cause, Event, Level, TurnOutcome};
use crate::protocol::model::{Message, Reply, ToolCall, ToolResult};
use crate::session::Origin;
use crate::tools::{self, Caller, SubAgents, Toolbox};

/// In a row, with nothing to show for them.
const MAX_CUT_REPLIES: usize = 3;
pub const INTERRUPTED: &str = "the person interrupted the turn";

/// One agent, the main one or a sub-agent, for the length of one piece of work.
pub struct Worker<'a> {
    pub(super) shared: &'a Rc<Shared>,
    pub(super) history: &'a History,
    pub(super) tools: &'a Toolbox,
    pub(super) role: Option<&'a Role>,
    cancel: &'a CancellationToken,
}

impl<'a> Worker<'a> {
    pub fn new(
        shared: &'a Rc<Shared>,
        history: &'a History,
        tools: &'a Toolbox,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            shared,
            history,
            tools,
            role: None,
            cancel,
        }
    }

    pub fn in_role(self, role: Option<&'a Role>) -> Self {
        Self { role, ..self }
    }

    pub async fn take_turn(&self) -> TurnOutcome {
        let call = Call {
            id: None,
            origin: Origin::MainAgent,
            cancel: self.cancel.clone(),
        };
        let reached = self.shared.orchestrator().reach_machine(&call).await;

        let changes = self.shared.orchestrator().changes();
        changes.begin_turn();
        let _spare = self.shared.orchestrator().expect_commands();
        self.shared.models().ask_again_if_cramped();
        self.shared.terms().begin_turn();

        let worked = match reached {
            Ok(()) => self.work().await,
            Err(error) => {
                // Messages that were left waiting would start the next turn at once.
                self.catch_up().await;
                Err(error)
            }
        };

        *self.shared.terms() = Default::default();
        changes.end_turn().await;
        self.outcome(worked)
    }

    pub async fn compact_on_request(&self) -> TurnOutcome {
        let compacted = async { self.compact(&*self.shared.model()?, Keep::LastTurn).await };
        let compacted = compacted.await;
        if matches!(compacted, Ok(false)) {
            let journal = self.shared.journal();
            journal.notice(Level::Info, "There is nothing to compact yet.");
        }
        self.outcome(compacted)
    }

    /// Gives the last thing that the model said.
    pub async fn work(&self) -> Result<String> {
        let mut repetitions = Repetitions::default();
        loop {
            let (model, reply) = self.next_reply().await?;
            let results = self.run_calls(&reply.calls, &model).await;
            ensure!(!self.cancel.is_cancelled(), INTERRUPTED);

            if !reply.calls.is_empty() {
                let brought = self.bring_instructions_for(&reply.calls);
                if let Err(error) = self.unless_interrupted(brought).await? {
                    self.warn(format!(
                        "A folder's instructions could not be looked for: {error:#}."
                    ));
                }
                let sessions = self.shared.orchestrator().sessions().live();
                let live: Vec<_> = sessions.iter().map(|session| session.info().id).collect();
                if let Some(note) = repetitions.take(reply.calls.iter().zip(&results), &live)? {
                    self.note(note);
                }
            } else if !self.is_main() {
                return Ok(reply.text);
            } else if self.admitted_messages().is_empty() {
                let correction = self.shared.terms().correction(&reply.text)?;
                match correction {
                    Some(correction) => self.note(correction),
                    None => return Ok(reply.text),
                }
            }
        }
    }

    async fn next_reply(&self) -> Result<(Rc<ActiveModel>, Reply)> {
        for _ in 0..MAX_CUT_REPLIES {
            let settings = self.shared.orchestrator().settings();
            let spent = self.shared.memory().spending().in_turn();
            self.shared.terms().allow_step(&settings.config, spent)?;
            self.catch_up().await;
            self.shared.follow_turn();
            self.shared.terms().close_first_step();

            let own = self.role.and_then(|role| role.model.clone());
            let model = own.map_or_else(|| self.shared.model(), Ok)?;
            if let Step::Replied(reply) = self.ask_model(&model).await? {
                return Ok((model, *reply));
            }
        }
        let why = format!(
            "the model's reply was cut off {MAX_CUT_REPLIES} times in a row; \
             raise its max_output_tokens or its window"
        );
        Err(Stop::new(Cause::OutputLimit, why).into())
    }

    /// Puts before the model what has happened since its last step.
    async fn catch_up(&self) {
        let is_own = |origin| self.shared.roster().heir_of(origin) == self.history.agent();
        if let Some(news) = self
            .shared
            .orchestrator()
            .reporter()
            .take_news(is_own)
            .await
        {
            self.note(news);
        }
        if !self.is_main() {
            return;
        }

        match self.shared.take_change_of_mode() {
            Some(true) => self.note(PLANNING),
            Some(false) => self.note("Plan mode is off: you can change files again."),
            None => {}
        }
        let announcement = self.shared.terms().take_announcement();
        if let Some(text) = announcement {
            self.note(text);
        }
        let waiting = self.admitted_messages();
        if !waiting.is_empty() {
            self.shared.journal().together(|| {
                for message in waiting {
                    self.record(Event::UserMessage(message));
                }
                self.record(Event::QueueEmptied);
            });
        }
    }

    /// Each starts once the one before it has returned. Only neighbours that may overlap go together.
    async fn run_calls(&self, calls: &[ToolCall], model: &ActiveModel) -> Vec<ToolResult> {
        let may_overlap =
            |one: &ToolCall, next: &ToolCall| tools::may_overlap(one) && tools::may_overlap(next);
        let mut results = Vec::new();
        for together in calls.chunk_by(may_overlap) {
            let running = together.iter().map(|call| self.run_call(call, model));
            results.extend(join_all(running).await);
        }
        results
    }

    async fn run_call(&self, call: &ToolCall, model: &ActiveModel) -> ToolResult {
        let agent = self.history.agent();
        let spawner = || Rc::new(Spawner::new(self.shared)) as Rc<dyn SubAgents>;
        let caller = Caller {
            call: Call {
                id: Some(call.id.clone()),
                origin: agent.map_or(Origin::MainAgent, Origin::SubAgent),
                cancel: self.cancel.clone(),
            },
            context_window: model.window().tokens(),
            sub_agents: self.is_main().then(spawner),
        };
        let result = self.tools.run(call, caller).await;
        self.record(Event::ToolResult(result.clone()));
        result
    }

    fn outcome<T>(&self, worked: Result<T>) -> TurnOutcome {
        match worked {
            Ok(_) => TurnOutcome::Completed,
            Err(_) if self.cancel.is_cancelled() => TurnOutcome::Interrupted,
            Err(error) => TurnOutcome::Failed {
                error: format!("{error:#}"),
                cause: error.downcast_ref().map(Stop::cause),
            },
        }
    }

    /// Those that wait, if this turn takes them.
    fn admitted_messages(&self) -> Vec<Message> {
        if !self.is_main() || !self.shared.terms().admits_messages() {
            return Vec::new();
        }
        self.shared.memory().dialogue().queued().to_vec()
    }

    pub(super) fn is_main(&self) -> bool {
        self.history.agent().is_none()
    }

    pub(super) fn record(&self, event: Event) {
        self.shared.journal().record(self.history.agent(), event);
    }

    /// Tells the model something, between its calls.
    pub(super) fn note(&self, text: impl Into<String>) {
        self.record(Event::Note { text: text.into() });
    }

    pub(super) fn warn(&self, text: impl Into<String>) {
        self.shared.journal().notice(Level::Warning, text);
    }

    /// Only for work that can be dropped at any point.
    pub(super) async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let done = self.cancel.run_until_cancelled(work).await;
        done.context(INTERRUPTED)
    }
}
