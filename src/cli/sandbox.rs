//! `perch sandbox`: one command under the policy, on the caller's own streams.

use std::io::{PipeWriter, Read, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::{Setting, remark};
use crate::config::{Config, Paths};
use crate::os;
use crate::os::channel::Channel;
use crate::os::signal::{Forwarding, Signal};
use crate::policy::infer;
use crate::protocol::VERSION;
use crate::protocol::Workspace;
use crate::protocol::changes::{Author, Recording};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::machine::Ready;
use crate::protocol::sandbox::OnDenial;
use crate::protocol::session::{Exit, Io, Spec, Status};
use crate::session::{Local, Resolver};

/// As `env` and `timeout` use them.
const SANDBOX_FAILED: u8 = 125;
const COULD_NOT_START: u8 = 127;
const INSPECTED_BYTES: usize = 16 << 10;
/// The command has no terminal of its own to get these from.
const FORWARDED: [Signal; 5] = [
    Signal::INT,
    Signal::TERM,
    Signal::HUP,
    Signal::QUIT,
    Signal::WINCH,
];

#[derive(Debug, thiserror::Error)]
#[error("could not start: {0}")]
struct CouldNotStart(String);

pub fn run(setting: &Setting, command: Vec<String>) -> Result<ExitCode> {
    let code = run_and_report(setting, command).unwrap_or_else(|error| {
        remark(&format!("perch: {error:#}"));
        if error.is::<CouldNotStart>() {
            COULD_NOT_START
        } else {
            SANDBOX_FAILED
        }
    });
    Ok(ExitCode::from(code))
}

fn run_and_report(setting: &Setting, command: Vec<String>) -> Result<u8> {
    let config = setting.config()?;
    let workspace = setting.workspace()?;
    let folder = workspace.local_folder().context(
        "this runs on this machine alone; run it in the environment itself, or pass --env ''",
    )?;
    let owner = os::random_hex(8);
    let local = Local::new(&setting.paths, &owner, folder, &config.machine())?;
    let ready = ready_sandbox(setting, &config, &local, &workspace)?;

    let env = os::process::own_env();
    let author = Author {
        command: shlex::try_join(command.iter().map(String::as_str)).ok(),
        ..Author::default()
    };
    let spec = Spec {
        recording: config.undo_limit().map(|limit| Recording { author, limit }),
        sandbox: ready.as_ref().map(|ready| ready.profile.clone()),
        ..Resolver::plain(command, folder, env, Io::Caller, &config)
    };
    let status = match &ready {
        Some(ready) if !ready.abilities.witness => {
            run_and_infer(&setting.paths, &local, spec, ready)?
        }
        _ => run_confined(&setting.paths, &local, spec, None)?,
    };

    let denials = status.receipts.iter().flat_map(|receipt| receipt.lines());
    let loss = status.changes.loss();
    for line in denials.chain(status.changes.git_warnings()).chain(loss) {
        remark(&line);
    }
    Ok(status.exit.context("the command's sandbox died")?.code() as u8)
}

/// With the grants that are remembered for the workspace. Nobody is there to answer a hold.
fn ready_sandbox(
    setting: &Setting,
    config: &Config,
    local: &Local,
    workspace: &Workspace,
) -> Result<Option<Ready>> {
    let grants: Vec<_> = setting
        .store
        .remembered(&setting.paths.project_of(workspace), None)?
        .into_iter()
        .filter_map(|remembered| remembered.permission.into_grant())
        .collect();
    let Some(mut ready) = local.ready(&grants)? else {
        return Ok(None);
    };
    ready.profile.on_denial = OnDenial::Refuse;
    if config.sandbox.hide_credentials != Some(true) {
        ready.profile.credentials.clear();
    }
    for lack in &ready.abilities.lacks {
        remark(lack);
    }
    Ok(Some(ready))
}

/// With no witness, the error output is all that a denial can be told from.
fn run_and_infer(paths: &Paths, local: &Local, spec: Spec, ready: &Ready) -> Result<Status> {
    let cwd = spec.cwd.clone();
    let (reader, writer) = std::io::pipe()?;
    let copier = std::thread::spawn(|| copy_errors(reader));
    let mut status = run_confined(paths, local, spec, Some(writer))?;

    let errors = copier.join().unwrap_or_default();
    if status.exit != Some(Exit::Code(0)) {
        let guess = infer::denial(&errors, &cwd, &ready.profile, ready.abilities.confinement);
        status.receipts.extend(guess);
    }
    Ok(status)
}

/// Gives the end of what it copied.
fn copy_errors(mut errors: impl Read) -> String {
    let mut kept = Vec::new();
    let mut chunk = [0; 8192];
    while let Ok(count @ 1..) = errors.read(&mut chunk) {
        let _ = std::io::stderr().write_all(&chunk[..count]);
        kept.extend(&chunk[..count]);
        kept.drain(..kept.len().saturating_sub(INSPECTED_BYTES));
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// Runs a spec with [`Io::Caller`] to its end, and stops whatever it leaves running. Its error
/// output goes to `errors`, or else to this process's own.
pub fn run_confined(
    paths: &Paths,
    local: &Local,
    spec: Spec,
    errors: Option<PipeWriter>,
) -> Result<Status> {
    let folder = tempfile::Builder::new()
        .suffix(".helper")
        .tempdir_in(paths.run())?;
    let mut new = local.new_keeper(spec, folder.path())?;
    let mut child = new.command.spawn()?;
    // It holds the keeper's end of the socket, which must close when the keeper exits.
    drop(new.command);

    let mut keeper = Channel::new(new.stream);
    keeper.send_with_stdio(&new.launch, errors.as_ref())?;
    let _ = keeper.send(&ToKeeper::Subscribe { version: VERSION });

    let mut sender = keeper.sender()?;
    let _forwarding = Forwarding::start(&FORWARDED, move |signal| {
        let number = signal.number();
        let _ = sender.send(&ToKeeper::Signal { number });
    })?;

    let status = follow_to_end(&mut keeper)?;
    child.wait()?;
    Ok(status)
}

fn follow_to_end(keeper: &mut Channel) -> Result<Status> {
    let mut last = Status::default();
    while let Some(message) = keeper.recv() {
        let status = match message {
            FromKeeper::Status { status, .. } => *status,
            FromKeeper::CouldNotStart { reason } => bail!(CouldNotStart(reason)),
            FromKeeper::Frame { .. } => continue,
        };
        for port in &status.ports {
            if !port.published && !last.ports.contains(port) {
                remark(&port.to_string());
            }
        }
        if status.exit.is_some() && last.exit.is_none() {
            keeper.post(&ToKeeper::Kill);
        }
        last = status;
    }
    Ok(last)
}
