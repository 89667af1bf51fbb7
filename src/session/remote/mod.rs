//! The back end that runs commands on another machine, through `perch exec-server` there.
//!
//! Each session gets a folder here that looks like a local one: a socket that leads to its keeper, a
//! copy of its output, and in the end its last status. So attach, logs and kill need nothing new.

mod link;
mod relay;
pub mod server;

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use link::Route;

use super::{Backend, Handle, LocalFuture};
use crate::keeper;
use crate::os;
use crate::protocol::ConversationId;
use crate::protocol::keeper::files;
use crate::protocol::machine::Query;
use crate::protocol::session::Spec;
use relay::Relay;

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
        let marker = serde_json::from_slice(&std::fs::read(folder.join(files::REMOTE)).ok()?).ok();
        marker.filter(|_| keeper::final_status(folder).is_none())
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
        let (near, far) = UnixStream::pair()?;
        self.relay.mirror(folder, &name)?;
        self.relay.admit(far, name, spec)?;
        Ok(Handle::new(folder, Some(near), None))
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.relay.retire();
    }
}

impl Backend for Remote {
    fn answer(&self, query: Query) -> LocalFuture<'_, Result<Value>> {
        Box::pin(self.relay.ask(query))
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
        let adopted =
            Marker::of_live(folder).and_then(|marker| self.connect(folder, marker.name, None).ok());
        adopted.unwrap_or_else(|| Handle::new(folder, None, None))
    }
}
