//! Which files are copied, and the database that the copies go to.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rusqlite::Connection;

use super::{Job, KEPT, WORK_LIMIT};
use crate::config::{Config, Paths};
use crate::os::{self, file, lock};
use crate::policy::patterns;
use crate::protocol::sandbox::Patterns;
use crate::protocol::{ConversationId, Workspace};
use crate::store;

const MIGRATIONS: [&str; 1] = [include_str!("format-1.sql")];

pub struct Scope {
    database: PathBuf,
    pub workspace: PathBuf,
    pub conversation: ConversationId,
    /// Never copied.
    pub hidden: Vec<PathBuf>,
    pub hidden_patterns: Patterns,
}

impl Scope {
    /// Fails with the reason why no checkpoints are kept.
    pub fn new(
        paths: &Paths,
        workspace: &Workspace,
        conversation: &ConversationId,
        config: &Config,
    ) -> Result<Self> {
        ensure!(
            config.checkpoints != Some(false),
            "checkpoints are off in the settings"
        );
        let Some(workspace) = workspace.local_folder() else {
            bail!("no checkpoints are kept in another environment");
        };
        ensure!(
            !paths.home.starts_with(workspace),
            "no checkpoints are kept of a whole home folder; start perch in a project"
        );

        let denied = config
            .sandbox
            .deny_read
            .iter()
            .map(|entry| paths.expand(entry, workspace));
        let denied: Vec<PathBuf> = denied.collect();
        let mut hidden = vec![paths.state.clone(), paths.config_file()];
        hidden.extend(denied.iter().map(|path| os::resolve(path)));
        Ok(Self {
            database: paths.checkpoints().join(database_name(workspace)),
            workspace: workspace.to_owned(),
            conversation: conversation.clone(),
            hidden,
            hidden_patterns: patterns::compile(&denied, os::resolve)?,
        })
    }

    /// For a name in the database.
    pub fn path_of(&self, name: &[u8]) -> PathBuf {
        self.workspace.join(file::path_from_bytes(name))
    }

    /// Blocks. Other conversations in the workspace share the copies, so it takes turns with them.
    pub(super) fn with_database<T>(&self, job: impl Job<T>) -> Result<T> {
        os::create_private_dir(self.database.parent().unwrap_or(&self.database))?;
        let lock_path = self.database.with_extension("lock");
        let lock_file = File::create(&lock_path)?;
        ensure!(
            lock::hold_within(&lock_file, WORK_LIMIT)?,
            "another conversation in this workspace does not let go of {}; look for a stopped \
             perch-host process with ps",
            lock_path.display()
        );

        let db: Connection = store::connect(&self.database, &MIGRATIONS)?;
        job(self, &db)
    }
}

/// The FNV-1a hash of the path, which is the same in every release.
fn database_name(workspace: &Path) -> String {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in file::path_to_bytes(workspace) {
        hash = (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    }
    format!("{hash:016x}.db")
}

/// Removes the copies of workspaces in which perch has not been used for as long as turns are kept.
pub fn remove_unused(paths: &Paths) {
    for database in file::list(&paths.checkpoints()) {
        if database.extension() != Some("db".as_ref()) {
            continue;
        }
        // Each job makes the lock afresh. It stays, since another may be about to take it.
        let lock_path = database.with_extension("lock");
        if file::age(&lock_path) > Some(KEPT)
            && let Ok(Some(_held)) = lock::try_hold(&lock_path)
        {
            for extension in ["db-wal", "db-shm", "db"] {
                let _ = std::fs::remove_file(database.with_extension(extension));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_keeps_its_database() {
        assert_eq!(database_name(Path::new("a")), "af63dc4c8601ec8c.db");
    }
}
