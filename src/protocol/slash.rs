//! What help says of the slash commands that both the interface and editors have.

use super::guidance::Command;

#[derive(Clone, Copy)]
pub struct Help {
    pub name: &'static str,
    pub arguments: &'static str,
    pub does: &'static str,
}

pub const COMPACT: Help = Help::new("compact", "", "Replace older messages with notes on them");
pub const CONTEXT: Help = Help::new(
    "context",
    "",
    "Show what fills the model's window, and which files it was given",
);
pub const COST: Help = Help::new("cost", "", "Show the tokens and the cost so far");
pub const INIT: Help = Help::new(
    "init",
    "[NOTES]",
    "Have the model write an AGENTS.md for this repository",
);
pub const MCP: Help = Help::new(
    "mcp",
    "[restart | login | logout NAME]",
    "Show each MCP server's state, tools and stderr",
);
pub const PLAN: Help = Help::new(
    "plan",
    "[TASK]",
    "Turn plan mode on or off, or have a task planned",
);
pub const REDO: Help = Help::new("redo", "", "Take the last undo back");
pub const RENAME: Help = Help::new("rename", "TITLE", "Give the conversation a title");
pub const REVIEW: Help = Help::new(
    "review",
    "[BRANCH | COMMIT]",
    "Have the model review uncommitted work, a branch or a commit",
);
pub const STATUS: Help = Help::new("status", "", "Show the model, the sandbox and the servers");
pub const TRUST: Help = Help::new(
    "trust",
    "",
    "Look at the repository's own settings, and choose whether they apply",
);

impl Help {
    pub const fn new(name: &'static str, arguments: &'static str, does: &'static str) -> Self {
        Self {
            name,
            arguments,
            does,
        }
    }
}

impl From<Help> for Command {
    fn from(help: Help) -> Self {
        Self::new(help.name, help.arguments, help.does)
    }
}
