//! Taking changes back in memory, the latest first, around what others have changed since.

mod hard_links;
mod rebuilt;
mod verdict;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::contents::Contents;
use super::git;
use super::history::{History, Take};
use super::tree::Tree;
use crate::policy::git::outermost_git;
use crate::protocol::changes::Order;
use crate::record::change::{self, Change};
use crate::record::state::State;
use crate::record::summary;
pub use hard_links::HardLinks;
use verdict::Verdict;

pub struct Simulation<'a> {
    pub history: &'a History,
    /// The oldest first, each with the changes that are to go.
    pub steps: Vec<(&'a Take, Vec<Change>)>,
    pub tree: Tree<'a>,
    pub contents: Contents<'a>,
    /// The paths, and whole git folders, that stay as they are.
    pub left: BTreeMap<PathBuf, Why>,
    /// The files that a change made, and somebody else has removed.
    pub vanished: BTreeSet<PathBuf>,
    pub hard_links: HardLinks,
    removable: HashSet<PathBuf>,
    overwrite: HashSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    Overlap,
    NotKept,
    /// It was moved here from a path that is left.
    Stranded,
}

impl<'a> Simulation<'a> {
    pub fn run(history: &'a History, order: &Order) -> Self {
        let paths = history.resolve(order.reversal.paths());
        let takes = order.takes.iter().filter_map(|id| history.take(id));
        // What an earlier attempt left lying about is under no path that was named.
        let paths_for = |take: &Take| {
            if take.order.is_some() {
                &[][..]
            } else {
                &paths
            }
        };
        let steps: Vec<_> = takes.map(|it| (it, it.standing(paths_for(it)))).collect();

        let changes = || steps.iter().flat_map(|(_, changes)| changes);
        let rebuilt = changes().filter(|it| it.before.is_rebuilt() || it.after.is_rebuilt());
        let mut tree = Tree::new(
            &history.aliases,
            rebuilt.map(|it| it.path.clone()).collect(),
        );
        let later = order.takes.first().map_or(&[][..], |id| history.since(id));
        let mut contents = Contents::of(history, later);
        let hard_links = HardLinks::find(&history.workspace, changes(), &mut tree);
        let deleted = changes().filter(|change| change.after.file().is_none());
        for path in deleted.map(|change| &change.path).chain(hard_links.names()) {
            contents.add_live(path);
        }

        let mut simulation = Self {
            history,
            removable: rebuilt::removable(&steps),
            steps,
            tree,
            contents,
            left: BTreeMap::new(),
            vanished: BTreeSet::new(),
            hard_links,
            overwrite: order.overwrite.iter().cloned().collect(),
        };
        // A path is taken back through all of its changes or none, so each new obstacle means a new start.
        while !simulation.try_all() {}
        let first = order.takes.first().map_or(0, |id| id.started_ms());
        git::spare_objects_in_use(&mut simulation.tree, first);
        simulation
    }

    /// Tells whether it met no new obstacle.
    fn try_all(&mut self) -> bool {
        let known = self.left.len();
        self.tree.reset();
        self.vanished.clear();
        let steps = std::mem::take(&mut self.steps);
        for (take, changes) in steps.iter().rev() {
            self.take_back(take, changes);
        }
        self.steps = steps;

        let is_missing = |state: &State| state.stamp().is_some_and(|it| !self.contents.has(it));
        let changing = self.tree.changing();
        let missing = changing.filter(|(_, slot)| {
            slot.found.stamp() != slot.wanted.stamp() && is_missing(&slot.wanted)
        });
        let missing: Vec<PathBuf> = missing.map(|(path, _)| path.to_owned()).collect();
        for path in missing {
            self.left.entry(path).or_insert(Why::NotKept);
        }
        self.left.len() == known
    }

    pub fn is_left(&self, path: &Path) -> bool {
        let git = outermost_git(path).and_then(|git| self.left.get(git));
        self.left.contains_key(path) || git == Some(&Why::Overlap)
    }

    fn take_back(&mut self, take: &Take, changes: &[Change]) {
        let implied = self.through_other_names(take, changes);
        let mut carried = self.carry_back(changes);
        let mut verdicts = Vec::new();
        for change in changes.iter().chain(&implied) {
            let verdict = carried.remove(change.path.as_path());
            if !self.is_left(&change.path) {
                let present = self.tree.get(&change.path);
                let verdict = verdict.unwrap_or_else(|| self.judge(change, &present));
                if verdict.state != present || verdict.is_overlap {
                    verdicts.push((change, present, verdict));
                }
            }
        }

        // What is in a folder goes before the folder, and comes back after it.
        let (removals, rest): (Vec<_>, Vec<_>) = verdicts
            .into_iter()
            .partition(|(_, present, it)| !it.state.exists() || present.is_folder());
        for (change, present, verdict) in removals.into_iter().rev().chain(rest) {
            let path = &change.path;
            if verdict.is_overlap && !self.may_overwrite(path) {
                self.leave_overlap(path);
            } else if self.has_room(path, &present, &verdict.state) {
                self.tree.set(path, verdict.state);
            } else if verdict.state.exists() {
                self.left.insert(path.clone(), Why::Overlap);
            }
        }
    }

    /// What was moved goes back as it is now, with whatever has been done to it since.
    fn carry_back<'c>(&mut self, changes: &'c [Change]) -> HashMap<&'c Path, Verdict> {
        let mut verdicts = HashMap::new();
        for arrival in changes.iter().filter(|change| !change.after.is_folder()) {
            let from = arrival.from.as_deref();
            let Some(departure) = from.and_then(|from| change::find(changes, from)) else {
                continue;
            };
            if self.is_left(&departure.path) && !self.is_left(&arrival.path) {
                self.left.insert(arrival.path.clone(), Why::Stranded);
            }
            if self.is_left(&arrival.path) {
                let why = self.left.get(&arrival.path) == Some(&Why::NotKept);
                if !why && !self.is_left(&departure.path) {
                    self.left.insert(departure.path.clone(), Why::Stranded);
                }
                continue;
            }

            let moved = self.tree.get(&arrival.path);
            let at_source = self.tree.get(&departure.path);
            if !moved.exists() {
                let is_back = at_source.exists();
                let state = if is_back {
                    &at_source
                } else {
                    &departure.before
                };
                verdicts.insert(&*departure.path, Verdict::new(state, !is_back));
                continue;
            }
            let back = match (&departure.before, &arrival.after, &moved) {
                (State::File(before), State::File(after), State::File(present)) => {
                    self.judge_file(&departure.path, before, after, present)
                }
                (.., State::Folder(_)) => continue,
                _ => Verdict::new(&moved, false),
            };
            let is_overlap = back.is_overlap || at_source.exists() && at_source != back.state;
            verdicts.insert(&*departure.path, Verdict { is_overlap, ..back });
            verdicts.insert(&*arrival.path, Verdict::new(&arrival.before, false));
        }
        verdicts
    }

    /// A folder stays for as long as it holds anything but what tools made along with it.
    fn has_room(&mut self, path: &Path, present: &State, wanted: &State) -> bool {
        if present.is_folder() && !wanted.is_folder() {
            let inside = self.tree.inside(path);
            if !inside.iter().all(|it| self.removable.contains(it)) {
                return false;
            }
            for folder in inside {
                self.tree.set(&folder, State::Absent);
            }
        }
        !wanted.exists() || self.tree.make_way_to(path)
    }

    fn may_overwrite(&self, path: &Path) -> bool {
        let name = summary::name(git::unit_of(path), &self.history.workspace);
        self.overwrite.contains(&name)
    }

    fn leave_overlap(&mut self, path: &Path) {
        self.left
            .insert(git::unit_of(path).to_owned(), Why::Overlap);
    }
}
