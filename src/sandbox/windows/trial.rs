//! Showing, before anything runs, that the sandbox lets a write through and stops another.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::loan::Loan;
use super::restraint;
use crate::os::process;
use crate::os::windows::job::Job;
use crate::os::windows::spawn::{Restraint, Start, Streams};
use crate::protocol::role;
use crate::protocol::sandbox::{Access, Confinement, Profile};

const REMOVAL_LACK: &str = "This sandbox does not stop a command from removing files outside the \
    writable roots, or .git, as a trial has just shown. Try confinement = \"appcontainer\".";

/// Gives what the sandbox turned out to lack. The files that are out of bounds are in the loan's own
/// folder, whose permissions are those of the rest of the user's profile.
pub fn run(loan: &Loan, confinement: Confinement, temp: &Path) -> Result<Option<String>> {
    let (allowed, forbidden) = (temp.join("trial"), loan.folder.join("trial"));
    let mut profile = Profile::default();
    profile.add_zone(temp, Access::Writable);
    let restraint = restraint::prepare(loan, &profile, confinement)?;

    let code = probe(&restraint, temp, "write", &[&allowed, &forbidden])?;
    ensure!(
        !forbidden.exists(),
        "a trial could write outside the writable roots, so this system does not enforce it"
    );
    ensure!(
        fs::remove_file(allowed).is_ok(),
        "a trial could not write where it may (exit code {code:#x})"
    );

    // Windows does not count the right to remove what a folder holds among the writes that it restricts.
    fs::write(&forbidden, "")?;
    probe(&restraint, temp, "remove", &[&forbidden])?;
    Ok((!forbidden.exists()).then(|| REMOVAL_LACK.to_owned()))
}

/// Gives its exit code.
fn probe(restraint: &Restraint, cwd: &Path, verb: &str, files: &[&Path]) -> Result<i32> {
    let mut argv = vec![
        process::own_binary(),
        role::PROBE.to_owned(),
        verb.to_owned(),
    ];
    argv.extend(files.iter().map(|path| path.to_string_lossy().into_owned()));
    let null = || {
        File::options()
            .read(true)
            .write(true)
            .open("NUL")
            .map(Into::into)
    };
    let job = Job::new()?;
    let start = Start {
        argv: &argv,
        cwd,
        env: &process::own_env(),
        streams: Streams::Handles([null()?, null()?, null()?], Vec::new()),
        restraint: Some(restraint),
        job: &job,
    };
    Ok(start.spawn().context("starting the trial")?.wait()?)
}
