//! `perch kill` and `perch clean`.

use std::str::FromStr;

use anyhow::{Context, Result};

use super::{Setting, say};
use crate::client::keepers;
use crate::client::turns::{self, Turn};
use crate::protocol::SessionId;
use crate::protocol::session::{SessionInfo, State};
use crate::store::Filter;

#[derive(Clone)]
pub enum Target {
    Session(SessionId),
    /// The turn of the conversation whose id starts so.
    Turn(String),
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        match id.parse() {
            Ok(number) => Ok(Self::Session(SessionId(number))),
            Err(_) if id.starts_with('c') => Ok(Self::Turn(id.to_owned())),
            Err(_) => {
                Err("expected a session's number or a conversation's id, as `perch ps` lists them")
            }
        }
    }
}

pub fn kill(setting: &Setting, targets: Vec<Target>, abandon: bool) -> Result<()> {
    let mut ids = Vec::new();
    for target in targets {
        match target {
            Target::Session(id) => ids.push(id),
            Target::Turn(start) => {
                let id = setting.store.conversation(&start)?.id;
                let turn = turns::running(&setting.paths, &setting.store)?
                    .into_iter()
                    .find(|turn| turn.conversation.id == id);
                stop_turn(
                    setting,
                    turn.with_context(|| format!("no turn of {id} is running"))?,
                )?;
            }
        }
    }
    if abandon {
        return ids.iter().try_for_each(|id| {
            keepers::abandon(&setting.paths, *id).and_then(|()| {
                say(&format!(
                    "Session {id} is marked as lost. It may still be running there."
                ))
            })
        });
    }
    setting.sweep();
    stop(
        setting,
        ids.iter()
            .map(|id| setting.store.session(*id))
            .collect::<Result<_>>()?,
    )
}

/// Turns go first, or they would start new sessions.
pub fn clean(setting: &Setting) -> Result<()> {
    let turns = turns::running(&setting.paths, &setting.store)?;
    turns
        .into_iter()
        .filter(|turn| turn.is_alone)
        .try_for_each(|turn| stop_turn(setting, turn))?;
    setting.sweep();
    let running: Vec<SessionInfo> = setting
        .store
        .sessions(Filter::Running)?
        .into_iter()
        .map(|entry| entry.info)
        .collect();
    if running.is_empty() {
        say("No sessions are running.")
    } else {
        stop(setting, running)
    }
}

fn stop_turn(setting: &Setting, mut turn: Turn) -> Result<()> {
    turn.stop(&setting.store)?;
    say(&format!("Stopped the turn of {}.", turn.conversation.id))
}

fn stop(setting: &Setting, sessions: Vec<SessionInfo>) -> Result<()> {
    let running: Vec<SessionId> = sessions
        .iter()
        .filter(|info| info.state == State::Running)
        .map(|info| info.id)
        .collect();
    keepers::kill(&setting.paths, &running)?;
    setting.sweep();
    sessions.iter().try_for_each(|info| {
        say(&if info.state == State::Running {
            format!("Stopped session {}.", info.label())
        } else {
            format!("Session {} had already ended.", info.label())
        })
    })
}
