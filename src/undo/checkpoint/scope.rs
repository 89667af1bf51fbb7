//! Which files are copied, and the database that the copies go to.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rusqlite::Connection;

use super::WORK_LIMIT;
use crate::config::Paths;
use crate::os::{self, file, lock};
use crate::policy::patterns;
use crate::protocol::role;
use crate::protocol::sandbox::Patterns;
use crate::record::{KEPT, workspace_key};
use crate::store;
use crate::undo::Site;

const MIGRATIONS: [&str; 2] = [include_str!("format-1.sql"), include_str!("format-2.sql")];

pub struct Scope {
    database: PathBuf,
    pub workspace: PathBuf,
    /// Never copied.
    pub hidden: Vec<PathBuf>,
    pub hidden_patterns: Patterns,
}

impl Scope {
    /// Fails with the reason why no checkpoints are kept.
    pub fn new(site: &Site, deny_read: &[PathBuf]) -> Result<Self> {
        let Site { paths, workspace } = site;
        ensure!(
            !paths.home.starts_with(workspace),
            "no checkpoints are kept of a whole home folder; start perch in a project"
        );

        let denied = deny_read.iter().map(|entry| paths.expand(entry, workspace));
        let denied: Vec<PathBuf> = denied.collect();
        let mut hidden = vec![paths.state.clone(), paths.config_file()];
        hidden.extend(denied.iter().map(|path| os::resolve(path)));
        Ok(Self {
            database: database_of(site),
            workspace: workspace.clone(),
            hidden,
            hidden_patterns: patterns::compile(&denied, os::resolve)?,
        })
    }

    /// For a name in the database.
    pub fn path_of(&self, name: &[u8]) -> PathBuf {
        self.workspace.join(file::path_from_bytes(name))
    }

    pub(super) fn with_database<T>(
        &self,
        job: impl FnOnce(&Self, &Connection) -> Result<T>,
    ) -> Result<T> {
        let _alone = wait_for_turn(&self.database)?;
        job(self, &store::connect(&self.database, &MIGRATIONS)?)
    }
}

pub fn database_of(site: &Site) -> PathBuf {
    let name = format!("{}.db", workspace_key(&site.workspace));
    site.paths.checkpoints().join(name)
}

/// For reading, once the checkpoint that is being made is done.
pub fn open_existing(site: &Site) -> Result<Option<Connection>> {
    let database = database_of(site);
    if !database.exists() {
        return Ok(None);
    }
    let _alone = wait_for_turn(&database)?;
    store::connect(&database, &MIGRATIONS).map(Some)
}

/// Blocks. The conversations in a workspace share the copies.
fn wait_for_turn(database: &Path) -> Result<File> {
    os::create_private_dir(database.parent().unwrap_or(database))?;
    let lock_path = database.with_extension("lock");
    let lock_file = File::create(&lock_path)?;
    ensure!(
        lock::hold_within(&lock_file, WORK_LIMIT)?,
        "another conversation in this workspace does not let go of {}; {}",
        lock_path.display(),
        role::how_to_find(role::HOST)
    );
    Ok(lock_file)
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
