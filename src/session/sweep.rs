//! Keeping the ledger true, and the disk within its cap, whether or not a host is running.

use std::path::Path;

use anyhow::Result;

use super::handle::status_on_disk;
use super::remote::Marker;
use crate::checkpoint;
use crate::config::Paths;
use crate::os::lock::{self, Holder};
use crate::protocol::SessionId;
use crate::protocol::keeper::files;
use crate::protocol::session::{SessionInfo, Status};
use crate::sandbox::warden;
use crate::store::{Filter, Store};

/// For the output of all ended sessions together.
const MAX_KEPT_BYTES: u64 = 1 << 30;
/// What a file takes on disk at the least.
const BLOCK_BYTES: u64 = 4096;

/// Enters the end of every session whose keeper has gone. Gives what could not be done.
pub fn sweep(store: &Store, paths: &Paths) -> Vec<anyhow::Error> {
    let mut failures = Vec::new();
    match store.sessions(Filter::Running) {
        Ok(entries) => failures.extend(
            entries
                .iter()
                .filter_map(|entry| settle(store, paths, &entry.info).err()),
        ),
        Err(error) => failures.push(error),
    }
    match store.release_output_beyond(MAX_KEPT_BYTES) {
        Ok(ids) => ids
            .into_iter()
            .for_each(|id| _ = std::fs::remove_dir_all(paths.session(id))),
        Err(error) => failures.push(error),
    }
    checkpoint::remove_unused(paths);
    for path in paths
        .run()
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("warden") => warden::clear_if_dead(&path),
            // A helper's folder is its owner's to remove, unless that has died too.
            Some("helper") if is_abandoned(&path) => _ = std::fs::remove_dir_all(&path),
            _ => {}
        }
    }
    failures
}

fn is_abandoned(folder: &Path) -> bool {
    let age = folder
        .metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    age.is_some_and(|age| age.as_secs() > 60)
        && lock::holder(&folder.join(files::LOCK)).is_ok_and(|holder| holder != Holder::Alive)
}

fn settle(store: &Store, paths: &Paths, info: &SessionInfo) -> Result<()> {
    let folder = paths.session(info.id);
    let has_host = || {
        lock::holder(&paths.host_lock(&info.conversation))
            .is_ok_and(|holder| holder == Holder::Alive)
    };
    match lock::holder(&folder.join(files::LOCK)) {
        Ok(Holder::Alive) => Ok(()),
        // Only its own machine can say that it has ended.
        Ok(_) if Marker::of_live(&folder).is_some() => Ok(()),
        // Registered, and about to be started.
        Ok(Holder::NeverHeld) if has_host() => Ok(()),
        Ok(_) => enter_end(store, &folder, info.id, &status_on_disk(&folder)),
        Err(error) => Err(anyhow::Error::from(error)
            .context(format!("can't tell whether session {} is alive", info.id))),
    }
}

pub(super) fn enter_end(
    store: &Store,
    folder: &Path,
    id: SessionId,
    status: &Status,
) -> Result<()> {
    // A keeper that was killed has left its socket.
    let _ = std::fs::remove_file(folder.join(files::SOCKET));
    let files = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.metadata().ok());
    let bytes: u64 = files
        .map(|file| file.len().next_multiple_of(BLOCK_BYTES))
        .sum();
    store.end_session(id, status.state, status.exit, bytes + BLOCK_BYTES)
}
