//! The command line.

mod attach;
mod conversations;
mod doctor;
mod exec;
mod interactive;
mod login;
mod logs;
mod mcp;
mod ps;
mod sandbox;
mod stop;
mod tour;
mod trust;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::client::export::Format;
use crate::config::{self, Config, Paths, string_override};
use crate::protocol::text::visible;
use crate::protocol::{ConversationId, SessionId, role};
use crate::provider::chatgpt::Who;
use crate::session::sweep::sweep;
use crate::store::{Conversation, Store};
use crate::{acp, edit, host, keeper, session};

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
    /// Run commands in this environment from the settings
    #[arg(long, value_name = "NAME", global = true)]
    env: Option<String>,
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
    Acp,
    /// Lend exec_command and write_stdin to another agent, as an MCP server on stdio
    Mcp,
    /// Run commands for a perch on another machine, on stdio
    ExecServer,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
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
        std::env::args_os()
            .nth(index)
            .and_then(|argument| argument.into_string().ok())
            .unwrap_or_default()
    };
    let done = |role: Result<()>| role.map(|()| ExitCode::SUCCESS);
    let outcome = match argument(1).as_str() {
        role::KEEPER => done(keeper::main()),
        role::WARDEN => done(crate::sandbox::warden::main()),
        role::FILES => done(edit::main()),
        role::EDITOR => session::editor_helper_main(),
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
        let kind = error
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind);
        if kind == Some(std::io::ErrorKind::BrokenPipe)
            && crate::os::has_lost_its_reader(std::io::stdout())
        {
            return ExitCode::SUCCESS;
        }
        remark(&format!("perch: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(
    Cli {
        options,
        command,
        prompt,
    }: Cli,
) -> Result<ExitCode> {
    // These keep nothing of their own, and must work where there is no home, as in a package's build.
    match command {
        Some(Command::ExecServer) => {
            return block_on(session::remote::server::serve()).map(|()| ExitCode::SUCCESS);
        }
        Some(Command::Completions { shell }) => {
            return print_made(|out| {
                clap_complete::generate(shell, &mut Cli::command(), "perch", out);
                Ok(())
            });
        }
        Some(Command::Man) => {
            return print_made(|out| clap_mangen::Man::new(Cli::command()).render(out));
        }
        _ => {}
    }
    let paths = Paths::prepare()?;
    let named = [("model", options.model), ("environment", options.env)]
        .into_iter()
        .filter_map(|(key, value)| Some(string_override(key, &value?)));
    let overrides = options.settings.into_iter().chain(named).collect();
    let setting = &Setting {
        store: Store::open(&paths.database())?,
        paths,
        dir: options.dir,
        overrides,
    };
    match command {
        None => interactive::start(setting, prompt.join(" "))?,
        Some(Command::Resume { id, last }) => interactive::resume(setting, id, last)?,
        Some(Command::Exec(arguments)) => return exec::run(setting, arguments),
        Some(Command::Ps { json, all }) => ps::run(setting, json, all)?,
        Some(Command::Attach { id }) => attach::run(setting, SessionId(id))?,
        Some(Command::Logs { id, follow }) => logs::run(setting, SessionId(id), follow)?,
        Some(Command::Kill { ids, abandon }) => stop::kill(setting, ids, abandon)?,
        Some(Command::Login { another_account }) => login::login(
            setting,
            if another_account {
                Who::AnotherAccount
            } else {
                Who::AsBefore
            },
        )?,
        Some(Command::Logout) => login::logout(setting)?,
        Some(Command::Clean) => stop::clean(setting)?,
        Some(Command::Sandbox { command }) => return sandbox::run(setting, command),
        Some(Command::Doctor) => return doctor::run(setting),
        Some(Command::Tour) => tour::run()?,
        Some(Command::Conversations { json }) => conversations::list(setting, json)?,
        Some(Command::Export { id, format }) => conversations::export(setting, &id, format)?,
        Some(Command::Delete { id }) => conversations::delete(setting, &id)?,
        Some(Command::Trust { yes, revoke }) => trust::run(setting, yes, revoke)?,
        Some(Command::Acp) => {
            block_on(acp::serve(setting.paths.clone(), setting.overrides.clone()))?
        }
        Some(Command::Mcp) => mcp::run(setting)?,
        Some(Command::ExecServer | Command::Completions { .. } | Command::Man) => {}
    }
    Ok(ExitCode::SUCCESS)
}

impl Setting {
    /// As it is stored: a folder here, or one in the chosen environment.
    fn workspace(&self) -> Result<PathBuf> {
        // With an environment, -C names a folder there.
        let config = config::load(&self.paths, self.folder().ok().as_deref(), &self.overrides)?;
        let Some(name) = config.environment.filter(|name| !name.is_empty()) else {
            return self.folder();
        };
        let known = || {
            config
                .environments
                .keys()
                .cloned()
                .collect::<Vec<_>>()
                .join(", ")
        };
        let environment = config
            .environments
            .get(&name)
            .filter(|_| !name.contains([':', '/']));
        let environment = environment.with_context(|| {
            format!(
                "the settings have no [environments.{name}]; they have: {}",
                known()
            )
        })?;
        Ok(format!(
            "{name}:{}",
            self.dir
                .as_ref()
                .unwrap_or(&environment.workspace)
                .display()
        )
        .into())
    }

    fn new_conversation(&self) -> Result<Conversation> {
        self.store
            .create_conversation(&self.workspace()?, &self.overrides)
    }

    fn folder(&self) -> Result<PathBuf> {
        let dir = self.dir.clone().unwrap_or(".".into());
        let workspace = dir
            .canonicalize()
            .with_context(|| format!("can't work in {}", dir.display()))?;
        ensure!(
            workspace.is_dir(),
            "can't work in {}: it is not a folder",
            dir.display()
        );
        Ok(workspace)
    }

    fn config(&self) -> Result<Config> {
        config::load(
            &self.paths,
            self.workspace().ok().as_deref(),
            &self.overrides,
        )
    }

    fn sweep(&self) {
        sweep(&self.store, &self.paths).iter().for_each(|failure| {
            remark(&format!(
                "perch: could not bring the ledger up to date: {failure:#}"
            ))
        });
    }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let done = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A read of standard input can't be cancelled.
    runtime.shutdown_background();
    done
}

/// The generators panic on a closed pipe, so they write to memory.
fn print_made(make: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<ExitCode> {
    let mut bytes = Vec::new();
    make(&mut bytes)?;
    std::io::stdout().write_all(&bytes)?;
    Ok(ExitCode::SUCCESS)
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
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        crate::protocol::text::json(value)?
    )?)
}
