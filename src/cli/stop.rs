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
            Target::Turn(id) => stop_turn(setting, find_turn(setting, &id)?)?,
        }
    }

    if abandon {
        for id in ids {
            keepers::abandon(&setting.paths, id)?;
            say(&format!(
                "Session {id} is marked as lost. It may still be running there."
            ))?;
        }
        return Ok(());
    }

    setting.sweep();
    let sessions = ids.iter().map(|id| setting.store.session(*id));
    stop_sessions(setting, &sessions.collect::<Result<Vec<_>>>()?)
}

/// Turns go first, or they would start new sessions.
pub fn clean(setting: &Setting) -> Result<()> {
    for turn in turns::running(&setting.paths, &setting.store)? {
        if turn.is_alone {
            stop_turn(setting, turn)?;
        }
    }

    let running = setting.sessions(Filter::Running)?;
    if running.is_empty() {
        return say("No sessions are running.");
    }
    stop_sessions(setting, &running)
}

fn find_turn(setting: &Setting, id: &str) -> Result<Turn> {
    let id = setting.store.conversation(id)?.id;
    let turns = turns::running(&setting.paths, &setting.store)?;
    let turn = turns.into_iter().find(|turn| turn.conversation.id == id);
    turn.with_context(|| format!("no turn of {id} is running"))
}

fn stop_turn(setting: &Setting, mut turn: Turn) -> Result<()> {
    turn.stop(&setting.store)?;
    say(&format!("Stopped the turn of {}.", turn.conversation.id))
}

fn stop_sessions(setting: &Setting, sessions: &[SessionInfo]) -> Result<()> {
    let running = sessions.iter().filter(|info| info.state == State::Running);
    let ids: Vec<SessionId> = running.map(|info| info.id).collect();
    keepers::kill(&setting.paths, &ids)?;
    setting.sweep();

    for info in sessions {
        if info.state == State::Running {
            say(&format!("Stopped session {}.", info.label()))?;
        } else {
            say(&format!("Session {} had already ended.", info.label()))?;
        }
    }
    Ok(())
}
