//! A call's arguments, as loosely typed as models really send them.

use anyhow::{Context, Result, anyhow, bail};
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value, json};

use super::{exec_command, write_stdin};
use crate::protocol::model::ToolCall;

/// A tool, a documented name, and what models that learned other tools call it.
const OTHER_NAMES: [(&str, &str, &[&str]); 13] = [
    ("exec_command", "cmd", &["command"]),
    ("exec_command", "workdir", &["cwd"]),
    ("exec_command", "tty", &["pty"]),
    ("write_stdin", "chars", &["input", "text"]),
    ("write_stdin", "session_id", &["session", "id"]),
    ("read_file", "path", &["file_path", "file"]),
    ("read_file", "offset", &["start_line"]),
    ("edit_file", "path", &["file_path", "file"]),
    ("edit_file", "old_string", &["old_str"]),
    ("edit_file", "new_string", &["new_str", "content"]),
    ("apply_patch", "patch", &["input"]),
    ("update_plan", "plan", &["steps"]),
    ("spawn_agent", "task", &["prompt", "message"]),
];

#[derive(Default)]
pub struct Arguments(pub Map<String, Value>);

/// The tool and arguments that a call comes to. Hooks and the transcript are given the same reading
/// as the tool, so no other spelling gets past them.
pub fn understand(call: &ToolCall) -> Result<(&str, Arguments)> {
    let name = call.name.trim().trim_start_matches("functions.");
    let mut arguments = Arguments::parse(name, &call.arguments)?;
    arguments.settle_names(name);
    match name {
        "exec_command" => exec_command::normalize(arguments),
        "write_stdin" => Ok((name, write_stdin::normalize(arguments)?)),
        _ => Ok((name, arguments)),
    }
}

impl Arguments {
    pub fn parse(tool: &str, text: &str) -> Result<Self> {
        let parsed = match serde_json::from_str(text) {
            _ if text.trim().is_empty() => Ok(json!({})),
            Err(_) if tool == "apply_patch" && text.trim_start().starts_with("***") => {
                Ok(json!({"patch": text}))
            }
            // Encoded twice.
            Ok(Value::String(inner)) => serde_json::from_str(&inner),
            parsed => parsed,
        };
        match parsed.context("the arguments are not valid JSON, so nothing was done")? {
            Value::Object(fields) => Ok(Self(fields)),
            Value::Null => Ok(Self(Map::new())),
            _ => bail!("the arguments must be a JSON object"),
        }
    }

    fn settle_names(&mut self, tool: &str) {
        for (_, name, others) in OTHER_NAMES.iter().filter(|(owner, ..)| *owner == tool) {
            for value in others
                .iter()
                .filter_map(|other| self.0.shift_remove(*other))
                .collect::<Vec<_>>()
            {
                if self.get(name).is_none() {
                    self.0.insert((*name).to_owned(), value);
                }
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    /// Keeps an empty string.
    pub fn raw_text(&self, name: &str) -> Result<Option<String>> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(Some(value.to_string())),
            Some(_) => bail!("{name} must be a string"),
        }
    }

    /// An empty string counts as left out.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.raw_text(name)?.filter(|text| !text.is_empty()))
    }

    pub fn required(&self, name: &str) -> Result<String> {
        self.text(name)?
            .with_context(|| format!("{name} is missing"))
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>> {
        let parse = |text: String| {
            text.trim()
                .parse::<f64>()
                .ok()
                .filter(|number| *number >= 0.0)
                .map(|number| number as u64)
        };
        let number = self
            .text(name)
            .ok()
            .and_then(|text| text.map_or(Some(None), |text| parse(text).map(Some)));
        number.ok_or_else(|| anyhow!("{name} must be a number, zero or more"))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        match self
            .text(name)?
            .map(|text| text.trim().to_lowercase())
            .as_deref()
        {
            None => Ok(None),
            Some("true" | "1" | "yes") => Ok(Some(true)),
            Some("false" | "0" | "no") => Ok(Some(false)),
            Some(_) => bail!("{name} must be true or false"),
        }
    }

    /// An array of strings, or the text of one.
    pub fn words(&self, name: &str) -> Option<Vec<String>> {
        match self.get(name)? {
            Value::String(text) => serde_json::from_str(text).ok(),
            value => serde_json::from_value(value.clone()).ok(),
        }
    }

    /// What is not a valid regex, such as `(Pdb`, is looked for as it is.
    pub fn pattern(&self, name: &str) -> Result<Option<Regex>> {
        let build = |pattern: &str| RegexBuilder::new(pattern).multi_line(true).build();
        let pattern = self
            .text(name)?
            .map(|pattern| build(&pattern).or_else(|_| build(&regex::escape(&pattern))));
        pattern
            .transpose()
            .with_context(|| format!("{name} is too large"))
    }

    /// One that matches no output at all, such as `^`, would end every wait before it began.
    pub fn wait_for(&self) -> Result<Option<Regex>> {
        Ok(self
            .pattern("wait_for")?
            .filter(|pattern| !pattern.is_match("")))
    }
}
