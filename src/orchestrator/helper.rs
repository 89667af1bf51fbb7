//! A program that perch runs for itself. It has a keeper and a sandbox, and is not listed as a session.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Paths;
use crate::os;
use crate::protocol::session::Spec;
use crate::session::{Backend, Handle};

/// If one is dropped before its end, the sweep removes its folder.
pub struct Helper {
    handle: Handle,
    folder: PathBuf,
}

impl Helper {
    /// What the program writes to `CARRY_FD` comes back in its status.
    pub fn start(backend: &dyn Backend, paths: &Paths, mut spec: Spec) -> Result<Self> {
        spec.carry = true;
        let folder = paths.run().join(format!("{}.helper", os::random_hex(8)));
        let handle = backend.execute(spec, &folder)?;
        Ok(Self { handle, folder })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Waits for its end, and leaves nothing of it on disk.
    pub async fn finish(&self) {
        self.handle.ended().await;
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
