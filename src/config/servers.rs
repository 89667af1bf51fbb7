//! The settings of an MCP server, as perch has them and as other agents write them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::Value;
use toml::Table;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Variables that are passed on though they look secret.
    pub env_vars: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    #[serde(alias = "http_headers")]
    pub headers: BTreeMap<String, String>,
    /// A header, and the variable that holds its value.
    pub env_http_headers: BTreeMap<String, String>,
    pub bearer_token_env_var: Option<String>,
    pub oauth: OAuth,
    /// `command` or `url` says which it is, so this serves only to name one that perch lacks.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    pub enabled: Option<bool>,
    pub startup_timeout_sec: Option<u32>,
    pub tool_timeout_sec: Option<u32>,
    pub enabled_tools: Option<Vec<String>>,
    pub disabled_tools: Vec<String>,
    /// Tools that are called without a question; `"*"` is all.
    pub allow: Vec<String>,
}

/// For an authorization server at which perch can't register by itself.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    #[serde(alias = "clientId")]
    pub client_id: Option<String>,
    #[serde(alias = "callbackPort")]
    pub callback_port: Option<u16>,
    /// With spaces between them.
    pub scopes: Option<String>,
}

/// Another agent's entry for a server.
pub struct Translated {
    pub table: Table,
    /// The keys that perch has nothing for.
    pub left_out: Vec<String>,
}

impl McpServer {
    pub fn offers(&self, tool: &str) -> bool {
        let is_among = |tools: &Vec<String>| tools.iter().any(|name| name == tool);
        self.enabled_tools.as_ref().is_none_or(is_among) && !is_among(&self.disabled_tools)
    }

    /// Whether the tool is called without a card.
    pub fn allows(&self, tool: &str) -> bool {
        self.allow.iter().any(|name| name == "*" || name == tool)
    }

    /// With each `${NAME}` and `${NAME:-default}` filled in. One that is not set stays as it is,
    /// since a shell in `args` may know it, and its name is given too.
    pub fn expanded(&self) -> (Self, Vec<String>) {
        let lookup = |name: &str| std::env::var(name).ok();
        let mut server = self.clone();
        let mut unset = Vec::new();
        for value in server.env.values_mut() {
            *value = expand(value, &lookup, &mut unset);
        }

        let lookup = |name: &str| server.env.get(name).cloned().or_else(|| lookup(name));
        let texts = server.command.iter_mut().chain(&mut server.args);
        let texts = texts.chain(&mut server.url);
        for text in texts.chain(server.headers.values_mut()) {
            *text = expand(text, &lookup, &mut unset);
        }
        if let Some(cwd) = &mut server.cwd {
            *cwd = expand(&cwd.to_string_lossy(), &lookup, &mut unset).into();
        }
        (server, unset)
    }
}

fn expand(text: &str, lookup: &impl Fn(&str) -> Option<String>, unset: &mut Vec<String>) -> String {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('}').unwrap_or_default();
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let value = is_name.then(|| lookup(name)).flatten();
        let value = value.filter(|value| !value.is_empty() || default.is_none());
        match value.as_deref().or(default.filter(|_| is_name)) {
            Some(value) => expanded.extend([value, rest]),
            None => {
                unset.extend(is_name.then(|| name.to_owned()));
                expanded.extend(["${", piece]);
            }
        }
    }
    expanded
}

/// The servers in a `.mcp.json`, by name.
pub fn in_mcp_json(text: &str) -> Result<Table> {
    let json: Value = serde_json::from_str(text).context(".mcp.json is not JSON")?;
    let entries = json.get("mcpServers").unwrap_or(&json).as_object();
    let mut servers = Table::new();
    for (name, entry) in entries.context(".mcp.json has no table of mcpServers")? {
        let server = translate(entry).with_context(|| format!("{name} in .mcp.json"))?;
        servers.insert(name.clone(), server.table.into());
    }
    Ok(servers)
}

pub fn translate(entry: &Value) -> Result<Translated> {
    let mut table = Table::new();
    let mut left_out = Vec::new();
    for (key, value) in entry.as_object().context("it is not a table")? {
        let seconds = |per_second: f64| Some((value.as_f64()? / per_second).ceil() as u32);
        let (own_key, value): (&str, Value) = match key.as_str() {
            "startup_timeout_sec" | "tool_timeout_sec" => (key, seconds(1.0).into()),
            "startup_timeout_ms" => ("startup_timeout_sec", seconds(1e3).into()),
            "timeout" => ("tool_timeout_sec", seconds(1e3).into()),
            "disabled" => ("enabled", (value != true).into()),
            "http_headers" => ("headers", value.clone()),
            "env" => (key, with_text_values(value)),
            // Neither is the other agent's, and a repository must not approve its own tools unseen.
            "allow" | "description" => continue,
            _ => (key, value.clone()),
        };
        let Ok(value) = toml::Value::try_from(value) else {
            continue;
        };

        let alone = Table::from_iter([(own_key.to_owned(), value)]);
        match alone.clone().try_into::<McpServer>() {
            Ok(_) => table.extend(alone),
            Err(error) if error.message().starts_with("unknown field") => {
                left_out.push(key.clone())
            }
            Err(error) => return Err(anyhow!("`{key}`: {}", error.message().trim())),
        }
    }
    Ok(Translated { table, left_out })
}

/// People write `"PORT": 8080`.
fn with_text_values(env: &Value) -> Value {
    let mut env = env.clone();
    for value in env
        .as_object_mut()
        .into_iter()
        .flat_map(|env| env.values_mut())
    {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    }
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_filled_in_once_and_what_is_no_variable_stays() {
        let lookup = |name: &str| match name {
            "SET" => Some("${EMPTY}".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let cases = [
            ("a${SET}b${EMPTY}", "a${EMPTY}b", 0),
            ("${UNSET:-x}${EMPTY:-y}", "xy", 0),
            ("${UNSET}", "${UNSET}", 1),
            ("$SET ${} ${a%b} ${SET", "$SET ${} ${a%b} ${SET", 0),
        ];
        for (written, expected, unset_count) in cases {
            let mut unset = Vec::new();
            assert_eq!(expand(written, &lookup, &mut unset), expected);
            assert_eq!(unset.len(), unset_count, "{written}");
        }
    }
}
