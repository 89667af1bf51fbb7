//! A conversation's agent: a task that owns the model's history, and takes one turn at a time.

mod attachments;
mod commands;
mod compaction;
mod context;
mod history;
mod instructions;
mod loan;
mod memory;
mod model;
mod nearby;
mod preamble;
mod repair;
mod repetition;
mod reviewer;
mod role;
mod shared;
mod step;
mod streaming;
mod sub_agents;
mod terms;
mod trimming;
mod window;
mod worker;

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

#[cfg(any(test, fuzzing))]
pub use commands::fuzz;
pub use memory::Recovered;
pub use terms::AnswerSchema;

use crate::orchestrator::{Call, Orchestrator};
use crate::os::wire;
use crate::protocol::changes::Ancestor;
use crate::protocol::event::{Event, TurnOutcome};
use crate::protocol::guidance::{self, Author, Command};
use crate::protocol::host::Terms;
use crate::protocol::model::{Message, Reply, ToolCall};
use crate::session::Origin;
use crate::tools::{self, Caller, Hooks, McpServers, Toolbox};
use attachments::Attachments;
use history::History;
use shared::Shared;
use terms::Agreed;
use worker::Worker;

/// Leaves room for the rest of the message's event.
const MAX_EXPANDED_BYTES: usize = wire::MAX_MESSAGE_BYTES - (1 << 20);

/// The host's end of the main agent's task.
pub struct Agent {
    orders: mpsc::UnboundedSender<Order>,
    shared: Rc<Shared>,
    /// Another agent's edits, too, go one at a time and by what it has seen.
    tools_for_others: Toolbox,
}

struct Order {
    task: Task,
    cancel: CancellationToken,
    outcome: oneshot::Sender<TurnOutcome>,
}

enum Task {
    Answer,
    Compact,
}

impl Agent {
    /// Also starts the MCP servers.
    pub fn start(orchestrator: Rc<Orchestrator>, recovered: Recovered) -> Self {
        let (memory, history) = recovered.into_parts();
        let shared = Rc::new(Shared::new(orchestrator, memory));
        let (orders, queue) = mpsc::unbounded_channel();
        tokio::task::spawn_local(serve(Rc::clone(&shared), history, queue));
        Self {
            tools_for_others: shared.new_toolbox(),
            orders,
            shared,
        }
    }

    pub async fn run_turn(&self, cancel: &CancellationToken) -> TurnOutcome {
        self.order(Task::Answer, cancel).await
    }

    pub async fn run_compaction(&self, cancel: &CancellationToken) -> TurnOutcome {
        self.order(Task::Compact, cancel).await
    }

    async fn order(&self, task: Task, cancel: &CancellationToken) -> TurnOutcome {
        let (outcome, ended) = oneshot::channel();
        let _ = self.orders.send(Order {
            task,
            cancel: cancel.clone(),
            outcome,
        });
        // The task ends only with the host.
        ended.await.unwrap_or(TurnOutcome::Interrupted)
    }

    /// Runs the person's hooks for the turn that has just ended.
    pub async fn after_turn(&self, outcome: &TurnOutcome, answer: &str) {
        let hooks = Hooks::new(self.shared.orchestrator());
        hooks.turn_end(outcome, answer).await;
    }

    /// Runs one call for another program's agent, and records it as the model's own would be.
    pub async fn run_call_for_another(&self, mut call: ToolCall, cancel: CancellationToken) {
        let journal = self.shared.journal();
        self.shared.follow_turn();
        tools::describe(&mut call);
        let reply = Reply {
            calls: vec![call.clone()],
            ..Reply::default()
        };
        journal.record(None, Event::Assistant(reply));

        let caller = Caller {
            call: Call {
                id: Some(call.id.clone()),
                origin: Origin::MainAgent,
                cancel,
            },
            context_window: u64::MAX,
            sub_agents: None,
        };
        let mut result = self.tools_for_others.run(&call, caller).await;
        self.shared.orchestrator().changes().end_turn().await;
        // There is no next step at which to tell it.
        if let Some(news) = self
            .shared
            .orchestrator()
            .reporter()
            .take_news(|_| true)
            .await
        {
            result.text = format!("{}\n\nMeanwhile:\n{news}", result.text.trim_end());
        }
        journal.record(None, Event::ToolResult(result));
    }

    /// Call when the orchestrator's settings have changed.
    pub fn follow_settings(&self) {
        self.shared.follow_settings();
    }

    /// For the turn that takes the message which has just come.
    pub fn agree_to(&self, terms: Terms) -> Result<()> {
        *self.shared.terms() = Agreed::new(terms)?;
        Ok(())
    }

    pub fn has_terms(&self) -> bool {
        self.shared.terms().has_any()
    }

    /// Asks the server about the model ahead of the first message, if the server is on this machine
    /// or no model is chosen. Otherwise a hosted one is left alone until then.
    pub async fn warm_up(&self) {
        let Ok(model) = self.shared.model() else {
            return;
        };
        if model.provider().is_on_this_machine() || model.provider().model().is_none() {
            let _ = self.shared.learn(&model).await;
        }
    }

    /// The model's name and its context window, once it is known which model that is.
    pub fn model(&self) -> Option<(String, u64)> {
        let model = self.shared.model().ok()?;
        let name = model.provider().model()?.name.clone();
        Some((name, model.window().tokens()))
    }

    pub async fn list_models(&self) -> Result<Vec<String>> {
        Ok(self.shared.model()?.provider().list_models().await?)
    }

    pub async fn describe_context(&self) -> Result<String> {
        context::describe(&self.shared).await
    }

    pub fn describe_spending(&self) -> Option<String> {
        self.shared.memory().spending().describe()
    }

    /// Of the requests whose cost is known.
    pub fn cost_usd(&self) -> f64 {
        self.shared.memory().spending().cost_usd()
    }

    pub fn servers(&self) -> &McpServers {
        self.shared.servers()
    }

    pub async fn commands(&self) -> Result<Vec<Command>> {
        commands::list(&self.shared).await
    }

    /// Gives the message the prompt of its command and what it names. Tells whether it is a command.
    pub async fn expand(&self, message: &mut Message) -> Result<bool> {
        let typed = message.for_model();
        let command = match guidance::invocation(typed) {
            Some((name, arguments)) => commands::expand(&self.shared, name, arguments).await?,
            None => None,
        };
        let mut attachments = Attachments::new(&self.shared);
        attachments.add_named_in(typed, Author::Person).await?;
        if let Some(commands::Expansion { text, by: Some(by) }) = &command {
            attachments.add_named_in(text, *by).await?;
        }

        if command.is_some() || !attachments.text.is_empty() {
            let text = command.as_ref().map_or(typed, |command| &command.text);
            message.expanded = Some(format!("{text}{}", attachments.text));
        }
        // It is stored both as typed and as expanded, and no client could read a longer event.
        ensure!(
            message.expanded.is_none() || wire::encode(message)?.len() <= MAX_EXPANDED_BYTES,
            "with its command or its files, the message is past the limit of 63 MiB as JSON; \
             save it in a file, and ask the model to read that"
        );
        Ok(command.is_some())
    }

    /// The files outside the repository that it names, and that wait to be trusted.
    pub async fn named_outside(&self) -> Result<Vec<PathBuf>> {
        self.shared.instructions().loaded(&self.shared).await?;
        Ok(self.shared.instructions().outside())
    }

    pub fn ancestors(&self) -> Vec<Ancestor> {
        self.shared.memory().dialogue().ancestors().to_vec()
    }

    /// Whether the person has said anything yet.
    pub fn has_message(&self) -> bool {
        self.shared.memory().dialogue().has_message()
    }

    /// Whether messages wait for the next step.
    pub fn has_queued(&self) -> bool {
        !self.shared.memory().dialogue().queued().is_empty()
    }

    /// Whether the model had the last word.
    pub fn has_answered(&self) -> bool {
        !self.shared.memory().dialogue().awaits_reply()
    }

    /// What it said last in its latest turn.
    pub fn last_answer(&self) -> String {
        self.shared.memory().dialogue().last_answer().to_owned()
    }
}

async fn serve(
    shared: Rc<Shared>,
    history: Rc<History>,
    mut queue: mpsc::UnboundedReceiver<Order>,
) {
    let tools = shared.new_toolbox();
    while let Some(order) = queue.recv().await {
        let worker = Worker::new(&shared, &history, &tools, &order.cancel);
        let outcome = match order.task {
            Task::Answer => worker.take_turn().await,
            Task::Compact => worker.compact_on_request().await,
        };
        let _ = order.outcome.send(outcome);
    }
}
