//! What the running turns of other conversations have changed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Store, log};
use crate::os::{self, file, lock};
use crate::protocol::ConversationId;
use crate::protocol::changes::{Actor, TakeId};

/// No turn starts and changes a file in less.
const LISTING_LIFE: Duration = Duration::from_millis(5);
/// Some file systems keep times in whole seconds.
const CLOCK_SLACK_MS: u64 = 2000;

/// Says that a turn runs, for as long as this and its process live.
pub struct RunningTurn {
    path: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Notice {
    conversation: ConversationId,
    workspace: PathBuf,
    since_ms: u64,
}

pub struct Neighbours {
    record: PathBuf,
    own: ConversationId,
    workspace: PathBuf,
    running: Vec<Notice>,
    listed: Option<Instant>,
    /// By the take's folder.
    read: HashMap<PathBuf, Changed>,
}

#[derive(Default)]
struct Changed {
    log_bytes: u64,
    by: Option<ConversationId>,
    paths: HashSet<PathBuf>,
}

fn notices(record: &Path) -> PathBuf {
    record.join("running")
}

/// A host that has died in a turn has left its notice.
pub(super) fn forget(record: &Path, id: &ConversationId) {
    let _ = std::fs::remove_file(notices(record).join(&id.0));
}

impl RunningTurn {
    pub fn announce(record: &Path, id: &ConversationId, workspace: &Path) -> io::Result<Self> {
        let notice = serde_json::to_vec(&Notice {
            conversation: id.clone(),
            workspace: workspace.to_owned(),
            since_ms: os::now_ms(),
        })?;
        os::create_private_dir(&notices(record))?;
        let path = notices(record).join(&id.0);
        let mut lock = lock::create_held(&path)?;
        lock.write_all(&notice)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for RunningTurn {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Neighbours {
    pub fn of(record: &Path, own: &ConversationId, workspace: &Path) -> Self {
        Self {
            record: record.to_owned(),
            own: own.clone(),
            workspace: workspace.to_owned(),
            running: Vec::new(),
            listed: None,
            read: HashMap::new(),
        }
    }

    /// Whether any other turn runs in this workspace, or in a folder above or below it.
    pub fn are_at_work(&mut self) -> bool {
        if self.listed.is_none_or(|at| at.elapsed() > LISTING_LIFE) {
            let running = file::list(&notices(&self.record)).filter_map(|path| {
                let notice: Notice = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
                let (own, other) = (&self.workspace, &notice.workspace);
                let is_near = own.starts_with(other) || other.starts_with(own);
                (notice.conversation != self.own && is_near && lock::is_held(&path))
                    .then_some(notice)
            });
            self.running = running.collect();
            self.listed = Some(Instant::now());
        }
        !self.running.is_empty()
    }

    /// Whose turn has changed the file, which last changed at `changed_ms`. Call
    /// [`are_at_work`](Self::are_at_work) first.
    pub fn claimant(
        &mut self,
        path: &Path,
        changed_ms: u64,
        spared: &[ConversationId],
    ) -> Option<ConversationId> {
        for turn in &self.running {
            if changed_ms + CLOCK_SLACK_MS < turn.since_ms || spared.contains(&turn.conversation) {
                continue;
            }
            let store = Store::of(&self.record, &turn.workspace);
            for take in store
                .takes()
                .filter(|take| take.started_ms() >= turn.since_ms)
            {
                let changed = self.read.entry(store.folder_of(&take)).or_default();
                changed.catch_up(&store, &take, &self.own);
                if changed.by.as_ref() == Some(&turn.conversation) && changed.paths.contains(path) {
                    return changed.by.clone();
                }
            }
        }
        None
    }
}

impl Changed {
    fn catch_up(&mut self, store: &Store, take: &TakeId, own: &ConversationId) {
        if self.by.as_ref() == Some(own) {
            return;
        }
        let folder = store.folder_of(take);
        let bytes = folder
            .join(log::FILE_NAME)
            .metadata()
            .map_or(0, |it| it.len());
        if std::mem::replace(&mut self.log_bytes, bytes) == bytes {
            return;
        }

        let author = log::header(&folder).map(|header| header.author);
        let author = author.filter(|author| author.actor == Actor::Agent);
        self.by = author.and_then(|author| author.conversation);
        if self.by.as_ref().is_some_and(|by| by != own) {
            let all = log::read(&folder).unwrap_or_default().paths.into_iter();
            let changed = all.filter(|(_, seen)| seen.after.as_ref() != Some(&seen.before));
            self.paths = changed.map(|(path, _)| path).collect();
        }
    }
}
