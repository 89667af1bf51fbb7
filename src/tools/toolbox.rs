//! One agent's tools, and the path that each call takes: read it, ask the hooks, run it.

use std::rc::Rc;

use anyhow::{Result, bail, ensure};

use super::context::{Caller, Context};
use super::files::{Files, JobFailed};
use super::hooks::Hooks;
use super::mcp::{MCP_PREFIX, McpServers};
use super::registry::{self, Registered};
use super::tool::{Answer, Trait};
use crate::orchestrator::Orchestrator;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::tool::{Outcome, Reading};
use crate::provider::ToolSpec;

pub struct Toolbox {
    orchestrator: Rc<Orchestrator>,
    servers: Rc<McpServers>,
    files: Rc<Files>,
}

impl Toolbox {
    /// For an agent that has seen no file yet.
    pub fn new(orchestrator: Rc<Orchestrator>, servers: Rc<McpServers>) -> Self {
        Self {
            files: Rc::new(Files::new(Rc::clone(&orchestrator))),
            orchestrator,
            servers,
        }
    }

    /// For when what the agent read has left its history.
    pub fn forget_files(&self) {
        self.files.forget();
    }

    pub async fn specs(&self, is_main_agent: bool) -> Vec<ToolSpec> {
        let of_servers = self.servers.specs().await;
        let can_escalate = self.orchestrator.settings().can_escalate();
        let own = registry::all().filter(|tool| is_offered(*tool, is_main_agent));
        let own = own.map(|tool| tool.spec(can_escalate));
        own.chain(of_servers).collect()
    }

    /// Always gives exactly one result, after an interrupt too.
    pub async fn run(&self, call: &ToolCall, caller: Caller) -> ToolResult {
        let orchestrator = Rc::clone(&self.orchestrator);
        let context = Context::new(caller, orchestrator, Rc::clone(&self.files));
        let result = self.run_between_hooks(call, &context).await;
        self.orchestrator.changes().end_call(context.call()).await;
        result.unwrap_or_else(|error| failure(call, &error))
    }

    /// An error means that the tool was not run.
    async fn run_between_hooks(&self, call: &ToolCall, context: &Context) -> Result<ToolResult> {
        let reading = registry::read(call)?;
        let cancel = &context.call().cancel;
        ensure!(
            !cancel.is_cancelled(),
            "the turn was interrupted before this call's turn came; nothing was run"
        );

        let tool = registry::find(&reading.tool);
        let _alone = match tool {
            Some(tool) if tool.has(Trait::Edits) => Some(self.files.edit_alone().await),
            _ => None,
        };
        let hooks = Hooks::new(&self.orchestrator);
        hooks.before_tool(&reading, cancel).await?;

        let mut result = match self.answer(&reading, context).await {
            Ok(answer) => success(call, &*answer),
            Err(error) => failure(call, &error),
        };

        // What a formatter makes of an edit belongs with the edit.
        let is_edit = tool.is_some_and(|tool| tool.has(Trait::Edits));
        let _covered = if is_edit && hooks.follow(&reading) {
            Some(
                self.orchestrator
                    .changes()
                    .cover("hook", context.call())
                    .await,
            )
        } else {
            None
        };
        hooks.after_tool(&reading, &mut result, cancel).await;
        Ok(result)
    }

    async fn answer(&self, reading: &Reading, context: &Context) -> Result<Box<dyn Answer>> {
        let name = &reading.tool;
        let is_main_agent = context.is_main_agent();
        if let Some(tool) = registry::find(name).filter(|tool| is_offered(*tool, is_main_agent)) {
            return tool.run(&reading.fields, context).await;
        }
        if name.starts_with(MCP_PREFIX) {
            return Ok(Box::new(self.servers.call(reading, context).await?));
        }

        let specs = self.specs(is_main_agent).await;
        let names: Vec<String> = specs.into_iter().map(|spec| spec.name).collect();
        let names = names.join(", ");
        bail!("there is no tool {name:?}; the tools are {names}")
    }
}

fn is_offered(tool: &dyn Registered, is_main_agent: bool) -> bool {
    is_main_agent || !tool.has(Trait::MainAgentOnly)
}

fn success(call: &ToolCall, answer: &dyn Answer) -> ToolResult {
    ToolResult {
        image: answer.image(),
        outcome: Some(answer.outcome()),
        ..ToolResult::new(call.id.clone(), answer.text())
    }
}

fn failure(call: &ToolCall, error: &anyhow::Error) -> ToolResult {
    let shown = match error.downcast_ref::<JobFailed>() {
        // Its receipts are events of their own.
        Some(failed) => failed.reason().to_owned(),
        None => format!("{error:#}"),
    };
    ToolResult {
        failed: true,
        outcome: Some(Outcome::Failed { error: shown }),
        ..ToolResult::new(call.id.clone(), format!("Error: {error:#}"))
    }
}
