//! Starting a conversation, and giving one work that nobody stays for.

use anyhow::{Context, Result};

use super::{Connection, Role, mentions};
use crate::config::{self, Config, Paths};
use crate::protocol::Workspace;
use crate::protocol::host::Op;
use crate::store::{Conversation, Store};
use crate::worktree::{Naming, Worktree};

/// What a new conversation starts from.
#[derive(Clone)]
pub struct Origin {
    pub workspace: Workspace,
    pub overrides: Vec<String>,
}

impl Origin {
    pub fn config(&self, paths: &Paths) -> Result<Config> {
        config::load(paths, self.workspace.local_folder(), &self.overrides)
    }

    /// With `worktree`, in one of that name.
    pub fn start(
        &self,
        paths: &Paths,
        store: &Store,
        worktree: Option<&Naming>,
    ) -> Result<Conversation> {
        let Some(naming) = worktree else {
            return store.create_conversation(&self.workspace, &self.overrides);
        };
        let folder = self.workspace.local_folder();
        let folder = folder.context("perch makes worktrees only on this machine")?;
        let worktree = Worktree::create(paths, folder, &self.config(paths)?, naming)?;
        store.create_conversation(&Workspace::Local(worktree.workspace()), &self.overrides)
    }
}

/// As if the person had typed it and left.
pub fn give(paths: &Paths, conversation: &Conversation, text: String) -> Result<()> {
    let message = mentions::message(text, paths, &conversation.workspace)?;
    Connection::open(paths, &conversation.id, None, Role::Person)?.perform(Op::Submit(message))
}
