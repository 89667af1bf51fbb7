//! Copies of a workspace's files before and after each turn, for `/diff` and `/undo`.
//!
//! They are kept in a database of their own, so git's index and history are never touched. The
//! work is done on another thread while the model thinks.

mod changes;
mod scan;
mod scope;
mod undo;
mod version;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

pub use scope::remove_unused;
pub use undo::UndoPlan;

use crate::config::{Config, Paths};
use crate::os;
use crate::protocol::ConversationId;
use crate::protocol::Workspace;
use scan::Cutoff;
use scope::Scope;
use version::Mark;

/// The longest that a turn is kept waiting.
const PATIENCE: Duration = Duration::from_millis(250);
/// Enough for the first copy of the largest workspace that is taken, on a slow disk.
const WORK_LIMIT: Duration = Duration::from_secs(5 * 60);
/// How long a turn can be undone.
const KEPT: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Default)]
pub struct Checkpoints {
    /// `None` when none are kept.
    scope: RefCell<Option<Arc<Scope>>>,
    /// Jobs run one at a time, in the order in which they were asked for.
    queue: Rc<Mutex<()>>,
    turn: RefCell<Option<Rc<RunningTurn>>>,
    /// Why there are none, or the last one failed.
    failure: Rc<RefCell<Option<String>>>,
}

struct RunningTurn {
    started_ms: u64,
    /// Comes when the walk at the turn's start is done.
    first_mark: watch::Receiver<Option<Mark>>,
    cutoff: Arc<Cutoff>,
    may_have_changed_files: Cell<bool>,
}

impl Checkpoints {
    /// Call at the start, and when the settings have changed.
    pub fn configure(
        &self,
        paths: &Paths,
        workspace: &Workspace,
        conversation: &ConversationId,
        config: &Config,
    ) {
        let scope = Scope::new(paths, workspace, conversation, config);
        self.failure
            .replace(scope.as_ref().err().map(ToString::to_string));
        self.scope.replace(scope.ok().map(Arc::new));
    }

    /// Makes the first copy, which is the slow one, ahead of the first turn.
    pub fn warm_up(&self) {
        self.in_background(|scope, db| scan::refresh(scope, db, &Cutoff::unset()).map(drop));
    }

    pub fn begin_turn(&self) {
        let (publisher, first_mark) = watch::channel(None);
        let cutoff = Arc::new(Cutoff::unset());
        self.turn.replace(Some(Rc::new(RunningTurn {
            started_ms: os::now_ms(),
            first_mark,
            cutoff: Arc::clone(&cutoff),
            may_have_changed_files: Cell::new(false),
        })));

        self.in_background(move |scope, db| {
            publisher.send_replace(Some(scan::refresh(scope, db, &cutoff)?));
            Ok(())
        });
    }

    /// Call before anything that may change files.
    pub async fn before_change(&self) {
        let Some(turn) = self.turn.borrow().clone() else {
            return;
        };
        if turn.cutoff.is_set() {
            return;
        }
        turn.may_have_changed_files.set(true);

        let mut first_mark = turn.first_mark.clone();
        let waited = timeout(PATIENCE, first_mark.wait_for(Option::is_some)).await;
        if waited.is_err() {
            turn.cutoff.set_to_now();
        }
    }

    /// Tells whether the turn needs a closing checkpoint, which is then under way.
    pub fn end_turn(&self) -> bool {
        let turn = match self.turn.take() {
            Some(turn) if turn.may_have_changed_files.get() => turn,
            _ => return false,
        };
        let started_ms = turn.started_ms;
        let first_mark = turn.first_mark.clone();
        let was_late = turn.cutoff.is_set();

        self.in_background(move |scope, db| {
            let Some(first_mark) = *first_mark.borrow() else {
                return Ok(());
            };
            let turn = changes::Turn {
                started_ms,
                first_mark,
                last_mark: scan::refresh(scope, db, &Cutoff::unset())?,
                was_late,
            };
            if turn.last_mark > first_mark {
                turn.save(scope, db)?;
                changes::forget_old(db)?;
            }
            Ok(())
        });
        true
    }

    /// Waits for the work that was asked for so far, for no longer than a turn may be held up.
    pub async fn wait_briefly(&self) {
        self.is_idle_within(PATIENCE).await;
    }

    /// Waits for the work that was asked for so far, unless it is stuck.
    pub async fn wait_until_idle(&self) {
        self.is_idle_within(WORK_LIMIT).await;
    }

    /// What the conversation's turns have changed, less those that were undone.
    pub async fn diff(&self) -> Result<String> {
        self.run(changes::diff).await
    }

    pub async fn plan_undo(&self) -> Result<UndoPlan> {
        self.run(UndoPlan::for_last_turn).await
    }

    /// Gives an account of what was done.
    pub async fn undo(&self, plan: UndoPlan) -> Result<String> {
        self.run(move |scope, db| plan.carry_out(scope, db)).await
    }

    async fn is_idle_within(&self, limit: Duration) -> bool {
        // Lets a job that has just been spawned take its place in the queue.
        tokio::task::yield_now().await;
        timeout(limit, self.queue.lock()).await.is_ok()
    }

    async fn run<T: Send + 'static>(&self, job: impl Job<T>) -> Result<T> {
        ensure!(
            self.is_idle_within(WORK_LIMIT).await,
            "the last checkpoint is still being made; try again later"
        );
        if let Some(reason) = &*self.failure.borrow() {
            bail!("{reason}");
        }
        let scope = self.scope.borrow().clone().context("no checkpoints")?;
        run_in_order(scope, &self.queue, job).await
    }

    fn in_background(&self, job: impl Job<()>) {
        let Some(scope) = self.scope.borrow().clone() else {
            return;
        };
        let queue = Rc::clone(&self.queue);
        let failure = Rc::clone(&self.failure);
        tokio::task::spawn_local(async move {
            let error = run_in_order(scope, &queue, job).await.err();
            failure.replace(error.map(|error| format!("the last checkpoint failed: {error:#}")));
        });
    }
}

/// Work on the database, for another thread.
trait Job<T>: FnOnce(&Scope, &Connection) -> Result<T> + Send + 'static {}

impl<T, F: FnOnce(&Scope, &Connection) -> Result<T> + Send + 'static> Job<T> for F {}

async fn run_in_order<T: Send + 'static>(
    scope: Arc<Scope>,
    queue: &Mutex<()>,
    job: impl Job<T>,
) -> Result<T> {
    let _place_in_queue = queue.lock().await;
    tokio::task::spawn_blocking(move || scope.with_database(job)).await?
}
