//! What turns changed, and taking the last one back.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use rusqlite::Connection;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use super::Place;
use super::scan::{CLOCK_SLACK_MS, Version, open_folder_of};
use crate::edit;
use crate::protocol::text;

/// Past this, further files are only named.
const MAX_SHOWN_BYTES: usize = 2 << 20;
const MAX_NAMED_FILES: usize = 20;

struct Turn {
    id: i64,
    started_ms: u64,
    first_mark: i64,
    last_mark: i64,
    was_late: bool,
}

pub struct UndoPlan {
    turn: Turn,
    restorable: Vec<Vec<u8>>,
    pub diff: String,
    /// What it can't restore.
    pub warnings: Vec<String>,
}

fn turns(place: &Place, db: &Connection) -> Result<Vec<Turn>> {
    let mut statement = db.prepare("SELECT id, started_ms, first_mark, last_mark, was_late FROM turns WHERE conversation = ? ORDER BY id")?;
    let turns = statement.query_map([&place.conversation.0], |row| {
        Ok(Turn {
            id: row.get(0)?,
            started_ms: row.get::<_, i64>(1)? as u64,
            first_mark: row.get(2)?,
            last_mark: row.get(3)?,
            was_late: row.get(4)?,
        })
    })?;
    Ok(turns.collect::<Result<_, _>>()?)
}

impl Turn {
    fn changed(&self, db: &Connection) -> Result<Vec<Vec<u8>>> {
        let mut statement = db.prepare_cached(
            "SELECT DISTINCT path FROM versions WHERE id > ? AND id <= ? ORDER BY path",
        )?;
        Ok(statement
            .query_map([self.first_mark, self.last_mark], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    fn versions(&self, db: &Connection, name: &[u8]) -> Result<(Version, Version)> {
        Ok((
            Version::at(db, name, self.first_mark)?,
            Version::at(db, name, self.last_mark)?,
        ))
    }
}

fn describe(shown: &mut String, name: &[u8], from: &Version, to: &Version) {
    let name = text::one_line(&String::from_utf8_lossy(name), usize::MAX);
    if from.content.is_none() || to.content.is_none() {
        shown.extend([format!(
            "--- {name}\n+++ {name}\nChanged, and no copy was kept\n"
        )]);
    } else if from != to && shown.len() > MAX_SHOWN_BYTES {
        shown.extend([format!("--- {name}\n+++ {name}\n")]);
    } else if from != to {
        shown.push_str(&edit::abridged(&edit::diff(
            &name,
            from.bytes(),
            to.bytes(),
        )));
        shown.extend(
            (from.mode != to.mode && from.mode != 0 && to.mode != 0)
                .then(|| format!("Mode {:o} becomes {:o}\n", from.mode, to.mode)),
        );
    }
}

pub fn diff(place: &Place, db: &mut Connection) -> Result<String> {
    let mut marks: BTreeMap<Vec<u8>, (i64, i64)> = BTreeMap::new();
    for turn in turns(place, db)? {
        for name in turn.changed(db)? {
            marks.entry(name).or_insert((turn.first_mark, 0)).1 = turn.last_mark;
        }
    }
    let mut shown = String::new();
    for (name, (first, last)) in marks {
        describe(
            &mut shown,
            &name,
            &Version::at(db, &name, first)?,
            &Version::at(db, &name, last)?,
        );
    }
    Ok(shown)
}

pub fn plan_undo(place: &Place, db: &mut Connection) -> Result<UndoPlan> {
    let turn = turns(place, db)?
        .pop()
        .context("no turn of this conversation has changed a file")?;
    let changed = turn.changed(db)?;
    let ignores_changed = changed
        .iter()
        .any(|name| name.ends_with(b".gitignore") || name.ends_with(b".ignore"));
    let hasher = RandomState::new();
    let earlier_content = |name: &Vec<u8>| {
        Ok(Version::at(db, name, turn.first_mark)?
            .bytes()
            .map(|bytes| hasher.hash_one(bytes)))
    };
    let copies: HashSet<Option<u64>> =
        changed.iter().map(earlier_content).collect::<Result<_>>()?;
    let has_copy = |version: &Version| {
        version
            .bytes()
            .is_some_and(|bytes| copies.contains(&Some(hasher.hash_one(bytes))))
    };
    let (mut restorable, mut diff, mut edited, mut unkept) =
        (Vec::new(), String::new(), Vec::new(), Vec::new());
    for name in changed {
        let ((before, after), path) = (turn.versions(db, &name)?, path_of(place, &name));
        let born_ms = || {
            Some(
                path.symlink_metadata()
                    .ok()?
                    .created()
                    .ok()?
                    .duration_since(UNIX_EPOCH)
                    .ok()?
                    .as_millis() as u64,
            )
        };
        // A file that is new to the walk may have been moved in from where no copy is kept, or only
        // have stopped being ignored. Removing it would then remove the only one.
        let is_older = before == Version::ABSENT
            && born_ms().map_or(ignores_changed, |born| {
                born + CLOCK_SLACK_MS < turn.started_ms
            });
        if before.content.is_none() || after.content.is_none() || (is_older && !has_copy(&after)) {
            unkept.push(name);
        } else if Version::on_disk(&path) != after {
            edited.push(name);
        } else {
            describe(&mut diff, &name, &after, &before);
            restorable.push((before != Version::ABSENT, name));
        }
    }
    // Removals go first, to make room where a file has become a folder, or a folder a file.
    restorable.sort();
    let restorable = restorable.into_iter().map(|(_, name)| name).collect();
    let warnings = [
        (!edited.is_empty()).then(|| format!("Changed since, and so left as they are: {}.", named(&edited))),
        (!unkept.is_empty()).then(|| format!("No copy was kept, so these can't be restored: {}.", named(&unkept))),
        turn.was_late.then(|| "The turn began before its checkpoint was complete, so files that it removed may be missing here.".to_owned()),
        Some("Ignored files, git's own folder and anything outside the workspace are never restored.".to_owned()),
    ];
    Ok(UndoPlan {
        turn,
        restorable,
        diff,
        warnings: warnings.into_iter().flatten().collect(),
    })
}

impl UndoPlan {
    pub(super) fn carry_out(self, place: &Place, db: &Connection) -> Result<String> {
        let (mut restored, mut failed) = (Vec::new(), Vec::new());
        for name in self.restorable {
            let ((before, after), path) = (self.turn.versions(db, &name)?, path_of(place, &name));
            let is_restored =
                Version::on_disk(&path) == after && restore(&path, &before, &after).is_ok();
            if is_restored {
                &mut restored
            } else {
                &mut failed
            }
            .push(name);
        }
        // Otherwise it can be tried again, and what is missing is still there to restore.
        if failed.is_empty() {
            db.execute("DELETE FROM turns WHERE id = ?", [self.turn.id])?;
        }
        let failed =
            (!failed.is_empty()).then(|| format!(" Could not restore {}.", named(&failed)));
        Ok(format!(
            "Restored {}: {}.{}",
            text::count(restored.len(), "file"),
            named(&restored),
            failed.unwrap_or_default()
        ))
    }
}

fn path_of(place: &Place, name: &[u8]) -> PathBuf {
    place.workspace.join(OsStr::from_bytes(name))
}

fn named(names: &[Vec<u8>]) -> String {
    let listed: Vec<_> = names
        .iter()
        .take(MAX_NAMED_FILES)
        .map(|name| String::from_utf8_lossy(name))
        .collect();
    let more =
        (names.len() > listed.len()).then(|| format!(" and {} more", names.len() - listed.len()));
    listed.join(", ") + &more.unwrap_or_default()
}

/// Fails if any holds a file.
fn remove_empty_folders(path: &Path) -> io::Result<()> {
    path.read_dir()?
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .try_for_each(|entry| remove_empty_folders(&entry.path()))?;
    let (parent, name) = open_folder_of(path)?;
    Ok(rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

fn restore(path: &Path, wanted: &Version, present: &Version) -> io::Result<()> {
    let missing: Vec<&Path> = path
        .ancestors()
        .skip(1)
        .take_while(|folder| !folder.exists())
        .collect();
    for folder in missing.into_iter().rev() {
        let (parent, name) = open_folder_of(folder)?;
        rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o777))?;
    }
    let (folder, name) = open_folder_of(path)?;
    if wanted.mode != 0
        && path
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir())
    {
        remove_empty_folders(path)?;
    }
    let is_file = |version: &Version| FileType::from_raw_mode(version.mode).is_file();
    // Writing in place keeps other links to the file, where its mode allows that.
    if present.mode != 0 && !(is_file(present) && is_file(wanted) && present.mode & 0o200 != 0) {
        rustix::fs::unlinkat(&folder, name, AtFlags::empty())?;
    }
    let Some(bytes) = wanted.bytes() else {
        return Ok(());
    };
    if !is_file(wanted) {
        return Ok(rustix::fs::symlinkat(
            OsStr::from_bytes(bytes),
            &folder,
            name,
        )?);
    }
    let flags = OFlags::WRONLY
        | OFlags::CREATE
        | OFlags::TRUNC
        | OFlags::NOFOLLOW
        | OFlags::NONBLOCK
        | OFlags::CLOEXEC;
    let mut file = std::fs::File::from(rustix::fs::openat(
        &folder,
        name,
        flags,
        Mode::RUSR | Mode::WUSR,
    )?);
    file.write_all(bytes)?;
    Ok(rustix::fs::fchmod(
        &file,
        Mode::from_raw_mode(wanted.mode & 0o777),
    )?)
}
