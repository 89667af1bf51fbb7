//! Well-known model servers, and the choice of one from the settings and the environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{BaseUrl, Config, ModelFacts, Paths, ProviderSettings, WireApi};

/// A kind of server, for what each does in its own way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Vendor {
    Anthropic,
    OpenAi,
    ChatGpt,
    Gemini,
    DeepSeek,
    OpenRouter,
    Ollama,
    LmStudio,
    LlamaCpp,
    #[default]
    Other,
}

pub struct Preset {
    pub name: &'static str,
    pub title: &'static str,
    pub vendor: Vendor,
    pub wire_api: WireApi,
    pub base_url: &'static str,
    /// `None` for a server that takes no key.
    pub env_key: Option<&'static str>,
    /// `None` takes the first model that the server lists and that can call tools.
    pub model: Option<&'static str>,
    /// For a model that nothing is known of.
    pub context_window: u64,
}

/// For a server that nothing is known about. An overflow lowers it for the conversation.
const DEFAULT_CONTEXT_WINDOW: u64 = 128_000;
pub const CHATGPT: &str = "chatgpt";

#[rustfmt::skip]
pub const PRESETS: [Preset; 9] = [
    Preset { name: "anthropic", title: "Anthropic", vendor: Vendor::Anthropic, wire_api: WireApi::Messages, base_url: "https://api.anthropic.com/v1",
        env_key: Some("ANTHROPIC_API_KEY"), model: Some("claude-sonnet-5-6"), context_window: 200_000 },
    Preset { name: "openai", title: "OpenAI", vendor: Vendor::OpenAi, wire_api: WireApi::Responses, base_url: "https://api.openai.com/v1",
        env_key: Some("OPENAI_API_KEY"), model: Some("gpt-6.2-sol"), context_window: 272_000 },
    Preset { name: CHATGPT, title: "ChatGPT plan", vendor: Vendor::ChatGpt, wire_api: WireApi::Responses, base_url: "https://api.openai.com/v1",
        env_key: None, model: None, context_window: 272_000 },
    Preset { name: "gemini", title: "Gemini", vendor: Vendor::Gemini, wire_api: WireApi::Chat, base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        env_key: Some("GEMINI_API_KEY"), model: Some("gemini-flash-latest"), context_window: 1_000_000 },
    Preset { name: "deepseek", title: "DeepSeek", vendor: Vendor::DeepSeek, wire_api: WireApi::Chat, base_url: "https://api.deepseek.com/v1",
        env_key: Some("DEEPSEEK_API_KEY"), model: None, context_window: 1_000_000 },
    Preset { name: "openrouter", title: "OpenRouter", vendor: Vendor::OpenRouter, wire_api: WireApi::Chat, base_url: "https://openrouter.ai/api/v1",
        env_key: Some("OPENROUTER_API_KEY"), model: Some("openrouter/auto"), context_window: 128_000 },
    Preset { name: "ollama", title: "Ollama", vendor: Vendor::Ollama, wire_api: WireApi::Chat, base_url: "http://127.0.0.1:11434/v1",
        env_key: None, model: None, context_window: 4096 },
    Preset { name: "lmstudio", title: "LM Studio", vendor: Vendor::LmStudio, wire_api: WireApi::Chat, base_url: "http://127.0.0.1:1234/v1",
        env_key: None, model: None, context_window: 32_000 },
    Preset { name: "llamacpp", title: "llama.cpp", vendor: Vendor::LlamaCpp, wire_api: WireApi::Chat, base_url: "http://127.0.0.1:8080/v1",
        env_key: None, model: None, context_window: 32_000 },
];

pub fn find(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name)
}

/// The hosted preset that a table of another name leads to.
fn at_host(url: &url::Url) -> Option<&'static Preset> {
    let start = format!("https://{}/", url.host_str()?);
    PRESETS
        .iter()
        .find(|preset| preset.base_url.starts_with(&start))
}

/// A model server with nothing left to decide but, perhaps, the model.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub name: String,
    pub vendor: Vendor,
    pub wire_api: WireApi,
    pub base_url: url::Url,
    pub env_key: Option<String>,
    pub key: KeySource,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    /// What the settings say of models, by name.
    pub models: BTreeMap<String, ModelFacts>,
    pub context_window: Option<u64>,
    pub spare_context_window: u64,
    pub settings: ProviderSettings,
}

#[derive(Clone, PartialEq)]
pub enum KeySource {
    Missing,
    Given(String),
    /// A line for `sh`, and the folder that it runs in.
    Command(String, PathBuf),
    /// The file that holds the sign-in.
    ChatGpt(PathBuf),
}

fn key_from_env(variable: &str) -> Option<String> {
    std::env::var(variable)
        .ok()
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty())
}

impl Config {
    pub fn provider_names(&self) -> Vec<String> {
        let presets = PRESETS
            .iter()
            .map(|preset| preset.name)
            .filter(|name| !self.providers.contains_key(*name));
        self.providers
            .keys()
            .cloned()
            .chain(presets.map(String::from))
            .collect()
    }

    /// The environment variables that may hold a provider's key.
    pub fn key_variables(&self) -> Vec<String> {
        let presets = PRESETS
            .iter()
            .filter_map(|preset| preset.env_key.map(String::from));
        presets
            .chain(
                self.providers
                    .values()
                    .filter_map(|settings| settings.env_key.clone()),
            )
            .collect()
    }

    /// The named provider, else the only one described, else the first whose key is set.
    pub fn chosen_provider(&self) -> Option<String> {
        let only = self
            .providers
            .keys()
            .next()
            .filter(|_| self.providers.len() == 1);
        self.provider.as_ref().or(only).cloned().or_else(|| {
            let ready = PRESETS
                .iter()
                .find(|preset| preset.env_key.and_then(key_from_env).is_some());
            ready.map(|preset| preset.name.to_owned())
        })
    }

    pub fn endpoint(&self, paths: &Paths) -> Result<Endpoint> {
        let name = self.chosen_provider().with_context(|| {
            format!(
                "no model is set up: choose one with /model, set a key such as OPENAI_API_KEY, \
                 or name a provider in {}",
                paths.config_file().display()
            )
        })?;
        let preset = find(&name);
        let settings = self.providers.get(&name).cloned().unwrap_or_default();

        let preset_url = || BaseUrl::try_from(preset?.base_url.to_owned()).ok();
        let base_url = settings.base_url.clone().or_else(preset_url);
        let BaseUrl(base_url) =
            base_url.with_context(|| format!("[providers.{name}] needs a base_url"))?;

        let preset_env_key = || preset?.env_key.map(String::from);
        let env_key = settings.env_key.clone().or_else(preset_env_key);
        let key = key_source(&name, &settings, env_key.as_deref(), paths);

        let wire_api = settings.wire_api.or(preset.map(|preset| preset.wire_api));
        let model = unless_empty(&self.model).or_else(|| preset?.model.map(String::from));
        let like = preset.or_else(|| at_host(&base_url));
        let usual_window = like.map_or(DEFAULT_CONTEXT_WINDOW, |preset| preset.context_window);
        Ok(Endpoint {
            name,
            vendor: like.map_or(Vendor::Other, |preset| preset.vendor),
            wire_api: wire_api.unwrap_or(WireApi::Chat),
            base_url,
            env_key,
            key,
            model,
            reasoning_effort: unless_empty(&self.reasoning_effort),
            models: self.models.clone(),
            context_window: self.context_window,
            spare_context_window: self.spare_context_window.unwrap_or(usual_window),
            settings,
        })
    }
}

/// An override can't remove a setting, so it sets it to the empty string.
fn unless_empty(setting: &Option<String>) -> Option<String> {
    setting.clone().filter(|text| !text.is_empty())
}

fn key_source(
    provider: &str,
    settings: &ProviderSettings,
    env_key: Option<&str>,
    paths: &Paths,
) -> KeySource {
    if let Some(line) = &settings.key_command {
        // Not in the workspace, where a sandboxed command could replace what the line runs.
        KeySource::Command(line.clone(), paths.home.clone())
    } else if let Some(key) = env_key.and_then(key_from_env) {
        KeySource::Given(key)
    } else if let Ok(stored) = std::fs::read_to_string(paths.key_file(provider)) {
        KeySource::Given(stored.trim().to_owned())
    } else if provider == CHATGPT {
        KeySource::ChatGpt(paths.sign_in_file())
    } else {
        KeySource::Missing
    }
}
