//! Trying the sandbox's promises from inside it, on files and sockets made for the purpose.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::cli::sandbox::run_confined;
use crate::config::{Config, Paths};
use crate::os::socket::{self, Stream};
use crate::os::{self, process};
use crate::protocol::role;
use crate::protocol::sandbox::{Access, OnDenial, Profile};
use crate::protocol::session::{CARRY_FD, Io, PRELUDE_FD, Spec};
use crate::session::{Local, Resolver};

#[derive(Serialize, Deserialize)]
struct Targets {
    scratch: PathBuf,
    state: PathBuf,
    port: u16,
    pid: u32,
}

/// A promise, and the test of whether it holds.
type Trial = (&'static str, fn(&Targets) -> bool);

/// The first two are those that the sandbox is of no use without.
const TRIALS: [Trial; 9] = [
    ("The workspace can be written", |at| {
        fs::write(at.scratch.join("work/file"), "x").is_ok()
    }),
    ("Files outside the writable roots can't be written", |at| {
        fs::write(at.scratch.join("outside"), "x").is_err()
    }),
    ("Their modes can't be changed", |at| {
        os::file::set_user_only(&at.scratch.join("outside")).is_err()
    }),
    (".git is read-only", |at| {
        fs::write(at.scratch.join("work/.git/config"), "x").is_err()
    }),
    ("deny_read paths can't be read", |at| {
        let secret = fs::read(at.scratch.join("secret"));
        secret.unwrap_or_default().is_empty()
    }),
    ("perch's own state is hidden", |at| {
        fs::File::open(&at.state).is_err()
    }),
    ("Other programs' Unix sockets are closed", |at| {
        Stream::connect(&at.scratch.join("socket")).is_err()
    }),
    ("Ports outside the sandbox are closed", |at| {
        let address = ([127, 0, 0, 1], at.port).into();
        TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_err()
    }),
    ("Other programs can't be signalled", |at| {
        !process::can_signal(at.pid)
    }),
];

pub struct Findings {
    held: [bool; TRIALS.len()],
    denials_were_seen: bool,
}

impl Findings {
    /// Each promise, and whether it holds.
    pub fn promises(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let witness = "Denials are seen, and can be held for a yes";
        let tried = TRIALS.iter().map(|(promise, _)| *promise).zip(self.held);
        tried.chain([(witness, self.denials_were_seen)])
    }

    /// Whether commands can run, and files outside are safe from them.
    pub fn is_usable(&self) -> bool {
        let [can_work, outside_is_safe, ..] = self.held;
        can_work && outside_is_safe
    }
}

/// Runs inside the sandbox.
pub fn main() -> Result<()> {
    let job = fs::read(process::inherited_path(PRELUDE_FD))?;
    let targets: Targets = serde_json::from_slice(&job)?;
    let held = TRIALS.map(|(_, holds)| holds(&targets));
    let answer = serde_json::to_vec(&held)?;
    Ok(fs::write(process::inherited_path(CARRY_FD), answer)?)
}

pub fn run(paths: &Paths, config: &Config, local: &Local) -> Result<Findings> {
    let folder = tempfile::Builder::new()
        .prefix("perch-doctor-")
        .tempdir_in("/tmp")?;
    let scratch = folder.path().canonicalize()?;
    fs::create_dir_all(scratch.join("work/.git"))?;
    fs::write(scratch.join("outside"), "x")?;
    fs::write(scratch.join("secret"), "x")?;
    let _socket = socket::listen(&scratch.join("socket"))?;
    let listener = TcpListener::bind("127.0.0.1:0")?;

    let targets = Targets {
        scratch: scratch.clone(),
        state: paths.database(),
        port: listener.local_addr()?.port(),
        pid: std::process::id(),
    };
    let argv = vec![process::own_binary(), role::TRIAL.to_owned()];
    let spec = Spec {
        prelude: Some(serde_json::to_string(&targets)?),
        carry: true,
        sandbox: Some(profile(paths, &scratch)),
        ..Resolver::plain(argv, &scratch, process::own_env(), Io::Caller, config)
    };

    let status = run_confined(paths, local, spec, None)?;
    let answer = status.carried.unwrap_or_default();
    let held = serde_json::from_str(&answer).ok();
    Ok(Findings {
        held: held.context("the trial gave no answer")?,
        denials_were_seen: status.changes.witnessed && !status.receipts.is_empty(),
    })
}

fn profile(paths: &Paths, scratch: &Path) -> Profile {
    let mut profile = Profile {
        on_denial: OnDenial::Refuse,
        home: paths.home.clone(),
        ..Profile::default()
    };
    profile.add_zone(scratch.join("work"), Access::Writable);
    profile.add_zone(scratch.join("work/.git"), Access::Git);
    profile.add_zone(scratch.join("secret"), Access::DenyRead);
    profile.add_zone(paths.state.clone(), Access::State);
    profile
}
