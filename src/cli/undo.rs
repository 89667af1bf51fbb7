//! `perch changes`, `perch undo` and `perch redo`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Setting, question, remark, say, say_json};
use crate::client::{Connection, Role, turns};
use crate::config::Config;
use crate::orchestrator::{self, changes};
use crate::os;
use crate::os::block_on;
use crate::policy::git::outermost_git;
use crate::protocol::changes::{
    Account, Actor, Among, Done, Job, Kind, Listed, Order, Plan, Reversal, Selection,
};
use crate::protocol::host::Op;
use crate::protocol::{SessionId, Workspace, text};
use crate::session::Backend;
use crate::undo::Site;

/// The workspace that a command is about, and the machine that keeps its record.
struct Target {
    config: Config,
    workspace: Workspace,
    /// Where the command's own paths start. `None` in another environment.
    folder: Option<PathBuf>,
}

pub fn list(setting: &Setting, json: bool, path: Option<String>) -> Result<()> {
    let target = Target::find(setting)?;
    let is_inside = target.folder.as_deref() != target.workspace.local_folder();
    let path = path.or_else(|| is_inside.then(|| ".".to_owned()));
    let paths = target.paths(path);
    let asks_about_git = paths.iter().any(|path| outermost_git(path).is_some());
    block_on(async {
        let backend = target.reach(setting)?;
        let Done::Listed(rows) = changes::ask(&*backend, Job::List { paths }).await? else {
            bail!(Done::UNEXPECTED);
        };
        if json {
            return say_json(&rows);
        }
        if rows.is_empty() {
            return say("No change is on record here.");
        }
        let rows = if asks_about_git {
            rows
        } else {
            fold_git(&rows)
        };
        rows.iter().try_for_each(|row| say(&line(row)))
    })
}

/// One row stands for all that a command did in a `.git`.
fn fold_git(rows: &[Listed]) -> Vec<Listed> {
    fn git(row: &Listed) -> Option<&Path> {
        outermost_git(Path::new(&row.path))
    }
    let runs = rows.chunk_by(|one, next| {
        one.time_ms == next.time_ms && git(one).is_some() && git(one) == git(next)
    });
    let fold = |run: &[Listed]| {
        let mut row = run[0].clone();
        if let Some(git) = git(&run[0]).filter(|_| run.len() > 1) {
            // The folder's own row comes first, if it has one.
            if Path::new(&row.path) != git {
                (row.kind, row.from) = (Kind::Modified, None);
            }
            row.path = format!("{}/ ({} paths)", git.display(), run.len());
        }
        row
    };
    runs.map(fold).collect()
}

fn line(row: &Listed) -> String {
    let author = &row.author;
    let age = text::age(row.time_ms, os::now_ms());
    let name = |path: &String| text::one_line(path, usize::MAX);
    let from = row.from.as_ref().map(|from| name(from) + " → ");
    let path = from.unwrap_or_default() + &name(&row.path);
    let facts = [
        (author.actor == Actor::Person).then(|| "you".to_owned()),
        author.conversation.as_ref().map(ToString::to_string),
        author.turn.map(|turn| format!("turn {turn}")),
        author.session.map(|id| format!("session {id}")),
        row.rebuilt.then(|| "not kept".to_owned()),
        row.undone.then(|| "undone".to_owned()),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten());
    let facts = (!facts.is_empty()).then(|| format!("  [{}]", facts.join(", ")));
    let command = text::one_line(author.command.as_deref().unwrap_or_default(), 60);
    let (kind, facts) = (row.kind.name(), facts.unwrap_or_default());
    let line = format!("{age:>4}  {kind:8}  {path}{facts}  {command}");
    line.trim_end().to_owned()
}

pub fn undo(setting: &Setting, yes: bool, session: Option<u32>, paths: Vec<String>) -> Result<()> {
    let target = Target::find(setting)?;
    let selection = Selection {
        session: session.map(SessionId),
        paths: target.paths(paths),
        turn: None,
    };
    block_on(reverse(setting, &target, Reversal::Undo(selection), yes))
}

pub fn redo(setting: &Setting, yes: bool) -> Result<()> {
    let target = Target::find(setting)?;
    block_on(reverse(setting, &target, Reversal::Redo, yes))
}

async fn reverse(setting: &Setting, target: &Target, reversal: Reversal, yes: bool) -> Result<()> {
    let limit = changes::limit(&target.config)?;
    let backend = target.reach(setting)?;
    let among = Among::Folder;
    let Done::Planned(plan) = changes::ask(&*backend, Job::Plan { among, reversal }).await? else {
        bail!(Done::UNEXPECTED);
    };
    let mut order = plan.order.clone();
    ensure_no_turn(setting, &order)?;

    say(plan.shown().trim_end())?;
    for warning in &plan.warnings {
        say(&format!("! {warning}"))?;
    }
    if !yes {
        ensure!(question::ask(&order.question())?, "nothing was changed");
        if !plan.overlaps.is_empty() {
            say(plan.shown_if_overwritten.trim_end())?;
            if question::ask(Plan::OVERLAP_QUESTION)? {
                order.overwrite.clone_from(&plan.overlaps);
            }
        }
        ensure_no_turn(setting, &order)?;
    }

    let job = Job::Apply {
        order: order.clone(),
        limit,
    };
    let Done::Applied(account) = backend.changes(job).await? else {
        bail!(Done::UNEXPECTED);
    };
    if let Err(error) = tell_model(setting, order, &account) {
        remark(&format!("perch: the model could not be told: {error:#}"));
    }
    ensure!(account.is_complete, "{}", account.text);
    say(&account.text)
}

fn ensure_no_turn(setting: &Setting, order: &Order) -> Result<()> {
    for turn in turns::running(&setting.paths, &setting.store)? {
        let id = turn.conversation.id;
        ensure!(
            order.conversation.as_ref() != Some(&id),
            "a turn of {id} is running; wait for it, or stop it with `perch kill {id}`"
        );
    }
    Ok(())
}

fn tell_model(setting: &Setting, order: Order, account: &Account) -> Result<()> {
    let Some(conversation) = order.conversation.clone() else {
        return Ok(());
    };
    let mut host = Connection::open(&setting.paths, &conversation, None, Role::Script)?;
    let account = account.clone();
    host.perform(Op::Reversed { order, account })
}

impl Target {
    /// The nearest folder from here up that has a record. It need not exist any more.
    fn find(setting: &Setting) -> Result<Self> {
        let config = setting.config()?;
        if config
            .environment
            .as_ref()
            .is_some_and(|name| !name.is_empty())
        {
            return Ok(Self {
                config,
                workspace: setting.workspace()?,
                folder: None,
            });
        }

        let folder = os::resolve(setting.dir.as_deref().unwrap_or(Path::new(".")));
        let has_record = |folder: &&Path| Site::new(&setting.paths, folder).has_record();
        let workspace = match folder.ancestors().find(has_record) {
            Some(workspace) => workspace.to_owned(),
            None => setting.folder()?,
        };
        Ok(Self {
            config,
            workspace: Workspace::Local(workspace),
            folder: Some(folder),
        })
    }

    /// A link in the last place is itself meant.
    fn paths(&self, names: impl IntoIterator<Item = String>) -> Vec<PathBuf> {
        let resolve = |name: String| {
            let Some(folder) = &self.folder else {
                return name.into();
            };
            let path = os::absolute(folder, name);
            let parts = path.parent().zip(path.file_name());
            let path = parts.map_or(path.clone(), |(parent, name)| {
                os::resolve(parent).join(name)
            });
            let inside = path.strip_prefix(self.workspace.folder());
            inside.map_or(path.clone(), Path::to_owned)
        };
        names.into_iter().map(resolve).collect()
    }

    fn reach(&self, setting: &Setting) -> Result<Box<dyn Backend>> {
        orchestrator::backend_for_visit(&self.config, &setting.paths, &self.workspace)
    }
}
