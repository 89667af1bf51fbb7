//! What a warden does for its keepers.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::names::Names;
use super::ports::Ports;
use super::proxy::Keeper;
use super::relay;
use super::system::{self, Init};
use crate::os::channel::Channel;
use crate::os::{self, process};
use crate::protocol::VERSION;
use crate::protocol::sandbox::Abilities;
use crate::sandbox::warden::link::{FromWarden, Setup, ToWarden, Welcome};

/// A link to the temporary folder, so that a killed warden's can be found and removed.
const TEMP_LINK: &str = "temp";

pub struct Services {
    welcome: Welcome,
    init: Option<Arc<Init>>,
    ports: Arc<Ports>,
    names: Arc<Names>,
}

impl Services {
    pub(in crate::sandbox) fn start(
        setup: &Setup,
        (abilities, mut init): (Abilities, Option<Init>),
    ) -> Result<Self> {
        // Each connection through the proxy or a published port takes two.
        process::raise_file_limit();
        let temp = make_temp_folder()?;
        symlink(&temp, setup.folder.join(TEMP_LINK))?;

        // With no witness, nothing could lead a connection from a stand-in address to its host.
        let names = Arc::<Names>::default();
        let inside = init.as_mut().and_then(|init| init.resolver.take());
        let mut resolver = None;
        if abilities.witness {
            let socket = inside.map_or_else(|| UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)), Ok)?;
            resolver = Some(socket.local_addr()?);
            names.serve(socket)?;
        } else {
            drop(inside);
        }

        let init = init.map(Arc::new);
        let ports = Ports::start(init.clone(), File::open(&setup.folder)?, abilities.witness);
        let welcome = Welcome {
            version: VERSION,
            abilities,
            pid: rustix::process::getpid().as_raw_pid(),
            temp,
            mount_points: system::writable_mount_points(),
            resolver,
            loan: None,
        };
        Ok(Self {
            welcome,
            init,
            ports,
            names,
        })
    }

    /// Returns when the member has left.
    pub fn serve(&self, member: Channel) {
        let _ = self.answer(member);
        self.ports.refresh();
    }

    /// All else goes with the process.
    pub fn close(&self) {}

    fn answer(&self, mut member: Channel) -> Result<()> {
        let namespaces: Vec<_> = self
            .init
            .iter()
            .flat_map(|init| &init.namespaces)
            .map(AsFd::as_fd)
            .collect();
        member.send_with(&FromWarden::Welcome(self.welcome.clone()), &namespaces)?;
        let keeper = Arc::new(Keeper::new(member.sender()?, Arc::clone(&self.ports)));
        // Each stops listening when it is dropped, with the session.
        let mut services = Vec::new();
        while let Some(message) = member.recv() {
            let keeper = Arc::clone(&keeper);
            match message {
                ToWarden::Proxy => {
                    self.ports.report_to(&keeper);
                    services.push(
                        self.ports
                            .serve_inside(TcpListener::from(member.take_fd()?), move |client| {
                                keeper.proxy(client)
                            })?,
                    );
                }
                ToWarden::Forward => {
                    let listener = TcpListener::from(member.take_fd()?);
                    let port = listener.local_addr()?.port();
                    services.push(
                        self.ports.serve_inside(listener, move |client| {
                            relay::to_loopback(client, port)
                        })?,
                    );
                }
                ToWarden::Carry {
                    id,
                    address,
                    allow_hosts,
                } => {
                    let listener = TcpListener::from(member.take_fd()?);
                    let destination = self.names.meant_by(address, &allow_hosts);
                    keeper.start_carrying(id, destination, listener);
                }
                ToWarden::Listened { port } => {
                    keeper.send(&FromWarden::Port(self.ports.publish(port)))
                }
                ToWarden::Verdict { request, allow } => keeper.on_verdict(request, allow),
            }
        }
        keeper.on_gone();
        Ok(())
    }
}

fn make_temp_folder() -> Result<PathBuf> {
    let folder = tempfile::Builder::new()
        .prefix("perch-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in("/tmp")
        .context("making a temporary folder in /tmp")?;
    Ok(folder.keep().canonicalize()?)
}

/// Removes a warden's folder, and what it names.
pub fn clear(folder: &Path) {
    let temp = folder.join(TEMP_LINK).read_link();
    let _ = std::fs::remove_dir_all(folder);
    if let Ok(temp) = temp
        && std::fs::remove_dir_all(&temp).is_err()
    {
        open_folders(&temp);
        let _ = std::fs::remove_dir_all(&temp);
    }
}

/// Some tools, such as Go, leave folders that their owner can't empty.
fn open_folders(folder: &Path) {
    if folder
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
    {
        let _ = std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700));
        for inner in os::file::list(folder) {
            open_folders(&inner);
        }
    }
}
