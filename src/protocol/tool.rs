//! What clients are told of a tool's call and of its result, so that none reads the model's text.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::SessionId;

/// What a call is about, such as "Read" and "src/main.rs". Its tool makes it from the arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    #[serde(flatten)]
    pub action: Action,
    pub verb: String,
    pub subject: String,
    /// `None` where the call was taken just as the model wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_as: Option<Reading>,
}

/// The tool and the arguments that a call comes to, once what models get wrong is put right.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub tool: String,
    #[serde(rename = "arguments")]
    pub fields: Fields,
}

pub type Fields = Map<String, Value>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// The subject is a shell command.
    Run,
    /// Does nothing to the session but wait on it.
    Wait {
        session: SessionId,
    },
    /// Types into the session, signals it or reads its earlier output.
    Use {
        session: SessionId,
    },
    Read,
    Edit,
    Plan,
    /// Any other, and one from a later release.
    #[serde(other)]
    Other,
}

/// What came of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Outcome {
    /// News of a session. Its output is in the `session_report` event.
    Session {
        session: SessionId,
        /// Its state, then one line for each other thing worth knowing.
        facts: Vec<String>,
        is_screen: bool,
    },
    /// The model was given a file.
    File,
    /// Events of their own say what was done, such as `file_changed`.
    Recorded,
    /// Words for the person, which are shown in place of the model's.
    Summary {
        text: String,
    },
    Failed {
        error: String,
    },
    /// The model's text is all there is to show. So is an outcome from a later release.
    #[serde(other)]
    Text,
}

impl Heading {
    pub fn new(action: Action, verb: impl Into<String>, subject: impl Into<String>) -> Self {
        Self {
            action,
            verb: verb.into(),
            subject: subject.into(),
            taken_as: None,
        }
    }
}

impl Reading {
    pub fn new(tool: &str, fields: Fields) -> Self {
        let tool = tool.to_owned();
        Self { tool, fields }
    }
}

impl Action {
    pub fn session(self) -> Option<SessionId> {
        match self {
            Self::Wait { session } | Self::Use { session } => Some(session),
            Self::Run | Self::Read | Self::Edit | Self::Plan | Self::Other => None,
        }
    }
}
