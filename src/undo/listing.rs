//! Who changed what: `perch changes` and `/diff`.

use std::collections::HashMap;
use std::path::PathBuf;

use super::contents::Contents;
use super::describe::{self, Secrets};
use super::history::{Gap, History, Take};
use crate::protocol::changes::{Actor, Among, Author, Listed, Selection};
use crate::protocol::text;
use crate::record::change::{self, Change};
use crate::record::state::State;
use crate::record::summary;

const MAX_COMMAND_CHARS: usize = 200;
const REST_LEFT_OUT: &str = "The rest is left out. Name a turn, a session or a path.\n";

/// The newest first.
pub fn list(history: &History, paths: &[PathBuf]) -> Vec<Listed> {
    let paths = history.resolve(paths);
    let name = |path: &PathBuf| summary::name(path, &history.workspace);
    let mut listed = Vec::new();
    for take in history.takes.iter().rev().filter(|it| it.order.is_none()) {
        let is_named = |change: &&Change| paths.iter().any(|top| change.is_under(top));
        let mut changes: Vec<&Change> = summary::without_implied(&take.changes).collect();
        if !paths.is_empty() {
            changes.retain(is_named);
        }
        // A file that went along with its folder is listed to whoever asks for it.
        if changes.is_empty() {
            let moves = take.changes.iter().filter(|change| change.from.is_some());
            changes.extend(moves.filter(is_named));
        }

        listed.extend(changes.into_iter().map(|change| Listed {
            path: name(&change.path),
            kind: change.kind(),
            from: change.from.as_ref().map(name),
            author: take.author.clone(),
            time_ms: take.id.started_ms(),
            rebuilt: change.is_rebuilt(),
            undone: take.is_undone(change),
        }));
    }
    listed
}

/// The latest turn comes first, and its commands in their order. What was undone is left out.
pub fn diff(history: &History, among: &Among, selection: &Selection) -> String {
    let paths = history.resolve(&selection.paths);
    let takes = chosen(history, among, selection);
    let Some(first) = takes.first() else {
        return String::new();
    };
    let contents = Contents::of(history, history.since(&first.id));

    let is_one_command = |one: &&Take, next: &&Take| {
        let (one, next) = (&one.author, &next.author);
        one.session == next.session && one.actor == next.actor
    };
    let mut shown = String::new();
    for turn in takes
        .chunk_by(|one, next| one.author.turn == next.author.turn)
        .rev()
    {
        let mut heading = Some(turn_heading(&turn[0].author));
        for command in turn.chunk_by(is_one_command) {
            let changes = change::net(command.iter().flat_map(|take| take.standing(&paths)));
            let gaps = command.iter().filter(|take| !take.is_passed);
            let gap = gaps.filter_map(|take| take.gap.as_ref()).next();
            let gap = gap.filter(|gap| Gap::hides_changes(gap));
            if changes.iter().all(Change::is_refresh) && gap.is_none() {
                continue;
            }

            let author = &command[0].author;
            shown.extend(heading.take());
            shown += &command_heading(author);
            shown.extend(gap.map(|gap| gap.describe(author) + "\n"));
            let workspace = &history.workspace;
            describe::changes(&mut shown, &changes, &contents, workspace, Secrets::Shown);
            if describe::is_full(&shown) {
                return shown + REST_LEFT_OUT;
            }
        }
    }
    shown
}

/// Each file once, unless somebody else has changed it in between: their change is not shown as these.
pub fn net_diff(history: &History, among: &Among, selection: &Selection) -> String {
    let paths = history.resolve(&selection.paths);
    let takes = chosen(history, among, selection);
    let Some(first) = takes.first() else {
        return String::new();
    };
    let contents = Contents::of(history, history.since(&first.id));

    let mut rounds: Vec<Vec<Change>> = Vec::new();
    let mut latest: HashMap<PathBuf, (usize, State)> = HashMap::new();
    for change in takes.iter().flat_map(|take| take.standing(&paths)) {
        let round = latest.get(&change.path).map_or(0, |(round, after)| {
            round + usize::from(*after != change.before && !change.is_rebuilt())
        });
        latest.insert(change.path.clone(), (round, change.after.clone()));
        rounds.resize_with(rounds.len().max(round + 1), Vec::new);
        rounds[round].push(change);
    }

    let mut shown = String::new();
    for take in takes.iter().filter(|take| !take.is_passed) {
        let gap = take.gap.as_ref().filter(|gap| gap.hides_changes());
        let line = gap.map(|gap| gap.describe(&take.author) + "\n");
        shown.extend(line.filter(|line| !shown.contains(line)));
    }
    for changes in rounds.into_iter().map(change::net) {
        if !changes.iter().all(Change::is_refresh) {
            describe::changes(
                &mut shown,
                &changes,
                &contents,
                &history.workspace,
                Secrets::Shown,
            );
        }
        if describe::is_full(&shown) {
            return shown + REST_LEFT_OUT;
        }
    }
    shown
}

fn chosen<'a>(history: &'a History, among: &Among, selection: &Selection) -> Vec<&'a Take> {
    let is_chosen = |take: &&Take| {
        take.order.is_none() && among.has(&take.author) && selection.admits(&take.author)
    };
    history.takes.iter().filter(is_chosen).collect()
}

fn turn_heading(author: &Author) -> String {
    match author.turn {
        Some(0) => "# Before the first turn\n".to_owned(),
        Some(turn) => format!("# Turn {turn}\n"),
        None => "# Earlier turns\n".to_owned(),
    }
}

fn command_heading(author: &Author) -> String {
    let command = author.command.as_deref();
    let command = command.map(|command| text::one_line(command, MAX_COMMAND_CHARS));
    match (author.session, command, author.actor) {
        (Some(id), Some(command), Actor::Agent) => format!("## Session {id}: {command}\n"),
        (Some(id), Some(command), Actor::Person) => format!("## You, in session {id}: {command}\n"),
        (_, Some(command), Actor::Person) => format!("## You, with {command}\n"),
        (_, Some(_), _) => "## Tools\n".to_owned(),
        (_, None, _) => "## All that its checkpoint found\n".to_owned(),
    }
}
