//! The slash commands. This one table runs them, and feeds completion, `/help` and the manual.

mod conversation;
mod copy;
mod help;
mod sessions;
mod settings;
mod submit;
mod undo;

use anyhow::Result;

pub use settings::toggle_plan;
pub use submit::submit;

use super::effect::Effect;
use super::view::Context;
use crate::client;
use crate::protocol::changes::Reversal;
use crate::protocol::host::Op;
use crate::protocol::slash::{self, Help};

pub struct Command {
    pub name: &'static str,
    /// As help shows them. If this is empty, the command is refused when it is given any.
    pub arguments: &'static str,
    pub help: &'static str,
    /// Is given the text after the name.
    run: fn(&str, &mut Context) -> Result<()>,
}

/// The error for arguments that don't fit. The draft is then kept, and the right form is shown.
#[derive(Debug, thiserror::Error)]
#[error("the arguments don't fit")]
struct Usage;

pub const TABLE: &[Command] = &[
    Command {
        name: "help",
        arguments: "",
        help: "Show the commands and keys",
        run: help::show,
    },
    Command {
        name: "board",
        arguments: "",
        help: "Show all conversations, answer their cards and start new ones",
        run: |_, cx| request(Effect::OpenBoard, cx),
    },
    Command {
        name: "ps",
        arguments: "",
        help: "List the running sessions, with previews",
        run: sessions::list,
    },
    Command {
        name: "attach",
        arguments: "[ID]",
        help: "Attach to a session, full screen",
        run: sessions::attach,
    },
    Command {
        name: "logs",
        arguments: "[ID]",
        help: "Scroll and search a session's output",
        run: sessions::logs,
    },
    Command {
        name: "kill",
        arguments: "ID",
        help: "Stop a session and all its processes",
        run: sessions::kill,
    },
    Command {
        name: "clean",
        arguments: "",
        help: "Stop all sessions of this conversation",
        run: |_, cx| send(Op::CleanBackgroundTerminals, cx),
    },
    Command {
        name: "receipts",
        arguments: "",
        help: "List what the sandbox refused or held",
        run: sessions::receipts,
    },
    Command {
        name: "permissions",
        arguments: "[revoke NUMBER]",
        help: "List or revoke remembered answers",
        run: settings::permissions,
    },
    Command {
        name: "model",
        arguments: "[NAME]",
        help: "Switch to another model",
        run: settings::model,
    },
    Command {
        name: "provider",
        arguments: "[NAME]",
        help: "Switch to another server, or set one up",
        run: settings::provider,
    },
    Command {
        name: "effort",
        arguments: "LEVEL",
        help: "Set the reasoning effort, such as low or high; `default` unsets it",
        run: settings::effort,
    },
    Command {
        name: "set",
        arguments: "KEY=VALUE",
        help: "Change a setting for this conversation",
        run: settings::set,
    },
    shared(slash::PLAN, settings::plan),
    shared(slash::REVIEW, invoke),
    shared(slash::INIT, invoke),
    shared(slash::MCP, |arguments, cx| {
        send(client::commands::on_servers(arguments)?, cx)
    }),
    shared(slash::STATUS, |_, cx| send(Op::Status, cx)),
    shared(slash::COST, |_, cx| send(Op::Cost, cx)),
    shared(slash::TRUST, |_, cx| send(Op::Trust, cx)),
    Command {
        name: "retry",
        arguments: "",
        help: "Try a failed turn again",
        run: |_, cx| send(Op::Retry, cx),
    },
    shared(slash::CONTEXT, |_, cx| send(Op::Context, cx)),
    shared(slash::COMPACT, |_, cx| send(Op::Compact, cx)),
    Command {
        name: "diff",
        arguments: undo::SELECTION,
        help: "Review and comment on the changes, or one command's with --session ID",
        run: undo::diff,
    },
    Command {
        name: "apply",
        arguments: "",
        help: "Bring the work of this worktree into your checkout",
        run: |_, cx| send(Op::Apply, cx),
    },
    Command {
        name: "undo",
        arguments: undo::SELECTION,
        help: "Take back the last turn's changes, or one command's with --session ID",
        run: undo::undo,
    },
    shared(slash::REDO, |_, cx| send(Op::Reverse(Reversal::Redo), cx)),
    Command {
        name: "rewind",
        arguments: "[TURN]",
        help: "Go back to before a message: the chat, the files or both",
        run: undo::rewind,
    },
    Command {
        name: "copy",
        arguments: "[code [N] | command]",
        help: "Copy the last answer, a code block of it, or the last command",
        run: copy::run,
    },
    Command {
        name: "search",
        arguments: "[TEXT]",
        help: "Search the transcript",
        run: conversation::search,
    },
    Command {
        name: "answer",
        arguments: "",
        help: "Open the card that Esc put aside",
        run: conversation::answer,
    },
    Command {
        name: "new",
        arguments: "",
        help: "Start a new conversation; so does /clear",
        run: |_, cx| request(Effect::NewConversation, cx),
    },
    shared(slash::RENAME, conversation::rename),
    Command {
        name: "resume",
        arguments: "",
        help: "Go to another conversation",
        run: |_, cx| request(Effect::ChooseConversationToResume, cx),
    },
    Command {
        name: "fork",
        arguments: "[TURN]",
        help: "Go on in a copy, from before any turn",
        run: conversation::fork,
    },
    Command {
        name: "export",
        arguments: "[FILE]",
        help: "Save the conversation as Markdown, or as JSON Lines if FILE ends in .jsonl",
        run: conversation::export,
    },
    Command {
        name: "delete",
        arguments: "",
        help: "Choose a conversation to delete",
        run: |_, cx| request(Effect::ChooseConversationToDelete, cx),
    },
    Command {
        name: "quit",
        arguments: "",
        help: "Leave; sessions and the turn go on",
        run: |_, cx| request(Effect::Quit, cx),
    },
];

/// What other agents call some of them.
pub const OTHER_NAMES: [(&str, &str); 3] = [("exit", "quit"), ("clear", "new"), ("usage", "cost")];

pub fn find(name: &str) -> Option<&'static Command> {
    let other = OTHER_NAMES.iter().find(|(other, _)| *other == name);
    let name = other.map_or(name, |(_, own)| own);
    TABLE.iter().find(|command| command.name == name)
}

/// One that editors have too.
const fn shared(help: Help, run: fn(&str, &mut Context) -> Result<()>) -> Command {
    Command {
        name: help.name,
        arguments: help.arguments,
        help: help.does,
        run,
    }
}

impl Command {
    fn form(&self) -> String {
        format!("/{} {}", self.name, self.arguments)
            .trim_end()
            .to_owned()
    }
}

fn request(effect: Effect, cx: &mut Context) -> Result<()> {
    cx.request(effect);
    Ok(())
}

/// The host makes a message of the draft.
fn invoke(_: &str, cx: &mut Context) -> Result<()> {
    submit::hand_over(|text| Effect::Invoke(text.trim_start().to_owned()), cx);
    Ok(())
}

/// The host's reply comes at the end of the transcript.
fn send(op: Op, cx: &mut Context) -> Result<()> {
    cx.chat.viewport.go_to_end();
    request(Effect::Send(op), cx)
}

fn words(arguments: &str) -> Vec<&str> {
    arguments.split_whitespace().collect()
}

fn number<T: std::str::FromStr>(word: &str) -> Result<T, Usage> {
    word.parse().map_err(|_| Usage)
}
