//! Where commands run.

use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Handle;
use crate::protocol::machine::{Found, Query};
use crate::protocol::session::Spec;

pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub trait Backend {
    /// All that a host knows of the machine comes through here.
    fn answer(&self, query: Query) -> LocalFuture<'_, Result<Value>>;

    /// Starts the command, with its files in `folder`. It does not wait, so it can't be cancelled halfway.
    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle>;

    /// Takes over a session that an earlier host started.
    fn adopt(&self, folder: &Path) -> Handle;

    fn runs_unsandboxed(&self) -> bool {
        true
    }

    /// The folder that a command starts in when it names none, if that is not the workspace.
    fn current_dir(&self) -> Option<PathBuf> {
        None
    }

    /// Changes a shell command before it is shown to anyone, for a back end that carries state.
    fn prepare(&self, _spec: &mut Spec) {}
}

impl dyn Backend {
    pub async fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<T> {
        Ok(serde_json::from_value(self.answer(query).await?)?)
    }

    pub async fn look(&self, paths: Vec<PathBuf>) -> Result<Vec<Found>> {
        self.ask(Query::Look { paths }).await
    }
}
