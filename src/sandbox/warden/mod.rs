//! The process that owns what a conversation's sessions share: namespaces, a temporary folder, the
//! proxy and the published ports. It exits when the host and the last keeper have left.

pub mod link;
mod names;
mod ports;
mod proxy;
mod relay;
mod upstream;

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::native::{self, Init};
use crate::os::channel::Channel;
use crate::os::lock::{self, Holder};
use crate::os::socket::{self, Stream};
use crate::os::{self, process};
use crate::protocol::VERSION;
use link::{FromWarden, Setup, ToWarden, Welcome};
use names::Names;
use ports::Ports;
use proxy::Keeper;
#[cfg(any(test, fuzzing))]
pub use proxy::fuzz;

const LOCK: &str = "lock";
/// A link to the temporary folder, so that a killed warden's can be found and removed.
const TEMP_LINK: &str = "temp";

struct Warden {
    folder: PathBuf,
    welcome: Welcome,
    init: Option<Arc<Init>>,
    ports: Arc<Ports>,
    names: Arc<Names>,
    members: Mutex<usize>,
}

pub fn main() -> Result<()> {
    process::set_name(c"perch-warden");
    let mut host = Channel::new(Stream::from_parent()?);
    let setup: Setup = host.recv().context("no setup arrived")?;
    rustix::process::setsid()?;
    // Each connection through the proxy or a published port takes two.
    process::raise_file_limit();

    let (abilities, mut init) = match native::choose(&setup) {
        Ok(chosen) => chosen,
        Err(error) => {
            return Ok(host.send(&FromWarden::Failed {
                reason: format!("{error:#}"),
            })?);
        }
    };

    clear(&setup.folder);
    os::create_private_dir(&setup.folder)?;
    let _alive = lock::create_held(&setup.folder.join(LOCK))?;
    let temp = make_temp_folder()?;
    symlink(&temp, setup.folder.join(TEMP_LINK))?;
    let listener = socket::listen(&setup.folder.join(link::SOCKET))?;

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
        mount_points: native::writable_mount_points(),
        resolver,
    };
    let warden = Arc::new(Warden {
        folder: setup.folder,
        welcome,
        init,
        ports,
        names,
        members: Mutex::new(0),
    });

    warden.admit(host);
    for accepted in listener.incoming() {
        match accepted {
            Ok(stream) if socket::peer_is_user(&stream) => warden.admit(Channel::new(stream)),
            Ok(_) => {}
            Err(_) => std::thread::sleep(relay::ACCEPT_RETRY),
        }
    }
    Ok(())
}

fn make_temp_folder() -> Result<PathBuf> {
    let folder = tempfile::Builder::new()
        .prefix("perch-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in("/tmp")
        .context("making a temporary folder in /tmp")?;
    Ok(folder.keep().canonicalize()?)
}

impl Warden {
    fn admit(self: &Arc<Self>, member: Channel) {
        *locked(&self.members) += 1;
        let warden = Arc::clone(self);
        std::thread::spawn(move || {
            let _ = warden.serve(member);
            warden.ports.refresh();
            let mut members = locked(&warden.members);
            *members -= 1;
            if *members == 0 {
                clear(&warden.folder);
                process::exit_now(0);
            }
        });
    }

    fn serve(&self, mut member: Channel) -> Result<()> {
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

/// Removes what a killed warden left in `folder`, if that is what it is.
pub fn clear_if_dead(folder: &Path) {
    if lock::holder(&folder.join(LOCK)).is_ok_and(|holder| holder == Holder::Gone) {
        clear(folder);
    }
}

fn clear(folder: &Path) {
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

/// Nothing here is left half changed by a panic.
pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
