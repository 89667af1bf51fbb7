//! A conversation's socket: operations in, events and live state out.

mod modes;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use modes::{ApprovalPolicy, SandboxMode};

use super::approval::Answer;
use super::changes::{Account, Order, Reversal, Selection};
use super::diff::Retraction;
use super::event::{Level, Record};
use super::guidance::Command;
use super::model::{Message, ToolCall};
use super::session::{Input, Port, SessionInfo, Size};
use super::standing::Standing;
use super::{CallId, CardId, ConversationId, SessionId};

/// What a client and a host tell each other first. Keepers and far helpers count their own.
///
/// 1. Operations have no ids. A refusal is a [`Live::Reply`] like any other.
/// 2. An operation with an id gets one [`Response`].
pub const VERSION: u32 = 2;

/// Who is behind a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Sees cards, and can answer them.
    Person,
    Script,
}

/// Unique on one connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OpId(pub u64);

/// An operation as it is sent. A host of version 1 reads the operation and passes over the id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    /// Without one there is no [`Response`], and a refusal comes as a [`Live::Reply`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op_id: Option<OpId>,
    #[serde(flatten)]
    pub op: Op,
}

/// The one answer to a [`Request`]. It follows whatever the operation had to show.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub op_id: OpId,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    /// For an operation that starts a turn or a call, this says only that it has been taken.
    Done,
    Refused {
        /// Worded as an error is: no capital, and no full stop.
        reason: String,
    },
}

impl Outcome {
    pub fn refused(reason: impl Into<String>) -> Self {
        Self::Refused {
            reason: reason.into(),
        }
    }

    pub fn into_result(self) -> anyhow::Result<()> {
        match self {
            Self::Done => Ok(()),
            Self::Refused { reason } => Err(anyhow::Error::msg(reason)),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Op {
    /// Always first. The host replays the events after `after`, if that is given.
    Hello {
        version: u32,
        after: Option<u64>,
        attended: bool,
        /// It is told the conversation's standing, and events only with `after`. It keeps no host
        /// alive, and can only ping and answer cards.
        #[serde(default)]
        watching: bool,
    },
    /// From one who watches, and is then told the standing again.
    Ping,
    /// Whether this window shows the conversation, as it does at first.
    Look {
        is_looking: bool,
    },
    /// This script leaves its message to the person: the turn's cards wait for them.
    Detach,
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
    ///
    /// Scripts go one at a time: this, their terms and their settings wait while another script's
    /// message is being worked on. With terms or settings they wait for a person's turn too.
    Submit(Message),
    /// The same for `/name arguments`, which is refused if there is no such command.
    Invoke(Message),
    ListCommands,
    /// Takes back the messages that wait for that step.
    Unqueue,
    /// The person's `!` command.
    Shell {
        command: String,
        size: Size,
    },
    /// The person's `!!` command.
    UnsandboxedShell {
        command: String,
        size: Size,
    },
    /// Starts a turn with no new message, after one that failed.
    Retry,
    /// Ends the turn. A script that has sent a message can end only a turn of its own.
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
    Status,
    Cost,
    /// Asks how the MCP servers are doing.
    ListServers,
    Server {
        name: String,
        action: ServerAction,
    },
    Rename {
        title: String,
    },
    Compact,
    Diff,
    /// A host of an earlier release would pass over a field of `Diff`, and refuses this.
    DiffOf(Selection),
    Undo,
    /// Any other undo, a redo or a rewind. It is refused if the person says no.
    Reverse(Reversal),
    /// `perch undo` or `perch redo` has changed files.
    Reversed {
        order: Order,
        account: Account,
    },
    /// Undoes one hunk of a diff. A relative path starts at the workspace.
    TakeBack {
        path: PathBuf,
        hunk: Retraction,
    },
    /// Brings a worktree's work into the person's checkout, if they agree.
    Apply,
    /// Asks for the names of the workspace's files.
    ListFiles,
    /// Asks whether the repository's own settings are to apply.
    Trust,
    /// Runs a tool for another agent. Its result comes as an event.
    Call(ToolCall),
    CancelCall {
        id: CallId,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerAction {
    Restart,
    Login,
    Logout,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToClient {
    Record(Record),
    Live(Live),
    Response(Response),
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
        /// An earlier release takes one who watches for a script.
        #[serde(default)]
        can_be_watched: bool,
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
    /// Something to show the person, such as what their operation found.
    Reply {
        level: Level,
        text: String,
    },
    Models {
        names: Vec<String>,
    },
    /// Those that become a message. A second list follows once slow servers have started.
    Commands {
        commands: Vec<Command>,
    },
    /// For the person's browser.
    SignIn {
        address: String,
    },
    Diff {
        /// By turn and by command.
        text: String,
        /// What all of that comes to.
        #[serde(default)]
        net: Option<String>,
    },
    Standing(Box<Standing>),
    Files {
        names: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub conversation: ConversationId,
    pub workspace: super::Workspace,
    pub model: Option<String>,
    pub approval_policy: ApprovalPolicy,
    pub sandbox_mode: SandboxMode,
    pub context_window: u64,
    #[serde(default)]
    pub is_planning: bool,
    #[serde(default)]
    pub effort: Option<String>,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_host_of_version_1_can_read_an_operation_that_has_an_id() {
        let cancel = Op::CancelCall {
            id: CallId("call".into()),
        };
        let cases = [
            (Op::Interrupt, json!({"type": "interrupt"})),
            (cancel, json!({"type": "cancel_call", "id": "call"})),
        ];
        for (op, expected) in cases {
            let op_id = Some(OpId(7));
            let sent = serde_json::to_value(Request { op_id, op }).unwrap();
            assert_eq!(sent["op_id"], 7);

            let read: Op = serde_json::from_value(sent).unwrap();
            assert_eq!(serde_json::to_value(read).unwrap(), expected);
        }
    }

    #[test]
    fn an_operation_from_a_client_of_version_1_has_no_id() {
        let request: Request = serde_json::from_str(r#"{"type":"terms","max_cost":0.5}"#).unwrap();
        assert_eq!(request.op_id, None);
        assert!(matches!(request.op, Op::Terms(terms) if terms.max_cost == Some(0.5)));
    }

    #[test]
    fn modes_are_sent_and_shown_as_the_settings_spell_them() {
        assert_eq!(json!(ApprovalPolicy::OnRequest), "on-request");
        assert_eq!(SandboxMode::ReadOnly.to_string(), "read-only");
    }
}
