//! The back end that runs commands on this machine, each under a keeper.

use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, to_value};

use super::{Backend, Handle, LocalFuture, machine_info, shell};
use crate::config::{MachineSettings, Paths, spelling};
use crate::os::{self, lock, process, socket};
use crate::protocol::keeper::{Launch, files};
use crate::protocol::machine::{Found, Query, Readiness, Ready};
use crate::protocol::receipt::Grant;
use crate::protocol::role;
use crate::protocol::sandbox::{Abilities, Profile};
use crate::protocol::session::Spec;
use crate::sandbox::profile;
use crate::sandbox::warden::link::{Membership, Setup, Unavailable};

pub struct Local {
    paths: Paths,
    workspace: PathBuf,
    shell: String,
    /// `None` when the settings ask for no sandbox.
    profile: Option<Profile>,
    setup: Setup,
    warden: RefCell<Option<Result<Membership, Unavailable>>>,
}

impl Local {
    /// `owner` names the conversation, or whatever else the sandbox is for.
    pub fn new(
        paths: &Paths,
        owner: &str,
        workspace: &Path,
        settings: &MachineSettings,
    ) -> Result<Self> {
        let (confinement, witness) = (settings.sandbox.confinement, settings.sandbox.witness);
        let folder = paths.run().join(format!(
            "{owner}.{}-{}.warden",
            spelling(confinement),
            spelling(witness)
        ));
        Ok(Self {
            profile: profile::from_settings(settings, paths, workspace)?,
            shell: shell::default_program(settings.shell.as_deref()),
            paths: paths.clone(),
            workspace: workspace.to_owned(),
            setup: Setup {
                folder,
                confinement,
                witness,
            },
            warden: RefCell::default(),
        })
    }

    /// A keeper that is yet to be started, the socket to it, and the first thing to tell it.
    pub fn keeper(&self, spec: Spec, folder: &Path) -> Result<(Command, UnixStream, Launch)> {
        os::create_private_dir(folder)
            .with_context(|| format!("can't make {}", folder.display()))?;
        let (near, far) = UnixStream::pair()?;
        let mut command = process::role_command(role::KEEPER);
        command
            .env_clear()
            .stdin(OwnedFd::from(far))
            .stdout(Stdio::null())
            .stderr(lock::create_held(&folder.join(files::LOCK))?);
        let warden = spec.sandbox.is_some().then(|| self.setup.folder.clone());
        Ok((
            command,
            near,
            Launch {
                spec,
                folder: folder.to_owned(),
                warden,
            },
        ))
    }

    /// Starts the warden if there is none. Fails with [`Unavailable`] on a machine with no confinement.
    pub fn abilities(&self) -> Result<Abilities> {
        let mut warden = self.warden.borrow_mut();
        warden.take_if(|warden| {
            warden
                .as_mut()
                .is_ok_and(|membership| !membership.is_alive())
        });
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

    /// `None` when the settings ask for no sandbox.
    pub fn ready(&self, grants: &[Grant]) -> Result<Option<Ready>> {
        let Some(base) = &self.profile else {
            return Ok(None);
        };
        let (abilities, profile) = (
            self.abilities()?,
            profile::for_command(base, &self.workspace, grants),
        );
        profile::check(&profile, abilities.confinement)?;
        Ok(Some(Ready { abilities, profile }))
    }
}

impl Backend for Local {
    fn answer(&self, query: Query) -> LocalFuture<'_, Result<Value>> {
        let found = |path: &PathBuf| Found {
            path: os::resolve(path),
            is_folder: path.is_dir(),
            is_file: path.is_file(),
        };
        Box::pin(async move {
            Ok(match query {
                Query::Info => to_value(machine_info::survey(
                    &self.paths,
                    &self.workspace,
                    &self.shell,
                    self.profile.as_ref(),
                ))?,
                Query::LoginShell => {
                    to_value(shell::login_state(&self.shell, &self.paths.home).await?)?
                }
                Query::Look { paths } => to_value(paths.iter().map(found).collect::<Vec<_>>())?,
                Query::Sandbox { grants } => to_value(match self.ready(&grants) {
                    Ok(ready) => ready.map_or(Readiness::NotWanted, Readiness::Ready),
                    Err(error) => Readiness::Unavailable(error.downcast::<Unavailable>()?.0),
                })?,
            })
        })
    }

    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle> {
        let (command, stream, launch) = self.keeper(spec, folder)?;
        // The runtime reaps a child that is dropped, and leaves it running.
        tokio::process::Command::from(command)
            .spawn()
            .context("starting a keeper")?;
        Ok(Handle::new(folder, Some(stream), Some(launch)))
    }

    fn adopt(&self, folder: &Path) -> Handle {
        Handle::new(
            folder,
            socket::connect(&folder.join(files::SOCKET)).ok(),
            None,
        )
    }
}
