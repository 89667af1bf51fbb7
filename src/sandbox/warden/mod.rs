//! The process that owns what a conversation's sessions share, such as namespaces, a temporary
//! folder and the proxy. It exits when the host and the last keeper have left.

pub mod link;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};

use super::native::{self, Services};
use crate::os::channel::Channel;
use crate::os::lock::{self, Holder};
use crate::os::socket::{Listener, Stream};
use crate::os::{self, locked, poll, process};
use link::{FromWarden, Setup};

/// The extension of a folder that [`clear_if_dead`] is for.
pub const EXTENSION: &str = "warden";
pub const LOCK: &str = "lock";
/// Accepting fails for want of descriptors, most likely, until some connection ends.
pub(super) const ACCEPT_RETRY: Duration = Duration::from_millis(50);

struct Warden {
    folder: PathBuf,
    services: Services,
    members: Mutex<usize>,
}

pub fn main() -> Result<()> {
    process::set_name(c"perch-warden");
    let mut host = Channel::new(Stream::from_parent()?);
    let setup: Setup = host.recv().context("no setup arrived")?;
    process::leave_terminal()?;

    let chosen = match native::choose(&setup) {
        Ok(chosen) => chosen,
        Err(error) => {
            let reason = format!("{error:#}");
            return Ok(host.send(&FromWarden::Failed { reason })?);
        }
    };

    native::clear(&setup.folder);
    os::create_private_dir(&setup.folder)?;
    let _alive = lock::create_held(&setup.folder.join(LOCK))?;
    let listener = Listener::bind(&setup.folder.join(link::SOCKET))?;
    let warden = Arc::new(Warden {
        services: Services::start(&setup, chosen)?,
        folder: setup.folder,
        members: Mutex::new(0),
    });

    warden.admit(host);
    loop {
        let ready = poll::wait([Some(listener.source())], None);
        match ready.and_then(|_| listener.accept()) {
            Ok(stream) => warden.admit(Channel::new(stream)),
            Err(_) => std::thread::sleep(ACCEPT_RETRY),
        }
    }
}

impl Warden {
    fn admit(self: &Arc<Self>, member: Channel) {
        *locked(&self.members) += 1;
        let warden = Arc::clone(self);
        std::thread::spawn(move || {
            warden.services.serve(member);
            let mut members = locked(&warden.members);
            *members -= 1;
            if *members == 0 {
                native::clear(&warden.folder);
                warden.services.close();
                process::exit_now(0);
            }
        });
    }
}

/// Removes what a killed warden left in `folder`, if that is what it is.
pub fn clear_if_dead(folder: &Path) {
    if lock::holder(&folder.join(LOCK)).is_ok_and(|holder| holder == Holder::Gone) {
        native::clear(folder);
    }
}
