//! `perch ps`.

use anyhow::Result;

use super::{Setting, say, say_json};
use crate::client::turns;
use crate::os;
use crate::protocol::session::{SessionInfo, State};
use crate::protocol::text;
use crate::store::Filter;

pub fn run(setting: &Setting, json: bool, all: bool) -> Result<()> {
    setting.sweep();
    let sessions: Vec<SessionInfo> = setting
        .store
        .sessions(if all { Filter::All } else { Filter::Running })?
        .into_iter()
        .map(|entry| entry.info)
        .collect();
    match &sessions[..] {
        _ if json => return say_json(&sessions),
        [] => say(if all {
            "No session has been started."
        } else {
            "No sessions are running."
        })?,
        _ => print_table(&sessions)?,
    }
    print_turns(setting)
}

fn print_turns(setting: &Setting) -> Result<()> {
    let turns = turns::running(&setting.paths, &setting.store)?;
    if !turns.is_empty() {
        say(
            "\nTurns that are running; `perch kill CONVERSATION` stops one, and `perch resume CONVERSATION` shows it:",
        )?;
    }
    turns.iter().try_for_each(|turn| {
        let age = text::age(turn.started_ms, os::now_ms());
        let clients = if turn.is_alone {
            "no client"
        } else {
            "watched"
        };
        say(&format!(
            "{}  {age:>4}  {clients:<9}  {}",
            turn.conversation.id,
            text::one_line(&turn.conversation.title, 60)
        ))
    })
}

pub fn print_table(sessions: &[SessionInfo]) -> Result<()> {
    say(&format!(
        "{:>5}  {:<10} {:>4}  {:<5} {:<7} {:<12} COMMAND",
        "ID", "STATE", "AGE", "IO", "SANDBOX", "CONVERSATION"
    ))?;
    for info in sessions {
        let code = info
            .exit
            .filter(|_| info.state == State::Exited)
            .map(|exit| format!(" {}", exit.code()));
        let (state, age) = (
            format!("{}{}", info.state, code.unwrap_or_default()),
            text::age(info.started_ms, os::now_ms()),
        );
        let (io, sandbox) = (
            if info.tty { "tty" } else { "pipes" },
            if info.sandboxed { "yes" } else { "no" },
        );
        say(&format!(
            "{:>5}  {state:<10} {age:>4}  {io:<5} {sandbox:<7} {:<12} {}",
            info.id,
            info.conversation,
            text::one_line(&info.command, 80)
        ))?;
    }
    Ok(())
}
