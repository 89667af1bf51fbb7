//! Settings, and where perch keeps its files.

pub mod completion;
mod extensions;
pub mod foreign;
pub mod import;
mod keys;
mod load;
mod models;
mod overrides;
mod paths;
pub mod presets;
mod project;
mod sandbox;
mod save;
pub mod servers;
mod worktrees;

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

pub use extensions::{Environment, Hook, HookFormat, Hooks};
pub use keys::{Action, Key, Keys};
pub use load::{Files, load};
pub use models::{Dollars, ModelFacts, PatchForm, Price, Reasoning};
pub use overrides::{Overrides, plan_override, string_override};
pub use paths::Paths;
pub use project::{Offer, Part, Project, read as read_if_there};
pub use sandbox::{ConfinementChoice, Sandbox, WitnessChoice};
pub use save::{Choice, add_to_file, nested, remove_server, save_choice};
pub use servers::McpServer;
pub use worktrees::Registration;

pub use crate::protocol::host::{ApprovalPolicy, SandboxMode};
#[cfg(any(test, fuzzing))]
pub use load::fuzz;

/// The values of `reasoning_effort` that most servers take.
pub const EFFORTS: [&str; 3] = ["low", "medium", "high"];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub context_window: Option<u64>,
    /// The `context_window` that was set for another model. It serves one that nothing is known of.
    #[serde(skip)]
    pub spare_context_window: Option<u64>,
    pub models: BTreeMap<String, ModelFacts>,
    pub max_steps: Option<NonZeroU64>,
    pub max_cost: Option<Dollars>,
    pub approval_policy: ApprovalPolicy,
    pub sandbox_mode: SandboxMode,
    pub plan: bool,
    /// In plan mode, the `sandbox_mode` that holds again after it.
    #[serde(skip)]
    pub mode_after_plan: Option<SandboxMode>,
    pub web_search: Option<bool>,
    pub backend: BackendKind,
    pub review: Review,
    pub review_model: Option<String>,
    pub shell: Option<String>,
    pub checkpoints: Option<bool>,
    pub undo_limit: Option<UndoLimit>,
    pub environment: Option<String>,
    pub environments: BTreeMap<String, Environment>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub hooks: Hooks,
    pub sandbox: Sandbox,
    pub rules: Rules,
    pub env: BTreeMap<String, String>,
    pub tui: Tui,
    pub keys: Keys,
    pub providers: BTreeMap<String, ProviderSettings>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BackendKind {
    #[default]
    Local,
    LocalPersistent,
    Editor,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Review {
    #[default]
    Off,
    On,
    Strict,
}

/// The part of the settings that the machine which runs commands needs. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MachineSettings {
    pub sandbox_mode: SandboxMode,
    pub sandbox: Sandbox,
    pub shell: Option<String>,
}

/// In bytes.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct UndoLimit(u64);

impl TryFrom<toml::Value> for UndoLimit {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let bytes = match &value {
            toml::Value::String(text) => sandbox::parse_size(text),
            other => other.as_integer().and_then(|bytes| bytes.try_into().ok()),
        };
        let bytes = bytes.ok_or(format!("{value} is not a size, such as \"4G\""));
        bytes.map(Self)
    }
}

impl Config {
    /// `None` when no copies are to be kept.
    pub fn undo_limit(&self) -> Option<u64> {
        const DEFAULT: u64 = 4 << 30;
        let limit = self.undo_limit.map_or(DEFAULT, |limit| limit.0);
        (self.checkpoints != Some(false) && limit > 0).then_some(limit)
    }

    pub fn allows_escalation(&self) -> bool {
        let has_exit =
            self.sandbox_mode != SandboxMode::DangerFullAccess && self.sandbox.deny_read.is_empty();
        has_exit && !self.plan && self.approval_policy != ApprovalPolicy::Never
    }

    pub fn machine(&self) -> MachineSettings {
        MachineSettings {
            sandbox_mode: self.sandbox_mode,
            sandbox: self.sandbox.clone(),
            shell: self.shell.clone(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub allow: Vec<Prefix>,
    pub ask: Vec<Prefix>,
    pub forbid: Vec<Prefix>,
}

/// The first words of a command, written as a shell would read them.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Prefix(pub Vec<String>);

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let words = shlex::split(&text).filter(|words| !words.is_empty());
        words.map(Self).ok_or(format!(
            "{text:?} is not the start of a command, such as \"git push\""
        ))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tui {
    pub theme: ThemeChoice,
    pub notify: Notify,
    pub mouse: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ThemeChoice {
    #[default]
    Auto,
    Dark,
    Light,
    /// The terminal's own 16 colours, and no backgrounds.
    Ansi,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Notify {
    #[default]
    Bell,
    Desktop,
    Off,
}

/// A `[providers.NAME]` table. What it leaves out comes from the preset of that name.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    pub wire_api: Option<WireApi>,
    pub base_url: Option<BaseUrl>,
    pub env_key: Option<String>,
    pub key_command: Option<String>,
    pub key_header: Option<String>,
    /// Where `chatgpt` signs in.
    pub auth_url: Option<BaseUrl>,
    pub headers: BTreeMap<String, String>,
    pub body: serde_json::Map<String, serde_json::Value>,
    pub max_retries: Option<u32>,
    pub stall_timeout_ms: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WireApi {
    Chat,
    Responses,
    Messages,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(pub url::Url);

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = url::Url::parse(text.trim())
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self).ok_or(format!(
            "{text:?} is not a URL such as \"http://127.0.0.1:8080/v1\""
        ))
    }
}

/// A setting's value as the config file spells it.
pub fn spelling(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(String::from))
        .unwrap_or_default()
}
