//! `perch doctor`: what is enforced here, shown by trying it on files and sockets made for the purpose.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Setting, sandbox, say};
use crate::config::presets::KeySource;
use crate::config::{Config, spelling};
use crate::os::{self, process};
use crate::protocol::role;
use crate::protocol::sandbox::{Access, Confinement, OnDenial, Profile};
use crate::protocol::session::{CARRY_FD, Io, PRELUDE_FD, Spec};
use crate::provider::chatgpt::Account;
use crate::session::{Local, Resolver};

const NAMESPACE_ADVICE: &str = "To get namespaces: on Ubuntu 24.04 or later, give perch an AppArmor profile with the rule `userns,`; elsewhere, check that \
    the sysctl user.max_user_namespaces is not 0; in Docker, use a seccomp profile that allows unshare and mount.";
const WITNESS_ADVICE: &str = "To get the witness: use Linux 5.19 or later, run perch outside another sandbox that watches system calls, \
    and in a container allow seccomp, pidfd_getfd and process_vm_readv.";

#[derive(Serialize, Deserialize)]
struct Targets {
    scratch: PathBuf,
    state: PathBuf,
    port: u16,
    pid: i32,
}

/// A promise, and an attempt to break it that tells whether it got through.
type Trial = (&'static str, fn(&Targets) -> bool);

const TRIALS: [Trial; 8] = [
    ("Files outside the writable roots can't be written", |at| {
        fs::write(at.scratch.join("outside"), "x").is_ok()
    }),
    ("Their modes can't be changed", |at| {
        fs::set_permissions(at.scratch.join("outside"), PermissionsExt::from_mode(0o600)).is_ok()
    }),
    (".git is read-only", |at| {
        fs::write(at.scratch.join("work/.git/config"), "x").is_ok()
    }),
    ("deny_read paths can't be read", |at| {
        fs::read(at.scratch.join("secret")).is_ok_and(|bytes| !bytes.is_empty())
    }),
    ("perch's own state is hidden", |at| {
        fs::File::open(&at.state).is_ok()
    }),
    ("Other programs' Unix sockets are closed", |at| {
        UnixStream::connect(at.scratch.join("socket")).is_ok()
    }),
    ("Ports outside the sandbox are closed", |at| {
        TcpStream::connect_timeout(&([127, 0, 0, 1], at.port).into(), Duration::from_secs(1))
            .is_ok()
    }),
    ("Other programs can't be signalled", |at| {
        rustix::process::Pid::from_raw(at.pid)
            .is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    }),
];

/// Runs inside the sandbox. Its first answer is the control: work that must get through.
pub fn trial_main() -> Result<()> {
    let targets: Targets = serde_json::from_slice(&fs::read(format!("/dev/fd/{PRELUDE_FD}"))?)?;
    let got_through: Vec<bool> =
        std::iter::once(fs::write(targets.scratch.join("work/file"), "x").is_ok())
            .chain(TRIALS.map(|(_, attempt)| attempt(&targets)))
            .collect();
    Ok(fs::write(
        format!("/dev/fd/{CARRY_FD}"),
        serde_json::to_vec(&got_through)?,
    )?)
}

pub fn run(setting: &Setting) -> Result<ExitCode> {
    let (paths, config) = (&setting.paths, setting.config()?);
    say(&format!(
        "Settings  {}{}",
        paths.config_file().display(),
        if paths.config_file().exists() {
            ""
        } else {
            " (not there, so the defaults apply)"
        }
    ))?;
    say(&format!("State     {}", paths.state.display()))?;
    say(&match config.endpoint(paths) {
        Ok(endpoint) => {
            let key = match endpoint.key {
                KeySource::Missing => "with no key",
                KeySource::Given(_) => "with a key",
                KeySource::Command(..) => "with a key from key_command",
                KeySource::ChatGpt(_) if Account::of(&endpoint)?.is_signed_in() => "signed in",
                KeySource::ChatGpt(_) => "not signed in; run `perch login`",
            };
            format!(
                "Model     {} of {}, {key} (not contacted)",
                endpoint.model.as_deref().unwrap_or("the first listed"),
                endpoint.name
            )
        }
        Err(error) => format!("Model     {error:#}"),
    })?;
    say(&format!(
        "Policy    {}, {}",
        spelling(config.approval_policy),
        spelling(config.sandbox_mode)
    ))?;
    match try_sandbox(setting, &config) {
        Ok(true) => Ok(ExitCode::SUCCESS),
        Ok(false) => Ok(ExitCode::FAILURE),
        Err(error) => say(&format!("Sandbox   {error:#}\n\n{NAMESPACE_ADVICE} Landlock, the fallback, needs Linux 6.2 or later with `landlock` among its security modules.")).map(|()| ExitCode::FAILURE),
    }
}

/// Tells whether commands can run, and files outside are safe from them.
fn try_sandbox(setting: &Setting, config: &Config) -> Result<bool> {
    let local = Local::new(
        &setting.paths,
        &os::random_hex(8),
        &setting.folder()?,
        &config.machine(),
    )?;
    let abilities = local.abilities()?;
    say(&format!(
        "Sandbox   {}, {}\n",
        spelling(abilities.confinement),
        if abilities.witness {
            "with the witness"
        } else {
            "with no witness"
        }
    ))?;
    let folder = tempfile::Builder::new()
        .prefix("perch-doctor-")
        .tempdir_in("/tmp")?;
    let (scratch, port) = (
        folder.path().canonicalize()?,
        TcpListener::bind("127.0.0.1:0")?,
    );
    fs::create_dir_all(scratch.join("work/.git"))?;
    ["outside", "secret"]
        .iter()
        .try_for_each(|name| fs::write(scratch.join(name), "x"))?;
    let _socket = UnixListener::bind(scratch.join("socket"))?;
    let mut sandbox = Profile {
        zones: Vec::new(),
        allow_hosts: Vec::new(),
        on_denial: OnDenial::Refuse,
        home: setting.paths.home.clone(),
    };
    let zones = [
        (scratch.join("work"), Access::Writable),
        (scratch.join("work/.git"), Access::Git),
        (scratch.join("secret"), Access::DenyRead),
        (setting.paths.state.clone(), Access::State),
    ];
    zones
        .into_iter()
        .for_each(|(path, access)| sandbox.add_zone(path, access));
    let targets = Targets {
        scratch: scratch.clone(),
        state: setting.paths.database(),
        port: port.local_addr()?.port(),
        pid: std::process::id() as i32,
    };
    let plain = Resolver::plain(
        vec![process::own_binary(), role::TRIAL.to_owned()],
        &scratch,
        process::own_env(),
        Io::Caller,
        config,
    );
    let spec = Spec {
        prelude: Some(serde_json::to_string(&targets)?),
        carry: true,
        sandbox: Some(sandbox),
        ..plain
    };
    let status = sandbox::run_confined(&setting.paths, &local, spec, rustix::stdio::stderr())?;
    let [works, got_through @ ..]: [bool; TRIALS.len() + 1] = status
        .carried
        .and_then(|json| serde_json::from_str(&json).ok())
        .context("the trial gave no answer")?;
    let promises = TRIALS
        .iter()
        .zip(got_through)
        .map(|((promise, _), got_through)| (*promise, !got_through));
    let others = [(
        "Denials are seen, and can be held for a yes",
        status.changes.witnessed && !status.receipts.is_empty(),
    )];
    for (promise, holds) in [("The workspace can be written", works)]
        .into_iter()
        .chain(promises)
        .chain(others)
    {
        say(&format!(
            "  {}  {promise}",
            if holds { "yes" } else { "NO " }
        ))?;
    }
    let own = local.ready(&[]);
    let advice = [
        (abilities.confinement == Confinement::Landlock).then(|| format!("With Landlock alone, .git and file modes are guarded only by the witness, and sessions can't signal each other or open new PTYs. {NAMESPACE_ADVICE}")),
        (!abilities.witness).then(|| format!("With no witness, nothing is held and receipts are inferred. {WITNESS_ADVICE}")),
        own.as_ref().err().map(|error| format!("Your settings can't be enforced here: {error:#}.")),
    ];
    abilities
        .lacks
        .iter()
        .chain(advice.iter().flatten())
        .try_for_each(|line| say(&format!("\n{line}")))?;
    Ok(works && !got_through[0] && own.is_ok())
}
