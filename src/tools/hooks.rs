//! The person's own commands, run around tool calls and at a turn's end. They are not sandboxed.

use std::io::{Read, Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use crate::config::{Hook, Workspace};
use crate::os::process;
use crate::protocol::event::{Level, TurnOutcome};
use crate::protocol::model::ToolResult;

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_OUTPUT_BYTES: u64 = 8 << 10;

impl Toolbox {
    /// A hook that fails in any way refuses the call, so a broken guard is no open door.
    pub(super) async fn before_tool(
        &self,
        tool: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<()> {
        for hook in for_tool(&self.orchestrator.settings().config.hooks.before_tool, tool) {
            let input = json!({"event": "before_tool", "tool": tool, "arguments": arguments});
            self.run_hook(hook, input, cancel)
                .await
                .context("nothing was done: the person's hook refused this call")?;
        }
        Ok(())
    }

    /// What a hook prints goes to the model with the result.
    pub(super) async fn after_tool(
        &self,
        tool: &str,
        arguments: &Value,
        result: &mut ToolResult,
        cancel: &CancellationToken,
    ) {
        for hook in for_tool(&self.orchestrator.settings().config.hooks.after_tool, tool)
            .take_while(|_| !cancel.is_cancelled())
        {
            let input = json!({"event": "after_tool", "tool": tool, "arguments": arguments, "result": result.text, "failed": result.failed});
            let said = self
                .run_hook(hook, input, cancel)
                .await
                .unwrap_or_else(|error| format!("{error:#}"));
            if !said.is_empty() {
                result.text = format!("{}\nThe person's hook said: {said}", result.text.trim_end());
            }
        }
    }

    pub async fn at_turn_end(&self, outcome: &TurnOutcome, answer: &str) {
        for hook in &self.orchestrator.settings().config.hooks.turn_end {
            let input = json!({"event": "turn_end", "outcome": outcome, "answer": answer});
            if let Err(error) = self.run_hook(hook, input, &CancellationToken::new()).await {
                self.orchestrator
                    .journal
                    .notice(Level::Warning, format!("A turn_end hook failed: {error:#}"));
            }
        }
    }

    /// Gives what it printed, as an error unless it exits with 0.
    async fn run_hook(
        &self,
        hook: &Hook,
        mut input: Value,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let orchestrator = &self.orchestrator;
        (input["conversation"], input["workspace"]) = (
            json!(orchestrator.journal.conversation),
            json!(orchestrator.workspace),
        );
        // Files, so that neither a hook that reads nothing nor a process that it leaves can hold anything up.
        let (mut stdin, mut output) = (process::scratch_file()?, process::scratch_file()?);
        writeln!(stdin, "{input}")?;
        stdin.rewind()?;
        let mut command = std::process::Command::new("/bin/sh");
        command
            .args(["-c", &hook.command])
            .current_dir(Workspace::folder_here(&orchestrator.workspace));
        orchestrator
            .settings()
            .config
            .key_variables()
            .iter()
            .for_each(|name| _ = command.env_remove(name));
        process::without_terminal(&mut command)
            .stdin(stdin)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let mut child = tokio::process::Command::from(command)
            .spawn()
            .context("it could not be started")?;
        let limit = hook.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
        let Some(Ok(status)) = cancel
            .run_until_cancelled(tokio::time::timeout(
                Duration::from_millis(limit),
                child.wait(),
            ))
            .await
        else {
            process::kill_group(&child);
            ensure!(!cancel.is_cancelled(), "the turn was interrupted");
            bail!("it ran for more than {limit} ms");
        };
        let (status, mut bytes) = (status?, Vec::new());
        output.rewind()?;
        output.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
        let said = String::from_utf8_lossy(&bytes).trim().to_owned();
        ensure!(
            status.success(),
            if said.is_empty() {
                status.to_string()
            } else {
                said
            }
        );
        Ok(said)
    }
}

fn for_tool<'a>(hooks: &'a [Hook], tool: &'a str) -> impl Iterator<Item = &'a Hook> {
    hooks.iter().filter(move |hook| {
        hook.tools
            .as_ref()
            .is_none_or(|tools| tools.iter().any(|name| name == tool))
    })
}
