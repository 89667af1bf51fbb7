//! One agent's tools, and the path that each call takes: read it, ask the hooks, run it.

use std::rc::Rc;

use anyhow::{Result, bail, ensure};

use super::Allowance;
use super::context::{Caller, Context, Kit};
use super::files::{Files, JobFailed};
use super::hooks::Hooks;
use super::mcp::{MCP_PREFIX, McpServers};
use super::registry::{self, Registered};
use super::tool::{Answer, Situation, Trait};
use crate::orchestrator::Orchestrator;
use crate::protocol::guidance::NamedAgent;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::tool::{Outcome, Reading};
use crate::provider::ToolSpec;

pub struct Toolbox(Rc<Kit>);

/// The tools' part of a request.
pub struct Offered {
    pub specs: Vec<ToolSpec>,
    /// By MCP server.
    pub instructions: Vec<(String, String)>,
}

impl Toolbox {
    /// For an agent that has seen no file yet.
    pub fn new(
        orchestrator: Rc<Orchestrator>,
        servers: Rc<McpServers>,
        allowance: Allowance,
    ) -> Self {
        Self(Rc::new(Kit {
            files: Files::new(Rc::clone(&orchestrator)),
            orchestrator,
            servers,
            allowance,
            last_fetched: Default::default(),
        }))
    }

    /// For when what the agent read has left its history.
    pub fn forget_files(&self) {
        self.0.files.forget();
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.0.allowance.offers(tool)
    }

    pub async fn offer(&self, is_main_agent: bool, agents: &[NamedAgent]) -> Offered {
        let kit = &*self.0;
        let servers = kit.servers.offer(|listed| kit.can_use(listed)).await;
        let situation = Situation {
            orchestrator: &kit.orchestrator,
            agents,
            servers: &servers,
        };
        let own = registry::all()
            .filter(|tool| is_for(*tool, is_main_agent) && self.allows(tool.name()))
            .filter(|tool| !self.is_barred_by_plan(*tool));

        let mut specs: Vec<ToolSpec> = own.filter_map(|tool| tool.offer(&situation)).collect();
        specs.extend(servers.specs);
        Offered {
            specs,
            instructions: servers.instructions,
        }
    }

    fn is_barred_by_plan(&self, tool: &dyn Registered) -> bool {
        tool.has(Trait::Edits) && self.0.orchestrator.settings().config.plan
    }

    /// Always gives exactly one result, after an interrupt too.
    pub async fn run(&self, call: &ToolCall, caller: Caller) -> ToolResult {
        let context = Context::new(caller, Rc::clone(&self.0));
        let result = self.run_between_hooks(call, &context).await;
        context
            .orchestrator()
            .changes()
            .end_call(context.call())
            .await;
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

        self.0
            .allowance
            .check(&reading, context.orchestrator().settings().dialect())?;
        let tool = registry::find(&reading.tool);
        ensure!(
            !tool.is_some_and(|tool| self.is_barred_by_plan(tool)),
            "nothing was changed: plan mode is on"
        );
        let _alone = match tool {
            Some(tool) if tool.has(Trait::Edits) => Some(self.0.files.edit_alone().await),
            _ => None,
        };
        let hooks = Hooks::new(context.orchestrator());
        hooks.before_tool(&reading, context.call()).await?;

        let mut result = match self.answer(&reading, context).await {
            Ok(answer) => success(call, &*answer),
            Err(error) => failure(call, &error),
        };

        // What a formatter makes of an edit belongs with the edit.
        let is_edit = tool.is_some_and(|tool| tool.has(Trait::Edits));
        let _covered = if is_edit && hooks.follow(&reading) {
            Some(
                context
                    .orchestrator()
                    .changes()
                    .cover("hook", context.call())
                    .await,
            )
        } else {
            None
        };
        hooks
            .after_tool(&reading, &mut result, context.call())
            .await;
        Ok(result)
    }

    async fn answer(&self, reading: &Reading, context: &Context) -> Result<Box<dyn Answer>> {
        let name = &reading.tool;
        let is_main_agent = context.is_main_agent();
        if let Some(tool) = registry::find(name).filter(|tool| is_for(*tool, is_main_agent)) {
            return tool.run(&reading.fields, context).await;
        }
        if name.starts_with(MCP_PREFIX) {
            return Ok(Box::new(self.0.servers.call(reading, context).await?));
        }

        let specs = self.offer(is_main_agent, &[]).await.specs;
        let names: Vec<String> = specs.into_iter().map(|spec| spec.name).collect();
        let names = names.join(", ");
        bail!("there is no tool {name:?}; the tools are {names}")
    }
}

fn is_for(tool: &dyn Registered, is_main_agent: bool) -> bool {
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
