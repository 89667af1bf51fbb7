//! Things done to whole conversations.

use anyhow::{Context, Result, ensure};

use crate::config::Paths;
use crate::os::lock;
use crate::protocol::ConversationId;
use crate::protocol::event::{Event, Record};
use crate::protocol::session::State;
use crate::session::sweep::sweep;
use crate::store::{Conversation, Filter, Store};

/// The person's messages, each with the number of its event.
pub fn turns(records: &[Record]) -> Vec<(u64, &str)> {
    let own = records.iter().filter(|record| record.agent.is_none());
    own.filter_map(|record| {
        if let Event::UserMessage(message) = &record.event {
            Some((record.seq, message.text.as_str()))
        } else {
            None
        }
    })
    .collect()
}

/// A copy of the conversation as it was before turn number `turn`, counted from 1; or all of it.
pub fn fork(store: &Store, source: &ConversationId, turn: Option<usize>) -> Result<Conversation> {
    let records = store.records(source)?;
    let turns = turns(&records);
    let start = |turn: usize| {
        turns
            .get(turn.wrapping_sub(1))
            .map(|(seq, _)| *seq)
            .with_context(|| {
                format!(
                    "there is no turn {turn}; this conversation has {}",
                    turns.len()
                )
            })
    };
    store.fork(
        &store.conversation(&source.0)?,
        turn.map(start).transpose()?.unwrap_or(u64::MAX),
    )
}

/// Removes its events, its permissions, and its sessions with their output.
pub fn delete(store: &Store, paths: &Paths, id: &ConversationId) -> Result<()> {
    sweep(store, paths);
    let sessions = store.sessions(Filter::Of(id))?;
    ensure!(
        sessions
            .iter()
            .all(|entry| entry.info.state != State::Running),
        "conversation {id} has running sessions; stop them first (`perch ps` lists them)"
    );
    let _held = lock::try_hold(&paths.host_lock(id))?
        .with_context(|| format!("conversation {id} is open; close it first"))?;
    store.delete_conversation(id)?;
    sessions
        .iter()
        .for_each(|entry| _ = std::fs::remove_dir_all(paths.session(entry.info.id)));
    Ok(std::fs::remove_file(paths.host_lock(id))?)
}
