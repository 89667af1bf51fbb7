//! What a view asks the shell to do, since it does no I/O itself.

use std::path::PathBuf;

use crate::config::Choice;
use crate::protocol::host::Op;
use crate::protocol::{ConversationId, SessionId};

pub enum Effect {
    Send(Op),
    /// Says `then` once the host has taken the settings, and nothing if it refuses them.
    Configure {
        overrides: Vec<String>,
        then: Option<String>,
    },
    /// Its images are still to be read.
    Submit(String),
    /// The same for `/name`, which is none of the interface's own commands.
    Invoke(String),
    LoadCommands,
    PasteImage,
    OpenBrowser(String),
    /// That of the card which is up.
    EditPlan(String),
    Attach(SessionId),
    OpenLog(SessionId),
    InterruptSession(SessionId),
    /// For the pane's session.
    Keys(Vec<u8>),
    Copy(String),
    Notify(&'static str),
    EditDraft,
    Redraw,
    Suspend,
    LoadFiles,
    ChooseConversationToResume,
    ChooseConversationToDelete,
    ChooseTurnToFork,
    ChooseTurnToRewind,
    /// To before this turn.
    Rewind(usize, Rewound),
    /// And then shows the diff again.
    TakeBack(Op),
    /// Or leaves it.
    OpenBoard,
    /// From the board, in a new conversation.
    StartTask(String),
    /// Opens that conversation, and sends it the operation.
    Visit(ConversationId, Option<Op>),
    NewConversation,
    /// From before this turn, or with all of them.
    Fork(Option<usize>),
    Delete(ConversationId),
    Export(Option<PathBuf>),
    /// Switches to it, or first asks for its key.
    UseProvider(String),
    SaveChoice(Choice),
    Quit,
    Tour,
}

#[derive(Clone, Copy)]
pub enum Rewound {
    Both,
    Chat,
    Files,
}
