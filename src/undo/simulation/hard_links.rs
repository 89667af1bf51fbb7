//! Files with several names. A command changes them all through one, and the record has only that.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Simulation;
use crate::os::entry::Inode;
use crate::record::change::{self, Change};
use crate::record::state::{Stamp, State};
use crate::undo::history::Take;
use crate::undo::tree::Tree;

#[derive(Default)]
pub struct HardLinks {
    /// The names that such a file has now, and those that it had in the changes.
    names: HashMap<Inode, HashSet<PathBuf>>,
    /// The files that were changed in place, and have a name that was not found.
    pub reaching_outside: BTreeSet<PathBuf>,
}

impl HardLinks {
    /// Walks the workspace, but only if one of the changes is to such a file.
    pub fn find<'a>(
        workspace: &Path,
        changes: impl Iterator<Item = &'a Change> + Clone,
        tree: &mut Tree,
    ) -> Self {
        let files = changes.flat_map(|change| {
            let files = [&change.before, &change.after].map(State::file);
            files.into_iter().flatten().map(|file| (&change.path, file))
        });
        let linked = files.clone().filter(|(_, file)| file.links > 1);
        let mut links = Self {
            names: linked
                .map(|(_, it)| (it.stamp.inode, HashSet::new()))
                .collect(),
            ..Self::default()
        };
        if links.names.is_empty() {
            return links;
        }

        for (path, file) in files {
            links.add(file.stamp, path, tree);
        }
        let mut walk = ignore::WalkBuilder::new(workspace);
        for entry in walk.standard_filters(false).build().flatten() {
            if let Some(stamp) = tree.look(entry.path()).stamp() {
                links.add(stamp, entry.path(), tree);
            }
        }
        links
    }

    fn add(&mut self, stamp: Stamp, path: &Path, tree: &mut Tree) {
        if let Some(names) = self.names.get_mut(&stamp.inode) {
            tree.slot(path);
            names.insert(path.to_owned());
        }
    }

    pub fn has(&self, stamp: Stamp) -> bool {
        self.names.contains_key(&stamp.inode)
    }

    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.names.values().flatten()
    }

    /// Gives the names that none of `changes` has, of a file that `change` changed in place.
    fn others(&mut self, change: &Change, changes: &[Change]) -> Vec<PathBuf> {
        let Some((before, after)) = change.before.file().zip(change.after.file()) else {
            return Vec::new();
        };
        let is_in_place = before.stamp.inode == after.stamp.inode && before.links > 1;
        let names = self.names.get(&after.stamp.inode).filter(|_| is_in_place);
        if names.is_some_and(|it| (it.len() as u64) < after.links) && before.stamp != after.stamp {
            self.reaching_outside.insert(change.path.clone());
        }
        let names = names.into_iter().flatten();
        let unrecorded = names.filter(|name| change::find(changes, name).is_none());
        unrecorded.cloned().collect()
    }
}

impl Simulation<'_> {
    /// The changes that reached other names of the same files.
    pub(super) fn through_other_names(&mut self, take: &Take, changes: &[Change]) -> Vec<Change> {
        let mut implied = BTreeMap::new();
        let mut imply = |reached: Change, present: Option<Stamp>, tree: &mut Tree| {
            for path in self.hard_links.others(&reached, changes) {
                if tree.get(&path).stamp() == present {
                    let twin = Change {
                        path: path.clone(),
                        from: None,
                        ..reached.clone()
                    };
                    implied.insert(path, twin);
                }
            }
        };
        for change in changes {
            // The name may have been given to another file after that.
            if let Some(state) = take.shared.get(&change.path) {
                let after = self.history.aliases.resolve(state.clone());
                let present = after.stamp();
                imply(
                    Change {
                        after,
                        ..change.clone()
                    },
                    present,
                    &mut self.tree,
                );
            }
        }
        for change in changes.iter().filter(|it| it.after.file().is_some()) {
            let source = change
                .from
                .as_ref()
                .and_then(|it| change::find(changes, it));
            let before = source.unwrap_or(change).before.clone();
            let present = self.tree.get(&change.path).stamp();
            imply(
                Change {
                    before,
                    ..change.clone()
                },
                present,
                &mut self.tree,
            );
        }
        implied.into_values().collect()
    }
}
