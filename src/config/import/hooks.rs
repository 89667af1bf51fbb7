//! Hooks, which both agents lay out in the same way.

use serde_json::Value;
use toml::Table;

use super::Source;
use crate::config::{Hook, HookFormat, spelling};

impl Source<'_> {
    pub(super) fn take_hooks(&mut self, events: &Value, format: HookFormat) {
        for (event, groups) in events.as_object().into_iter().flatten() {
            for group in groups.as_array().into_iter().flatten() {
                for handler in group["hooks"].as_array().into_iter().flatten() {
                    match translate(event, &group["matcher"], handler, format) {
                        Ok((moment, hook)) => self.push(&["hooks", moment], hook),
                        Err(why) => self.leave(&format!("a {event} hook"), why),
                    }
                }
            }
        }
    }
}

/// Gives perch's name for the event too.
fn translate(
    event: &str,
    matcher: &Value,
    handler: &Value,
    format: HookFormat,
) -> Result<(&'static str, Table), &'static str> {
    let moment = match event {
        "PreToolUse" => "before_tool",
        "PostToolUse" => "after_tool",
        "Stop" => "turn_end",
        _ => return Err("perch runs hooks only before a tool, after one and at a turn's end"),
    };
    let command = handler["command"]
        .as_str()
        .filter(|_| handler["type"] == "command");
    let command = command.ok_or("perch's hooks are commands")?;
    if !handler["if"].is_null() {
        return Err("perch has no `if` for a hook, and it would run for other calls too");
    }

    let mut hook = Table::new();
    hook.insert(
        "command".to_owned(),
        with_arguments(command, &handler["args"])?.into(),
    );
    hook.insert("format".to_owned(), spelling(format).into());
    if let Some(matcher) = matcher
        .as_str()
        .filter(|matcher| !["", "*"].contains(matcher))
    {
        hook.insert("matcher".to_owned(), matcher.into());
    }
    if let Some(seconds) = handler["timeout"].as_f64() {
        hook.insert("timeout_ms".to_owned(), ((seconds * 1e3) as i64).into());
    }
    hook.clone()
        .try_into::<Hook>()
        .map_err(|_| "perch can't read its matcher or its timeout")?;
    Ok((moment, hook))
}

/// With `args` the command is a program, which no shell reads.
fn with_arguments(command: &str, arguments: &Value) -> Result<String, &'static str> {
    let Some(arguments) = arguments.as_array() else {
        return Ok(command.to_owned());
    };
    let quote = |word: &str| {
        let pieces = word.split("${CLAUDE_PROJECT_DIR}").map(shlex::try_quote);
        let pieces = pieces.collect::<Result<Vec<_>, _>>().ok()?;
        Some(pieces.join("\"$CLAUDE_PROJECT_DIR\""))
    };
    let words = [Some(command)]
        .into_iter()
        .chain(arguments.iter().map(Value::as_str));
    let words = words.map(|word| quote(word?)).collect::<Option<Vec<_>>>();
    Ok(words.ok_or("its args are not text")?.join(" "))
}
