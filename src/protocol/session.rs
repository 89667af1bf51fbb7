//! A session as it is asked for, and as it is seen from outside.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::changes::{Recording, Turn};
use super::forwarding::Forwarding;
use super::receipt::{Denial, Receipt};
use super::sandbox::Profile;
use super::{ConversationId, HoldId, SessionId, text};

pub type Env = BTreeMap<String, String>;

/// A command with nothing left to decide.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: Env,
    pub io: Io,
    /// Shell code that the command can read at [`PRELUDE_FD`].
    pub prelude: Option<String>,
    /// Whether what the command writes to [`CARRY_FD`] comes back in its status.
    pub carry: bool,
    pub timeout_ms: Option<u64>,
    /// `None` runs it unconfined.
    pub sandbox: Option<Profile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording: Option<Recording>,
}

/// High enough that scripts leave them alone.
pub const PRELUDE_FD: i32 = 201;
pub const CARRY_FD: i32 = 202;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Io {
    Pty(Size),
    PipesWithStdin,
    Pipes,
    /// The caller's own three streams, sent along with the spec.
    Caller,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub cols: u16,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Running,
    Exited,
    Killed,
    Lost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// All that a keeper knows. It is sent whole, so a new host needs no history.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// Of the whole tree.
    pub state: State,
    /// Of the command itself, which can end before the tree does.
    pub exit: Option<Exit>,
    /// From start to `exit`, less the time spent held.
    pub run_ms: u64,
    pub timed_out: bool,
    pub left_running: Vec<String>,
    pub logged: LogPosition,
    /// The lines of a PTY that are still on its screen, and so not yet in the log.
    pub unlogged: String,
    /// The alternate screen, which covers those lines.
    pub full_screen: Option<FullScreen>,
    /// Those lines as a screen, while a program paints them.
    pub painted: Option<FullScreen>,
    pub input: Input,
    pub stdin_open: bool,
    /// How many bytes the keeper holds until the program has room for them.
    pub queued_input: u64,
    pub dropped_input: DroppedInput,
    /// How many times a person has sent keys.
    pub person_inputs: u64,
    pub person_is_typing: bool,
    pub holds: Vec<Hold>,
    pub receipts: Vec<Receipt>,
    pub changes: Changes,
    pub ports: Vec<Port>,
    /// Set by the host for a far session, whose `ports` then tell of the host's loopback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forwarding: Option<Forwarding>,
    /// Things that went wrong in the keeper itself.
    pub problems: Vec<String>,
    pub carried: Option<String>,
    /// The link to its machine is down, or its keeper can't be heard, so the rest may be out of date.
    pub is_unreachable: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    pub bytes: u64,
    pub lines: u64,
}

/// How many bytes of input have not reached the program, by cause.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DroppedInput {
    /// They came while the queue was full.
    pub past_limit: u64,
    /// They were past the length at which a terminal cuts a line.
    pub past_line_limit: u64,
    /// They were queued when the program ended or closed its input.
    pub never_read: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FullScreen {
    pub text: String,
    pub size: Size,
    /// Row and column, from 1; `None` when the cursor is hidden.
    pub cursor: Option<(u16, u16)>,
    /// Row, from 1, and the text that stands out in it.
    pub highlighted: Vec<(u16, String)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    #[default]
    NotWanted,
    /// Idle, watching for input among other things.
    Polled,
    /// Nothing will happen until input comes.
    Blocked,
    /// Reading a line with echo off.
    Password,
}

/// A call that is paused until it is answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub id: HoldId,
    pub denial: Denial,
}

/// What a command did to files outside its temporary folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// False when nothing was watching, and so anything may have changed.
    pub witnessed: bool,
    /// The first few.
    pub paths: Vec<String>,
    /// Git hooks and settings, which can run code outside the sandbox later.
    pub git_controls: Vec<String>,
    /// The turn that they are recorded under. `None` when they are not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// One line on those of that turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Some of them could not be kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_loss: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub number: u16,
    /// False when another program already has it on the person's loopback.
    pub published: bool,
    /// The free port there that leads to it instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<u16>,
}

/// A row of the ledger, as `perch ps --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: SessionId,
    pub command: String,
    pub state: State,
    pub tty: bool,
    pub conversation: ConversationId,
    pub cwd: PathBuf,
    pub sandboxed: bool,
    pub exit: Option<Exit>,
    pub started_ms: u64,
}

impl Status {
    pub fn has_ended(&self) -> bool {
        self.state != State::Running
    }

    /// For when the keeper can't be heard. Who wants input, or gives it, can then not be known.
    pub fn into_unreachable(self) -> Self {
        Self {
            is_unreachable: true,
            input: Input::NotWanted,
            person_is_typing: false,
            ..self
        }
    }

    /// What to show in place of lines, if a program paints.
    pub fn screen(&self) -> Option<&FullScreen> {
        self.full_screen.as_ref().or(self.painted.as_ref())
    }
}

impl Changes {
    /// The summary, if it names a change that is beyond undo.
    pub fn loss(&self) -> Option<String> {
        self.summary.clone().filter(|_| self.has_loss)
    }

    pub fn git_warnings(&self) -> impl Iterator<Item = String> {
        self.git_controls.iter().map(|path| {
            format!("Changed {path}, which can make git run a program outside the sandbox.")
        })
    }
}

impl Exit {
    /// The number that a shell would put in `$?`.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

impl State {
    pub const ALL: [Self; 4] = [Self::Running, Self::Exited, Self::Killed, Self::Lost];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited => "exited",
            Self::Killed => "killed",
            Self::Lost => "lost",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Port {
    /// ":3000", or ":3000→41873" for one that the person reaches elsewhere.
    pub fn label(self) -> String {
        let number = self.number;
        match self.moved_to {
            _ if self.published => format!(":{number}"),
            Some(outside) => format!(":{number}→{outside}"),
            None => format!(":{number} unpublished"),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number;
        match self.moved_to {
            _ if self.published => write!(
                f,
                "Listening on port {number}, published at localhost:{number}"
            ),
            Some(outside) => write!(
                f,
                "Port {number} is already taken outside the sandbox, so it is published at \
                 localhost:{outside}. Inside the sandbox it is still {number}."
            ),
            None => write!(
                f,
                "Port {number} is already taken outside the sandbox, so the person can't reach \
                 this server. Use another port."
            ),
        }
    }
}

impl SessionInfo {
    /// "7 (npm run dev)".
    pub fn label(&self) -> String {
        format!("{} ({})", self.id, text::one_line(&self.command, 40))
    }
}
