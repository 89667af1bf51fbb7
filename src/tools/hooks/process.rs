//! Running one hook.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::config::{Hook, HookFormat};
use crate::orchestrator::Orchestrator;
use crate::os::{self, process};
use crate::protocol::text;

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
pub const MAX_OUTPUT_BYTES: usize = 8 << 10;
/// A verdict can come after a long reason, so JSON is read further than words are passed on.
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub struct Ran {
    pub status: ExitStatus,
    /// In perch's own format, with what went to stderr in its place.
    pub stdout: String,
    pub stderr: String,
    /// Its stdout, if that is JSON.
    pub answer: Option<Value>,
}

impl Ran {
    pub fn words_or_status(&self, words: &str) -> String {
        match words {
            "" => self.status.to_string(),
            words => words.to_owned(),
        }
    }
}

/// Its streams are files, so that neither a hook that reads nothing nor a process that it leaves
/// can hold anything up.
pub async fn run(
    orchestrator: &Orchestrator,
    hook: &Hook,
    input: &Value,
    cancel: &CancellationToken,
) -> Result<Ran> {
    let mut stdin = process::scratch_file()?;
    stdin.write_all(format!("{input}\n").as_bytes())?;
    stdin.rewind()?;
    let stdout = process::scratch_file()?;
    let stderr = match hook.format {
        HookFormat::Perch => stdout.try_clone()?,
        HookFormat::Claude | HookFormat::Codex => process::scratch_file()?,
    };

    let folder = orchestrator.workspace().folder_here();
    let mut command = process::shell_command(&hook.command);
    command.current_dir(folder);
    if hook.format == HookFormat::Claude {
        // Its settings may be those of the repository that the workspace is in.
        let root = os::repository_root(folder).unwrap_or(folder);
        let project = if folder.join(".claude").is_dir() {
            folder
        } else {
            root
        };
        command
            .current_dir(project)
            .env("CLAUDE_PROJECT_DIR", project);
    }
    for name in orchestrator.settings().config.key_variables() {
        command.env_remove(name);
    }
    process::without_terminal(&mut command)
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let child = tokio::process::Command::from(command).spawn();
    let mut child = child.context("it could not be started")?;

    let limit = hook.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
    let exited = timeout(Duration::from_millis(limit), child.wait());
    let Some(Ok(status)) = cancel.run_until_cancelled(exited).await else {
        process::kill_group(&child);
        ensure!(!cancel.is_cancelled(), "the turn was interrupted");
        bail!("it ran for more than {limit} ms");
    };
    let stdout = start_of(stdout, MAX_ANSWER_BYTES)?;
    Ok(Ran {
        status: status?,
        answer: serde_json::from_str(&stdout).ok(),
        stdout: text::head(&stdout, MAX_OUTPUT_BYTES).to_owned(),
        stderr: start_of(stderr, MAX_OUTPUT_BYTES)?,
    })
}

fn start_of(mut output: File, max_bytes: usize) -> Result<String> {
    let mut bytes = Vec::new();
    output.rewind()?;
    output.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
