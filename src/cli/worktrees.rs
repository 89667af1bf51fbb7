//! `perch apply` and `perch worktrees`.

use std::io::IsTerminal;

use anyhow::{Context, Result, bail, ensure};

use super::{Setting, question, say};
use crate::client::{tasks, turns, worktrees};
use crate::config::Registration;
use crate::protocol::text::{one_line, short_path};
use crate::worktree::{Application, Outlook, Worktree};

#[derive(clap::Args)]
pub struct Apply {
    /// A conversation's id, or a worktree's name
    id: String,
    /// Don't ask
    #[arg(long)]
    yes: bool,
    /// If there is a conflict, have the agent resolve it
    #[arg(long)]
    hand_back: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Remove a worktree; its conversations go on in your checkout
    Remove {
        /// A conversation's id, or a worktree's name
        id: String,
        /// Don't ask, even if it has work that is not applied
        #[arg(long)]
        yes: bool,
    },
}

pub fn run(setting: &Setting, command: Option<Command>) -> Result<()> {
    let Some(Command::Remove { id, yes }) = command else {
        return list(setting);
    };
    let worktree = find_at_rest(setting, &id)?;
    if let Some(work) = worktree.unapplied().filter(|_| !yes) {
        say(&format!("It has work that is not applied: {work}."))?;
        ensure!(
            question::ask("Remove it, and lose that?")?,
            "nothing was removed"
        );
    }
    say(&worktrees::remove(
        &setting.paths,
        &setting.store,
        &worktree,
    )?)
}

fn list(setting: &Setting) -> Result<()> {
    let all = Registration::all(&setting.paths);
    if all.is_empty() {
        return say("There is no worktree. `perch --worktree` starts a conversation in one.");
    }
    for Registration { name, root, .. } in &all {
        say(&format!(
            "{name}  {}",
            short_path(root, &setting.paths.home)
        ))?;
        for conversation in setting.store.conversations_under(root)? {
            say(&format!(
                "  {}  {}",
                conversation.id,
                one_line(&conversation.title, 60)
            ))?;
        }
    }
    Ok(())
}

fn find_at_rest(setting: &Setting, id: &str) -> Result<Worktree> {
    let worktree = worktrees::find(&setting.paths, &setting.store, id, &setting.folder()?)?;
    for turn in turns::running(&setting.paths, &setting.store)? {
        let (id, workspace) = (turn.conversation.id, turn.conversation.workspace);
        ensure!(
            !workspace.folder().starts_with(&worktree.registration.root),
            "a turn of {id} is running; `perch wait {id}` waits for it, and `perch kill {id}` stops it"
        );
    }
    Ok(worktree)
}

pub fn apply(setting: &Setting, arguments: Apply) -> Result<()> {
    let worktree = find_at_rest(setting, &arguments.id)?;
    let application = worktree.application()?;
    match application.outlook()? {
        Outlook::Nothing(words) => say(&words),
        Outlook::Conflict(names) => {
            say(&format!(
                "It conflicts with {} in: {names}.",
                application.target()
            ))?;
            hand_back(setting, &worktree, application, &arguments)
        }
        Outlook::Clean(diff) => {
            say(diff.trim_end())?;
            for warning in application.warnings() {
                say(&format!("! {warning}"))?;
            }
            ensure!(
                arguments.yes || question::ask(&application.question())?,
                "nothing was changed"
            );
            say(&application.carry_out()?)
        }
    }
}

/// It always fails, since the work is not applied.
fn hand_back(
    setting: &Setting,
    worktree: &Worktree,
    application: Application,
    arguments: &Apply,
) -> Result<()> {
    let can_ask = !arguments.yes && std::io::stdin().is_terminal();
    ensure!(
        arguments.hand_back || can_ask && question::ask("Hand it back to the agent?")?,
        "there is a conflict, so nothing was changed; `perch apply --hand-back {}` has the agent resolve it",
        arguments.id
    );

    let Registration { name, root, .. } = &worktree.registration;
    let mut inside = setting.store.conversations_under(root)?;
    inside.sort_by_key(|conversation| !conversation.id.0.starts_with(&arguments.id));
    let conversation = inside.first().with_context(|| {
        format!("no conversation is in that worktree; `perch --worktree {name}` starts one")
    })?;
    tasks::give(&setting.paths, conversation, application.hand_back()?)?;
    let id = &conversation.id;
    bail!(
        "nothing was applied yet: the agent is resolving the conflict. Run `perch wait {id}`, and apply again"
    )
}
