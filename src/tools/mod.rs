//! What the model can call.

mod apply_patch;
mod arguments;
mod edit_file;
mod exec_command;
mod files;
mod hooks;
mod mcp;
mod read_file;
mod spawn_agent;
mod update_plan;
mod write_stdin;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

pub use arguments::{Arguments, understand};
pub use mcp::MCP_PREFIX;
pub use spawn_agent::SubAgents;

use crate::checkpoint::Checkpoints;
use crate::edit::Seen;
use crate::orchestrator::{Call, Orchestrator};
use crate::protocol::model::{Image, ToolCall, ToolResult};
use crate::provider::ToolSpec;
use crate::session::Budget;

/// One agent's tools.
pub struct Toolbox {
    pub orchestrator: Rc<Orchestrator>,
    pub checkpoints: Rc<Checkpoints>,
    servers: RefCell<Rc<mcp::Servers>>,
    seen: RefCell<Seen>,
    /// Another agent that borrows these tools may send edits together.
    editing: tokio::sync::Mutex<()>,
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
        Ok(Budget::resolve(
            arguments.number("max_output_tokens")?,
            self.context_window,
        ))
    }
}

/// The two that do all execution, and that other agents can borrow.
pub fn terminal_specs(can_escalate: bool) -> Vec<ToolSpec> {
    vec![exec_command::spec(can_escalate), write_stdin::spec()]
}

/// Whether it may run together with neighbours of its kind.
pub fn may_overlap(call: &ToolCall) -> bool {
    understand(call).is_ok_and(|(name, _)| ["read_file", "spawn_agent"].contains(&name))
}

impl Toolbox {
    /// Also starts the MCP servers.
    pub fn new(orchestrator: Rc<Orchestrator>, checkpoints: Rc<Checkpoints>) -> Self {
        let servers = Rc::new(mcp::Servers::start(
            &orchestrator,
            &orchestrator.settings().config,
        ))
        .into();
        Self {
            orchestrator,
            checkpoints,
            servers,
            seen: RefCell::default(),
            editing: Default::default(),
        }
    }

    /// The same tools, for an agent that has seen no file.
    pub fn fresh(&self) -> Self {
        let (orchestrator, checkpoints) =
            (Rc::clone(&self.orchestrator), Rc::clone(&self.checkpoints));
        Self {
            orchestrator,
            checkpoints,
            servers: self.servers.clone(),
            seen: RefCell::default(),
            editing: Default::default(),
        }
    }

    /// For when what the agent read has left its history.
    pub fn forget_files(&self) {
        self.seen.take();
    }

    pub fn follow_settings(&self) {
        let config = &self.orchestrator.settings().config;
        if self.servers.borrow().settings != config.mcp_servers {
            self.servers
                .replace(Rc::new(mcp::Servers::start(&self.orchestrator, config)));
        }
    }

    pub async fn specs(&self, is_main_agent: bool) -> Vec<ToolSpec> {
        let servers = Rc::clone(&self.servers.borrow());
        servers.wait_briefly(&self.orchestrator).await;
        let mut specs = terminal_specs(self.orchestrator.settings().can_escalate());
        specs.extend([read_file::spec(), edit_file::spec(), apply_patch::spec()]);
        if is_main_agent {
            specs.extend([update_plan::spec(), spawn_agent::spec()]);
        }
        specs.extend(servers.specs(&self.orchestrator));
        specs
    }

    /// Always gives exactly one result, after an interrupt too.
    pub async fn run(&self, call: &ToolCall, context: &Context<'_>) -> ToolResult {
        let result_of = |answer: Result<Answer>| match answer {
            Ok(Answer { text, image }) => ToolResult {
                call_id: call.id.clone(),
                text,
                failed: false,
                image,
            },
            Err(error) => ToolResult {
                call_id: call.id.clone(),
                text: format!("Error: {error:#}"),
                failed: true,
                image: None,
            },
        };
        let cancel = &context.call.cancel;
        let (name, arguments) = match understand(call) {
            Ok(call) => call,
            Err(error) => return result_of(Err(error)),
        };
        if cancel.is_cancelled() {
            return result_of(Err(anyhow!(
                "the turn was interrupted before this call's turn came; nothing was run"
            )));
        }
        let _alone = if ["edit_file", "apply_patch"].contains(&name) {
            Some(self.editing.lock().await)
        } else {
            None
        };
        let json = Value::Object(arguments.0.clone());
        if let Err(error) = self.before_tool(name, &json, cancel).await {
            return result_of(Err(error));
        }
        if name != "read_file" {
            self.checkpoints.before_change().await;
        }
        let mut result = result_of(self.dispatch(name, arguments, context).await);
        self.after_tool(name, &json, &mut result, cancel).await;
        result
    }

    async fn dispatch(
        &self,
        name: &str,
        arguments: Arguments,
        context: &Context<'_>,
    ) -> Result<Answer> {
        let servers = Rc::clone(&self.servers.borrow());
        match (name, context.sub_agents) {
            ("exec_command", _) => exec_command::run(self, &arguments, context)
                .await
                .map(Answer::from),
            ("write_stdin", _) => write_stdin::run(self, &arguments, context)
                .await
                .map(Answer::from),
            ("read_file", _) => read_file::run(self, &arguments, context).await,
            ("edit_file", _) => edit_file::run(self, &arguments, context)
                .await
                .map(Answer::from),
            ("apply_patch", _) => apply_patch::run(self, &arguments, context)
                .await
                .map(Answer::from),
            ("update_plan", Some(_)) => update_plan::run(self, &arguments).map(Answer::from),
            ("spawn_agent", Some(sub_agents)) => spawn_agent::run(sub_agents, &arguments, context)
                .await
                .map(Answer::from),
            _ if name.starts_with(MCP_PREFIX) => {
                servers
                    .call(name, arguments.0, &self.orchestrator, context)
                    .await
            }
            (_, sub_agents) => {
                let names: Vec<String> = self
                    .specs(sub_agents.is_some())
                    .await
                    .into_iter()
                    .map(|spec| spec.name)
                    .collect();
                bail!(
                    "there is no tool {name:?}; the tools are {}",
                    names.join(", ")
                )
            }
        }
    }
}
