//! What the person is shown before anything is taken back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::describe::{self, Secrets};
use super::git;
use super::history::History;
use super::simulation::{Simulation, Why};
use crate::policy::git::outermost_git;
use crate::protocol::changes::{Actor, Kind, Order, Plan};
use crate::protocol::text;
use crate::record::change::{self, Change};
use crate::record::summary::{self, Item};

/// With more, the plan is a list and no diff.
const MAX_FILES_WITH_DIFFS: usize = 12;
const MAX_LINES: usize = 200;
const MAX_NAMED: usize = 12;
const MAX_NAME_CHARS: usize = 200;
const CHECKPOINT_LIMITS: &str = "Some of this ran with no witness, and a checkpoint stands in. It \
    can't tell your changes during that work from the agent's. It never restores ignored files, \
    git's own folder, files over 4 MiB or anything outside the workspace.";

pub fn make(history: &History, order: Order) -> Plan {
    let simulation = Simulation::run(history, &order);
    let overlaps: Vec<String> = simulation.names_left(Why::Overlap).collect();
    let changes = simulation.changes();

    let mut shown_if_overwritten = String::new();
    if !overlaps.is_empty() {
        let overwriting = Order {
            overwrite: [&order.overwrite[..], &overlaps].concat(),
            ..order.clone()
        };
        let forced = Simulation::run(history, &overwriting);
        let mut further = forced.changes();
        further.retain(|change| simulation.is_left(&change.path));
        shown_if_overwritten = show(&forced, &further);
    }
    Plan {
        shown: show(&simulation, &changes),
        warnings: warnings(&simulation, &order),
        order,
        overlaps,
        shown_if_overwritten,
    }
}

fn show(simulation: &Simulation, changes: &[Change]) -> String {
    let workspace = &simulation.history.workspace;
    let items = summary::items(changes, workspace);
    let outside_git = |change: &&Change| outermost_git(&change.path).is_none();
    let files = summary::without_implied(changes).filter(outside_git);
    if files.count() <= MAX_FILES_WITH_DIFFS {
        let mut shown = String::new();
        let contents = &simulation.contents;
        describe::changes(&mut shown, changes, contents, workspace, Secrets::Hidden);
        return shown;
    }

    let are_neighbours = |one: &Item, next: &Item| {
        let is_file = |item: &Item| !item.is_folder && item.from.is_none();
        one.kind == next.kind
            && one.path.parent() == next.path.parent()
            && is_file(one)
            && is_file(next)
    };
    let mut lines = Vec::new();
    for run in items.chunk_by(are_neighbours) {
        let verb = match run[0].kind {
            Kind::Created => "Bring back",
            Kind::Deleted => "Remove",
            Kind::Modified => "Restore",
            Kind::Renamed => "Move",
        };
        let labels = run.iter().map(|item| item.label(workspace, MAX_NAME_CHARS));
        lines.push(format!(
            "{verb} {}\n",
            summary::first_of(labels, MAX_FILES_WITH_DIFFS)
        ));
    }
    if lines.len() > MAX_LINES {
        lines.truncate(MAX_LINES);
        lines.push("And more. `perch changes` lists it all.\n".to_owned());
    }
    lines.concat()
}

fn warnings(simulation: &Simulation, order: &Order) -> Vec<String> {
    let takes = || simulation.steps.iter().map(|(take, _)| *take);
    let mut warnings = Vec::new();
    if takes().any(|take| {
        take.order
            .as_ref()
            .is_some_and(|it| it.reversal == order.reversal)
    }) {
        warnings.push("The last attempt was cut short, and this finishes it.".to_owned());
    }
    warnings.extend(simulation.leftovers());

    let changes = simulation.steps.iter().flat_map(|(_, changes)| changes);
    let cleared = changes.filter(|change| change.clears_rebuilt());
    let cleared = cleared.filter(|it| !simulation.is_changing(&it.path));
    warnings.extend(sentence(
        "Tools rebuild these, so they were not kept",
        simulation.names(cleared.map(|change| change.path.as_path())),
    ));
    let vanished = simulation.vanished.iter().map(PathBuf::as_path);
    warnings.extend(sentence(
        "These are gone already, so whatever a program made of them stays",
        simulation.names(vanished.filter(|path| !git::is_object(path))),
    ));
    let linked = simulation.hard_links.reaching_outside.iter();
    warnings.extend(sentence(
        "These have hard links outside the workspace, which keep the change",
        simulation.names(linked.map(AsRef::as_ref)),
    ));

    for gap in takes().filter_map(|take| Some(take.gap.as_ref()?.describe(&take.author))) {
        if !warnings.contains(&gap) {
            warnings.push(gap);
        }
    }
    if takes().any(|take| take.folder.is_none()) {
        warnings.push(CHECKPOINT_LIMITS.to_owned());
    }
    warnings.extend(hint_at_own_command(simulation, order));
    warnings
}

/// Whoever has just typed `!rm` may well think that this is about that.
fn hint_at_own_command(simulation: &Simulation, order: &Order) -> Option<String> {
    let later = simulation.history.since(order.takes.last()?).iter().skip(1);
    let mut own = later.rev().filter(|take| {
        take.author.actor == Actor::Person
            && take.author.conversation == order.conversation
            && take.standing(&[]).iter().any(Change::matters)
    });
    let session = own.find_map(|take| take.author.session)?;
    Some(format!(
        "What you changed in session {session} stays. `--session {session}` takes that back."
    ))
}

pub fn listed(names: impl Iterator<Item = String>) -> String {
    let names = names.map(|name| text::one_line(&name, MAX_NAME_CHARS));
    summary::first_of(names, MAX_NAMED)
}

fn sentence(start: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let names = listed(names);
    (!names.is_empty()).then(|| format!("{start}: {names}."))
}

impl Simulation<'_> {
    /// From the files as they are to the files as they would be.
    fn changes(&self) -> Vec<Change> {
        let all = self.steps.iter().flat_map(|(_, changes)| changes);
        let moved_to: HashMap<&Path, &Path> = all
            .filter_map(|change| Some((change.from.as_deref()?, change.path.as_path())))
            .collect();
        change::net(self.tree.changing().map(|(path, slot)| Change {
            path: path.to_owned(),
            before: slot.found.clone(),
            after: slot.wanted.clone(),
            from: moved_to.get(path).map(|path| path.to_path_buf()),
        }))
    }

    fn is_changing(&self, path: &Path) -> bool {
        self.tree.changing().any(|(changing, _)| changing == path)
    }

    pub fn names<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> impl Iterator<Item = String> {
        paths.map(|path| summary::name(path, &self.history.workspace))
    }

    fn names_left(&self, reason: Why) -> impl Iterator<Item = String> {
        let left = self.left.iter().filter(move |(_, why)| **why == reason);
        self.names(left.map(|(path, _)| path.as_path()))
    }

    /// A sentence for each reason for which something stays.
    pub fn leftovers(&self) -> impl Iterator<Item = String> {
        let reasons = [
            (Why::Overlap, "Changed since, and so left as they are"),
            (Why::NotKept, "No copy was kept, so these can't be restored"),
        ];
        let describe = |(why, start)| sentence(start, self.names_left(why));
        reasons.into_iter().filter_map(describe)
    }
}
