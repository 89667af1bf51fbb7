//! `perch wait`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::approvals::Address;
use super::{Setting, exec, remark};
use crate::client::Watch;
use crate::os::bell;
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::host::{Live, ToClient};
use crate::protocol::{CardId, ConversationId};
use crate::store::StoredStanding;

/// A host of an earlier release does not say when its turn ends.
const OLD_HOST_PAUSE: Duration = Duration::from_secs(1);

pub fn run(setting: &Setting, id: &str) -> Result<ExitCode> {
    let (paths, store) = (&setting.paths, &setting.store);
    let id = store.conversation(id)?.id;
    while store.turn_started_ms(&id)?.is_some() {
        let Some(mut watch) = Watch::open(paths, &id, None) else {
            ensure!(
                store.turn_started_ms(&id)?.is_none(),
                "the conversation's host stopped during the turn; `perch resume {id}` goes on"
            );
            break;
        };
        if follow_to_end(&mut watch, &id) {
            break;
        } else if watch.has_old_host() {
            drop(watch);
            std::thread::sleep(OLD_HOST_PAUSE);
        }
    }

    let records = store.records(&id)?;
    let (outcome, answer) = last_turn(&records).with_context(|| format!("{id} has had no turn"))?;
    StoredStanding::of(paths, &id).mark_read();
    bell::ring_all(&paths.run());
    if let Some(code) = exec::unless_completed(outcome.clone(), &id)? {
        return Ok(code);
    }
    exec::print_answer(answer.trim())?;
    Ok(ExitCode::SUCCESS)
}

/// False if the connection ends first.
fn follow_to_end(watch: &mut Watch, id: &ConversationId) -> bool {
    let mut mentioned = CardId(0);
    while let Some(message) = watch.recv(None) {
        let ToClient::Live(Live::Standing(standing)) = message else {
            continue;
        };
        if !standing.is_working {
            return true;
        }
        for (card, title) in standing.cards {
            if card > mentioned {
                mentioned = card;
                let address = Address::new(id, card);
                remark(&format!(
                    "perch: card {address} waits for an answer: {title}"
                ));
            }
        }
    }
    false
}

/// How it ended, and its answer.
fn last_turn(records: &[Record]) -> Option<(&TurnOutcome, &str)> {
    let own = records.iter().filter(|record| record.agent.is_none());
    let mut events = own.map(|record| &record.event).rev();
    let outcome = events.find_map(|event| match event {
        Event::TurnEnded { outcome } => Some(outcome),
        _ => None,
    })?;
    let mut turn = events.take_while(|event| **event != Event::TurnStarted);
    let answer = turn.find_map(|event| match event {
        Event::Assistant(reply) if reply.calls.is_empty() => Some(reply.text.as_str()),
        _ => None,
    });
    Some((outcome, answer.unwrap_or_default()))
}
