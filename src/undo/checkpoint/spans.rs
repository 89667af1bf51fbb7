//! The stretches of work that checkpoints cover, and what each of them changed.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use rusqlite::{Connection, Row, params};

use super::scan::CLOCK_SLACK_MS;
use super::version::{self, Mark};
use crate::os::entry::Mode;
use crate::os::{self, file};
use crate::protocol::ConversationId;
use crate::protocol::changes::Author;
use crate::record::change::{self, Change};
use crate::record::state::State;
use crate::record::{KEPT, take_id};
use crate::undo::history::{Gap, Take};

/// Its changes are the versions after its first mark, up to its last. The table calls it a turn.
pub struct Span {
    pub author: Author,
    pub started_ms: u64,
    pub ended_ms: u64,
    pub first_mark: Mark,
    pub last_mark: Mark,
    /// Commands began before the first mark was made.
    pub was_late: bool,
}

/// `witnessed` are the record's own takes, which know better about what they saw.
pub fn takes(db: &Connection, workspace: &Path, witnessed: &[Take]) -> Result<Vec<Take>> {
    let sql = "SELECT conversation, author, started_ms, ended_ms, first_mark, last_mark, was_late \
               FROM turns";
    let mut statement = db.prepare(sql)?;
    let mut takes = Vec::new();
    for span in statement.query_map([], Span::from_row)? {
        let span = span?;
        let during = span.started_ms..=span.ended_ms;
        let meanwhile = witnessed.iter();
        let meanwhile = meanwhile.filter(|take| during.contains(&take.id.started_ms()));
        let seen = meanwhile.flat_map(|take| &take.changes);
        let seen: HashSet<&PathBuf> = seen.map(|change| &change.path).collect();

        let mut changes = span.changes(db, workspace)?;
        changes.retain(|change| !seen.contains(&change.path));
        let suffix = format!("checkpoint-{}", span.last_mark);
        let id = take_id(Duration::from_millis(span.started_ms), &suffix);
        let gap = span.was_late.then_some(Gap::LateCheckpoint);
        takes.push(Take::new(id, span.author, changes, gap));
    }
    Ok(takes)
}

/// Drops the spans that are too old to keep, and the versions that only they needed.
pub fn forget_old(db: &Connection) -> Result<()> {
    let limit = os::now_ms().saturating_sub(KEPT.as_millis() as u64) as i64;
    if db.execute("DELETE FROM turns WHERE started_ms < ?", [limit])? > 0 {
        let sql = "DELETE FROM versions AS old WHERE EXISTS \
                   (SELECT 1 FROM versions WHERE path = old.path AND id > old.id AND time_ms < ?)";
        db.execute(sql, [limit])?;
    }
    Ok(())
}

impl Span {
    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let author: Option<String> = row.get(1)?;
        let author = author.and_then(|json| serde_json::from_str(&json).ok());
        Ok(Self {
            author: author.unwrap_or(Author {
                conversation: Some(ConversationId(row.get(0)?)),
                ..Author::default()
            }),
            started_ms: row.get::<_, i64>(2)? as u64,
            ended_ms: row.get::<_, Option<i64>>(3)?.unwrap_or(0) as u64,
            first_mark: row.get(4)?,
            last_mark: row.get(5)?,
            was_late: row.get(6)?,
        })
    }

    pub fn save(&self, db: &Connection) -> Result<()> {
        let sql = "INSERT INTO turns \
                   (conversation, author, started_ms, ended_ms, first_mark, last_mark, was_late) \
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let row = params![
            self.author.conversation.as_ref().map_or("", |id| &id.0),
            serde_json::to_string(&self.author)?,
            self.started_ms as i64,
            self.ended_ms as i64,
            self.first_mark,
            self.last_mark,
            self.was_late
        ];
        db.execute(sql, row)?;
        Ok(())
    }

    fn changes(&self, db: &Connection, workspace: &Path) -> Result<Vec<Change>> {
        let sql = "SELECT DISTINCT path FROM versions WHERE id > ? AND id <= ?";
        let mut statement = db.prepare_cached(sql)?;
        let names = statement.query_map([self.first_mark, self.last_mark], |row| row.get(0))?;
        let mut changes = BTreeMap::new();
        for name in names {
            let name: Vec<u8> = name?;
            let change = Change {
                path: workspace.join(file::path_from_bytes(&name)),
                before: version::state_at(db, &name, self.first_mark)?,
                after: version::state_at(db, &name, self.last_mark)?,
                from: None,
            };
            changes.insert(change.path.clone(), change);
        }

        self.spare_only_copies(db, &mut changes);
        self.add_new_folders(workspace, &mut changes);
        Ok(change::net(changes.into_values()))
    }

    /// A file that is new to the walk may have been moved in from where no copy is kept, or only
    /// have stopped being ignored.
    fn spare_only_copies(&self, db: &Connection, changes: &mut BTreeMap<PathBuf, Change>) {
        let is_list = |path: &PathBuf| path.ends_with(".gitignore") || path.ends_with(".ignore");
        let ignores_changed = changes.keys().any(is_list);
        let is_old = |change: &&Change| {
            !change.before.exists() && self.is_older(&change.path).unwrap_or(ignores_changed)
        };
        let old: Vec<Change> = changes.values().filter(is_old).cloned().collect();
        if old.is_empty() {
            return;
        }

        let digest_of = |state: &State| version::digest_of(db, state);
        let earlier: HashSet<u64> = changes
            .values()
            .filter_map(|it| digest_of(&it.before))
            .collect();
        for mut change in old {
            if digest_of(&change.after).is_none_or(|digest| !earlier.contains(&digest)) {
                change.before = version::unknown();
                changes.insert(change.path.clone(), change);
            }
        }
    }

    /// The walk sees no folders, so these are told by their age, or by the file that they replaced.
    fn add_new_folders(&self, workspace: &Path, changes: &mut BTreeMap<PathBuf, Change>) {
        let created = changes.values().filter(|change| !change.before.exists());
        let above = created.flat_map(|change| change.path.ancestors().skip(1));
        let inside = above.filter(|folder| folder.starts_with(workspace) && *folder != workspace);
        for path in inside.map(Path::to_owned).collect::<HashSet<_>>() {
            let before = changes.get(&path).map(|change| change.before.clone());
            if before.is_some() || self.is_older(&path) == Some(false) {
                let change = Change {
                    path: path.clone(),
                    before: before.unwrap_or(State::Absent),
                    after: State::Folder(Mode::ORDINARY_FOLDER),
                    from: None,
                };
                changes.insert(path, change);
            }
        }
    }

    /// `None` where the file system does not say.
    fn is_older(&self, path: &Path) -> Option<bool> {
        let created = path.symlink_metadata().ok()?.created().ok()?;
        let created_ms = created.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64;
        Some(created_ms + CLOCK_SLACK_MS < self.started_ms)
    }
}
