//! Where the takes are kept: a folder for each workspace, and in it one for each take.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::log;
use crate::os::{self, file, lock};
use crate::protocol::ConversationId;
use crate::protocol::changes::TakeId;

/// How long a change can be undone.
pub const KEPT: Duration = Duration::from_secs(14 * 24 * 3600);

/// One workspace's takes.
#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    /// `record` is the folder of all workspaces.
    pub fn of(record: &Path, workspace: &Path) -> Self {
        Self {
            folder: record.join(workspace_key(workspace)),
        }
    }

    /// For an undo or an apply, of which one runs at a time. `None` if another has it.
    pub fn hold_alone(&self) -> io::Result<Option<File>> {
        os::create_private_dir(&self.folder)?;
        lock::try_hold(&self.folder.join("undo.lock"))
    }

    pub fn folder_of(&self, take: &TakeId) -> PathBuf {
        self.folder.join(&take.0)
    }

    /// In no order.
    pub fn takes(&self) -> impl Iterator<Item = TakeId> + use<> {
        file::list(&self.folder).filter_map(|take| id_of(&take))
    }

    pub fn new_take_folder(&self) -> PathBuf {
        self.folder_of(&Self::new_id())
    }

    pub(super) fn new_id() -> TakeId {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        take_id(now, &os::random_hex(4))
    }
}

pub fn take_id(since_epoch: Duration, suffix: &str) -> TakeId {
    TakeId(format!("{:017}-{suffix}", since_epoch.as_micros()))
}

impl TakeId {
    pub fn started_ms(&self) -> u64 {
        let digits = self.0.split('-').next().unwrap_or_default();
        digits.parse::<u64>().unwrap_or(0) / 1000
    }
}

fn id_of(take: &Path) -> Option<TakeId> {
    let id = TakeId(take.file_name()?.to_str()?.to_owned());
    (id.started_ms() > 0).then_some(id)
}

/// The FNV-1a hash of the path, which is the same in every release.
pub fn workspace_key(workspace: &Path) -> String {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in file::path_to_bytes(workspace) {
        hash = (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    }
    format!("{hash:016x}")
}

/// Those of all workspaces.
pub(super) fn all_takes(record: &Path) -> impl Iterator<Item = (TakeId, PathBuf)> + use<> {
    file::list(record)
        .flat_map(|workspace| file::list(&workspace))
        .filter_map(|take| Some((id_of(&take)?, take)))
}

pub(super) fn is_being_written(take: &Path) -> bool {
    lock::is_held(&take.join(log::FILE_NAME))
}

pub fn remove_old(record: &Path) {
    let limit = os::now_ms().saturating_sub(KEPT.as_millis() as u64);
    for (id, take) in all_takes(record) {
        if id.started_ms() < limit && !is_being_written(&take) {
            let _ = std::fs::remove_dir_all(take);
        }
    }
}

pub fn forget(record: &Path, conversation: &ConversationId) {
    super::neighbours::forget(record, conversation);
    for (_, take) in all_takes(record) {
        let owner = log::header(&take).and_then(|header| header.author.conversation);
        if owner.as_ref() == Some(conversation) {
            let _ = std::fs::remove_dir_all(take);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_keeps_its_key() {
        assert_eq!(workspace_key(Path::new("a")), "af63dc4c8601ec8c");
    }
}
