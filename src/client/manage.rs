//! Things done to whole conversations.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::config::Paths;
use crate::os::{bell, lock};
use crate::protocol::ConversationId;
use crate::protocol::Workspace;
use crate::protocol::changes::{Ancestor, Turn};
use crate::protocol::event::{Event, Record};
use crate::protocol::session::State;
use crate::record;
use crate::session::sweep::sweep;
use crate::store::{Conversation, Filter, Store, StoredStanding};

/// For a host whose last client has just left.
const HOST_EXIT_LIMIT: Duration = Duration::from_secs(5);
const HOST_EXIT_PAUSE: Duration = Duration::from_millis(10);

/// The person's messages, each with the number of its event.
pub fn turns(records: &[Record]) -> Vec<(u64, &str)> {
    let mut turns = Vec::new();
    for record in records {
        if let Event::UserMessage(message) = &record.event
            && record.agent.is_none()
        {
            turns.push((record.seq, message.text.as_str()));
        }
    }
    turns
}

/// A copy of the conversation as it was before turn number `turn`, counted from 1; or all of it.
pub fn fork(store: &Store, source: &ConversationId, turn: Option<usize>) -> Result<Conversation> {
    let mut records = store.records(source)?;
    let before_seq = match turn {
        Some(turn) => start_of_turn(&records, turn)?,
        None => u64::MAX,
    };
    let inherited = records.iter().rev().find_map(|record| match &record.event {
        Event::Forked { ancestors } => Some(ancestors.clone()),
        _ => None,
    });
    records.retain(|record| record.seq < before_seq);

    // The fork can show and undo what its turns changed, which is on record under other names.
    let turns = turns(&records).len() as Turn;
    let mut ancestors = inherited.unwrap_or_default();
    for ancestor in &mut ancestors {
        ancestor.turns = ancestor.turns.min(turns);
    }
    let conversation = source.clone();
    ancestors.push(Ancestor {
        conversation,
        turns,
    });
    let mark = (turns > 0).then_some(Event::Forked { ancestors });
    store.fork(&store.conversation(&source.0)?, before_seq, mark)
}

/// When the message of that turn was sent.
pub fn time_of_turn(store: &Store, id: &ConversationId, turn: usize) -> Result<u64> {
    let records = store.records(id)?;
    let seq = start_of_turn(&records, turn)?;
    let message = records.iter().find(|record| record.seq == seq);
    Ok(message.map_or(0, |record| record.time_ms))
}

fn start_of_turn(records: &[Record], turn: usize) -> Result<u64> {
    let turns = turns(records);
    let count = turns.len();
    let found = turn.checked_sub(1).and_then(|index| turns.get(index));
    let (seq, _) =
        found.with_context(|| format!("there is no turn {turn}; this conversation has {count}"))?;
    Ok(*seq)
}

/// Removes its events, its permissions, its record of changes, and its sessions with their output.
/// Gives an account.
pub fn delete(store: &Store, paths: &Paths, id: &ConversationId) -> Result<String> {
    let conversation = store.conversation(&id.0)?;
    sweep(store, paths);
    let sessions = store.sessions(Filter::Of(id))?;
    let is_running = sessions
        .iter()
        .any(|entry| entry.info.state == State::Running);
    ensure!(
        !is_running,
        "conversation {id} has running sessions; stop them first (`perch ps` lists them)"
    );
    let _no_host = lock::try_hold(&paths.host_lock(id))?
        .with_context(|| format!("conversation {id} is open; close it first"))?;

    store.delete_conversation(id)?;
    record::forget(&paths.record(), id);
    for entry in &sessions {
        let _ = std::fs::remove_dir_all(paths.session(entry.info.id));
    }
    StoredStanding::of(paths, id).forget();
    // A host that was killed has left its socket.
    let _ = std::fs::remove_file(paths.host_socket(id));
    std::fs::remove_file(paths.host_lock(id))?;
    bell::ring_all(&paths.run());

    let worktree = super::worktrees::tidy_after(paths, store, &conversation);
    let worktree = worktree.map(|account| format!(" {account}"));
    Ok(format!(
        "Deleted conversation {id}.{}",
        worktree.unwrap_or_default()
    ))
}

/// Makes the conversation go on in another folder. A host's sandbox is built around its workspace,
/// so none may be running.
pub fn relocate(
    store: &Store,
    paths: &Paths,
    conversation: &Conversation,
    workspace: &Workspace,
) -> Result<Conversation> {
    let id = &conversation.id;
    let _no_host = keep_hosts_out(paths, id)?.with_context(|| {
        format!(
            "conversation {id} is still open in {}; close its windows and stop its sessions \
             (`perch ps` lists them), then try again",
            conversation.workspace
        )
    })?;
    store.relocate(conversation, workspace)
}

/// `None` if a host stays.
pub fn keep_hosts_out(paths: &Paths, id: &ConversationId) -> Result<Option<File>> {
    let started = Instant::now();
    loop {
        let held = lock::try_hold(&paths.host_lock(id))?;
        if held.is_some() || started.elapsed() > HOST_EXIT_LIMIT {
            return Ok(held);
        }
        std::thread::sleep(HOST_EXIT_PAUSE);
    }
}
