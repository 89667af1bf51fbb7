//! The back end that runs commands on this machine, each under a keeper.

use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::{Backend, Handle};
use crate::config::{self, Paths, spelling};
use crate::os::{self, lock, process, socket};
use crate::protocol::keeper::{Launch, files};
use crate::protocol::role;
use crate::protocol::sandbox::Abilities;
use crate::protocol::session::Spec;
use crate::sandbox::warden::link::{Membership, Setup, Unavailable};

pub struct Local {
    setup: Setup,
    warden: RefCell<Option<Result<Membership, Unavailable>>>,
}

impl Local {
    /// `owner` names the conversation, or whatever else the sandbox is for.
    pub fn new(paths: &Paths, owner: &str, settings: &config::Sandbox) -> Self {
        let (confinement, witness) = (settings.confinement, settings.witness);
        let folder =
            paths.run().join(format!("{owner}.{}-{}.warden", spelling(confinement), spelling(witness)));
        Self { setup: Setup { folder, confinement, witness }, warden: RefCell::default() }
    }

    /// A keeper that is yet to be started, the socket to it, and the first thing to tell it.
    pub fn keeper(&self, spec: Spec, folder: &Path) -> Result<(Command, UnixStream, Launch)> {
        os::create_private_dir(folder).with_context(|| format!("can't make {}", folder.display()))?;
        let (near, far) = UnixStream::pair()?;
        let mut command = process::role_command(role::KEEPER);
        command
            .env_clear()
            .stdin(OwnedFd::from(far))
            .stdout(Stdio::null())
            .stderr(lock::create_held(&folder.join(files::LOCK))?);
        let warden = spec.sandbox.is_some().then(|| self.setup.folder.clone());
        Ok((command, near, Launch { spec, folder: folder.to_owned(), warden }))
    }
}

impl Backend for Local {
    fn sandbox(&self) -> Result<Abilities> {
        let mut warden = self.warden.borrow_mut();
        warden.take_if(|warden| warden.as_mut().is_ok_and(|membership| !membership.is_alive()));
        let outcome = match warden.take() {
            Some(known) => known,
            None => match Membership::obtain(&self.setup) {
                Ok(membership) => Ok(membership),
                Err(error) => Err(error.downcast::<Unavailable>()?),
            },
        };
        match warden.insert(outcome) {
            Ok(membership) => Ok(membership.welcome.abilities.clone()),
            Err(Unavailable(reason)) => Err(Unavailable(reason.clone()).into()),
        }
    }

    fn runs_unsandboxed(&self) -> bool {
        true
    }

    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle> {
        let (command, stream, launch) = self.keeper(spec, folder)?;
        // The runtime reaps a child that is dropped, and leaves it running.
        tokio::process::Command::from(command).spawn().context("starting a keeper")?;
        Ok(Handle::new(folder, Some(stream), Some(launch)))
    }

    fn adopt(&self, folder: &Path) -> Handle {
        Handle::new(folder, socket::connect(&folder.join(files::SOCKET)).ok(), None)
    }
}
