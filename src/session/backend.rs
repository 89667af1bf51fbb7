//! Where commands run.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;

use anyhow::Result;

use super::{Handle, Spare};
use crate::protocol::changes::{Done, Job};
use crate::protocol::guidance::{Guidance, Wanted};
use crate::protocol::machine::{Answer, Found, MachineInfo, Query, Readiness, ShellState};
use crate::protocol::receipt::Grant;
use crate::protocol::session::Spec;

pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// All that a host knows of a machine comes through the first seven methods. Each can be asked again,
/// and gives up after a time.
pub trait Backend {
    fn info(&self) -> LocalFuture<'_, Result<MachineInfo>>;

    /// Commands, and the instructions that the first request did not need.
    fn guidance(&self, wanted: Wanted) -> LocalFuture<'_, Result<Guidance>>;

    /// Makes the sandbox ready for a command that has these grants.
    fn sandbox(&self, grants: Vec<Grant>) -> LocalFuture<'_, Result<Readiness>>;

    /// What the person's start-up files set up. `None` for a shell that can't be read.
    fn login_shell(&self) -> LocalFuture<'_, Result<Option<ShellState>>>;

    /// What is at each path.
    fn look(&self, paths: Vec<PathBuf>) -> LocalFuture<'_, Result<Vec<Found>>>;

    /// The workspace's files, for completing an `@file`.
    fn files(&self) -> LocalFuture<'_, Result<Vec<String>>>;

    /// Work on the record of changes, which is kept where the files are.
    fn changes(&self, job: Job) -> LocalFuture<'_, Result<Done>>;

    /// Starts the command, with its files in `folder`. It does not wait, so it can't be cancelled halfway.
    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle>;

    /// Takes over a session that an earlier host started.
    fn adopt(&self, folder: &Path) -> Handle;

    /// Keeps a keeper waiting, for as long as the answer is kept.
    fn expect_commands(&self) -> Option<Rc<Spare>> {
        None
    }

    /// The folder that a command starts in when it names none, if that is not the workspace.
    fn current_dir(&self) -> Option<PathBuf> {
        None
    }

    /// Changes a shell command before it is shown to anyone, for a back end that carries state.
    fn prepare(&self, _spec: &mut Spec) {}
}

/// Answers a query that has come from another machine.
pub(super) async fn answer(backend: &impl Backend, query: Query) -> Result<Answer> {
    Ok(match query {
        Query::Info => Answer::Info(Box::new(backend.info().await?)),
        Query::Sandbox { grants } => Answer::Sandbox(backend.sandbox(grants).await?),
        Query::Guidance { wanted } => Answer::Guidance {
            guidance: backend.guidance(wanted).await?,
        },
        Query::LoginShell => Answer::LoginShell(backend.login_shell().await?),
        Query::Look { paths } => Answer::Look(backend.look(paths).await?),
        Query::Files => Answer::Files {
            files: backend.files().await?,
        },
        Query::Changes { job } => Answer::Changes(backend.changes(job).await?),
    })
}
