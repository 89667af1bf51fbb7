//! The numbered events that a conversation is stored as.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::approval::{Card, Verdict};
use super::changes::Ancestor;
use super::model::{Habit, Message, Piece, PlanStep, Reply, ToolResult, Usage};
use super::receipt::Receipt;
use super::session::{Exit, SessionInfo, State};
use super::{AgentId, CallId, CardId, SessionId};

/// A stored event. The transcript and the model's history are both folds of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: u64,
    pub time_ms: u64,
    /// `None` for the main agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentId>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    UserMessage(Message),
    /// Sent during a turn. It becomes a `UserMessage` at the next step, unless it is taken back.
    Queued(Message),
    QueueEmptied,
    TurnStarted,
    Assistant(Reply),
    ToolResult(ToolResult),
    /// Something that perch tells the model between its calls.
    Note {
        text: String,
    },
    /// How the workspace looked. It ends the system prompt until the next compaction.
    Briefing {
        text: String,
    },
    SessionStarted {
        session: SessionInfo,
        /// `None` for the person's `!`.
        call_id: Option<CallId>,
    },
    /// A wait on a session has ended, or the session has.
    SessionReport {
        session: SessionId,
        report: Report,
    },
    /// A later one with the same session and index replaces it, with a higher count.
    Receipt {
        session: Option<SessionId>,
        index: usize,
        receipt: Receipt,
    },
    ApprovalRequested {
        card: Card,
    },
    ApprovalSettled {
        card: CardId,
        verdict: Verdict,
    },
    FileChanged {
        path: PathBuf,
        diff: String,
        call_id: Option<CallId>,
    },
    Plan {
        steps: Vec<PlanStep>,
    },
    Usage(Usage),
    /// The model's history before the event numbered `keep_from` is now `summary`.
    Compacted {
        summary: String,
        keep_from: u64,
    },
    /// The model is given these in place of earlier results.
    Trimmed {
        results: Vec<ToolResult>,
    },
    /// Requests to `origin` go without this from now on.
    LeftOut {
        origin: String,
        piece: Piece,
    },
    /// Requests to `origin` follow this from now on. It may be the effort that was refused, so
    /// only with that one.
    Adapted {
        origin: String,
        effort: Option<String>,
        habit: Habit,
    },
    Notice {
        level: Level,
        text: String,
    },
    /// The events before this one were made in these conversations.
    Forked {
        ancestors: Vec<Ancestor>,
    },
    TurnEnded {
        outcome: TurnOutcome,
    },
    /// From a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The call that waited, if one did.
    pub call_id: Option<CallId>,
    pub state: State,
    pub exit: Option<Exit>,
    pub timed_out: bool,
    pub run_ms: u64,
    /// The end of the new output; `None` leaves what was shown before.
    pub output: Option<String>,
    /// The output is a full-screen program's screen.
    #[serde(default)]
    pub is_screen: bool,
    /// One line on the files that it has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum TurnOutcome {
    Completed,
    Interrupted,
    Failed {
        error: String,
        /// `None` for an error.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
    },
}

/// Why a turn was ended though nothing broke.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Refusal,
    OutputLimit,
    Repetition,
    MaxSteps,
    MaxCost,
    OutputSchema,
    /// From a later release.
    #[serde(other)]
    Other,
}
