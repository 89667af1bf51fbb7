//! `perch sandbox`: one command under the policy, on the caller's own streams.

use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use signal_hook::iterator::Signals;

use super::{Setting, remark};
use crate::config::Paths;
use crate::os;
use crate::os::channel::Channel;
use crate::policy::infer;
use crate::protocol::VERSION;
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::machine::Ready;
use crate::protocol::sandbox::{OnDenial, Profile};
use crate::protocol::session::{Exit, Io, Spec, Status};
use crate::session::{Local, Resolver};

/// As `env` and `timeout` use them.
const SANDBOX_FAILED: u8 = 125;
const COULD_NOT_START: u8 = 127;
const INSPECTED_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
#[error("could not start: {0}")]
struct CouldNotStart(String);

pub fn run(setting: &Setting, command: Vec<String>) -> Result<ExitCode> {
    Ok(ExitCode::from(
        run_and_report(setting, command).unwrap_or_else(|error| {
            remark(&format!("perch: {error:#}"));
            if error.is::<CouldNotStart>() {
                COULD_NOT_START
            } else {
                SANDBOX_FAILED
            }
        }),
    ))
}

fn run_and_report(setting: &Setting, command: Vec<String>) -> Result<u8> {
    let (config, workspace) = (setting.config()?, setting.workspace()?);
    let grants: Vec<_> = setting
        .store
        .remembered(&workspace, None)?
        .into_iter()
        .filter_map(|remembered| remembered.permission.into_grant())
        .collect();
    ensure!(
        workspace.is_absolute(),
        "this runs on this machine alone; run it in the environment itself, or pass --env ''"
    );
    let local = Local::new(
        &setting.paths,
        &os::random_hex(8),
        &workspace,
        &config.machine(),
    )?;
    let ready = local.ready(&grants)?.map(|Ready { abilities, profile }| {
        (
            abilities,
            Profile {
                on_denial: OnDenial::Refuse,
                ..profile
            },
        )
    });
    let (abilities, sandbox) = ready.unzip();
    abilities
        .iter()
        .flat_map(|abilities| &abilities.lacks)
        .for_each(|lack| remark(lack));
    // With no witness, the error output is all that a denial can be told from.
    let (reader, errors) = abilities
        .as_ref()
        .filter(|abilities| !abilities.witness)
        .map(|_| std::io::pipe())
        .transpose()?
        .unzip();
    let copier = reader.map(|reader| std::thread::spawn(|| copy_errors(reader)));
    let spec = Spec {
        sandbox: sandbox.clone(),
        ..Resolver::plain(
            command,
            &workspace,
            os::process::own_env(),
            Io::Caller,
            &config,
        )
    };
    let status = run_confined(
        &setting.paths,
        &local,
        spec,
        errors.as_ref().map_or(rustix::stdio::stderr(), AsFd::as_fd),
    )?;
    drop(errors);
    let output = copier
        .and_then(|copier| copier.join().ok())
        .filter(|_| status.exit != Some(Exit::Code(0)));
    let guess = || {
        infer::denial(
            &output?,
            &workspace,
            sandbox.as_ref()?,
            abilities?.confinement,
        )
    };
    status
        .receipts
        .iter()
        .chain(&guess())
        .flat_map(|receipt| receipt.lines())
        .chain(status.changes.git_warnings())
        .for_each(|line| remark(&line));
    Ok(status.exit.context("the command's sandbox died")?.code() as u8)
}

/// Gives the end of what it copied.
fn copy_errors(mut errors: impl Read) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; 8192]);
    while let Ok(count @ 1..) = errors.read(&mut chunk) {
        let _ = std::io::stderr().write_all(&chunk[..count]);
        kept.extend(&chunk[..count]);
        kept.drain(..kept.len().saturating_sub(INSPECTED_BYTES));
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// Runs a spec with [`Io::Caller`] to its end, and stops whatever it leaves running.
pub fn run_confined(
    paths: &Paths,
    local: &Local,
    spec: Spec,
    stderr: BorrowedFd,
) -> Result<Status> {
    let folder = tempfile::Builder::new()
        .suffix(".helper")
        .tempdir_in(paths.run())?;
    let (mut command, stream, launch) = local.keeper(spec, folder.path())?;
    let (mut child, mut keeper) = (command.spawn()?, Channel::new(stream));
    drop(command);
    keeper.send_with(
        &launch,
        &[rustix::stdio::stdin(), rustix::stdio::stdout(), stderr],
    )?;
    keeper.send(&ToKeeper::Subscribe { version: VERSION }).ok();
    // The command has no terminal of its own to get these from.
    let forwarded = [
        Signal::INT,
        Signal::TERM,
        Signal::HUP,
        Signal::QUIT,
        Signal::WINCH,
    ];
    let (mut signals, mut sender) = (
        Signals::new(forwarded.map(Signal::as_raw))?,
        keeper.sender()?,
    );
    let forwarding = signals.handle();
    std::thread::spawn(move || {
        signals
            .forever()
            .try_for_each(|number| sender.send(&ToKeeper::Signal { number }))
    });
    let mut last = Status::default();
    while let Some(message) = keeper.recv() {
        match message {
            FromKeeper::CouldNotStart { reason } => bail!(CouldNotStart(reason)),
            FromKeeper::Status { status, .. } => {
                status
                    .ports
                    .iter()
                    .filter(|port| !port.published && !last.ports.contains(port))
                    .for_each(|port| remark(&port.to_string()));
                if status.exit.is_some() && last.exit.is_none() {
                    keeper.post(&ToKeeper::Kill);
                }
                last = *status;
            }
            FromKeeper::Frame { .. } => {}
        }
    }
    forwarding.close();
    child.wait()?;
    Ok(last)
}
