//! The messages on a keeper's socket. Keepers outlive upgrades, so later hosts must speak these.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::changes::Turn;
use super::session::{Size, Spec, Status};
use super::{HoldId, base64_bytes};

/// The files in a session's folder, besides its output.
pub mod files {
    pub const SOCKET: &str = "socket";
    /// Locked while the keeper lives, and its standard error.
    pub const LOCK: &str = "keeper.log";
    /// The last `Status`, once the tree has ended.
    pub const ENDED: &str = "ended.json";
    /// There only for a session on another machine.
    pub const REMOTE: &str = "remote.json";
}

/// What a new keeper reads first.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub spec: Spec,
    pub folder: PathBuf,
    /// The socket of the conversation's warden, for a sandboxed command.
    pub warden: Option<PathBuf>,
    /// The folder of the record of changes.
    pub record: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToKeeper {
    /// Asks for the status, now and whenever it changes.
    Subscribe {
        version: u32,
    },
    /// While on, output counts as a change too.
    Watch {
        on: bool,
    },
    Write {
        #[serde(with = "base64_bytes")]
        bytes: Vec<u8>,
    },
    CloseStdin,
    Signal {
        number: i32,
    },
    Kill,
    #[serde(rename = "settle")]
    AnswerHold {
        hold: HoldId,
        allow: bool,
    },
    /// Asks for frames of the screen, and sets its size. Sent again to resize.
    Attach {
        version: u32,
        size: Size,
    },
    /// Asks for frames, and leaves the size to others.
    Observe,
    /// First on a connection that goes on from a broken one, whose first `handled` requests are not
    /// sent again. Of the rest, those that the keeper has carried out for `stream` are passed over.
    Resume {
        stream: String,
        handled: u64,
    },
    /// Gives up on a session whose machine can't be reached. A keeper itself ignores it.
    Abandon,
    /// What the session changes from now on belongs to this turn.
    Turn {
        turn: Turn,
    },
    /// Input from a person.
    Keys {
        #[serde(with = "base64_bytes")]
        bytes: Vec<u8>,
    },
}

impl ToKeeper {
    /// Whether the keeper sends a status for it at once.
    pub fn is_answered(&self) -> bool {
        !matches!(self, Self::Keys { .. } | Self::Watch { on: false })
    }

    /// Whether it sets what a connection is sent, and does nothing to the session.
    pub fn holds_for_connection(&self) -> bool {
        matches!(
            self,
            Self::Subscribe { .. } | Self::Watch { .. } | Self::Attach { .. } | Self::Observe
        )
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromKeeper {
    /// `handled` counts this peer's messages, so that it knows which of them the status reflects.
    Status {
        version: u32,
        handled: u64,
        status: Box<Status>,
    },
    /// Escape codes that bring a terminal from the last frame to this one.
    Frame {
        text: String,
        size: Size,
    },
    CouldNotStart {
        reason: String,
    },
}

/// All that can be read of a message whose form a later release has changed.
#[derive(Debug, Deserialize)]
pub struct Versioned {
    pub version: u32,
}
