//! Finding out, by trying, what this machine can enforce.

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::WaitOptions;

use super::init::Init;
use crate::config::{ConfinementChoice, WitnessChoice, spelling};
use crate::os::process;
use crate::protocol::sandbox::{Abilities, Confinement};
use crate::sandbox::linux::filter::{Plan, Watch};
use crate::sandbox::linux::{ruleset, sys};
use crate::sandbox::warden::link::Setup;

pub fn choose(setup: &Setup) -> Result<(Abilities, Option<Init>)> {
    if let ConfinementChoice::RestrictedToken | ConfinementChoice::AppContainer = setup.confinement
    {
        bail!(
            "confinement = \"{}\" exists only on Windows",
            spelling(setup.confinement)
        );
    }
    try_filter(Watch::Nothing).context("seccomp filters are refused")?;
    let mut lacks = Vec::new();
    let init = choose_confinement(setup, &mut lacks)?;

    let mut witness = false;
    if setup.witness == WitnessChoice::Auto {
        match try_filter(Watch::Writes) {
            Ok(()) => witness = true,
            Err(error) => lacks.push(format!(
                "The witness can't run here ({error:#}), so nothing is held and denials are \
                 inferred."
            )),
        }
    }

    let confinement = if init.is_some() {
        Confinement::Namespaces
    } else {
        Confinement::Landlock
    };
    let abilities = Abilities {
        confinement,
        witness,
        lacks,
    };
    Ok((abilities, init))
}

/// Gives the namespaces' first process, or `None` when Landlock is to confine.
fn choose_confinement(setup: &Setup, lacks: &mut Vec<String>) -> Result<Option<Init>> {
    let choice = setup.confinement;
    if choice == ConfinementChoice::Landlock {
        let lack = ruleset::check_kernel().map_err(|error| anyhow!("Landlock: {error:#}"))?;
        lacks.extend(lack);
        return Ok(None);
    }

    let error = match Init::start(&setup.devices) {
        Ok(init) => return Ok(Some(init)),
        Err(error) if choice == ConfinementChoice::Namespaces => bail!("namespaces: {error:#}"),
        Err(error) => error,
    };
    let lack = ruleset::check_kernel()
        .map_err(|landlock| anyhow!("namespaces: {error:#}; Landlock: {landlock:#}"))?;
    lacks.push(format!(
        "Namespaces don't work here ({error:#}), so Landlock confines commands. `perch doctor` \
         shows what that loses."
    ));
    lacks.extend(lack);
    Ok(None)
}

/// A filter can't be taken off, so a child tries it on.
fn try_filter(witness: Watch) -> Result<()> {
    let program = Plan {
        confinement: Confinement::Landlock,
        witness,
        landlock_guards_sockets: false,
        kernel_guards_truncation: true,
    }
    .build();
    let install = || -> std::io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        if let Watch::Nothing = witness {
            return sys::install_filter(&program);
        }
        can_look_into_process()?;
        sys::install_watched_filter(&program).map(drop)
    };
    let child = process::fork(|| match install() {
        Ok(()) => 0,
        Err(error) => error.raw_os_error().unwrap_or(libc::EPERM),
    })?;

    let ended = rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    match ended.and_then(|(_, status)| status.exit_status()) {
        Some(0) => Ok(()),
        Some(errno) => Err(std::io::Error::from_raw_os_error(errno).into()),
        None => Err(anyhow!("the trial was killed")),
    }
}

/// Containers often refuse the two calls with which the witness looks into a command.
fn can_look_into_process() -> std::io::Result<()> {
    use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
    pidfd_getfd(
        pidfd_open(getpid(), PidfdFlags::empty())?,
        0,
        PidfdGetfdFlags::empty(),
    )?;
    let probe = [1u8];
    process::read_memory(getpid(), probe.as_ptr() as u64, &mut [0]).map(drop)
}
