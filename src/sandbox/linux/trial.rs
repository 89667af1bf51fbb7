//! Finding out, by trying, what this machine can enforce.

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::WaitOptions;

use super::init::Init;
use crate::config::{ConfinementChoice, WitnessChoice};
use crate::os::process;
use crate::protocol::sandbox::{Abilities, Confinement};
use crate::sandbox::linux::filter::{self, Plan, Watch};
use crate::sandbox::linux::{ruleset, sys};
use crate::sandbox::warden::link::Setup;

pub fn choose(setup: &Setup) -> Result<(Abilities, Option<Init>)> {
    try_filter(Watch::Nothing).context("seccomp filters are refused")?;
    let mut lacks = Vec::new();
    let namespaces = (setup.confinement != ConfinementChoice::Landlock).then(Init::start);
    let init = match (namespaces, ruleset::check_kernel()) {
        (Some(Ok(init)), _) => Some(init),
        (Some(Err(error)), _) if setup.confinement == ConfinementChoice::Namespaces => {
            bail!("namespaces: {error:#}")
        }
        (Some(Err(error)), Err(landlock)) => bail!("namespaces: {error:#}; Landlock: {landlock:#}"),
        (None, Err(landlock)) => bail!("Landlock: {landlock:#}"),
        (failed, Ok(lack)) => {
            lacks.extend(failed.and_then(Result::err).map(|error| {
                format!("Namespaces don't work here ({error:#}), so Landlock confines commands. `perch doctor` shows what that loses.")
            }));
            lacks.extend(lack);
            None
        }
    };
    let witness = setup.witness == WitnessChoice::Auto
        && try_filter(Watch::Writes)
            .map_err(|error| {
                lacks.push(format!(
                    "The witness can't run here ({error:#}), so nothing is held and denials are inferred."
                ))
            })
            .is_ok();
    let confinement = if init.is_some() {
        Confinement::Namespaces
    } else {
        Confinement::Landlock
    };
    Ok((
        Abilities {
            confinement,
            witness,
            lacks,
        },
        init,
    ))
}

/// A filter can't be taken off, so a child tries it on.
fn try_filter(witness: Watch) -> Result<()> {
    let program = filter::build(Plan {
        confinement: Confinement::Landlock,
        witness,
        landlock_guards_sockets: false,
    });
    let child = process::fork(|| {
        let installed = rustix::thread::set_no_new_privs(true)
            .map_err(Into::into)
            .and_then(|()| match witness {
                Watch::Nothing => sys::install_filter(&program),
                _ => can_borrow_descriptors()
                    .and_then(|()| sys::install_watched_filter(&program))
                    .map(drop),
            });
        installed.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EPERM), |()| 0)
    })?;
    match rustix::process::waitpid(Some(child), WaitOptions::empty())?
        .and_then(|(_, status)| status.exit_status())
    {
        Some(0) => Ok(()),
        Some(errno) => Err(std::io::Error::from_raw_os_error(errno).into()),
        None => Err(anyhow!("the trial was killed")),
    }
}

/// Containers often refuse the two calls with which the witness looks into a command.
fn can_borrow_descriptors() -> std::io::Result<()> {
    use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
    pidfd_getfd(
        pidfd_open(getpid(), PidfdFlags::empty())?,
        0,
        PidfdGetfdFlags::empty(),
    )?;
    let probe = [1u8];
    process::read_memory(getpid(), probe.as_ptr() as u64, &mut [0]).map(drop)
}
