//! Copies of a workspace's files before and after each turn, for `/diff` and `/undo`.
//!
//! They are kept in a database of their own, so git's index and history are never touched. The
//! work is done on another thread while the model thinks.

mod changes;
mod scan;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, params};
use tokio::sync::{Mutex, watch};

pub use changes::UndoPlan;

use crate::config::{Config, Paths};
use crate::os;
use crate::protocol::ConversationId;
use crate::store;

const MIGRATIONS: [&str; 1] = [include_str!("format-1.sql")];
/// The longest that a turn is kept waiting.
const PATIENCE: Duration = Duration::from_millis(250);
const KEPT_MS: u64 = 14 * 24 * 3600 * 1000;

#[derive(Default)]
pub struct Checkpoints {
    place: RefCell<Option<Arc<Place>>>,
    /// Jobs run one at a time, in the order in which they were asked for.
    queue: Arc<Mutex<()>>,
    turn: RefCell<Option<Rc<Turn>>>,
    /// Why there are none, or the last one failed.
    failure: Rc<RefCell<Option<String>>>,
}

struct Place {
    database: PathBuf,
    workspace: PathBuf,
    conversation: ConversationId,
    /// Never copied.
    hidden: Vec<PathBuf>,
}

struct Turn {
    started_ms: u64,
    first_mark: watch::Receiver<Option<i64>>,
    /// When commands began without waiting for the first mark; `u64::MAX` if they did not.
    unwaited_ms: Arc<AtomicU64>,
    may_have_changed: Cell<bool>,
}

impl Checkpoints {
    /// Call at the start, and when the settings have changed.
    pub fn configure(
        &self,
        paths: &Paths,
        workspace: &Path,
        conversation: &ConversationId,
        config: &Config,
    ) {
        // FNV-1a, which is the same in every release.
        let name = workspace
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .fold(0xcbf29ce484222325_u64, |hash, byte| {
                (hash ^ u64::from(*byte)).wrapping_mul(0x100000001b3)
            });
        let database = paths.checkpoints().join(format!("{name:016x}.db"));
        let denied = config
            .sandbox
            .deny_read
            .iter()
            .map(|path| os::resolve(&paths.expand(path, workspace)));
        let hidden = denied
            .chain([paths.state.clone(), paths.config_file()])
            .collect();
        let place = match () {
            () if config.checkpoints == Some(false) => Err("checkpoints are off in the settings"),
            () if !workspace.is_absolute() => Err("no checkpoints are kept in another environment"),
            () if paths.home.starts_with(workspace) => {
                Err("no checkpoints are kept of a whole home folder; start perch in a project")
            }
            () => Ok(Arc::new(Place {
                database,
                workspace: workspace.to_owned(),
                conversation: conversation.clone(),
                hidden,
            })),
        };
        self.failure
            .replace(place.as_ref().err().map(|reason| (*reason).to_owned()));
        self.place.replace(place.ok());
    }

    /// Makes the first copy, which is the slow one, ahead of the first turn.
    pub fn warm_up(&self) {
        self.in_background(|place, db| {
            scan::refresh(place, db, &AtomicU64::new(u64::MAX)).map(drop)
        });
    }

    pub fn begin_turn(&self) {
        let ((marked, first_mark), unwaited_ms) =
            (watch::channel(None), Arc::new(AtomicU64::new(u64::MAX)));
        let turn = Turn {
            started_ms: os::now_ms(),
            first_mark,
            unwaited_ms: Arc::clone(&unwaited_ms),
            may_have_changed: Cell::new(false),
        };
        self.turn.replace(Some(Rc::new(turn)));
        self.in_background(move |place, db| {
            scan::refresh(place, db, &unwaited_ms).map(|mark| _ = marked.send_replace(Some(mark)))
        });
    }

    /// Call before anything that may change files.
    pub async fn before_change(&self) {
        let Some(turn) = self
            .turn
            .borrow()
            .clone()
            .filter(|turn| turn.unwaited_ms.load(Ordering::SeqCst) == u64::MAX)
        else {
            return;
        };
        turn.may_have_changed.set(true);
        if tokio::time::timeout(PATIENCE, turn.first_mark.clone().wait_for(Option::is_some))
            .await
            .is_err()
        {
            turn.unwaited_ms.fetch_min(os::now_ms(), Ordering::SeqCst);
        }
    }

    /// Tells whether the turn needs a closing checkpoint, which is then under way.
    pub fn end_turn(&self) -> bool {
        let Some(turn) = self.turn.take().filter(|turn| turn.may_have_changed.get()) else {
            return false;
        };
        let (started_ms, first_mark, was_late) = (
            turn.started_ms,
            turn.first_mark.clone(),
            turn.unwaited_ms.load(Ordering::SeqCst) != u64::MAX,
        );
        self.in_background(move |place, db| {
            let Some(first_mark) = *first_mark.borrow() else { return Ok(()) };
            let last_mark = scan::refresh(place, db, &AtomicU64::new(u64::MAX))?;
            if last_mark > first_mark {
                let sql = "INSERT INTO turns (conversation, started_ms, first_mark, last_mark, was_late) VALUES (?, ?, ?, ?, ?)";
                db.execute(sql, params![place.conversation.0, started_ms as i64, first_mark, last_mark, was_late])?;
                forget_old(db)?;
            }
            Ok(())
        });
        true
    }

    /// Waits for the work that was asked for so far; only briefly, unless `to_the_end`.
    pub async fn settle(&self, to_the_end: bool) {
        tokio::task::yield_now().await;
        let _ = tokio::time::timeout(
            if to_the_end { Duration::MAX } else { PATIENCE },
            self.queue.lock(),
        )
        .await;
    }

    /// What the conversation's turns have changed, less those that were undone.
    pub async fn diff(&self) -> Result<String> {
        self.run(changes::diff).await
    }

    pub async fn plan_undo(&self) -> Result<UndoPlan> {
        self.run(changes::plan_undo).await
    }

    /// Gives an account of what was done.
    pub async fn undo(&self, plan: UndoPlan) -> Result<String> {
        self.run(move |place, db| plan.carry_out(place, db)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Place, &mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.settle(true).await;
        if let Some(reason) = &*self.failure.borrow() {
            bail!("{reason}");
        }
        let place = self.place.borrow().clone().context("no checkpoints")?;
        execute(place, Arc::clone(&self.queue), job).await
    }

    fn in_background(
        &self,
        job: impl FnOnce(&Place, &mut Connection) -> Result<()> + Send + 'static,
    ) {
        let Some(place) = self.place.borrow().clone() else {
            return;
        };
        let (queue, failure) = (Arc::clone(&self.queue), Rc::clone(&self.failure));
        tokio::task::spawn_local(async move {
            let failed = execute(place, queue, job).await.err();
            failure.replace(failed.map(|error| format!("the last checkpoint failed: {error:#}")));
        });
    }
}

async fn execute<T: Send + 'static>(
    place: Arc<Place>,
    queue: Arc<Mutex<()>>,
    job: impl FnOnce(&Place, &mut Connection) -> Result<T> + Send + 'static,
) -> Result<T> {
    let _turn = queue.lock().await;
    let work = move || {
        os::create_private_dir(place.database.parent().unwrap_or(&place.database))?;
        // Other conversations in the workspace share the copies.
        let lock = std::fs::File::create(place.database.with_extension("lock"))?;
        lock.lock()?;
        job(&place, &mut store::connect(&place.database, &MIGRATIONS)?)
    };
    tokio::task::spawn_blocking(work).await?
}

/// Removes the copies of workspaces in which perch has not been used for as long as turns are kept.
pub fn remove_unused(paths: &Paths) {
    let files = paths
        .checkpoints()
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    for database in files.filter(|path| path.extension().is_some_and(|extension| extension == "db"))
    {
        // Each job makes the lock afresh. It stays, since another may be about to take it.
        let Ok(lock) = std::fs::File::open(database.with_extension("lock")) else {
            continue;
        };
        let unused = lock
            .metadata()
            .and_then(|lock| lock.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if unused > Some(Duration::from_millis(KEPT_MS)) && lock.try_lock().is_ok() {
            for extension in ["db-wal", "db-shm", "db"] {
                let _ = std::fs::remove_file(database.with_extension(extension));
            }
        }
    }
}

fn forget_old(db: &Connection) -> Result<()> {
    let limit = os::now_ms().saturating_sub(KEPT_MS) as i64;
    if db.execute("DELETE FROM turns WHERE started_ms < ?", [limit])? > 0 {
        let sql = "DELETE FROM versions AS old WHERE EXISTS (SELECT 1 FROM versions WHERE path = old.path AND id > old.id AND time_ms < ?)";
        db.execute(sql, [limit])?;
    }
    Ok(())
}
