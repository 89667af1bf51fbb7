//! What the model can call.

mod apply_patch;
mod arguments;
mod edit_file;
mod exec_command;
mod files;
mod read_file;
mod spawn_agent;
mod update_plan;
mod write_stdin;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail};

pub use spawn_agent::SubAgents;

use crate::checkpoint::Checkpoints;
use crate::edit::Digest;
use crate::orchestrator::{Call, Orchestrator};
use crate::protocol::model::{Image, ToolCall, ToolResult};
use crate::provider::ToolSpec;
use crate::session::Budget;
use arguments::Arguments;

/// One agent's tools.
pub struct Toolbox {
    pub orchestrator: Rc<Orchestrator>,
    pub checkpoints: Rc<Checkpoints>,
    /// What this agent last saw of each file.
    seen: RefCell<BTreeMap<PathBuf, Digest>>,
    /// An edit runs alone, and in its place among the calls of one reply.
    order: tokio::sync::RwLock<()>,
}

/// What a tool knows of the call that it serves.
pub struct Context<'a> {
    pub call: Call,
    pub context_window: u64,
    /// `None` for a sub-agent, which starts no others.
    pub sub_agents: Option<&'a dyn SubAgents>,
}

struct Answer {
    text: String,
    image: Option<Image>,
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self { text, image: None }
    }
}

impl Context<'_> {
    fn budget(&self, arguments: &Arguments) -> Result<Budget> {
        Ok(Budget::resolve(arguments.number(&["max_output_tokens"])?, self.context_window))
    }
}

impl Toolbox {
    pub fn new(orchestrator: Rc<Orchestrator>, checkpoints: Rc<Checkpoints>) -> Self {
        Self { orchestrator, checkpoints, seen: RefCell::default(), order: Default::default() }
    }

    pub fn specs(&self, is_main_agent: bool) -> Vec<ToolSpec> {
        let mut specs = vec![
            exec_command::spec(self.orchestrator.settings().can_escalate()),
            write_stdin::spec(),
            read_file::spec(),
            edit_file::spec(),
            apply_patch::spec(),
        ];
        if is_main_agent {
            specs.extend([update_plan::spec(), spawn_agent::spec()]);
        }
        specs
    }

    /// Always gives exactly one result, after an interrupt too.
    pub async fn run(&self, call: &ToolCall, context: &Context<'_>) -> ToolResult {
        let call_id = call.id.clone();
        match self.dispatch(call, context).await {
            Ok(Answer { text, image }) => ToolResult { call_id, text, failed: false, image },
            Err(error) => {
                ToolResult { call_id, text: format!("Error: {error:#}"), failed: true, image: None }
            }
        }
    }

    async fn dispatch(&self, call: &ToolCall, context: &Context<'_>) -> Result<Answer> {
        let name = call.name.trim().trim_start_matches("functions.");
        let arguments = &Arguments::parse(name, &call.arguments)?;
        match (name, context.sub_agents) {
            ("exec_command", _) => exec_command::run(self, arguments, context).await.map(Answer::from),
            ("write_stdin", _) => write_stdin::run(self, arguments, context).await.map(Answer::from),
            ("read_file", _) => read_file::run(self, arguments, context).await,
            ("edit_file", _) => edit_file::run(self, arguments, context).await.map(Answer::from),
            ("apply_patch", _) => apply_patch::run(self, arguments, context).await.map(Answer::from),
            ("update_plan", Some(_)) => update_plan::run(self, arguments).map(Answer::from),
            ("spawn_agent", Some(sub_agents)) => {
                spawn_agent::run(sub_agents, arguments, context).await.map(Answer::from)
            }
            (_, sub_agents) => {
                let names: Vec<&str> =
                    self.specs(sub_agents.is_some()).iter().map(|spec| spec.name).collect();
                bail!("there is no tool {name:?}; the tools are {}", names.join(", "))
            }
        }
    }

    /// Waits until the edits that were called for earlier are made, and the checkpoint is too.
    async fn await_turn(&self) {
        drop(self.order.read().await);
        self.checkpoints.before_change().await;
    }
}
