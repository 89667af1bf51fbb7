//! The command line.

mod approvals;
mod arguments;
mod attach;
mod conversations;
mod copy_to;
mod doctor;
mod exec;
mod import;
mod interactive;
mod login;
mod logs;
mod mcp;
mod probe;
mod ps;
mod question;
mod sandbox;
mod scripted;
mod setting;
mod stop;
mod tour;
mod trust;
mod undo;
mod wait;
mod worktrees;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};

use crate::os::block_on;
use crate::protocol::text::{self, visible};
use crate::protocol::{ConversationId, SessionId, role};
use crate::{acp, edit, host, keeper, os, session};
use arguments::{Cli, Command, Options};
use setting::Setting;

pub fn main() -> ExitCode {
    os::process::prepare();
    let outcome = run_internal_role().unwrap_or_else(|| run(Cli::parse()));
    os::process::stop_spawning();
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
    kind == Some(io::ErrorKind::BrokenPipe) && os::terminal::has_output_lost_its_reader()
}

/// `None` if the first argument names no such role.
fn run_internal_role() -> Option<Result<ExitCode>> {
    let outcome = match argument(1).as_str() {
        role::EDITOR => return Some(session::editor_helper_main()),
        role::PROBE => return Some(probe::main()),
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
        Command::Doctor { self_test: false } => return doctor::run(&setting()?),
        Command::Doctor { self_test: true } => return doctor::self_test(&setting()?),
        Command::Resume { id, last } => interactive::resume(&setting()?, id, last)?,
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
        Command::CopyTo { environment, yes } => copy_to::run(&setting()?, &environment, yes)?,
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
            return interactive::resume(setting, None, false).map(|()| ExitCode::SUCCESS);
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
