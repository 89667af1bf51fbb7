use std::path::PathBuf;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::apply_patch::ApplyPatch;
use crate::edit::patch;
use crate::orchestrator::Command;
use crate::os::IS_WINDOWS;
use crate::policy::dialect::Dialect;
use crate::policy::script;
use crate::protocol::tool::{Action, Fields, Heading, Reading};
use crate::session::{Request, Syntax, Update, Yield};
use crate::tools::arguments;
use crate::tools::context::Context;
use crate::tools::sessions::{self, EscalationArguments};
use crate::tools::tool::{Tool, Trait};

/// What models write when they mean the usual one. `false` would be found, and run, as a program.
const NO_SHELL: [&str; 5] = ["true", "false", "null", "none", "default"];

const MAX_TOUCHED: usize = 32;
const MAX_PATH_BYTES: usize = 512;

pub struct ExecCommand;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    cmd: String,
    workdir: Option<String>,
    /// Run on a terminal, for interactive programs.
    tty: Option<bool>,
    /// Keep a pipe open for write_stdin.
    stdin: Option<bool>,
    /// Another shell's path; rarely needed.
    shell: Option<String>,
    /// false skips the person's shell set-up.
    login: Option<bool>,
    /// Longest wait; default 10000, with wait_for 60000, at most 600000. The command keeps running.
    yield_time_ms: Option<u64>,
    /// Regex; return once the output matches.
    wait_for: Option<String>,
    /// Kill it after this long. Default: never.
    timeout_ms: Option<u64>,
    /// Default 6000.
    max_output_tokens: Option<u64>,
    #[serde(flatten)]
    escalation: EscalationArguments,
}

impl Tool for ExecCommand {
    const NAME: &str = "exec_command";
    const DESCRIPTION: &str = "Runs a shell command. Returns when it exits, wants input or \
        matches wait_for, or else with a session ID when the wait is over. Usually cmd is all \
        that you need to give.";
    const TRAITS: &[Trait] = &[Trait::Escalates, Trait::Terminal];
    const OTHER_NAMES: &[(&str, &[&str])] = &[
        ("cmd", &["command"]),
        ("workdir", &["cwd"]),
        ("tty", &["pty"]),
    ];

    type Arguments = Arguments;
    type Answer = Update;

    /// A command becomes one line, and a patch goes to the tool for patches.
    fn correct(mut fields: Fields) -> Result<Reading> {
        let command = command_line(&fields)?;
        if let Some((folder, patch)) = patch::in_shell_command(&command).transpose()? {
            let workdir = fields.get("workdir").and_then(Value::as_str);
            let workdir: PathBuf = workdir.into_iter().chain(folder.as_deref()).collect();
            return Ok(ApplyPatch::reading(patch, &workdir));
        }
        fields.insert("cmd".to_owned(), command.into());
        Ok(Reading::new(Self::NAME, fields))
    }

    /// Any of its words could name one.
    fn touches(arguments: Arguments) -> Vec<PathBuf> {
        let folder = PathBuf::from(arguments.workdir.unwrap_or_default());
        let commands = script::parse(&arguments.cmd).commands;
        let words = commands
            .iter()
            .flat_map(|command| command.words.iter().skip(1));
        let names = words.filter(|word| !word.starts_with('-') && word.len() <= MAX_PATH_BYTES);
        let named = names.take(MAX_TOUCHED).map(|name| folder.join(name));
        named.chain([folder.clone()]).collect()
    }

    fn heading(arguments: &Arguments) -> Heading {
        Heading::new(Action::Run, "Run", &arguments.cmd)
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Update> {
        let is_a_shell = |shell: &String| !NO_SHELL.contains(&shell.to_lowercase().as_str());
        let request = Request {
            command: arguments.cmd,
            workdir: arguments.workdir,
            tty: arguments.tty,
            stdin: arguments.stdin,
            size: None,
            shell: arguments.shell.filter(is_a_shell),
            login: arguments.login,
            syntax: Syntax::Bash,
            timeout_ms: arguments.timeout_ms,
        };
        let pattern = sessions::wait_for(arguments.wait_for.as_deref())?;
        let command = Command {
            request,
            escalation: arguments.escalation.into_escalation(),
            limit: Yield::resolve(arguments.yield_time_ms, pattern.as_ref()),
            pattern,
            budget: context.budget(arguments.max_output_tokens),
        };
        let commands = context.orchestrator().commands();
        commands.run(command, context.call()).await
    }
}

fn command_line(fields: &Fields) -> Result<String> {
    #[derive(Deserialize, JsonSchema)]
    struct Line {
        cmd: String,
    }

    let Some(words) = fields.get("cmd").and_then(arguments::words) else {
        return Ok(arguments::typed::<Line>(fields, &[])?.cmd);
    };
    match &words[..] {
        [line] => Ok(line.clone()),
        [shell, flag, line] if shell.ends_with("sh") && (flag == "-c" || flag == "-lc") => {
            Ok(line.clone())
        }
        _ => {
            let dialect = if IS_WINDOWS {
                Dialect::PowerShell
            } else {
                Dialect::Bash
            };
            dialect
                .join(words.iter().map(String::as_str))
                .context("cmd holds a NUL character")
        }
    }
}
