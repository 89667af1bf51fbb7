//! The turn loop: ask the model, run what it calls for, and go on until it has nothing more to call.

mod compaction;
mod history;
mod instructions;
mod reviewer;
mod step;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use futures_util::future::join_all;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

pub use history::{close_what_was_left_open, queued};

use crate::checkpoint::Checkpoints;
use crate::config::Review;
use crate::orchestrator::{Call, Orchestrator, Reviewer};
use crate::protocol::AgentId;
use crate::protocol::event::{Event, Level, TurnOutcome};
use crate::protocol::model::{Reply, ToolCall};
use crate::provider::{Item, Provider};
use crate::session::{LocalFuture, Origin};
use crate::store::Journal;
use crate::tools::{Context, SubAgents, Toolbox};

const MAX_SUB_AGENTS_AT_ONCE: usize = 4;

pub struct Agent {
    orchestrator: Rc<Orchestrator>,
    journal: Rc<Journal>,
    tools: Toolbox,
    /// Holds the reason when no model is set up.
    brain: RefCell<Result<Rc<Brain>, String>>,
    sub_agents: RefCell<BTreeSet<AgentId>>,
    sub_agent_places: Semaphore,
}

/// A model, and what has been learned about it.
struct Brain {
    provider: Provider,
    system: OnceCell<String>,
    /// Lowered when the server refuses a request for its size.
    context_window: Cell<u64>,
    bytes_per_token: Cell<f64>,
    has_warned_of_truncation: Cell<bool>,
}

/// One agent at work: the main one, or a sub-agent.
struct Worker<'a> {
    id: Option<AgentId>,
    tools: &'a Toolbox,
    cancel: &'a CancellationToken,
}

impl Agent {
    pub fn new(orchestrator: Rc<Orchestrator>, checkpoints: Rc<Checkpoints>) -> Self {
        let agent = Self {
            journal: Rc::clone(&orchestrator.journal),
            tools: Toolbox::new(Rc::clone(&orchestrator), checkpoints),
            brain: RefCell::new(Err(String::new())),
            sub_agents: RefCell::default(),
            sub_agent_places: Semaphore::new(MAX_SUB_AGENTS_AT_ONCE),
            orchestrator,
        };
        agent.follow_settings();
        agent
    }

    /// Call when the orchestrator's settings have changed.
    pub fn follow_settings(&self) {
        self.tools.follow_settings();
        let config = &self.orchestrator.settings().config;
        let endpoint = config.endpoint(&self.orchestrator.paths);
        let reviewer = endpoint.as_ref().ok().filter(|_| config.review != Review::Off).map(|endpoint| {
            Rc::new(reviewer::ModelReviewer::new(
                endpoint.clone(),
                config.review_model.clone(),
                Rc::clone(&self.journal),
            )) as Rc<dyn Reviewer>
        });
        self.orchestrator.desk.reviewer.replace(reviewer);
        let brain = endpoint.map(|endpoint| Brain {
            system: OnceCell::new(),
            context_window: Cell::new(endpoint.context_window),
            bytes_per_token: Cell::new(step::USUAL_BYTES_PER_TOKEN),
            has_warned_of_truncation: Cell::new(false),
            provider: Provider::new(endpoint),
        });
        *self.brain.borrow_mut() = brain.map(Rc::new).map_err(|error| format!("{error:#}"));
    }

    fn brain(&self) -> Result<Rc<Brain>> {
        self.brain.borrow().clone().map_err(|reason| anyhow!(reason))
    }

    /// The model's name, or the provider's until that is known; and its context window.
    pub fn model(&self) -> Option<(String, u64)> {
        let brain = self.brain().ok()?;
        Some((
            brain.provider.model().unwrap_or_else(|| brain.provider.endpoint.name.clone()),
            brain.context_window.get(),
        ))
    }

    /// Whether the model had the last word.
    pub fn has_answered(&self) -> bool {
        matches!(
            history::History::of(&self.journal.records(), None).items.last(),
            None | Some(Item::Assistant(_))
        )
    }

    pub async fn list_models(&self) -> Result<Vec<String>> {
        Ok(self.brain()?.provider.list_models().await?)
    }

    pub async fn run_turn(&self, cancel: &CancellationToken) -> TurnOutcome {
        let checkpoints = &self.tools.checkpoints;
        checkpoints.begin_turn();
        let worked = self.work(&Worker { id: None, tools: &self.tools, cancel }).await;
        if checkpoints.end_turn() {
            cancel.run_until_cancelled(checkpoints.settle(false)).await;
        }
        outcome(worked.map(drop), cancel)
    }

    pub fn last_answer(&self) -> String {
        history::last_answer(&self.journal.records())
    }

    /// Runs the person's hooks for the turn that has just ended.
    pub async fn after_turn(&self, outcome: &TurnOutcome, answer: &str) {
        self.tools.at_turn_end(outcome, answer).await;
    }

    /// Runs one call for another agent, and records it as the model's own would be.
    pub async fn lend(&self, call: ToolCall, cancel: CancellationToken) {
        self.journal.record(None, Event::Assistant(Reply { calls: vec![call.clone()], ..Reply::default() }));
        let context = Context {
            call: Call { id: Some(call.id.clone()), origin: Origin::MainAgent, cancel },
            context_window: u64::MAX,
            sub_agents: None,
        };
        let mut result = self.tools.run(&call, &context).await;
        // There is no next step at which to tell it.
        if let Some(news) = self.orchestrator.take_news(|_| true).await {
            result.text = format!("{}\n\nMeanwhile:\n{news}", result.text.trim_end());
        }
        self.journal.record(None, Event::ToolResult(result));
    }

    pub async fn run_compaction(&self, cancel: &CancellationToken) -> TurnOutcome {
        let worker = Worker { id: None, tools: &self.tools, cancel };
        let compacted = async {
            if !self.compact(&*self.brain()?, &worker, compaction::Keep::LastTurn).await? {
                self.journal.notice(Level::Info, "There is nothing to compact yet.");
            }
            Ok(())
        };
        outcome(compacted.await, cancel)
    }

    /// Gives the last thing that the model said.
    async fn work(&self, worker: &Worker<'_>) -> Result<String> {
        let origin = worker.id.map_or(Origin::MainAgent, Origin::SubAgent);
        loop {
            self.catch_up(worker).await;
            let brain = self.brain()?;
            let reply = self.ask_model(&brain, worker).await?;
            let calls = reply.calls.iter().map(async |call| {
                let context = Context {
                    call: Call { id: Some(call.id.clone()), origin, cancel: worker.cancel.clone() },
                    context_window: brain.context_window.get(),
                    sub_agents: worker.id.is_none().then_some(self),
                };
                self.journal.record(worker.id, Event::ToolResult(worker.tools.run(call, &context).await));
            });
            join_all(calls).await;
            if worker.cancel.is_cancelled() {
                bail!("the person interrupted the turn");
            } else if reply.calls.is_empty()
                && (worker.id.is_some() || queued(&self.journal.records()).is_empty())
            {
                return Ok(reply.text);
            }
        }
    }

    /// Puts before the model what has happened since its last step.
    async fn catch_up(&self, worker: &Worker<'_>) {
        // The main agent inherits the sessions of a sub-agent that has finished.
        let is_for = |origin: Origin| {
            origin.agent().filter(|agent| self.sub_agents.borrow().contains(agent)) == worker.id
        };
        if let Some(text) = self.orchestrator.take_news(is_for).await {
            self.journal.record(worker.id, Event::Note { text });
        }
        let waiting = if worker.id.is_none() { queued(&self.journal.records()) } else { Vec::new() };
        if !waiting.is_empty() {
            waiting.into_iter().for_each(|message| self.journal.record(None, Event::UserMessage(message)));
            self.journal.record(None, Event::QueueEmptied);
        }
    }
}

impl SubAgents for Agent {
    fn spawn<'a>(&'a self, task: String, call: &'a Call) -> LocalFuture<'a, Result<String>> {
        Box::pin(async move {
            let _place = self.sub_agent_places.acquire().await?;
            let id = AgentId(self.journal.next_seq());
            self.journal.record(Some(id), Event::UserMessage(task.into()));
            self.sub_agents.borrow_mut().insert(id);
            let tools = self.tools.fresh();
            let answer = self.work(&Worker { id: Some(id), tools: &tools, cancel: &call.cancel }).await;
            self.sub_agents.borrow_mut().remove(&id);
            let left = self
                .orchestrator
                .sessions
                .live()
                .into_iter()
                .filter(|session| session.origin() == Origin::SubAgent(id));
            let left: String =
                left.map(|session| format!("\nIt left session {} running.", session.info.label())).collect();
            match answer {
                Ok(answer) if answer.trim().is_empty() => Ok(format!("The sub-agent gave no answer.{left}")),
                Ok(answer) => Ok(answer + &left),
                Err(error) => bail!("{error:#}{left}"),
            }
        })
    }
}

fn outcome(worked: Result<()>, cancel: &CancellationToken) -> TurnOutcome {
    match worked {
        Ok(()) => TurnOutcome::Completed,
        Err(_) if cancel.is_cancelled() => TurnOutcome::Interrupted,
        Err(error) => TurnOutcome::Failed { error: format!("{error:#}") },
    }
}
