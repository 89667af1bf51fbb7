//! The real product in a scratch folder with state of its own, for the tour and the self-test.

mod model;

use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

pub use model::{Heard, message, session_named_in, start};

use super::Setting;
use crate::client::{Connection, Role, keepers};
use crate::config::Paths;
use crate::os::{file, lock};
use crate::protocol::host::Op;
use crate::store::{Filter, Store};

/// In a place that a sandboxed command may not write.
pub fn scratch_folder(name: &str) -> Result<TempDir> {
    let place = file::guarded_temp();
    let made = tempfile::Builder::new()
        .prefix(&format!("perch-{name}-"))
        .tempdir_in(&place);
    made.with_context(|| format!("can't make a scratch folder in {}", place.display()))
}

/// Keeps its settings and its state in `root/perch`.
pub fn setting(root: &Path, settings: &str) -> Result<Setting> {
    let paths = Paths::prepare_under(Some(root.join("perch")))?;
    std::fs::write(paths.config_file(), settings)?;
    Ok(Setting {
        store: Store::open(&paths.database())?,
        paths,
        dir: None,
        overrides: Vec::new(),
        worktree: None,
    })
}

/// Stops all turns and sessions, and waits for the hosts to leave.
pub fn tidy_up(setting: &Setting) -> Result<()> {
    for conversation in setting.store.conversations()? {
        let host = setting.paths.host_lock(&conversation.id);
        if lock::is_held(&host) {
            Connection::open(&setting.paths, &conversation.id, None, Role::Person)?
                .send(Op::Interrupt);
        }
        let running: Vec<_> = setting
            .store
            .sessions(Filter::Running)?
            .into_iter()
            .map(|entry| entry.info.id)
            .collect();
        keepers::kill(&setting.paths, &running)?;
        let _ = lock::await_release(&host);
    }
    Ok(())
}
