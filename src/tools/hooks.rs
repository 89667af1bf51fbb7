//! The person's own commands, run around tool calls and at a turn's end. They are not sandboxed.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tokio::process::Child;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::config::Hook;
use crate::orchestrator::Orchestrator;
use crate::os::process;
use crate::protocol::ConversationId;
use crate::protocol::Workspace;
use crate::protocol::event::{Level, TurnOutcome};
use crate::protocol::model::ToolResult;
use crate::protocol::tool::{Fields, Outcome, Reading};

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_OUTPUT_BYTES: u64 = 8 << 10;

pub struct Hooks<'a> {
    orchestrator: &'a Orchestrator,
}

/// What a hook reads on its standard input.
#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    moment: Moment<'a>,
    conversation: &'a ConversationId,
    workspace: &'a Workspace,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Moment<'a> {
    BeforeTool {
        tool: &'a str,
        arguments: &'a Fields,
    },
    AfterTool {
        tool: &'a str,
        arguments: &'a Fields,
        result: &'a str,
        failed: bool,
    },
    TurnEnd {
        outcome: &'a TurnOutcome,
        answer: &'a str,
    },
}

impl<'a> Hooks<'a> {
    pub fn new(orchestrator: &'a Orchestrator) -> Self {
        Self { orchestrator }
    }

    /// A hook that fails in any way refuses the call, so a broken guard is no open door.
    pub(super) async fn before_tool(
        &self,
        call: &Reading,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let settings = self.orchestrator.settings();
        for hook in for_tool(&settings.config.hooks.before_tool, &call.tool) {
            let moment = Moment::BeforeTool {
                tool: &call.tool,
                arguments: &call.fields,
            };
            let ran = self.run(hook, moment, cancel).await;
            ran.context("nothing was done: the person's hook refused this call")?;
        }
        Ok(())
    }

    pub(super) fn follow(&self, call: &Reading) -> bool {
        let settings = self.orchestrator.settings();
        let mut hooks = for_tool(&settings.config.hooks.after_tool, &call.tool);
        hooks.next().is_some()
    }

    /// What a hook prints goes to the model with the result.
    pub(super) async fn after_tool(
        &self,
        call: &Reading,
        result: &mut ToolResult,
        cancel: &CancellationToken,
    ) {
        let settings = self.orchestrator.settings();
        for hook in for_tool(&settings.config.hooks.after_tool, &call.tool) {
            if cancel.is_cancelled() {
                return;
            }
            let moment = Moment::AfterTool {
                tool: &call.tool,
                arguments: &call.fields,
                result: &result.text,
                failed: result.failed,
            };
            let ran = self.run(hook, moment, cancel).await;
            let said = ran.unwrap_or_else(|error| format!("{error:#}"));
            if said.is_empty() {
                continue;
            }

            let append = |text: &mut String| {
                *text = format!("{}\nThe person's hook said: {said}", text.trim_end());
            };
            append(&mut result.text);
            if let Some(Outcome::Failed { error }) = &mut result.outcome {
                append(error);
            }
        }
    }

    pub async fn turn_end(&self, outcome: &TurnOutcome, answer: &str) {
        for hook in &self.orchestrator.settings().config.hooks.turn_end {
            let moment = Moment::TurnEnd { outcome, answer };
            if let Err(error) = self.run(hook, moment, &CancellationToken::new()).await {
                let warning = format!("A turn_end hook failed: {error:#}");
                self.orchestrator.journal().notice(Level::Warning, warning);
            }
        }
    }

    /// Gives what it printed, as an error unless it exits with 0.
    async fn run(
        &self,
        hook: &Hook,
        moment: Moment<'_>,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let mut output = process::scratch_file()?;
        let mut child = self.start(hook, moment, &output)?;
        let limit = hook.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
        let exited = timeout(Duration::from_millis(limit), child.wait());
        let Some(Ok(status)) = cancel.run_until_cancelled(exited).await else {
            process::kill_group(&child);
            ensure!(!cancel.is_cancelled(), "the turn was interrupted");
            bail!("it ran for more than {limit} ms");
        };
        let status = status?;

        let mut bytes = Vec::new();
        output.rewind()?;
        output.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
        let said = String::from_utf8_lossy(&bytes).trim().to_owned();
        match (status.success(), said.is_empty()) {
            (true, _) => Ok(said),
            (false, true) => bail!(status),
            (false, false) => bail!(said),
        }
    }

    /// Its streams are files, so that neither a hook that reads nothing nor a process that it
    /// leaves can hold anything up.
    fn start(&self, hook: &Hook, moment: Moment, output: &File) -> Result<Child> {
        let workspace = self.orchestrator.workspace();
        let input = Input {
            moment,
            conversation: self.orchestrator.journal().conversation(),
            workspace,
        };
        let mut stdin = process::scratch_file()?;
        writeln!(stdin, "{}", serde_json::to_string(&input)?)?;
        stdin.rewind()?;

        let mut command = process::shell_command(&hook.command);
        command.current_dir(workspace.folder_here());
        for name in self.orchestrator.settings().config.key_variables() {
            command.env_remove(name);
        }
        process::without_terminal(&mut command)
            .stdin(stdin)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let mut command = tokio::process::Command::from(command);
        command.spawn().context("it could not be started")
    }
}

fn for_tool<'a>(hooks: &'a [Hook], tool: &'a str) -> impl Iterator<Item = &'a Hook> {
    hooks.iter().filter(move |hook| match &hook.tools {
        Some(tools) => tools.iter().any(|name| name == tool),
        None => true,
    })
}
