//! `perch ps`.

use anyhow::Result;

use super::{Setting, say, say_json};
use crate::client::turns;
use crate::os;
use crate::protocol::session::{SessionInfo, State};
use crate::protocol::text;
use crate::store::Filter;

pub fn run(setting: &Setting, json: bool, all: bool) -> Result<()> {
    let sessions = setting.sessions(if all { Filter::All } else { Filter::Running })?;
    if json {
        return say_json(&sessions);
    }

    if !sessions.is_empty() {
        print_table(&sessions)?;
    } else if all {
        say("No session has been started.")?;
    } else {
        say("No sessions are running.")?;
    }
    print_turns(setting)
}

fn print_turns(setting: &Setting) -> Result<()> {
    let turns = turns::running(&setting.paths, &setting.store)?;
    if !turns.is_empty() {
        say(
            "\nTurns that are running; `perch kill CONVERSATION` stops one, \
             and `perch resume CONVERSATION` shows it:",
        )?;
    }

    for turn in &turns {
        let id = &turn.conversation.id;
        let age = text::age(turn.started_ms, os::now_ms());
        let clients = if turn.is_alone {
            "no client"
        } else {
            "watched"
        };
        let title = text::one_line(&turn.conversation.title, 60);
        say(&format!("{id}  {age:>4}  {clients:<9}  {title}"))?;
    }
    Ok(())
}

pub fn print_table(sessions: &[SessionInfo]) -> Result<()> {
    print_row([
        "ID",
        "STATE",
        "AGE",
        "IO",
        "SANDBOX",
        "CONVERSATION",
        "COMMAND",
    ])?;
    for info in sessions {
        let state = match info.exit {
            Some(exit) if info.state == State::Exited => format!("{} {}", info.state, exit.code()),
            _ => info.state.to_string(),
        };
        print_row([
            &info.id.to_string(),
            &state,
            &text::age(info.started_ms, os::now_ms()),
            if info.tty { "tty" } else { "pipes" },
            if info.sandboxed { "yes" } else { "no" },
            &info.conversation.0,
            &text::one_line(&info.command, 80),
        ])?;
    }
    Ok(())
}

fn print_row([id, state, age, io, sandbox, conversation, command]: [&str; 7]) -> Result<()> {
    say(&format!(
        "{id:>5}  {state:<10} {age:>4}  {io:<5} {sandbox:<7} {conversation:<12} {command}"
    ))
}
