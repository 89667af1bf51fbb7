//! The turn loop: ask the model, run what it calls for, and go on until it has nothing more to call.

mod brain;
mod calls;
mod compaction;
mod context;
mod history;
mod instructions;
mod repair;
mod repetition;
mod reviewer;
mod step;
mod terms;
mod trimming;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

pub use history::{close_what_was_left_open, queued};
pub use terms::AnswerSchema;

use crate::checkpoint::Checkpoints;
use crate::config::Review;
use crate::orchestrator::{Call, Orchestrator, Reviewer};
use crate::protocol::AgentId;
use crate::protocol::event::{Cause, Event, Level, TurnOutcome};
use crate::protocol::host::Terms;
use crate::protocol::model::{Reply, ToolCall};
use crate::provider::Item;
use crate::session::{LocalFuture, Origin};
use crate::store::Journal;
use crate::tools::{Context, SubAgents, Toolbox};
use brain::Brain;
use instructions::Section;
use repetition::Repetitions;
use step::Step;
use terms::{Agreed, Stop};

const MAX_SUB_AGENTS_AT_ONCE: usize = 4;
/// In a row, with nothing to show for them.
const MAX_CUT_REPLIES: usize = 3;
const INTERRUPTED: &str = "the person interrupted the turn";

pub struct Agent {
    orchestrator: Rc<Orchestrator>,
    journal: Rc<Journal>,
    tools: Toolbox,
    /// Holds the reason when no model is set up.
    brain: RefCell<Result<Rc<Brain>, String>>,
    instructions: RefCell<Rc<OnceCell<Vec<Section>>>>,
    terms: RefCell<Agreed>,
    sub_agents: RefCell<BTreeSet<AgentId>>,
    sub_agent_places: Semaphore,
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
            instructions: RefCell::default(),
            terms: RefCell::default(),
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
        self.instructions.take();
        let config = &self.orchestrator.settings().config;
        let endpoint = config.endpoint(&self.orchestrator.paths);
        let reviewer = endpoint
            .as_ref()
            .ok()
            .filter(|_| config.review != Review::Off)
            .map(|endpoint| {
                Rc::new(reviewer::ModelReviewer::new(
                    endpoint.clone(),
                    config.review_model.clone(),
                    Rc::clone(&self.journal),
                )) as Rc<dyn Reviewer>
            });
        self.orchestrator.approvals.reviewer.replace(reviewer);
        // The same model keeps its key, and what has been learned of it.
        let brain = endpoint.map(|endpoint| match self.brain() {
            Ok(same) if *same.provider.endpoint() == endpoint => same,
            _ => Rc::new(Brain::new(endpoint)),
        });
        *self.brain.borrow_mut() = brain.map_err(|error| format!("{error:#}"));
    }

    fn brain(&self) -> Result<Rc<Brain>> {
        self.brain
            .borrow()
            .clone()
            .map_err(|reason| anyhow!(reason))
    }

    /// Asks a server on this machine about its model ahead of the first message. Others are left alone until then.
    pub async fn warm_up(&self) {
        if let Some(brain) = self
            .brain()
            .ok()
            .filter(|brain| brain.provider.is_on_this_machine())
        {
            let _ = self.learn_model(&brain).await;
        }
    }

    /// The model's name, or the provider's until that is known; and its context window.
    pub fn model(&self) -> Option<(String, u64)> {
        let brain = self.brain().ok()?;
        let name = brain.provider.model().map_or_else(
            || brain.provider.endpoint().name.clone(),
            |model| model.name,
        );
        Some((name, brain.context_window()))
    }

    /// For the turn that takes the message which has just come.
    pub fn agree_to(&self, terms: Terms) -> Result<()> {
        self.terms.replace(Agreed::new(terms)?);
        Ok(())
    }

    /// Whether the model had the last word.
    pub fn has_answered(&self) -> bool {
        matches!(
            history::History::of(&self.journal.records(), None)
                .items
                .last(),
            None | Some(Item::Assistant(_))
        )
    }

    pub async fn list_models(&self) -> Result<Vec<String>> {
        Ok(self.brain()?.provider.list_models().await?)
    }

    pub async fn run_turn(&self, cancel: &CancellationToken) -> TurnOutcome {
        let checkpoints = &self.tools.checkpoints;
        checkpoints.begin_turn();
        // The person was told to give a local server a larger window, and may have.
        if let Some(brain) = self
            .brain()
            .ok()
            .filter(|brain| brain.provider.is_on_this_machine() && brain.is_cramped_by_server())
        {
            *self.brain.borrow_mut() = Ok(Rc::new(Brain::new(brain.provider.endpoint().clone())));
        }
        self.terms.borrow_mut().begin_turn();
        let worked = self
            .work(&Worker {
                id: None,
                tools: &self.tools,
                cancel,
            })
            .await;
        if queued(&self.journal.records()).is_empty() {
            self.terms.take();
        }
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
        self.journal.record(
            None,
            Event::Assistant(Reply {
                calls: vec![call.clone()],
                ..Reply::default()
            }),
        );
        let context = Context {
            call: Call {
                id: Some(call.id.clone()),
                origin: Origin::MainAgent,
                cancel,
            },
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
        let worker = Worker {
            id: None,
            tools: &self.tools,
            cancel,
        };
        let compacted = async {
            if !self
                .compact(&*self.brain()?, &worker, compaction::Keep::LastTurn)
                .await?
            {
                self.journal
                    .notice(Level::Info, "There is nothing to compact yet.");
            }
            Ok(())
        };
        outcome(compacted.await, cancel)
    }

    /// Gives the last thing that the model said.
    async fn work(&self, worker: &Worker<'_>) -> Result<String> {
        let (mut repetitions, mut cut_replies) = (Repetitions::default(), 0);
        loop {
            self.terms.borrow_mut().allow_step(
                &self.orchestrator.settings().config,
                &self.journal.records(),
            )?;
            self.catch_up(worker).await;
            let brain = self.brain()?;
            let Step::Replied(reply) = self.ask_model(&brain, worker).await? else {
                cut_replies += 1;
                let why = format!(
                    "the model's reply was cut off {MAX_CUT_REPLIES} times in a row; raise its max_output_tokens or its window"
                );
                ensure!(
                    cut_replies < MAX_CUT_REPLIES,
                    Stop::new(Cause::OutputLimit, why)
                );
                continue;
            };
            cut_replies = 0;
            let results = self.run_calls(&reply.calls, &brain, worker).await;
            ensure!(!worker.cancel.is_cancelled(), INTERRUPTED);
            let is_main = worker.id.is_none();
            let correction = if !reply.calls.is_empty() {
                let live: Vec<_> = self
                    .orchestrator
                    .sessions
                    .live()
                    .iter()
                    .map(|session| session.info.id)
                    .collect();
                repetitions.take(reply.calls.iter().zip(&results), &live)?
            } else if is_main && !queued(&self.journal.records()).is_empty() {
                None
            } else if is_main
                && let Some(correction) = self.terms.borrow_mut().correction(&reply.text)?
            {
                Some(correction)
            } else {
                return Ok(reply.text);
            };
            correction
                .into_iter()
                .for_each(|text| self.note(worker, text));
        }
    }

    /// Tells the model something, between its calls.
    fn note(&self, worker: &Worker, text: impl Into<String>) {
        self.journal
            .record(worker.id, Event::Note { text: text.into() });
    }

    /// Puts before the model what has happened since its last step.
    async fn catch_up(&self, worker: &Worker<'_>) {
        // The main agent inherits the sessions of a sub-agent that has finished.
        let is_for = |origin: Origin| {
            origin
                .agent()
                .filter(|agent| self.sub_agents.borrow().contains(agent))
                == worker.id
        };
        if let Some(text) = self.orchestrator.take_news(is_for).await {
            self.note(worker, text);
        }
        if worker.id.is_none() {
            self.terms
                .borrow_mut()
                .take_announcement()
                .into_iter()
                .for_each(|text| self.note(worker, text));
        }
        let waiting = if worker.id.is_none() {
            queued(&self.journal.records())
        } else {
            Vec::new()
        };
        if !waiting.is_empty() {
            waiting
                .into_iter()
                .for_each(|message| self.journal.record(None, Event::UserMessage(message)));
            self.journal.record(None, Event::QueueEmptied);
        }
    }
}

impl SubAgents for Agent {
    fn spawn<'a>(&'a self, task: String, call: &'a Call) -> LocalFuture<'a, Result<String>> {
        Box::pin(async move {
            let _place = self.sub_agent_places.acquire().await?;
            let id = AgentId(self.journal.next_seq());
            self.journal
                .record(Some(id), Event::UserMessage(task.into()));
            self.sub_agents.borrow_mut().insert(id);
            let tools = self.tools.fresh();
            let answer = self
                .work(&Worker {
                    id: Some(id),
                    tools: &tools,
                    cancel: &call.cancel,
                })
                .await;
            self.sub_agents.borrow_mut().remove(&id);
            let left = self
                .orchestrator
                .sessions
                .live()
                .into_iter()
                .filter(|session| session.origin() == Origin::SubAgent(id));
            let left: String = left
                .map(|session| format!("\nIt left session {} running.", session.info.label()))
                .collect();
            match answer {
                Ok(answer) if answer.trim().is_empty() => {
                    Ok(format!("The sub-agent gave no answer.{left}"))
                }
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
        Err(error) => TurnOutcome::Failed {
            error: format!("{error:#}"),
            cause: error.downcast_ref().map(|stop: &Stop| stop.cause),
        },
    }
}
