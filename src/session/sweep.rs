//! Keeping the ledger true, and the disk within its cap, whether or not a host is running.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result};

use super::handle::status_on_disk;
use super::remote::Marker;
use super::spare;
use crate::config::Paths;
use crate::os::lock::{self, Holder};
use crate::os::{bell, file, scratch};
use crate::protocol::keeper::files;
use crate::protocol::session::{SessionInfo, Status};
use crate::protocol::{ConversationId, SessionId};
use crate::record;
use crate::sandbox::warden;
use crate::store::{Filter, Store};
use crate::undo::checkpoint;

/// For the output of all ended sessions together.
const MAX_KEPT_BYTES: u64 = 1 << 30;
/// What a file takes on disk at the least.
const BLOCK_BYTES: u64 = 4096;
/// A helper's folder that is younger may be about to get its keeper.
const HELPER_GRACE: Duration = Duration::from_secs(60);

/// Enters the end of every session whose keeper has gone, and removes what is no longer kept.
/// Gives what could not be done. It blocks, so a host calls [`sweep_for_host`] instead.
pub fn sweep(store: &Store, paths: &Paths) -> Vec<Error> {
    let failures = tidy_sessions(store, paths);
    remove_old_copies(paths);
    tidy_run_folder(paths, None);
    failures
}

/// As [`sweep`], on another thread and with a connection of its own to the store.
pub async fn sweep_for_host(paths: Paths, conversation: ConversationId) -> Vec<Error> {
    let work = move || {
        let failures = match Store::open(&paths.database()) {
            Ok(store) => tidy_sessions(&store, &paths),
            Err(error) => vec![error],
        };
        remove_old_copies(&paths);
        tidy_run_folder(&paths, Some(&conversation));
        failures
    };
    let finished = tokio::task::spawn_blocking(work).await;
    finished.unwrap_or_else(|error| vec![error.into()])
}

pub(super) fn remove_old_copies(paths: &Paths) {
    checkpoint::remove_unused(paths);
    record::remove_old(&paths.record());
}

fn tidy_sessions(store: &Store, paths: &Paths) -> Vec<Error> {
    let mut failures = Vec::new();
    match store.sessions(Filter::Running) {
        Ok(entries) => {
            for entry in entries {
                failures.extend(enter_end_if_gone(store, paths, &entry.info).err());
            }
        }
        Err(error) => failures.push(error),
    }

    match store.release_output_beyond(MAX_KEPT_BYTES) {
        Ok(released) => {
            for id in released {
                let _ = std::fs::remove_dir_all(paths.session(id));
            }
        }
        Err(error) => failures.push(error),
    }
    failures
}

/// The wardens of `spared` are left alone, since its host may be replacing a dead one just now.
fn tidy_run_folder(paths: &Paths, spared: Option<&ConversationId>) {
    for path in file::list(&paths.run()) {
        let is_spared = spared.is_some_and(|id| path.file_prefix() == Some(OsStr::new(&id.0)));
        match path.extension().and_then(OsStr::to_str) {
            Some(warden::EXTENSION) if !is_spared => warden::clear_if_dead(&path),
            Some(bell::EXTENSION) => bell::clear_if_dead(&path),
            Some(spare::EXTENSION) if !lock::is_held(&path) => _ = std::fs::remove_file(&path),
            Some(scratch::EXTENSION) => scratch::clear_if_dead(&path),
            // A helper's folder is its owner's to remove, unless that has died too.
            Some("helper") if is_abandoned(&path) => _ = std::fs::remove_dir_all(&path),
            _ => {}
        }
    }
}

fn is_abandoned(folder: &Path) -> bool {
    file::age(folder) > Some(HELPER_GRACE)
        && lock::holder(&folder.join(files::LOCK)).is_ok_and(|holder| holder != Holder::Alive)
}

fn enter_end_if_gone(store: &Store, paths: &Paths, info: &SessionInfo) -> Result<()> {
    let folder = paths.session(info.id);
    let keeper = lock::holder(&folder.join(files::LOCK))
        .with_context(|| format!("can't tell whether session {} is alive", info.id))?;
    match keeper {
        Holder::Alive => Ok(()),
        // Only its own machine can say that it has ended.
        _ if Marker::of_live(&folder).is_some() => Ok(()),
        // Registered, and about to be started.
        Holder::NeverHeld if lock::is_held(&paths.host_lock(&info.conversation)) => Ok(()),
        _ => enter_end(store, &folder, info.id, &status_on_disk(&folder)),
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

    let bytes: u64 = file::list(folder)
        .filter_map(|path| path.symlink_metadata().ok())
        .map(|metadata| metadata.len().next_multiple_of(BLOCK_BYTES))
        .sum();
    store.end_session(id, status.state, status.exit, bytes + BLOCK_BYTES)
}
