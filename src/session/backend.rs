//! Where commands run.

use std::path::Path;
use std::pin::Pin;

use anyhow::Result;

use super::Handle;
use crate::protocol::sandbox::Abilities;
use crate::protocol::session::Spec;

pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub trait Backend {
    /// Makes the sandbox ready, and tells what it enforces.
    fn sandbox(&self) -> Result<Abilities>;

    fn runs_unsandboxed(&self) -> bool;

    /// Starts the command, with its files in `folder`. It does not wait, so it can't be cancelled halfway.
    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle>;

    /// Takes over a session that an earlier host started.
    fn adopt(&self, folder: &Path) -> Handle;

    /// The folder that a command starts in when it names none, if that is not the workspace.
    fn current_dir(&self) -> Option<std::path::PathBuf> {
        None
    }

    /// Changes a shell command before it is shown to anyone, for a back end that carries state.
    fn prepare(&self, _spec: &mut Spec) {}
}
