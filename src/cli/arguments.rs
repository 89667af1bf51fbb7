//! What the command line takes. These comments are its help.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::{approvals, exec, mcp, stop, worktrees};
use crate::acp;
use crate::client::export::Format;

/// A coding agent for the terminal. What it starts keeps running, and you can attach to it.
#[derive(Parser)]
#[command(name = "perch", version)]
pub struct Cli {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print the answer and exit, as `exec` does; what is piped in goes with the prompt
    #[arg(short, long)]
    pub print: bool,
    /// Go on with the latest conversation in this folder
    #[arg(long = "continue")]
    pub continues: bool,
    /// Go on with this conversation; with no ID, choose from a list
    #[arg(short, long, value_name = "ID", conflicts_with = "continues")]
    pub resume: Option<Option<String>>,
    /// The first message
    pub prompt: Vec<String>,
}

#[derive(Args)]
pub struct Options {
    /// Work in this folder
    #[arg(short = 'C', long = "cd", value_name = "DIR", global = true)]
    pub dir: Option<PathBuf>,
    /// Run commands in this environment from the settings
    #[arg(long, value_name = "NAME", global = true)]
    pub env: Option<String>,
    /// Use this model
    #[arg(short, long, global = true)]
    pub model: Option<String>,
    /// Start in plan mode, in which nothing can change the workspace
    #[arg(long, global = true)]
    pub plan: bool,
    /// Start in a git worktree and on a branch of its own
    #[arg(short, long, value_name = "NAME", global = true)]
    pub worktree: Option<Option<String>>,
    /// Override a setting
    #[arg(short = 'c', long = "config", value_name = "KEY=VALUE", global = true)]
    pub settings: Vec<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Go back to a conversation; with no ID, choose from a list
    Resume {
        /// A conversation's id, as `perch conversations` lists it
        id: Option<String>,
        /// The latest one in this folder, or else anywhere
        #[arg(long, conflicts_with = "id")]
        last: bool,
    },
    /// Run one turn with no interface: the answer on stdout, progress on stderr
    Exec(exec::Arguments),
    /// Show all conversations, answer their cards and start new ones
    Board,
    /// Wait for a conversation's turn to end, and print its answer
    Wait {
        /// A conversation's id, as `perch conversations` lists it
        id: String,
    },
    /// List the cards that wait for an answer, in all conversations
    Approvals {
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Say yes to a card
    Approve(approvals::Approve),
    /// Say no to a card
    Deny(approvals::Reply),
    /// Show a worktree's work, and bring it into your checkout
    Apply(worktrees::Apply),
    /// List the worktrees, or remove one
    Worktrees {
        #[command(subcommand)]
        command: Option<worktrees::Command>,
    },
    /// List the running sessions and turns of all conversations
    Ps {
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
        /// Ended sessions too
        #[arg(short, long)]
        all: bool,
    },
    /// Show a session live, and type in it
    Attach {
        /// A session's number, as `perch ps` lists it
        id: u32,
    },
    /// Print a session's output as plain text
    Logs {
        /// A session's number, as `perch ps` lists it
        id: u32,
        /// Go on until the session ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Stop a session and all its processes, or a conversation's turn
    Kill {
        /// Sessions' numbers, or conversations' ids
        #[arg(required = true)]
        ids: Vec<stop::Target>,
        /// Mark as lost a session whose machine can't be reached
        #[arg(long)]
        abandon: bool,
    },
    /// Stop all sessions, and the turns that have no client
    Clean,
    /// List what was changed in this folder, and by which command, the newest first
    Changes {
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
        /// Only this file or folder
        path: Option<String>,
    },
    /// Take back the last turn's changes to files, and keep your own
    Undo {
        /// Don't ask; where your changes overlap, the file stays as it is
        #[arg(long)]
        yes: bool,
        /// Those of this command instead
        #[arg(long, value_name = "ID")]
        session: Option<u32>,
        /// Only these files or folders
        #[arg(value_name = "PATH")]
        paths: Vec<String>,
    },
    /// Take the last undo back
    Redo {
        /// Don't ask
        #[arg(long)]
        yes: bool,
    },
    /// Continue with ChatGPT: use your plan in place of an API key
    Login {
        /// Not the account or workspace of the last sign-in
        #[arg(long)]
        another_account: bool,
    },
    /// Sign out of ChatGPT
    Logout,
    /// Run one command under the sandbox's policy; receipts go to stderr
    Sandbox {
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<String>,
    },
    /// Find out by trial what the sandbox enforces here, and check the settings
    Doctor {
        /// Try the sandbox, terminals, survival and undo with no model, and print a report
        #[arg(long)]
        self_test: bool,
    },
    /// Take a two-minute walk through perch, with a scripted model
    Tour,
    /// List the conversations
    Conversations {
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print a conversation
    Export {
        /// A conversation's id, as `perch conversations` lists it
        id: String,
        #[arg(long, value_enum, default_value_t = Format::Markdown)]
        format: Format,
    },
    /// Delete a conversation, with its sessions' output and its copies for undo
    Delete {
        /// A conversation's id, as `perch conversations` lists it
        id: String,
    },
    /// Show the repository's own settings, and trust exactly those
    Trust {
        /// Don't ask
        #[arg(long)]
        yes: bool,
        /// Stop using them
        #[arg(long, conflicts_with = "yes")]
        revoke: bool,
    },
    /// Serve the Agent Client Protocol to an editor, on stdio
    Acp {
        /// In place of that, do what an editor's way to sign in stands for
        #[arg(long, value_enum, hide = true)]
        sign_in: Option<acp::SignIn>,
    },
    /// Manage MCP servers; alone, lend exec_command and write_stdin to another agent, on stdio
    Mcp {
        #[command(subcommand)]
        command: Option<mcp::Command>,
    },
    /// Show which servers, rules and hooks of Claude Code and Codex can be carried over, and ask
    Import {
        /// Don't ask
        #[arg(long)]
        yes: bool,
    },
    /// Copy a static perch to an environment that has none
    CopyTo {
        /// Its name in the settings
        environment: String,
        /// Don't ask
        #[arg(long)]
        yes: bool,
    },
    /// Run commands for a perch on another machine, on stdio
    ExecServer,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}
