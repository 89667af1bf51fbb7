//! `perch kill` and `perch clean`.

use anyhow::Result;

use super::{Setting, say};
use crate::client::keepers;
use crate::protocol::SessionId;
use crate::protocol::session::{SessionInfo, State};
use crate::store::Filter;

pub fn kill(setting: &Setting, ids: &[SessionId], abandon: bool) -> Result<()> {
    if abandon {
        return ids.iter().try_for_each(|id| {
            keepers::abandon(&setting.paths, *id).and_then(|()| {
                say(&format!("Session {id} is marked as lost. It may still be running there."))
            })
        });
    }
    setting.sweep();
    stop(setting, ids.iter().map(|id| setting.store.session(*id)).collect::<Result<_>>()?)
}

pub fn clean(setting: &Setting) -> Result<()> {
    setting.sweep();
    let running: Vec<SessionInfo> =
        setting.store.sessions(Filter::Running)?.into_iter().map(|entry| entry.info).collect();
    if running.is_empty() { say("No sessions are running.") } else { stop(setting, running) }
}

fn stop(setting: &Setting, sessions: Vec<SessionInfo>) -> Result<()> {
    let running: Vec<SessionId> =
        sessions.iter().filter(|info| info.state == State::Running).map(|info| info.id).collect();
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
