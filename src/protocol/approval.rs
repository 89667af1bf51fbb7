//! Cards: the questions that perch puts to the person.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::receipt::Grant;
use super::{CardId, SessionId};

/// The refusal of an answer to a card that has been settled.
pub const TOO_LATE: &str = "that card no longer waits for an answer";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub id: CardId,
    #[serde(flatten)]
    pub question: Question,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub kind: Kind,
    pub title: String,
    /// All of the command, input or diff.
    pub subject: String,
    pub cwd: PathBuf,
    pub session: Option<SessionId>,
    pub reason: Option<String>,
    /// The lines that would be added or removed, each after a `+` or a `-`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    /// What is at stake.
    pub warnings: Vec<String>,
    /// The answers on offer, each with exactly what it allows.
    pub choices: Vec<Choice>,
    /// What the model suggests as answers to its question.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Command,
    Escalation,
    Hold,
    Rerun,
    Input,
    Edit,
    NoSandbox,
    Undo,
    /// Of a worktree's work.
    Apply,
    Tool,
    Trust,
    /// Of perch itself, to an environment that has none.
    Copy,
    /// The model's own. A yes comes with the answer as its message.
    Question,
    /// A yes ends plan mode. Its message is the plan, if the person has edited that.
    Plan,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub answer: Answer,
    pub effect: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    Conversation,
    Project,
    AllProjects,
    No,
}

impl Answer {
    pub fn key(self) -> char {
        match self {
            Self::Once => 'y',
            Self::Conversation => 'a',
            Self::Project => 'p',
            Self::AllProjects => 'g',
            Self::No => 'n',
        }
    }

    pub fn allows(self) -> bool {
        self != Self::No
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub answer: Answer,
    pub by: Decider,
    /// The person's message to the model, or the reviewer's reason.
    pub message: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Person,
    Reviewer,
    /// There was nobody to ask.
    Nobody,
    /// The turn was interrupted, or the question went away.
    Withdrawn,
    /// No answer could have allowed it, so no card was put up.
    PlanMode,
}

impl Verdict {
    pub fn refused_by(by: Decider) -> Self {
        Self {
            answer: Answer::No,
            by,
            message: None,
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match (self.by, self.answer) {
            (Decider::Withdrawn, _) => "Withdrawn",
            (Decider::PlanMode, _) => "Refused by plan mode",
            (Decider::Nobody, _) => "Refused, with nobody to ask",
            (Decider::Reviewer, Answer::No) => "Refused by the reviewer",
            (Decider::Reviewer, _) => "Allowed by the reviewer",
            (Decider::Person, Answer::No) => "Refused",
            (Decider::Person, Answer::Once) => "Allowed",
            (Decider::Person, Answer::Conversation) => "Allowed for this conversation",
            (Decider::Person, Answer::Project) => "Allowed for this project",
            (Decider::Person, Answer::AllProjects) => "Allowed for all projects",
        })?;
        if let Some(message) = &self.message {
            write!(f, ": {message}")?;
        }
        Ok(())
    }
}

/// Something that a yes allowed beyond the one command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Grant(Grant),
    /// Commands that match run without a question, in the sandbox.
    Run(CommandMatch),
    /// Commands that match run outside the sandbox when they ask to.
    Escalate(CommandMatch),
    /// Input to one session that can do more than a new command could.
    Input(SessionId),
    /// Edits that the sandbox allows.
    Edits,
    /// Calls of one tool of an MCP server.
    Tool {
        server: String,
        tool: String,
    },
    /// Running unconfined on a machine that has no sandbox.
    NoSandbox,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandMatch {
    /// A simple command that starts with these words.
    Prefix(Vec<String>),
    /// A whole script, letter for letter.
    Script(String),
}

impl std::fmt::Display for CommandMatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Prefix(words) => {
                let quoted = shlex::try_join(words.iter().map(String::as_str));
                write!(f, "`{} …`", quoted.unwrap_or_else(|_| words.join(" ")))
            }
            Self::Script(script) => write!(f, "exactly `{}`", super::text::one_line(script, 60)),
        }
    }
}

impl std::fmt::Display for Permission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Grant(grant) => grant.fmt(f),
            Self::Run(command) => write!(f, "running {command}"),
            Self::Escalate(command) => write!(f, "running {command} outside the sandbox"),
            Self::Input(session) => write!(f, "input to session {session}"),
            Self::Edits => f.write_str("editing files in the writable roots"),
            Self::Tool { server, tool } => write!(f, "the tool {tool} of the MCP server {server}"),
            Self::NoSandbox => f.write_str("running commands with no sandbox"),
        }
    }
}

impl Permission {
    pub fn into_grant(self) -> Option<Grant> {
        match self {
            Self::Grant(grant) => Some(grant),
            _ => None,
        }
    }
}
