//! Who changed a file, and what is asked of the record of changes on the machine that keeps it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ConversationId, SessionId};

/// The number of the person's message that is being worked on, from 1. Before the first it is 0.
pub type Turn = u32;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Author {
    /// `None` for `perch sandbox`.
    pub conversation: Option<ConversationId>,
    pub turn: Option<Turn>,
    /// `None` for a tool, and for all that one checkpoint covers.
    pub session: Option<SessionId>,
    /// The command line, or the tool's name.
    pub command: Option<String>,
    pub actor: Actor,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    #[default]
    Agent,
    /// They ran the command, or were the last to type in it.
    Person,
}

/// Asks the witness to keep what a command changes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recording {
    pub author: Author,
    /// In bytes, for the whole record.
    pub limit: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Deleted,
    Modified,
    Renamed,
    Created,
}

/// A row of `perch changes --json`. Paths in the workspace are relative to it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listed {
    pub path: String,
    pub kind: Kind,
    /// The name that it had.
    pub from: Option<String>,
    #[serde(flatten)]
    pub author: Author,
    pub time_ms: u64,
    /// It stands for all that changed in a folder which tools rebuild.
    pub rebuilt: bool,
    pub undone: bool,
}

/// A conversation that another was forked from, and how many of its turns the fork has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ancestor {
    pub conversation: ConversationId,
    pub turns: Turn,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Among {
    Folder,
    Conversation {
        id: ConversationId,
        ancestors: Vec<Ancestor>,
    },
}

/// Each part that is given narrows it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub turn: Option<Turn>,
    pub session: Option<SessionId>,
    /// Relative ones start at the workspace.
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "direction", rename_all = "snake_case")]
pub enum Reversal {
    /// Of the session, or else of the last turn that fits.
    Undo(Selection),
    Redo,
    /// Of this turn and all later ones. The time is for checkpoints that name no turn.
    Rewind {
        turn: Turn,
        since_ms: u64,
    },
}

/// Sorts by the time at which the take began.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TakeId(pub String);

/// A reversal, with the takes that it came to mean.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub reversal: Reversal,
    pub takes: Vec<TakeId>,
    /// Whose model is to be told.
    pub conversation: Option<ConversationId>,
    /// "turn 3".
    pub subject: String,
    /// The overlaps in which the person gives up their own change.
    pub overwrite: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub order: Order,
    /// A diff, or for many files a list. It is empty if nothing would change.
    pub shown: String,
    pub warnings: Vec<String>,
    /// The files that were changed since in the same places.
    pub overlaps: Vec<String>,
    /// What taking those back too would do.
    pub shown_if_overwritten: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Account {
    pub text: String,
    pub is_complete: bool,
}

/// Each can be asked twice, since what has been taken back is not taken back again.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    List {
        paths: Vec<PathBuf>,
    },
    Diff {
        among: Among,
        selection: Selection,
    },
    /// The same, with each file's changes in one.
    NetDiff {
        among: Among,
        selection: Selection,
    },
    Plan {
        among: Among,
        reversal: Reversal,
    },
    Apply {
        order: Order,
        limit: u64,
    },
    Checkpoint(Stage),
}

/// Where a checkpoint stands, which covers work that no witness sees.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    WarmUp,
    Begin,
    BeforeChange(Author),
    End(Author),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Done {
    Listed(Vec<Listed>),
    Diff(String),
    Planned(Box<Plan>),
    Applied(Account),
    Checkpointed(()),
}

impl Done {
    pub const UNEXPECTED: &str = "the machine answered another question";
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Modified => "modified",
            Self::Renamed => "renamed",
            Self::Created => "created",
        }
    }
}

impl Among {
    pub fn has(&self, author: &Author) -> bool {
        let Self::Conversation { id, ancestors } = self else {
            return true;
        };
        let is_inherited = |ancestor: &Ancestor| {
            author.conversation.as_ref() == Some(&ancestor.conversation)
                && author.turn.is_none_or(|turn| turn <= ancestor.turns)
        };
        author.conversation.as_ref() == Some(id) || ancestors.iter().any(is_inherited)
    }
}

impl Selection {
    pub fn admits(&self, author: &Author) -> bool {
        self.turn.is_none_or(|turn| author.turn == Some(turn))
            && self.session.is_none_or(|id| author.session == Some(id))
    }
}

impl Reversal {
    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Undo(selection) => &selection.paths,
            Self::Redo | Self::Rewind { .. } => &[],
        }
    }
}

impl Order {
    pub fn question(&self) -> String {
        match self.reversal {
            Reversal::Redo => format!("Put back the changes of {}?", self.subject),
            _ => format!("Take back the changes of {}?", self.subject),
        }
    }

    pub fn note_for_model(&self, account: &Account) -> String {
        let (subject, account) = (&self.subject, &account.text);
        match self.reversal {
            Reversal::Redo => format!("The person put back the changes of {subject}. {account}"),
            _ => format!("The person took back the file changes of {subject}. {account}"),
        }
    }
}

impl Plan {
    pub const OVERLAP_QUESTION: &str = "Give up what was changed since in these too?";

    pub fn shown(&self) -> &str {
        match self.shown.as_str() {
            "" => "No file would change. A yes passes over it.",
            shown => shown,
        }
    }
}
