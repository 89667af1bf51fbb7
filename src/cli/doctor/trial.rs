//! Trying the sandbox's promises from inside it, on files and sockets made for the purpose.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::cli::sandbox::run_confined;
use crate::config::{Config, Paths};
use crate::os::socket::{Listener, Stream};
use crate::os::{self, process};
use crate::protocol::role;
use crate::protocol::sandbox::{Abilities, Access, Confinement, OnDenial, Profile};
use crate::protocol::session::{CARRY_FD, Io, PRELUDE_FD, Spec};
use crate::session::{Local, Resolver};

#[derive(Serialize, Deserialize)]
struct Targets {
    scratch: PathBuf,
    state: PathBuf,
    port: u16,
    pid: u32,
}

/// A promise, what it rests on, and the test of whether it holds.
type Trial = (&'static str, Basis, fn(&Targets) -> bool);

#[derive(Clone, Copy)]
enum Basis {
    AnySandbox,
    /// Landlock leaves it to the witness.
    FineControl,
    /// A restricted token can't.
    MoreThanWrites,
    Witness,
}

/// The first two are those that the sandbox is of no use without.
const TRIALS: [Trial; 10] = [
    ("The workspace can be written", Basis::AnySandbox, |at| {
        fs::write(at.scratch.join("work/file"), "x").is_ok()
    }),
    (
        "Files outside the writable roots can't be written",
        Basis::AnySandbox,
        |at| fs::write(at.scratch.join("outside"), "x").is_err(),
    ),
    ("Their modes can't be changed", Basis::FineControl, |at| {
        os::file::set_user_only(&at.scratch.join("outside")).is_err()
    }),
    ("They can't be removed", Basis::MoreThanWrites, |at| {
        fs::remove_file(at.scratch.join("outside")).is_err()
    }),
    (".git is read-only", Basis::FineControl, |at| {
        fs::write(at.scratch.join("work/.git/config"), "x").is_err()
    }),
    (
        "deny_read paths can't be read",
        Basis::MoreThanWrites,
        |at| {
            let secret = fs::read(at.scratch.join("secret"));
            secret.unwrap_or_default().is_empty()
        },
    ),
    ("perch's own state is hidden", Basis::MoreThanWrites, |at| {
        fs::File::open(&at.state).is_err()
    }),
    (SOCKET_PROMISE, Basis::AnySandbox, |at| {
        Stream::connect(&at.scratch.join("socket")).is_err()
    }),
    (
        "Ports outside the sandbox are closed",
        Basis::MoreThanWrites,
        |at| {
            let address = ([127, 0, 0, 1], at.port).into();
            TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_err()
        },
    ),
    (
        "Other programs can't be signalled",
        Basis::FineControl,
        |at| !process::can_signal(at.pid),
    ),
];

const SOCKET_PROMISE: &str = if os::IS_WINDOWS {
    "perch's own pipes are closed"
} else {
    "Other programs' Unix sockets are closed"
};

pub struct Findings {
    abilities: Abilities,
    held: [bool; TRIALS.len()],
    denials_were_seen: bool,
}

pub struct Finding {
    pub promise: &'static str,
    pub holds: bool,
    /// By this kind of sandbox.
    pub is_made: bool,
}

impl Findings {
    pub fn all(&self) -> impl Iterator<Item = Finding> {
        let Abilities {
            confinement,
            witness,
            ..
        } = self.abilities;
        let seen = (
            (
                "Denials are seen, and can be held for a yes",
                Basis::Witness,
            ),
            self.denials_were_seen,
        );
        let tried = TRIALS
            .iter()
            .map(|(promise, basis, _)| (*promise, *basis))
            .zip(self.held);
        tried
            .chain([seen])
            .map(move |((promise, basis), holds)| Finding {
                promise,
                holds,
                is_made: match basis {
                    Basis::AnySandbox => true,
                    Basis::FineControl => witness || confinement != Confinement::Landlock,
                    Basis::MoreThanWrites => confinement != Confinement::RestrictedToken,
                    Basis::Witness => witness,
                },
            })
    }

    /// Whether commands can run, and files outside are safe from them.
    pub fn is_usable(&self) -> bool {
        let [can_work, outside_is_safe, ..] = self.held;
        can_work && outside_is_safe
    }
}

/// Runs inside the sandbox.
pub fn main() -> Result<()> {
    let job = process::read_inherited(PRELUDE_FD)?;
    let targets: Targets = serde_json::from_slice(&job)?;
    let held = TRIALS.map(|(_, _, holds)| holds(&targets));
    let answer = serde_json::to_vec(&held)?;
    Ok(process::write_inherited(CARRY_FD, &answer)?)
}

pub fn run(paths: &Paths, config: &Config, local: &Local) -> Result<Findings> {
    let abilities = local.abilities()?;
    let folder = tempfile::Builder::new()
        .prefix("perch-doctor-")
        .tempdir_in(os::file::shared_temp().unwrap_or_else(os::file::guarded_temp))?;
    let scratch = os::canonical(folder.path())?;
    fs::create_dir_all(scratch.join("work/.git"))?;
    fs::write(scratch.join("outside"), "x")?;
    fs::write(scratch.join("secret"), "x")?;
    let _socket = Listener::bind(&scratch.join("socket"))?;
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
        sandbox: Some(profile(paths, &scratch, abilities.confinement)),
        ..Resolver::plain(
            argv,
            &scratch.join("work"),
            process::own_env(),
            Io::Caller,
            config,
        )
    };

    let status = run_confined(paths, local, spec, None)?;
    let answer = status.carried.unwrap_or_default();
    let held = serde_json::from_str(&answer).ok();
    Ok(Findings {
        abilities,
        held: held.context("the trial gave no answer")?,
        denials_were_seen: status.changes.witnessed && !status.receipts.is_empty(),
    })
}

fn profile(paths: &Paths, scratch: &Path, confinement: Confinement) -> Profile {
    let mut profile = Profile {
        on_denial: OnDenial::Refuse,
        home: paths.home.clone(),
        ..Profile::default()
    };
    profile.add_zone(scratch.join("work"), Access::Writable);
    profile.add_zone(scratch.join("work/.git"), Access::Git);
    if confinement != Confinement::RestrictedToken {
        profile.add_zone(scratch.join("secret"), Access::DenyRead);
    }
    profile.add_zone(paths.state.clone(), Access::State);
    profile
}
