//! The slash commands that are one operation for the host, and so work in every client.

use anyhow::{Result, bail};

use crate::protocol::changes::Reversal;
use crate::protocol::guidance::{Command, invocation};
use crate::protocol::host::{Op, ServerAction};

pub const MCP_ARGUMENTS: &str = "[restart | login | logout NAME]";

/// A name, its arguments, and what it does.
const TABLE: [[&str; 3]; 10] = [
    [
        "context",
        "",
        "Show what fills the model's window, and which files it was given",
    ],
    ["status", "", "Show the model, the sandbox and the servers"],
    ["cost", "", "Show the tokens and the cost so far"],
    [
        "mcp",
        MCP_ARGUMENTS,
        "Show each MCP server's state, tools and stderr",
    ],
    ["rename", "TITLE", "Give the conversation a title"],
    ["compact", "", "Replace older messages with notes on them"],
    ["diff", "", "Show what each turn and command has changed"],
    ["undo", "", "Take back the last turn's changes"],
    ["redo", "", "Take the last undo back"],
    [
        "trust",
        "",
        "Look at the repository's own settings, and choose whether they apply",
    ],
];

pub fn all() -> impl Iterator<Item = Command> {
    TABLE
        .iter()
        .map(|[name, arguments, help]| Command::new(name, arguments, help))
}

/// `None` for any other message.
pub fn operation(text: &str) -> Option<Result<Op>> {
    Some(Ok(match invocation(text)? {
        ("context", "") => Op::Context,
        ("status", "") => Op::Status,
        ("cost", "") => Op::Cost,
        ("mcp", arguments) => return Some(on_servers(arguments)),
        ("rename", title) => Op::Rename {
            title: title.to_owned(),
        },
        ("compact", "") => Op::Compact,
        ("diff", "") => Op::Diff,
        ("undo", "") => Op::Undo,
        ("redo", "") => Op::Reverse(Reversal::Redo),
        ("trust", "") => Op::Trust,
        _ => return None,
    }))
}

pub fn on_servers(arguments: &str) -> Result<Op> {
    let (verb, name) = arguments.split_once(' ').unwrap_or((arguments, ""));
    let name = name.trim().to_owned();
    let action = match (verb, name.is_empty()) {
        ("", _) => return Ok(Op::ListServers),
        ("restart" | "reconnect", false) => ServerAction::Restart,
        ("login", false) => ServerAction::Login,
        ("logout", false) => ServerAction::Logout,
        _ => bail!("use it as /mcp {MCP_ARGUMENTS}"),
    };
    Ok(Op::Server { name, action })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_command_that_is_listed_has_an_operation() {
        for command in super::all() {
            let operation = super::operation(&format!("/{}", command.name));
            assert!(matches!(operation, Some(Ok(_))), "{}", command.name);
        }
    }
}
