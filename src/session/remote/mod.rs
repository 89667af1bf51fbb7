//! The back end that runs commands on another machine, through `perch exec-server` there.
//!
//! Each session gets a folder here that looks like a local one: a socket that leads to its keeper, a
//! copy of its output, and in the end its last status. So attach, logs and kill need nothing new.

mod copy;
mod doors;
mod elf;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod link;
mod mirror;
mod opening;
mod peer;
mod relay;
mod reported;
mod route;
mod scripts;
pub mod server;
mod tunnels;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use copy::{Missing, Parcel};
pub use route::Route;

use super::{Backend, Handle, LocalFuture};
use crate::keeper;
use crate::os;
use crate::os::socket::Stream;
use crate::protocol::ConversationId;
use crate::protocol::changes::{Done, Job};
use crate::protocol::guidance::{Guidance, Wanted};
use crate::protocol::keeper::files;
use crate::protocol::machine::{Answer, Found, MachineInfo, Query, Readiness, ShellState};
use crate::protocol::receipt::Grant;
use crate::protocol::session::Spec;
use relay::Relay;

/// A status waits behind all earlier output on a slow link. A dead link shows sooner, by its heartbeat.
const ANSWER_LIMIT: std::time::Duration = std::time::Duration::from_secs(300);

const UNREADABLE: &str =
    "the other machine's answer can't be read; install the same release of perch on both";

pub struct Remote {
    relay: Rc<Relay>,
    conversation: ConversationId,
}

/// In a session's folder, for one that runs elsewhere.
#[derive(Serialize, Deserialize)]
pub struct Marker {
    /// Whose host can reach it.
    pub conversation: ConversationId,
    /// Its name on the other machine.
    name: String,
}

impl Marker {
    /// `None` for a local session, and for one that is known to have ended.
    pub fn of_live(folder: &Path) -> Option<Self> {
        let json = std::fs::read(folder.join(files::REMOTE)).ok()?;
        let marker = serde_json::from_slice(&json).ok()?;
        keeper::final_status(folder).is_none().then_some(marker)
    }
}

impl Remote {
    pub fn new(route: Route, conversation: &ConversationId) -> Self {
        let relay = Rc::<Relay>::default();
        tokio::task::spawn_local(link::maintain(Rc::clone(&relay), route));
        Self {
            relay,
            conversation: conversation.clone(),
        }
    }

    fn connect(&self, folder: &Path, name: String, spec: Option<Spec>) -> Result<Handle> {
        let (near, far) = Stream::pair()?;
        let far = far.into_async()?;
        self.relay.mirror(folder, &name)?;
        self.relay.admit(far, name, spec);
        Ok(Handle::with_limit(folder, Some(near), None, ANSWER_LIMIT))
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.relay.retire();
    }
}

impl Backend for Remote {
    fn info(&self) -> LocalFuture<'_, Result<MachineInfo>> {
        Box::pin(async {
            match self.relay.ask(Query::Info).await? {
                Answer::Info(info) => Ok(*info),
                _ => bail!(UNREADABLE),
            }
        })
    }

    fn guidance(&self, wanted: Wanted) -> LocalFuture<'_, Result<Guidance>> {
        Box::pin(async {
            match self.relay.ask(Query::Guidance { wanted }).await? {
                Answer::Guidance { guidance } => Ok(guidance),
                _ => bail!(UNREADABLE),
            }
        })
    }

    fn sandbox(&self, grants: Vec<Grant>) -> LocalFuture<'_, Result<Readiness>> {
        Box::pin(async {
            match self.relay.ask(Query::Sandbox { grants }).await? {
                Answer::Sandbox(readiness) => Ok(readiness),
                _ => bail!(UNREADABLE),
            }
        })
    }

    fn login_shell(&self) -> LocalFuture<'_, Result<Option<ShellState>>> {
        Box::pin(async {
            match self.relay.ask(Query::LoginShell).await? {
                Answer::LoginShell(state) => Ok(state),
                _ => bail!(UNREADABLE),
            }
        })
    }

    fn look(&self, paths: Vec<PathBuf>) -> LocalFuture<'_, Result<Vec<Found>>> {
        Box::pin(async {
            match self.relay.ask(Query::Look { paths }).await? {
                Answer::Look(found) => Ok(found),
                _ => bail!(UNREADABLE),
            }
        })
    }

    fn files(&self) -> LocalFuture<'_, Result<Vec<String>>> {
        Box::pin(async {
            match self.relay.ask(Query::Files).await? {
                Answer::Files { files } => Ok(files),
                _ => bail!(UNREADABLE),
            }
        })
    }

    fn changes(&self, job: Job) -> LocalFuture<'_, Result<Done>> {
        Box::pin(async {
            match self.relay.ask(Query::Changes { job }).await? {
                Answer::Changes(done) => Ok(done),
                _ => bail!(UNREADABLE),
            }
        })
    }

    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle> {
        let marker = Marker {
            conversation: self.conversation.clone(),
            name: os::random_hex(12),
        };
        os::write_private_file(&folder.join(files::REMOTE), &serde_json::to_vec(&marker)?)?;
        self.connect(folder, marker.name, Some(spec))
    }

    fn adopt(&self, folder: &Path) -> Handle {
        if let Some(marker) = Marker::of_live(folder)
            && let Ok(handle) = self.connect(folder, marker.name, None)
        {
            return handle;
        }
        Handle::new(folder, None, None)
    }
}
