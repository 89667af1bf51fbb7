//! Worktrees, together with the conversations that are in them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::manage;
use crate::config::{self, Paths, Registration};
use crate::session::sweep::sweep;
use crate::store::{Conversation, Filter, Store};
use crate::worktree::Worktree;

pub fn of(paths: &Paths, conversation: &Conversation) -> Result<Option<Worktree>> {
    match conversation.workspace.local_folder() {
        Some(folder) if Registration::of(paths, folder).is_some() => {
            Worktree::of(paths, folder, &conversation.config(paths, &[])?)
        }
        _ => Ok(None),
    }
}

/// By its name, or by the id of a conversation in it. A name means that of the project at `here`.
pub fn find(paths: &Paths, store: &Store, name: &str, here: &Path) -> Result<Worktree> {
    let mut named = Registration::all(paths);
    named.retain(|worktree| worktree.name == name);
    if named.len() > 1 {
        named.retain(|worktree| paths.project_folder(here).starts_with(&worktree.project));
        ensure!(
            named.len() == 1,
            "several repositories have a worktree {name}; run this in the one that you mean"
        );
    }

    let conversation = match named.first() {
        Some(worktree) => store
            .conversations_under(&worktree.root)?
            .into_iter()
            .next(),
        None => store.conversation(name).ok(),
    };
    let found = match (conversation, named.first()) {
        (Some(conversation), _) => of(paths, &conversation)?,
        (None, Some(Registration { root, .. })) => {
            Worktree::of(paths, root, &config::load(paths, Some(root), &[])?)?
        }
        (None, None) => {
            bail!("there is no worktree or conversation {name:?}; `perch worktrees` lists them")
        }
    };
    found.with_context(|| format!("conversation {name} has no worktree; it works in its folder"))
}

/// Whatever is in it. Its conversations go on in the project's checkout.
pub fn remove(paths: &Paths, store: &Store, worktree: &Worktree) -> Result<String> {
    let Registration { name, root, .. } = &worktree.registration;
    sweep(store, paths);
    let mut running = store.sessions(Filter::Running)?.into_iter();
    if let Some(session) = running.find(|entry| entry.info.cwd.starts_with(root)) {
        let (label, id) = (session.info.label(), session.info.id);
        bail!("session {label} is running in {name}; stop it first, with `perch kill {id}`");
    }

    for conversation in store.conversations_under(root)? {
        let project = paths.project_of(&conversation.workspace);
        if conversation.title.is_empty() {
            manage::keep_hosts_out(paths, &conversation.id)?
                .with_context(|| format!("{name} is open in another window; close that first"))?;
        } else {
            manage::relocate(store, paths, &conversation, &project)?;
        }
    }
    worktree.remove()
}

/// For a conversation that has gone. Removes its worktree if that loses nothing, and gives an account.
pub fn tidy_after(paths: &Paths, store: &Store, conversation: &Conversation) -> Option<String> {
    let worktree = of(paths, conversation).ok()??;
    let Registration { name, root, .. } = &worktree.registration;
    let others = store.conversations_under(root).ok()?;
    let is_shared = |other: &Conversation| other.id != conversation.id && !other.title.is_empty();
    if others.iter().any(is_shared) {
        return None;
    }
    Some(match worktree.unapplied() {
        Some(work) => format!(
            "The worktree {name} stays, since it has {work}. `perch apply {name}` brings that in, \
             and `perch worktrees remove {name}` drops it."
        ),
        None => remove(paths, store, &worktree)
            .unwrap_or_else(|error| format!("The worktree {name} stays: {error:#}.")),
    })
}
