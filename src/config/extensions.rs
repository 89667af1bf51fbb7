//! Settings that bring in other programs: environments, MCP servers and hooks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

/// A program and its arguments, as a list or as a shell would split them.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Words(pub Vec<String>);

impl TryFrom<toml::Value> for Words {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let words = value
            .as_str()
            .map_or_else(|| value.clone().try_into().ok(), shlex::split);
        words
            .filter(|words| !words.is_empty())
            .map(Self)
            .ok_or("expected a command, such as \"ssh HOST\" or [\"ssh\", \"HOST\"]")
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    pub command: Words,
    pub workspace: PathBuf,
    /// perch's path there, if it is not on `PATH`.
    pub binary: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    #[serde(alias = "http_headers")]
    pub headers: BTreeMap<String, String>,
    pub bearer_token_env_var: Option<String>,
    pub enabled: Option<bool>,
    pub startup_timeout_sec: Option<u32>,
    pub tool_timeout_sec: Option<u32>,
    /// Tools that are called without a question; `"*"` is all.
    pub allow: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub before_tool: Vec<Hook>,
    pub after_tool: Vec<Hook>,
    pub turn_end: Vec<Hook>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// For `sh -c`.
    pub command: String,
    /// Left out, it is for all of them.
    pub tools: Option<Vec<String>>,
    pub timeout_ms: Option<u64>,
}
