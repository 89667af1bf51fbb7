//! The command line.

mod attach;
mod conversations;
mod doctor;
mod exec;
mod interactive;
mod logs;
mod ps;
mod sandbox;
mod stop;
mod tour;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};

use crate::client::export::Format;
use crate::config::{self, Config, Paths, string_override};
use crate::protocol::text::visible;
use crate::protocol::{ConversationId, SessionId, role};
use crate::session::sweep::sweep;
use crate::store::Store;
use crate::{edit, host, keeper};

/// A coding agent for the terminal. What it starts keeps running, and you can attach to it.
#[derive(Parser)]
#[command(name = "perch", version)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
    /// The first message
    prompt: Vec<String>,
}

#[derive(Args)]
struct Options {
    /// Work in this folder
    #[arg(short = 'C', long = "cd", value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    /// Use this model
    #[arg(short, long, global = true)]
    model: Option<String>,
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
    /// List the running sessions of all conversations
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
    /// Stop a session and all its processes
    Kill {
        #[arg(required = true)]
        ids: Vec<u32>,
    },
    /// Stop all sessions
    Clean,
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
}

/// What every subcommand starts from.
struct Setting {
    paths: Paths,
    store: Store,
    dir: Option<PathBuf>,
    overrides: Vec<String>,
}

pub fn main() -> ExitCode {
    let argument = |index| {
        std::env::args_os().nth(index).and_then(|argument| argument.into_string().ok()).unwrap_or_default()
    };
    let done = |role: Result<()>| role.map(|()| ExitCode::SUCCESS);
    let outcome = match argument(1).as_str() {
        role::KEEPER => done(keeper::main()),
        role::WARDEN => done(crate::sandbox::warden::main()),
        role::FILES => done(edit::main()),
        role::TRIAL => done(doctor::trial_main()),
        role::HOST => done(
            serde_json::from_str(&argument(3))
                .map_err(Into::into)
                .and_then(|paths| host::main(ConversationId(argument(2)), paths)),
        ),
        _ => run(Cli::parse()),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wanted.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        remark(&format!("perch: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(Cli { options, command, prompt }: Cli) -> Result<ExitCode> {
    let paths = Paths::prepare()?;
    let overrides = options
        .settings
        .into_iter()
        .chain(options.model.map(|model| string_override("model", &model)))
        .collect();
    let setting = &Setting { store: Store::open(&paths.database())?, paths, dir: options.dir, overrides };
    match command {
        None => interactive::start(setting, prompt.join(" "))?,
        Some(Command::Resume { id, last }) => interactive::resume(setting, id, last)?,
        Some(Command::Exec(arguments)) => return exec::run(setting, arguments),
        Some(Command::Ps { json, all }) => ps::run(setting, json, all)?,
        Some(Command::Attach { id }) => attach::run(setting, SessionId(id))?,
        Some(Command::Logs { id, follow }) => logs::run(setting, SessionId(id), follow)?,
        Some(Command::Kill { ids }) => {
            stop::kill(setting, &ids.into_iter().map(SessionId).collect::<Vec<_>>())?
        }
        Some(Command::Clean) => stop::clean(setting)?,
        Some(Command::Sandbox { command }) => return sandbox::run(setting, command),
        Some(Command::Doctor) => return doctor::run(setting),
        Some(Command::Tour) => tour::run()?,
        Some(Command::Conversations { json }) => conversations::list(setting, json)?,
        Some(Command::Export { id, format }) => conversations::export(setting, &id, format)?,
        Some(Command::Delete { id }) => conversations::delete(setting, &id)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Setting {
    fn workspace(&self) -> Result<PathBuf> {
        let dir = self.dir.clone().unwrap_or(".".into());
        let workspace = dir.canonicalize().with_context(|| format!("can't work in {}", dir.display()))?;
        ensure!(workspace.is_dir(), "can't work in {}: it is not a folder", dir.display());
        Ok(workspace)
    }

    fn config(&self) -> Result<Config> {
        config::load(&self.paths, &self.overrides)
    }

    fn sweep(&self) {
        sweep(&self.store, &self.paths).iter().for_each(|failure| {
            remark(&format!("perch: could not bring the ledger up to date: {failure:#}"))
        });
    }
}

/// A line on stdout, in which nothing can steer the terminal.
fn say(text: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", visible(text))?)
}

/// The same on stderr, where a failure has nowhere to be reported.
fn remark(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", visible(text));
}

fn say_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(value)?)?)
}
