//! Carrying out an order, and giving an account of it.

mod work;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, anyhow};

use super::history::{History, on_disk};
use super::simulation::Simulation;
use super::tree::Slot;
use super::{Site, plan};
use crate::policy::git::outermost_git;
use crate::protocol::changes::{Account, Actor, Author, Order};
use crate::protocol::text;
use crate::record::log::{Header, Line};
use crate::record::state::State;
use crate::record::{Recorder, Room, Scope};
use work::{UNFINISHED, Work};

pub fn carry_out(site: &Site, order: Order, limit: u64) -> Result<Account> {
    let store = site.store();
    let _alone = store
        .hold_alone()
        .map_err(cut_short)?
        .context("another undo is at work in this folder; wait for it")?;

    let history = History::read(site)?;
    let mut simulation = Simulation::run(&history, &order);
    let header = Header {
        author: Author {
            conversation: order.conversation.clone(),
            actor: Actor::Person,
            ..Author::default()
        },
        order: Some(order.clone()),
    };
    let scope = Scope::for_undo(&site.workspace, simulation.tree.rebuilt.clone());
    let room = Room::for_undo(site.paths.record(), limit);
    let mut recorder = Recorder::new(store, scope, room, header);

    let take = recorder.write(&[]).map_err(cut_short)?;
    for (path, _) in simulation.tree.changing() {
        if let Some(stamp) = on_disk(path).stamp() {
            simulation.contents.expect_copy(&take, stamp);
        }
    }
    let mut work = Work::new(&simulation, recorder);
    let done = work.run();
    let done = done.and_then(|()| {
        work.recorder
            .write(&marks(&simulation, &order, &work.failed))
    });
    work.recorder.seal();
    done.map_err(cut_short)?;
    Ok(account(&simulation, &work))
}

fn cut_short(error: io::Error) -> anyhow::Error {
    anyhow!("stopped with every file whole: {error}. Once that is put right, ask again to finish")
}

fn marks(simulation: &Simulation, order: &Order, failed: &BTreeMap<&Path, io::Error>) -> Vec<Line> {
    let mut lines = Vec::new();
    for (take, changes) in &simulation.steps {
        let paths = changes.iter().map(|change| change.path.as_path());
        let done = paths.filter(|path| !simulation.is_left(path) && !failed.contains_key(path));
        // An undo is redone as a whole, with its earlier attempts.
        if take.order.is_none() {
            lines.push(Line::Reverted(
                take.id.clone(),
                done.map(Into::into).collect(),
            ));
        }
        if failed.is_empty() && (order.reversal.paths().is_empty() || take.order.is_some()) {
            lines.push(Line::Passed(take.id.clone()));
        }
    }
    lines.push(Line::Finished);
    lines
}

fn account(simulation: &Simulation, work: &Work) -> Account {
    let mut changed: Vec<_> = simulation.tree.changing().collect();
    changed.retain(|(path, _)| !work.failed.contains_key(path) && !path.ends_with(UNFINISHED));
    let is_file = |state: &State| state.exists() && !state.is_folder();
    let is_about_file = |slot: &Slot| is_file(&slot.found) || is_file(&slot.wanted);
    let has_files = changed.iter().any(|(_, slot)| is_about_file(slot));
    changed.retain(|(_, slot)| !has_files || is_about_file(slot));
    let count = text::count(changed.len(), if has_files { "file" } else { "folder" });
    let mut paths = Vec::from_iter(
        changed
            .iter()
            .map(|(path, _)| outermost_git(path).unwrap_or(path)),
    );
    paths.dedup();
    let names = plan::listed(simulation.names(paths.into_iter()));
    let mut sentences = vec![match changed.len() {
        0 => "No file was changed.".to_owned(),
        _ => format!("Restored {count}: {names}."),
    }];
    sentences.extend(simulation.leftovers());
    if let Some(error) = work.failed.values().next() {
        let names = plan::listed(simulation.names(work.failed.keys().copied()));
        sentences.push(format!("Could not restore {names}: {error}."));
    }
    if work.recorder.has_lost() {
        sentences.push("Not all that it replaced could be kept for a redo.".to_owned());
    }
    Account {
        text: sentences.join(" "),
        is_complete: work.failed.is_empty(),
    }
}
