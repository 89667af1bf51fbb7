//! `perch` and `perch resume`.

use anyhow::{Context, Result, ensure};

use super::{Setting, ps, say, tour};
use crate::client::worktrees;
use crate::protocol::session::SessionInfo;
use crate::store::{Conversation, Filter};
use crate::tui::{self, Departure, Leaving, Opening};

pub fn start(setting: &Setting, prompt: String) -> Result<()> {
    start_with(setting, opening(prompt))
}

pub fn go_on(setting: &Setting, conversation: Conversation, prompt: String) -> Result<()> {
    open(
        setting,
        conversation,
        setting.overrides.clone(),
        opening(prompt),
    )
}

fn opening(prompt: String) -> Opening {
    if prompt.trim().is_empty() {
        Opening::Plain
    } else {
        Opening::Message(prompt)
    }
}

pub fn resume(setting: &Setting, id: Option<String>, last: bool) -> Result<()> {
    let conversation = match id {
        Some(id) => setting.conversation_to_resume(&id)?,
        None if last => latest(setting)?,
        None => return start_with(setting, Opening::ResumePicker),
    };
    go_on(setting, conversation, String::new())
}

pub fn latest_here(setting: &Setting) -> Result<Conversation> {
    let workspace = setting.workspace()?;
    let latest = Some(latest(setting)?).filter(|latest| latest.workspace == workspace);
    latest.context("there is no conversation in this folder; `perch resume` lists the others")
}

fn latest(setting: &Setting) -> Result<Conversation> {
    let workspace = setting.workspace()?;
    let conversations = setting.store.conversations()?;
    conversations
        .iter()
        .find(|conversation| conversation.workspace == workspace)
        .or(conversations.first())
        .cloned()
        .context("there is no conversation yet; `perch` starts one")
}

fn start_with(setting: &Setting, opening: Opening) -> Result<()> {
    setting.config()?;
    let task = match &opening {
        Opening::Message(text) => text,
        Opening::Plain | Opening::ResumePicker => "",
    };
    // Before a worktree is made for nothing.
    tui::ensure_terminal()?;
    let conversation = setting.new_conversation(task)?;
    open(setting, conversation.clone(), Vec::new(), opening)?;

    let stored = setting.store.conversation(&conversation.id.0);
    if setting.worktree == Some(None)
        && !stored.is_ok_and(|stored| !stored.title.is_empty())
        && let Some(account) = worktrees::tidy_after(&setting.paths, &setting.store, &conversation)
    {
        let _ = say(&account);
    }
    Ok(())
}

pub fn board(setting: &Setting) -> Result<()> {
    ensure!(
        !matches!(setting.worktree, Some(Some(_))),
        "on the board each task gets a worktree of its own, so --worktree takes no name"
    );
    let (paths, store) = (&setting.paths, &setting.store);
    let departure = tui::run_board(paths, store, setting.origin()?, setting.worktree.is_some())?;
    leave(setting, &departure)
}

fn open(
    setting: &Setting,
    conversation: Conversation,
    overrides: Vec<String>,
    opening: Opening,
) -> Result<()> {
    let departure = tui::run(
        &setting.paths,
        &setting.store,
        conversation,
        overrides,
        opening,
    )?;
    leave(setting, &departure)
}

fn leave(setting: &Setting, departure: &Departure) -> Result<()> {
    // With no terminal left, there is nobody to tell.
    let _ = say_farewell(setting, departure);
    if departure.how == Leaving::ForTour {
        tour::run()
    } else {
        Ok(())
    }
}

pub fn say_farewell(setting: &Setting, departure: &Departure) -> Result<()> {
    setting.sweep();
    let id = departure.conversation.as_ref();
    let running = setting
        .store
        .sessions(Filter::Running)?
        .into_iter()
        .map(|entry| entry.info);
    let (own, others): (Vec<SessionInfo>, Vec<_>) =
        running.partition(|info| Some(&info.conversation) == id);

    if departure.is_turn_running {
        say("The turn goes on without you. `perch board` shows it.")?;
    }
    if let Some(first) = own.first() {
        say("Still running:")?;
        ps::print_table(&own)?;
        say(&format!(
            "Attach with `perch attach {}`; stop them with `perch kill ID` or `perch clean`.",
            first.id
        ))?;
    }
    if !others.is_empty() {
        say(&format!(
            "Other conversations have {} running; `perch ps` lists them.",
            crate::protocol::text::count(others.len(), "session")
        ))?;
    }
    match id {
        Some(id) => say(&format!("Come back with `perch resume {id}`.")),
        None => Ok(()),
    }
}
