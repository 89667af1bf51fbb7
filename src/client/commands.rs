//! The slash commands that are one operation for the host, and so work in every client.

use anyhow::{Result, bail};

use crate::protocol::changes::Reversal;
use crate::protocol::guidance::{Command, invocation};
use crate::protocol::host::{Op, ServerAction};
use crate::protocol::slash::{self, Help};

const TABLE: [Help; 10] = [
    slash::CONTEXT,
    slash::STATUS,
    slash::COST,
    slash::MCP,
    slash::RENAME,
    slash::COMPACT,
    // The interface's own two take arguments.
    Help::new("diff", "", "Show what each turn and command has changed"),
    Help::new("undo", "", "Take back the last turn's changes"),
    slash::REDO,
    slash::TRUST,
];

pub fn all() -> impl Iterator<Item = Command> {
    TABLE.into_iter().map(Command::from)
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
        _ => bail!("use it as /mcp {}", slash::MCP.arguments),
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
