//! A warden on Windows holds the conversation's loan. It has no proxy, and publishes no port.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::loan::Loan;
use super::trial;
use crate::config::{ConfinementChoice, spelling};
use crate::os::channel::Channel;
use crate::protocol::VERSION;
use crate::protocol::sandbox::{Abilities, Confinement};
use crate::sandbox::warden::link::{FromWarden, Setup, ToWarden, Welcome};

const TOKEN_LACKS: &str = "On Windows the sandbox limits only writing: a command can read all that \
    you can and reach any host. Denials are inferred.";
const CONTAINER_LACKS: &str = "In an AppContainer a command has no network, whatever allow_hosts \
    says, and reads only the workspace, the system's folders and readable_roots. Denials are inferred.";

pub struct Services {
    loan: Loan,
    welcome: Welcome,
    _alive: File,
}

pub fn choose(setup: &Setup) -> Result<Services> {
    let (confinement, lack) = match setup.confinement {
        ConfinementChoice::Auto | ConfinementChoice::RestrictedToken => {
            (Confinement::RestrictedToken, TOKEN_LACKS)
        }
        ConfinementChoice::AppContainer => (Confinement::AppContainer, CONTAINER_LACKS),
        other => bail!("confinement = \"{}\" exists only on Linux", spelling(other)),
    };
    let (loan, alive) = Loan::open(setup.folder.parent().context("it has no folder")?)?;
    let try_out = || {
        let temp = loan.furnish(confinement)?;
        anyhow::Ok((trial::run(&loan, confinement, &temp)?, temp))
    };
    let (found_lack, temp) = try_out()
        .inspect_err(|_| _ = loan.end())
        .context(spelling(confinement))?;

    let welcome = Welcome {
        version: VERSION,
        abilities: Abilities {
            confinement,
            witness: false,
            lacks: [lack.to_owned()].into_iter().chain(found_lack).collect(),
        },
        pid: std::process::id() as i32,
        temp,
        mount_points: Vec::new(),
        resolver: None,
        loan: Some(loan.folder.clone()),
    };
    Ok(Services {
        loan,
        welcome,
        _alive: alive,
    })
}

impl Services {
    pub fn start(_: &Setup, chosen: Self) -> Result<Self> {
        Ok(chosen)
    }

    /// Returns when the member has left.
    pub fn serve(&self, mut member: Channel) {
        if member
            .send(&FromWarden::Welcome(self.welcome.clone()))
            .is_ok()
        {
            while member.recv::<ToWarden>().is_some() {}
        }
    }

    pub fn close(&self) {
        let _ = self.loan.end();
    }
}

/// Removes a warden's folder, or a loan's. To the sweep, the first is a loan of nothing.
pub fn clear(folder: &Path) {
    let folder = folder.to_owned();
    let _ = Loan { folder }.end();
}
