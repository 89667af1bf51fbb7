//! What a model says and is told, apart from any one API.

use std::hash::{Hash, Hasher};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::CallId;
pub use super::image::Image;
use super::tool::{Action, Heading, Outcome};

/// From the person.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// What the model gets in place of `text`: a command's prompt, and the files that are named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expanded: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// What the server searched the web for on the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<String>,
    /// The model, or the server's filter, declined to go on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

/// Reasoning and signatures that the server wants back unchanged, and no other server does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// The provider, API and model that made it.
    pub origin: String,
    pub data: Value,
    /// For reasoning that is valid only after what preceded it: a digest of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: CallId,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    /// For clients. Events of earlier releases have none until `tools::describe_old` gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heading: Option<Heading>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: CallId,
    /// What the model reads.
    pub text: String,
    /// The tool could not do what was asked. A command's own failure is not one.
    #[serde(default)]
    pub failed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// For clients. Events of earlier releases have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

impl Message {
    pub fn for_model(&self) -> &str {
        self.expanded.as_ref().unwrap_or(&self.text)
    }

    /// Whether a host has made this of the message that a client sent.
    pub fn came_as(&self, sent: &Self) -> bool {
        self.text == sent.text && self.images.starts_with(&sent.images)
    }
}

impl Reply {
    /// Servers reject a history that holds an empty reply, and refuse again after a refused one.
    pub fn is_worth_sending_back(&self) -> bool {
        !self.refused && (!self.text.trim().is_empty() || !self.calls.is_empty())
    }
}

impl ToolCall {
    pub fn new(id: CallId, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self {
            id,
            name: name.into(),
            arguments: arguments.into(),
            heading: None,
        }
    }

    pub fn action(&self) -> Action {
        let heading = self.heading.as_ref();
        heading.map_or(Action::Other, |heading| heading.action)
    }
}

impl ToolResult {
    pub fn new(call_id: CallId, text: impl Into<String>) -> Self {
        Self {
            call_id,
            text: text.into(),
            failed: false,
            image: None,
            outcome: None,
        }
    }

    /// For a result that was stored without an outcome, what its call's `action` implies. Gives
    /// `None` for news of a session, which the session's own events tell in full.
    pub fn outcome_of(&self, action: Action) -> Option<Outcome> {
        if self.outcome.is_some() {
            return self.outcome.clone();
        }
        if self.failed {
            let error = self.text.trim_start_matches("Error: ");
            let without_receipts = error.split("\nSandbox ").next().unwrap_or_default();
            let error = without_receipts.to_owned();
            return Some(Outcome::Failed { error });
        }
        match action {
            Action::Run | Action::Wait { .. } | Action::Use { .. } => None,
            Action::Read => Some(Outcome::File),
            Action::Edit | Action::Plan => Some(Outcome::Recorded),
            Action::Other => Some(Outcome::Text),
        }
    }
}

// Digests of requests are stored with replies, so these take in only what a server is sent.
impl Hash for Message {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.for_model(), &self.images).hash(state);
    }
}

impl Hash for ToolCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.id, &self.name, &self.arguments).hash(state);
    }
}

impl Hash for ToolResult {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.call_id, &self.text, self.failed, &self.image).hash(state);
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Those read from the cache and those written to it included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// `None` for a step of the agent's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errand: Option<Errand>,
}

/// A request that perch makes for itself, outside the conversation's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Summary,
    Review,
}

/// What a server wants of a request's form, which its API does not say.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Habit {
    /// The path of a field.
    Without(String),
    OutputLimit(u64),
    /// The user may not speak straight after a tool.
    StrictTurns,
    ShortIds,
    /// Every reply must come back with reasoning.
    WantsReasoning,
    /// It sends reasoning, and takes none back.
    RefusesReasoning,
    OnlyFunctions,
}

/// A part of a request that a server would not take.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Piece {
    /// That of all replies so far.
    Reasoning,
    /// Those so far, from the event numbered `from` on.
    Images {
        from: u64,
    },
    /// Those to come as well.
    AllImages,
    Tools {
        names: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    pub step: String,
    pub status: StepStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Pending,
    InProgress,
    Completed,
}
