//! Settings that bring in other programs: environments and hooks.

use std::path::PathBuf;

use regex::Regex;
use serde::{Deserialize, Serialize};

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
    /// A file on this machine, to copy there if the running binary does not fit.
    pub static_binary: Option<PathBuf>,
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
    /// The same, by the names that `format` has for the tools.
    pub matcher: Option<Matcher>,
    #[serde(default)]
    pub format: HookFormat,
    pub timeout_ms: Option<u64>,
}

/// Whose input a hook reads, and by whose rules its answer is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookFormat {
    #[default]
    Perch,
    Claude,
    Codex,
}

/// Names with `|` or `,` between them, or else a regex.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Matcher(pub Regex);

impl TryFrom<String> for Matcher {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_list = text
            .chars()
            .all(|c| c.is_alphanumeric() || "_-|, ".contains(c));
        let pattern = match text.trim() {
            "" | "*" => String::new(),
            names if is_list => format!("^({})$", names.replace(',', "|").replace(' ', "")),
            pattern => pattern.to_owned(),
        };
        let regex = Regex::new(&pattern)
            .map_err(|_| format!("{text:?} is not a regex that perch can read"));
        regex.map(Self)
    }
}
