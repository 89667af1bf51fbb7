use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::{Arguments, Context, Toolbox};
use crate::edit::patch;
use crate::orchestrator::{Command, Escalation};
use crate::provider::ToolSpec;
use crate::session::{Request, Syntax, Yield};

/// What models write when they mean the usual one. `false` would be found, and run, as a program.
const NO_SHELL: [&str; 5] = ["true", "false", "null", "none", "default"];

pub fn spec(can_escalate: bool) -> ToolSpec {
    let mut parameters = json!({"type": "object", "required": ["cmd"], "properties": {
        "cmd": {"type": "string"},
        "workdir": {"type": "string"},
        "tty": {"type": "boolean", "description": "Run on a terminal, for interactive programs."},
        "stdin": {"type": "boolean", "description": "Keep a pipe open for write_stdin."},
        "shell": {"type": "string", "description": "Another shell's path; rarely needed."},
        "login": {"type": "boolean", "description": "false skips the person's shell set-up."},
        "yield_time_ms": {"type": "integer", "description": "Longest wait; default 10000, with wait_for 60000, at most 600000. The command keeps running."},
        "wait_for": {"type": "string", "description": "Regex; return once the output matches."},
        "timeout_ms": {"type": "integer", "description": "Kill it after this long. Default: never."},
        "max_output_tokens": {"type": "integer", "description": "Default 6000."},
    }});
    if can_escalate {
        let properties = &mut parameters["properties"];
        properties["sandbox_permissions"] = json!({"type": "string", "enum": ["use_default", "require_escalated"], "description": "require_escalated asks to run outside the sandbox."});
        properties["justification"] = json!({"type": "string", "description": "Why it must leave the sandbox; shown to the person."});
        properties["prefix_rule"] = json!({"type": "array", "items": {"type": "string"}, "description": "First words that the person may allow for good."});
    }
    let description = "Runs a shell command. Returns when it exits, wants input or matches wait_for, or else with a session ID when the wait is over. Usually cmd is all that you need to give.";
    ToolSpec::new("exec_command", description, parameters)
}

/// A command as one line in `cmd`, and a patch as a patch.
pub fn normalize(mut arguments: Arguments) -> Result<(&'static str, Arguments)> {
    let command = command(&arguments)?;
    let Some((folder, patch)) = patch::in_shell_command(&command).transpose()? else {
        arguments.0.insert("cmd".to_owned(), command.into());
        return Ok(("exec_command", arguments));
    };
    let workdir: PathBuf = arguments
        .text("workdir")?
        .into_iter()
        .chain(folder)
        .collect();
    Ok((
        "apply_patch",
        Arguments(serde_json::from_value(
            json!({"patch": patch, "workdir": workdir}),
        )?),
    ))
}

pub async fn run(tools: &Toolbox, arguments: &Arguments, context: &Context<'_>) -> Result<String> {
    let (command, workdir) = (arguments.required("cmd")?, arguments.text("workdir")?);
    let request = Request {
        command,
        workdir,
        tty: arguments.flag("tty")?,
        stdin: arguments.flag("stdin")?,
        size: None,
        shell: arguments
            .text("shell")?
            .filter(|shell| !NO_SHELL.contains(&shell.to_lowercase().as_str())),
        login: arguments.flag("login")?,
        syntax: Syntax::Bash,
        timeout_ms: arguments.number("timeout_ms")?,
    };
    let escalation = match arguments.text("sandbox_permissions")?.as_deref() {
        None | Some("use_default") => None,
        Some("require_escalated") => {
            let prefix = arguments
                .words("prefix_rule")
                .or_else(|| shlex::split(arguments.get("prefix_rule")?.as_str()?));
            Some(Escalation {
                justification: arguments.text("justification")?,
                prefix: prefix.unwrap_or_default(),
            })
        }
        Some(other) => {
            bail!("sandbox_permissions is use_default or require_escalated, not {other:?}")
        }
    };
    let pattern = arguments.wait_for()?;
    let limit = Yield::resolve(arguments.number("yield_time_ms")?, pattern.as_ref());
    let command = Command {
        request,
        escalation,
        limit,
        pattern,
        budget: context.budget(arguments)?,
    };
    tools.orchestrator.run_command(command, &context.call).await
}

fn command(arguments: &Arguments) -> Result<String> {
    match arguments.words("cmd").as_deref() {
        Some([line]) => Ok(line.clone()),
        Some([shell, flag, line])
            if shell.ends_with("sh") && ["-c", "-lc"].contains(&flag.as_str()) =>
        {
            Ok(line.clone())
        }
        Some(words) => {
            shlex::try_join(words.iter().map(String::as_str)).context("cmd holds a NUL character")
        }
        None => arguments.required("cmd"),
    }
}
