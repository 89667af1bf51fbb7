//! Taking the last turn back: first a plan to show the person, then the work.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::Scope;
use super::changes::{Turn, describe};
use super::scan::CLOCK_SLACK_MS;
use super::version::Version;
use crate::protocol::text;

const MAX_NAMED_FILES: usize = 20;
const WAS_LATE: &str = "The turn began before its checkpoint was complete, so files that it \
                        removed may be missing here.";
const NEVER_RESTORED: &str =
    "Ignored files, git's own folder and anything outside the workspace are never restored.";

type Names = Vec<Vec<u8>>;

pub struct UndoPlan {
    turn_id: i64,
    turn: Turn,
    restorable: Names,
    pub diff: String,
    /// What it can't restore.
    pub warnings: Vec<String>,
}

/// Tells whether a file that is new to the walk is safe to remove. It may have been moved in from
/// where no copy is kept, or only have stopped being ignored.
struct NewFiles {
    turn_started_ms: u64,
    ignores_changed: bool,
    hasher: RandomState,
    /// Of what the changed files held before the turn.
    earlier_hashes: HashSet<u64>,
}

impl UndoPlan {
    pub(super) fn for_last_turn(scope: &Scope, db: &Connection) -> Result<Self> {
        let (turn_id, turn) = Turn::all(scope, db)?
            .pop()
            .context("no turn of this conversation has changed a file")?;
        let changed = turn.changed_names(db)?;
        let new_files = NewFiles::of(&turn, &changed, db)?;

        let mut diff = String::new();
        let mut to_remove = Names::new();
        let mut to_write = Names::new();
        let mut edited = Names::new();
        let mut not_kept = Names::new();
        for name in changed {
            let before = turn.before(db, &name)?;
            let after = turn.after(db, &name)?;
            let path = scope.path_of(&name);

            let is_only_copy = !before.exists() && new_files.may_be_only_copy(&path, &after);
            if !before.is_kept() || !after.is_kept() || is_only_copy {
                not_kept.push(name);
            } else if Version::on_disk(&path) != after {
                edited.push(name);
            } else {
                describe(&mut diff, &name, &after, &before);
                if before.exists() {
                    to_write.push(name);
                } else {
                    to_remove.push(name);
                }
            }
        }

        Ok(Self {
            warnings: warnings(&turn, &edited, &not_kept),
            // Removals go first, to make room where a file has become a folder, or a folder a file.
            restorable: [to_remove, to_write].concat(),
            turn_id,
            turn,
            diff,
        })
    }

    /// Gives an account of what was done.
    pub(super) fn carry_out(self, scope: &Scope, db: &Connection) -> Result<String> {
        let mut restored = Names::new();
        let mut failed = Names::new();
        for name in self.restorable {
            let before = self.turn.before(db, &name)?;
            let after = self.turn.after(db, &name)?;
            let path = scope.path_of(&name);
            if Version::on_disk(&path) == after && before.restore(&path, &after).is_ok() {
                restored.push(name);
            } else {
                failed.push(name);
            }
        }

        let count = text::count(restored.len(), "file");
        let mut account = format!("Restored {count}: {}.", list(&restored));
        if failed.is_empty() {
            db.execute("DELETE FROM turns WHERE id = ?", [self.turn_id])?;
        } else {
            // The turn stays, so that it can be tried again.
            account += &format!(" Could not restore {}.", list(&failed));
        }
        Ok(account)
    }
}

impl NewFiles {
    fn of(turn: &Turn, changed: &Names, db: &Connection) -> Result<Self> {
        let hasher = RandomState::new();
        let mut earlier_hashes = HashSet::new();
        for name in changed {
            if let Some(bytes) = turn.before(db, name)?.bytes() {
                earlier_hashes.insert(hasher.hash_one(bytes));
            }
        }

        let ignores_changed = changed
            .iter()
            .any(|name| name.ends_with(b".gitignore") || name.ends_with(b".ignore"));
        Ok(Self {
            turn_started_ms: turn.started_ms,
            ignores_changed,
            hasher,
            earlier_hashes,
        })
    }

    fn may_be_only_copy(&self, path: &Path, version: &Version) -> bool {
        let is_older_than_turn = match created_ms(path) {
            Some(created) => created + CLOCK_SLACK_MS < self.turn_started_ms,
            None => self.ignores_changed,
        };
        let is_copy = |bytes: &[u8]| self.earlier_hashes.contains(&self.hasher.hash_one(bytes));
        is_older_than_turn && !version.bytes().is_some_and(is_copy)
    }
}

fn created_ms(path: &Path) -> Option<u64> {
    let created = path.symlink_metadata().ok()?.created().ok()?;
    Some(created.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
}

fn warnings(turn: &Turn, edited: &Names, not_kept: &Names) -> Vec<String> {
    let mut warnings = Vec::new();
    if !edited.is_empty() {
        let names = list(edited);
        warnings.push(format!("Changed since, and so left as they are: {names}."));
    }
    if !not_kept.is_empty() {
        let names = list(not_kept);
        warnings.push(format!(
            "No copy was kept, so these can't be restored: {names}."
        ));
    }
    if turn.was_late {
        warnings.push(WAS_LATE.to_owned());
    }
    warnings.push(NEVER_RESTORED.to_owned());
    warnings
}

fn list(names: &Names) -> String {
    let shown: Vec<_> = names
        .iter()
        .take(MAX_NAMED_FILES)
        .map(|name| String::from_utf8_lossy(name))
        .collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
