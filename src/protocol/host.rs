//! A conversation's socket: operations in, events and live state out.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::approval::Answer;
use super::event::{Level, Record};
use super::model::{Message, ToolCall};
use super::session::{Input, Port, SessionInfo, Size};
use super::{CallId, CardId, ConversationId, SessionId};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Op {
    /// Always first. The host replays the events after `after`, if that is given.
    Hello {
        version: u32,
        after: Option<u64>,
        attended: bool,
    },
    /// Reads the settings again, with these `key=value` overrides added.
    Configure {
        overrides: Vec<String>,
    },
    /// The same, for overrides that may hold secrets. They last as long as the host does.
    ConfigureForNow {
        overrides: Vec<String>,
    },
    /// For the turn that takes this client's next message.
    Terms(Terms),
    /// Starts a turn, or steers the one that is running at its next step.
    Submit(Message),
    /// Takes back the messages that wait for that step.
    Unqueue,
    /// The person's `!` command.
    Shell {
        command: String,
        size: Size,
    },
    /// Starts a turn with no new message, after one that failed.
    Retry,
    Interrupt,
    Kill {
        session: SessionId,
    },
    CleanBackgroundTerminals,
    Answer {
        card: CardId,
        answer: Answer,
        message: Option<String>,
    },
    ListPermissions,
    Revoke {
        number: i64,
    },
    ListModels,
    /// Asks what fills the model's window.
    Context,
    Compact,
    Diff,
    Undo,
    /// Asks whether the repository's own settings are to apply.
    Trust,
    /// Runs a tool for another agent. Its result comes as an event.
    Call(ToolCall),
    CancelCall {
        id: CallId,
    },
}

/// What a script asks of one turn. The limits go before those in the settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub max_steps: Option<u64>,
    pub max_cost: Option<f64>,
    /// A JSON Schema for the answer.
    pub output_schema: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromHost {
    Record(Record),
    Live(Live),
}

/// State of the moment, which is never stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Live {
    /// The first answer to a `Hello`.
    Welcome {
        version: u32,
        #[serde(default)]
        other_clients: usize,
    },
    /// Instead of that, from a host that can't serve the conversation.
    Refused {
        reason: String,
    },
    /// Ends the replay, and comes again when a setting changes.
    Overview(Overview),
    TextDelta {
        text: String,
    },
    ReasoningDelta {
        text: String,
    },
    /// What was streamed is void, and the request is being made again.
    Restarted,
    /// The next attempt comes at this time.
    Waiting {
        until_ms: u64,
    },
    /// The end of a session's output, while something waits on it.
    Progress {
        session: SessionId,
        output: String,
    },
    Sessions {
        sessions: Vec<LiveSession>,
    },
    /// An answer to one client's operation.
    Reply {
        level: Level,
        text: String,
    },
    Models {
        names: Vec<String>,
    },
    Diff {
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub conversation: ConversationId,
    pub workspace: PathBuf,
    pub model: Option<String>,
    pub approval_policy: String,
    pub sandbox_mode: String,
    pub context_window: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LiveSession {
    pub info: SessionInfo,
    pub input: Input,
    pub is_held: bool,
    pub is_full_screen: bool,
    #[serde(default)]
    pub is_unreachable: bool,
    pub ports: Vec<Port>,
}

impl LiveSession {
    pub fn doing(&self) -> &'static str {
        match self.input {
            _ if self.is_unreachable => "unreachable",
            _ if self.is_held => "held for approval",
            Input::Password => "needs a password",
            _ if self.info.exit.is_some() => "left running",
            Input::Blocked => "waiting for input",
            Input::Polled | Input::NotWanted => "running",
        }
    }

    pub fn needs_person(&self) -> bool {
        self.is_held || self.input == Input::Password
    }
}
