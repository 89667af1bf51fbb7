//! The command line.

mod approvals;
mod attach;
mod conversations;
mod doctor;
mod exec;
mod import;
mod interactive;
mod login;
mod logs;
mod mcp;
mod ps;
mod question;
mod sandbox;
mod setting;
mod stop;
mod tour;
mod trust;
mod undo;
mod wait;
mod worktrees;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::client::export::Format;
use crate::os::block_on;
use crate::protocol::text::{self, visible};
use crate::protocol::{ConversationId, SessionId, role};
use crate::{acp, edit, host, keeper, os, session};
use setting::Setting;

/// A coding agent for the terminal. What it starts keeps running, and you can attach to it.
#[derive(Parser)]
#[command(name = "perch", version)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the answer and exit, as `exec` does; what is piped in goes with the prompt
    #[arg(short, long)]
    print: bool,
    /// Go on with the latest conversation in this folder
    #[arg(long = "continue")]
    continues: bool,
    /// Go on with this conversation; with no ID, choose from a list
    #[arg(short, long, value_name = "ID", conflicts_with = "continues")]
    resume: Option<Option<String>>,
    /// The first message
    prompt: Vec<String>,
}

#[derive(Args)]
struct Options {
    /// Work in this folder
    #[arg(short = 'C', long = "cd", value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    /// Run commands in this environment from the settings
    #[arg(long, value_name = "NAME", global = true)]
    env: Option<String>,
    /// Use this model
    #[arg(short, long, global = true)]
    model: Option<String>,
    /// Start in plan mode, in which nothing can change the workspace
    #[arg(long, global = true)]
    plan: bool,
    /// Start in a git worktree and on a branch of its own
    #[arg(short, long, value_name = "NAME", global = true)]
    worktree: Option<Option<String>>,
    /// Override a setting
    #[arg(short = 'c', long = "config", value_name = "KEY=VALUE", global = true)]
    settings: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Go back to a conversation; with no ID, choose from a list
    Resume {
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
    Wait { id: String },
    /// List the cards that wait for an answer, in all conversations
    Approvals {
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
        #[arg(long)]
        json: bool,
        /// Ended sessions too
        #[arg(short, long)]
        all: bool,
    },
    /// Show a session live, and type in it
    Attach { id: u32 },
    /// Print a session's output as plain text
    Logs {
        id: u32,
        /// Go on until the session ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Stop a session and all its processes, or a conversation's turn
    Kill {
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
    Doctor,
    /// Take a two-minute walk through perch, with a scripted model
    Tour,
    /// List the conversations
    Conversations {
        #[arg(long)]
        json: bool,
    },
    /// Print a conversation
    Export {
        id: String,
        #[arg(long, value_enum, default_value_t = Format::Markdown)]
        format: Format,
    },
    /// Delete a conversation and its sessions' output
    Delete { id: String },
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
    /// Run commands for a perch on another machine, on stdio
    ExecServer,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

pub fn main() -> ExitCode {
    let outcome = run_internal_role().unwrap_or_else(|| run(Cli::parse()));
    outcome.unwrap_or_else(|error| {
        if has_reader_left(&error) {
            return ExitCode::SUCCESS;
        }
        remark(&format!("perch: {error:#}"));
        ExitCode::FAILURE
    })
}

/// A reader such as `head` has seen all that it wanted.
fn has_reader_left(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    kind == Some(io::ErrorKind::BrokenPipe) && os::has_lost_its_reader(io::stdout())
}

/// `None` if the first argument names no such role.
fn run_internal_role() -> Option<Result<ExitCode>> {
    let outcome = match argument(1).as_str() {
        role::EDITOR => return Some(session::editor_helper_main()),
        role::KEEPER => keeper::main(),
        role::WARDEN => crate::sandbox::warden::main(),
        role::FILES => edit::main(),
        role::FETCH => crate::web::main(),
        role::TRIAL => doctor::trial_main(),
        role::HOST => run_host(),
        _ => return None,
    };
    Some(outcome.map(|()| ExitCode::SUCCESS))
}

fn run_host() -> Result<()> {
    let conversation = ConversationId(argument(2));
    let paths = serde_json::from_str(&argument(3))?;
    host::main(conversation, paths)
}

fn argument(index: usize) -> String {
    let argument = std::env::args_os().nth(index).unwrap_or_default();
    argument.into_string().unwrap_or_default()
}

fn run(cli: Cli) -> Result<ExitCode> {
    // Opened only by the subcommands that need it. The others must work where there is no home,
    // as in a package's build.
    let setting = || Setting::open(&cli.options);
    let Some(command) = cli.command else {
        return converse(setting()?, cli);
    };
    ensure!(
        cli.options.worktree.is_none() || matches!(command, Command::Exec(_) | Command::Board),
        "--worktree is for a new conversation: `perch`, `perch exec` or `perch board`"
    );
    ensure!(
        !cli.print && !cli.continues && cli.resume.is_none(),
        "-p, --continue and --resume don't go before a subcommand; \
         if that word starts your message, put -- before it"
    );

    match command {
        Command::Exec(arguments) => return exec::run(setting()?, arguments),
        Command::Wait { id } => return wait::run(&setting()?, &id),
        Command::Board => interactive::board(&setting()?)?,
        Command::Approvals { json } => approvals::list(&setting()?, json)?,
        Command::Approve(arguments) => approvals::approve(&setting()?, arguments)?,
        Command::Deny(reply) => approvals::deny(&setting()?, reply)?,
        Command::Apply(arguments) => worktrees::apply(&setting()?, arguments)?,
        Command::Worktrees { command } => worktrees::run(&setting()?, command)?,
        Command::Sandbox { command } => return sandbox::run(&setting()?, command),
        Command::Doctor => return doctor::run(&setting()?),
        Command::Resume { id, last } => resume(&setting()?, id, last)?,
        Command::Ps { json, all } => ps::run(&setting()?, json, all)?,
        Command::Attach { id } => attach::run(&setting()?, SessionId(id))?,
        Command::Logs { id, follow } => logs::run(&setting()?, SessionId(id), follow)?,
        Command::Kill { ids, abandon } => stop::kill(&setting()?, ids, abandon)?,
        Command::Clean => stop::clean(&setting()?)?,
        Command::Changes { json, path } => undo::list(&setting()?, json, path)?,
        Command::Undo {
            yes,
            session,
            paths,
        } => undo::undo(&setting()?, yes, session, paths)?,
        Command::Redo { yes } => undo::redo(&setting()?, yes)?,
        Command::Login { another_account } => login::login(&setting()?, another_account)?,
        Command::Logout => login::logout(&setting()?)?,
        Command::Tour => tour::run()?,
        Command::Conversations { json } => conversations::list(&setting()?, json)?,
        Command::Export { id, format } => conversations::export(&setting()?, &id, format)?,
        Command::Delete { id } => conversations::delete(&setting()?, &id)?,
        Command::Trust { yes, revoke } => trust::run(&setting()?, yes, revoke)?,
        Command::Acp { sign_in } => match (sign_in, setting()?) {
            (Some(acp::SignIn::Chatgpt), setting) => login::login(&setting, false)?,
            (Some(acp::SignIn::Provider), setting) => interactive::start(&setting, String::new())?,
            (None, setting) => block_on(acp::serve(setting.paths, setting.overrides))?,
        },
        Command::Mcp { command } => mcp::run(setting()?, command)?,
        Command::Import { yes } => import::run(&setting()?, yes)?,
        Command::ExecServer => block_on(session::remote::server::serve())?,
        Command::Completions { shell } => print_completions(shell)?,
        Command::Man => print_manual()?,
    }
    Ok(ExitCode::SUCCESS)
}

/// With no subcommand.
fn converse(mut owned: Setting, mut cli: Cli) -> Result<ExitCode> {
    owned.untangle_worktree(&mut cli.prompt);
    let setting = &owned;
    ensure!(
        setting.worktree.is_none() || !cli.continues && cli.resume.is_none(),
        Setting::WORKTREE_IS_FOR_NEW
    );
    let earlier = match &cli.resume {
        _ if cli.continues => Some(interactive::latest_here(setting)?),
        Some(Some(id)) => Some(setting.conversation_to_resume(id)?),
        Some(None) => {
            ensure!(!cli.print, "with -p, --resume needs an ID");
            return resume(setting, None, false).map(|()| ExitCode::SUCCESS);
        }
        None => None,
    };
    if cli.print {
        let resume = earlier.map(|conversation| conversation.id.0);
        return exec::run(owned, exec::Arguments::for_print(cli.prompt, resume));
    }
    match earlier {
        Some(conversation) => interactive::go_on(setting, conversation, cli.prompt.join(" "))?,
        None => interactive::start(setting, cli.prompt.join(" "))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn resume(setting: &Setting, id: Option<String>, last: bool) -> Result<()> {
    if let Some(id) = &id {
        setting.conversation_to_resume(id)?;
    }
    interactive::resume(setting, id, last)
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "perch", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn print_manual() -> Result<()> {
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command()).render(&mut page)?;
    Ok(io::stdout().write_all(&page)?)
}

/// A line on stdout, in which nothing can steer the terminal.
fn say(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", visible(text))?)
}

/// The same on stderr, where a failure has nowhere to be reported.
fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", visible(text));
}

fn say_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", text::json(value)?)?)
}
