//! Hooks that were written for Claude Code or Codex: the input that they read, and their answers.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::process::{MAX_OUTPUT_BYTES, Ran};
use super::{Moment, Word, matches};
use crate::config::{Hook, HookFormat};
use crate::edit::{Edit, patch};
use crate::orchestrator::Orchestrator;
use crate::os;
use crate::protocol::text::head;
use crate::protocol::tool::Fields;

const BLOCKING_EXIT: i32 = 2;

/// A call as the other agent would have made it.
struct Use {
    /// The first is its name, and a matcher may have any.
    names: Vec<String>,
    input: Value,
}

pub async fn inputs(
    orchestrator: &Orchestrator,
    hook: &Hook,
    moment: Moment<'_>,
) -> Result<Vec<Value>> {
    let settings = orchestrator.settings();
    let cwd = settings.current_dir().await?;
    let mut common = json!({
        "session_id": orchestrator.journal().conversation(),
        "transcript_path": null,
        "cwd": cwd.to_string_lossy(),
        "permission_mode": if settings.config.plan { "plan" } else { "default" },
    });
    let (tool, arguments) = match moment {
        Moment::TurnEnd { answer, .. } => {
            common["hook_event_name"] = "Stop".into();
            common["stop_hook_active"] = false.into();
            common["last_assistant_message"] = answer.into();
            return Ok(vec![common]);
        }
        Moment::BeforeTool { tool, arguments } => {
            common["hook_event_name"] = "PreToolUse".into();
            (tool, arguments)
        }
        // That is another event there.
        Moment::AfterTool { failed: true, .. } => return Ok(Vec::new()),
        Moment::AfterTool {
            tool,
            arguments,
            result,
            ..
        } => {
            common["hook_event_name"] = "PostToolUse".into();
            common["tool_response"] = match hook.format {
                HookFormat::Claude => json!({"stdout": result, "stderr": "", "success": true}),
                _ => result.into(),
            };
            (tool, arguments)
        }
    };

    let home = &settings.machine_info().await?.home;
    let workdir = arguments.get("workdir").and_then(Value::as_str);
    let folder = os::expand(Path::new(workdir.unwrap_or_default()), home, &cwd);
    let whole_path = |path: &Path| os::absolute(&folder, os::expand(path, home, &folder));
    let mut uses = uses(hook.format, tool, arguments, |path| {
        whole_path(path).to_string_lossy().into()
    });
    uses.retain(|one| one.names.iter().any(|name| matches(hook, name)));

    let input = |one: Use| {
        let mut input = common.clone();
        input["tool_name"] = one.names.into_iter().next().into();
        input["tool_input"] = one.input;
        input
    };
    Ok(uses.into_iter().map(input).collect())
}

fn uses(
    format: HookFormat,
    tool: &str,
    arguments: &Fields,
    whole_path: impl Fn(&Path) -> Value,
) -> Vec<Use> {
    let text = |name: &str| {
        arguments
            .get(name)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let one = |names: &[&str], input: Value| Use {
        names: names.iter().map(|name| name.to_string()).collect(),
        input,
    };
    let file_path = || whole_path(Path::new(text("path")));
    let write = |file_path, content: &str| {
        one(
            &["Write"],
            json!({"file_path": file_path, "content": content}),
        )
    };
    let edit = |file_path, old: &str, new: &str| {
        let input = json!({"file_path": file_path, "old_string": old, "new_string": new});
        one(&["Edit", "MultiEdit"], input)
    };
    let (old, new) = (text("old_string"), text("new_string"));

    let as_one = match (tool, format) {
        ("exec_command", _) => one(&["Bash"], json!({"command": text("cmd")})),
        ("apply_patch" | "edit_file", HookFormat::Codex) => {
            let patch = match tool {
                "apply_patch" => text("patch").to_owned(),
                _ => as_patch(text("path"), old, new),
            };
            one(&["apply_patch", "Edit", "Write"], json!({"command": patch}))
        }
        (_, HookFormat::Codex) => one(&[tool], json!(arguments)),
        ("read_file", _) => one(&["Read"], json!({"file_path": file_path()})),
        ("edit_file", _) if old.is_empty() => write(file_path(), new),
        ("edit_file", _) => edit(file_path(), old, new),
        ("apply_patch", _) => {
            let mut uses = Vec::new();
            for mut change in patch::parse(text("patch")).unwrap_or_default() {
                match &mut change {
                    Edit::Write { path, text } => uses.push(write(whole_path(path), text)),
                    _ => {
                        let (old, new) = (side(text("patch"), '-'), side(text("patch"), '+'));
                        uses.extend(
                            change
                                .paths_mut()
                                .map(|path| edit(whole_path(path), &old, &new)),
                        );
                    }
                }
            }
            return uses;
        }
        ("fetch_url", _) => one(&["WebFetch"], json!({"url": text("url")})),
        ("spawn_agent", _) => one(
            &["Agent", "Task"],
            json!({"prompt": text("task"), "subagent_type": text("agent")}),
        ),
        _ => one(&[tool], json!(arguments)),
    };
    vec![as_one]
}

/// The lines that a patch removes or adds, in any of its files.
fn side(patch: &str, sign: char) -> String {
    Vec::from_iter(patch.lines().filter_map(|line| line.strip_prefix(sign))).join("\n")
}

fn as_patch(path: &str, old: &str, new: &str) -> String {
    let marked =
        |sign, text: &str| String::from_iter(text.lines().map(|line| format!("{sign}{line}\n")));
    let head = match old {
        "" => format!("*** Add File: {path}\n"),
        _ => format!("*** Update File: {path}\n@@\n"),
    };
    format!(
        "*** Begin Patch\n{head}{}{}*** End Patch",
        marked('-', old),
        marked('+', new)
    )
}

/// An `allow` skips none of perch's questions, and nothing widens its sandbox.
pub fn word(ran: &Ran) -> Word {
    match ran.status.code() {
        Some(0) => {}
        Some(BLOCKING_EXIT) => return Word::Stop(ran.words_or_status(&ran.stderr)),
        _ => return Word::Fault(ran.words_or_status(&ran.stderr)),
    }
    let answer = match &ran.answer {
        Some(answer) => answer,
        // It may have been a refusal, too long to be read whole.
        None if ran.stdout.starts_with('{')
            && ["\"deny\"", "\"block\""]
                .iter()
                .any(|word| ran.stdout.contains(word)) =>
        {
            return Word::Stop(ran.stdout.clone());
        }
        None => &Value::Null,
    };

    let specific = &answer["hookSpecificOutput"];
    let words = [
        &specific["permissionDecisionReason"],
        &answer["reason"],
        &answer["stopReason"],
        &specific["additionalContext"],
    ];
    let words = Vec::from_iter(words.into_iter().filter_map(Value::as_str)).join("\n");
    let words = head(&words, MAX_OUTPUT_BYTES).to_owned();
    let decision = specific["permissionDecision"].as_str();
    match decision.or(answer["decision"].as_str()) {
        Some("deny" | "block") => Word::Stop(words),
        _ if answer["continue"] == false => Word::Stop(words),
        // The call as it stands is not one that the hook has agreed to.
        _ if specific["updatedInput"].is_object() => Word::Stop(format!(
            "it wants the call made with this input instead: {}",
            head(&specific["updatedInput"].to_string(), MAX_OUTPUT_BYTES)
        )),
        Some("ask") => Word::Ask(words),
        _ => Word::Go(words),
    }
}
