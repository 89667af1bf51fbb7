//! The commands about sessions.

use anyhow::{Context as _, Result};

use super::{number, request, send};
use crate::protocol::SessionId;
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::tui::dialogs::SessionMenu;
use crate::tui::effect::Effect;
use crate::tui::view::Context;

pub fn list(_: &str, cx: &mut Context) -> Result<()> {
    if cx.chat.sessions().is_empty() {
        let own = cx.chat.overview().map(|overview| &overview.conversation);
        let others = cx.window.roster.others(own);
        let text = match others.map(|entry| entry.standing.sessions.len()).sum() {
            0usize => "No sessions are running.".to_owned(),
            number => format!(
                "No sessions are running here. Other conversations have {number}; /board shows them."
            ),
        };
        cx.say(Level::Info, text);
    } else {
        cx.push(SessionMenu::new(cx));
    }
    Ok(())
}

pub fn attach(id: &str, cx: &mut Context) -> Result<()> {
    request(Effect::Attach(named_or_current(id, cx)?), cx)
}

pub fn logs(id: &str, cx: &mut Context) -> Result<()> {
    request(Effect::OpenLog(named_or_current(id, cx)?), cx)
}

pub fn kill(id: &str, cx: &mut Context) -> Result<()> {
    let session = named(id)?;
    send(Op::Kill { session }, cx)
}

pub fn receipts(_: &str, cx: &mut Context) -> Result<()> {
    let mut lines = Vec::new();
    for ((session, _), receipt) in &cx.chat.transcript.receipts {
        let whose = session.map_or("File tool".to_owned(), |id| format!("Session {id}"));
        lines.push(format!("{whose}: {}", receipt.lines().join("\n  ")));
    }
    if lines.is_empty() {
        lines.push("The sandbox has refused nothing.".to_owned());
    }
    cx.say(Level::Info, lines.join("\n"));
    Ok(())
}

fn named(id: &str) -> Result<SessionId> {
    Ok(SessionId(number(id.trim_start_matches('#'))?))
}

fn named_or_current(id: &str, cx: &Context) -> Result<SessionId> {
    if !id.is_empty() {
        return named(id);
    }
    let live = cx.chat.current_session().map(|session| session.info.id);
    live.or(cx.chat.transcript.latest_session)
        .context("no session has been started")
}
