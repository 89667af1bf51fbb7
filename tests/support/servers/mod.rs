//! One fake for each preset, and one for Mistral. Each lists its models, thinks and refuses as the real one does.
//!
//! A rule links to the page that states it. Where a server's manual is silent, the link is to a report
//! that quotes its refusal. `history.rs` has the rules that all share.

mod anthropic;
mod chat;
mod local;
mod openai;

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use serde_json::{Value, json};

pub const THOUGHT: &str = "A thought.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Server {
    Anthropic,
    OpenAi,
    ChatGpt,
    Gemini,
    DeepSeek,
    OpenRouter,
    Ollama,
    LmStudio,
    LlamaCpp,
    Mistral,
}

pub struct Refusal {
    pub status: u16,
    pub body: Value,
}

type Checked = Result<(), Refusal>;

impl Server {
    pub const PRESETS: [Self; 9] = [
        Self::Anthropic,
        Self::OpenAi,
        Self::ChatGpt,
        Self::Gemini,
        Self::DeepSeek,
        Self::OpenRouter,
        Self::Ollama,
        Self::LmStudio,
        Self::LlamaCpp,
    ];

    /// As a provider.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::PRESETS.into_iter().chain([Self::Mistral])
    }

    pub(super) fn at(path: &str) -> Option<Self> {
        Self::all().find(|server| path.starts_with(&format!("/{}/", server.name())))
    }

    /// Those that can call tools. Where there are two, they differ in what they take.
    pub fn models(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["claude-sonnet-5-6", "claude-haiku-4-5"],
            Self::OpenAi => &["gpt-6.2-sol", "gpt-4.1"],
            Self::ChatGpt => &["gpt-6.2-sol"],
            Self::Gemini => &["gemini-flash-latest", "gemini-4-argon"],
            Self::DeepSeek => &["deepseek-flash", "deepseek-v4-pro"],
            Self::OpenRouter => &["anthropic/claude-sonnet-5.6", "qwen/text-only"],
            Self::Ollama => &["thinker:8b", "seer:12b"],
            Self::LmStudio => &["loaded-model"],
            Self::LlamaCpp => &["model.gguf"],
            Self::Mistral => &["devstral"],
        }
    }

    /// The answer to a request that is not for a reply. `loaded` are the models that Ollama runs.
    pub(super) fn describe(
        self,
        path: &str,
        body: &Value,
        loaded: &mut Vec<String>,
    ) -> Option<Value> {
        match (self, path.strip_prefix(&format!("/{}", self.name()))?) {
            (Self::Ollama | Self::LmStudio | Self::LlamaCpp, path) => {
                local::describe(self, path, body, loaded)
            }
            (Self::Anthropic, "/v1/models") => Some(anthropic::models()),
            (Self::OpenAi | Self::ChatGpt, "/v1/models") => Some(openai::models(self)),
            (_, "/v1/models") => Some(chat::models(self)),
            _ => None,
        }
    }

    pub(super) fn check(self, head: &str, body: &Value) -> Checked {
        match self {
            Self::Anthropic => anthropic::check(head, body),
            Self::OpenAi => openai::check(body),
            Self::ChatGpt => openai::check(body).and_then(|()| openai::check_plan(body)),
            Self::Gemini => chat::check_gemini(body),
            Self::DeepSeek => chat::check_deepseek(body),
            Self::OpenRouter => chat::check_openrouter(body),
            Self::Mistral => chat::check_mistral(body),
            Self::Ollama | Self::LmStudio | Self::LlamaCpp => local::check(self, body),
        }
    }

    /// The events of the model's thinking, in this server's form.
    pub fn think(self, body: &Value) -> Vec<Value> {
        match self {
            Self::Anthropic => anthropic::think(body),
            Self::OpenAi | Self::ChatGpt => openai::think(body),
            _ => chat::think(self, body),
        }
    }
}

fn require(holds: bool, status: u16, message: impl Into<String>) -> Checked {
    let body = json!({"error": {"type": "invalid_request_error", "message": message.into()}});
    if holds {
        Ok(())
    } else {
        Err(Refusal { status, body })
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Stands for a signature.
pub fn digest(value: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

/// Those in a namespace too.
pub fn tools(body: &Value) -> &[Value] {
    list(body["tools"][0].get("tools").unwrap_or(&body["tools"]))
}

fn is_plain_name(name: &Value) -> bool {
    (1..=64).contains(&text(name).len())
        && text(name)
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn is_one_object(schema: &Value) -> bool {
    schema["type"] == "object"
        && ["oneOf", "anyOf", "allOf", "enum", "not"]
            .iter()
            .all(|keyword| schema[keyword].is_null())
}

/// It and all that is inside it.
fn within(value: &Value) -> Vec<&Value> {
    let inner = list(value).iter().chain(
        value
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values()),
    );
    std::iter::once(value)
        .chain(inner.flat_map(within))
        .collect()
}

fn has_bare_array(schema: &Value) -> bool {
    within(schema)
        .iter()
        .any(|part| part["type"] == "array" && part["items"].is_null())
}

/// The width and height of each image in a request; `None` for one that can't be read.
pub fn images(body: &Value) -> Vec<Option<(u32, u32)>> {
    let size = |encoded: &str| {
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .ok()?;
        image::ImageReader::new(std::io::Cursor::new(bytes))
            .with_guessed_format()
            .ok()?
            .into_dimensions()
            .ok()
    };
    let encoded = within(body)
        .into_iter()
        .filter_map(|part| match part["type"] == "base64" {
            true => part["data"].as_str(),
            false => Some(
                part.as_str()?
                    .strip_prefix("data:image/")?
                    .split_once(',')?
                    .1,
            ),
        });
    encoded.map(size).collect()
}
