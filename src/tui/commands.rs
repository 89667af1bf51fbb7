//! The slash commands. This one table feeds completion, `/help` and the manual.

use crate::config::{Action, Keys, spelling};

macro_rules! commands {
    ($($command:ident $name:literal $arguments:literal $help:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Command { $($command),* }

        pub const TABLE: &[Entry] = &[$(Entry { command: Command::$command, name: $name, arguments: $arguments, help: $help }),*];
    };
}

pub struct Entry {
    pub command: Command,
    pub name: &'static str,
    pub arguments: &'static str,
    pub help: &'static str,
}

commands! {
    Help "help" "" "Show the commands and keys",
    Ps "ps" "" "List the running sessions, with previews",
    Attach "attach" "[ID]" "Attach to a session, full screen",
    Logs "logs" "[ID]" "Scroll and search a session's output",
    Kill "kill" "ID" "Stop a session and all its processes",
    Clean "clean" "" "Stop all sessions of this conversation",
    Receipts "receipts" "" "List what the sandbox refused or held",
    Permissions "permissions" "[revoke NUMBER]" "List or revoke remembered answers",
    Model "model" "[NAME]" "Switch to another model",
    Provider "provider" "[NAME]" "Switch to another server, or set one up",
    Effort "effort" "LEVEL" "Set the reasoning effort, such as low or high; `default` unsets it",
    Set "set" "KEY=VALUE" "Change a setting for this conversation",
    Trust "trust" "" "Look at the repository's own settings, and choose whether they apply",
    Retry "retry" "" "Try a failed turn again",
    Context "context" "" "Show what fills the model's window, and what is known of the model",
    Compact "compact" "" "Replace older messages with notes on them",
    Diff "diff" "" "Show what the agent has changed",
    Undo "undo" "" "Take back the last turn's changes to files",
    Copy "copy" "[code [N] | command]" "Copy the last answer, a code block of it, or the last command",
    Search "search" "[TEXT]" "Search the transcript",
    New "new" "" "Start a new conversation",
    Resume "resume" "" "Go to another conversation",
    Fork "fork" "[TURN]" "Go on in a copy, from before any turn",
    Export "export" "[FILE]" "Save the conversation as Markdown, or as JSON Lines if FILE ends in .jsonl",
    Delete "delete" "" "Choose a conversation to delete",
    Quit "quit" "" "Leave; sessions and the turn go on",
}

/// As Markdown.
pub fn help(keys: &Keys) -> String {
    let mut help = "## Commands\n\n| Command | Does |\n|---|---|\n".to_owned();
    help += "| `!CMD` | Run a command on a terminal, in the sandbox |\n| `@FILE` | Name a file; an image is attached |\n";
    for Entry {
        name,
        arguments,
        help: does,
        ..
    } in TABLE
    {
        help += &format!(
            "| `{}` | {does} |\n",
            format!("/{name} {arguments}").trim().replace('|', "\\|")
        );
    }
    help += "\n## Keys\n\nA card takes `y`, `a`, `p` or `n`, and `m` to refuse with a message.\n\n| Keys | Does | Name in `[keys]` |\n|---|---|---|\n";
    for (action, _, does) in Action::TABLE {
        let names: Vec<String> = keys
            .of(*action)
            .iter()
            .map(|key| format!("`{key}`"))
            .collect();
        help += &format!("| {} | {does} | {} |\n", names.join(" "), spelling(action));
    }
    help
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_command_and_key() {
        let help = super::help(&Default::default());
        assert!(
            include_str!("../../docs/keys.md").ends_with(&help),
            "docs/keys.md should end with:\n{help}"
        );
    }
}
