//! Copies of a workspace's files before and after work that no witness sees.
//!
//! They are kept in a database of their own, so git's index and history are never touched. The
//! work is done on another thread, where it can be while the model thinks.

mod scan;
mod scope;
mod spans;
mod version;

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rusqlite::Connection;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

pub use scope::remove_unused;
pub(super) use scope::{database_of, open_existing};
pub(super) use spans::takes;
pub(super) use version::{is_unknown, read};

use super::Site;
use crate::os;
use crate::protocol::changes::{Author, Stage};
use crate::record::log::{self, Line};
use scan::Cutoff;
use scope::Scope;
use spans::Span;
use version::Mark;

/// The longest that a change is kept waiting for the checkpoint before it.
const PATIENCE: Duration = Duration::from_secs(10);
/// Enough for the first copy of the largest workspace that is taken, on a slow disk.
const WORK_LIMIT: Duration = Duration::from_secs(5 * 60);

pub struct Checkpoints {
    site: Site,
    /// The error is why none are kept.
    scope: Result<Arc<Scope>, String>,
    /// Jobs run one at a time, in the order in which they were asked for.
    queue: Rc<Mutex<()>>,
    /// For the walks up to the first mark of the next span, or of the open one.
    cutoff: RefCell<Arc<Cutoff>>,
    open: RefCell<Option<Rc<OpenSpan>>>,
}

struct OpenSpan {
    started_ms: u64,
    /// Comes when the walk at its start is done.
    first_mark: watch::Receiver<Option<Result<Mark, String>>>,
    /// A take that says that files may have changed unseen. It stays unless the span is saved.
    doubt: OnceCell<Option<PathBuf>>,
}

impl Checkpoints {
    pub fn new(site: &Site, deny_read: &[PathBuf]) -> Self {
        let scope = Scope::new(site, deny_read);
        Self {
            site: site.clone(),
            scope: scope.map(Arc::new).map_err(|error| error.to_string()),
            queue: Rc::default(),
            cutoff: RefCell::new(Arc::new(Cutoff::unset())),
            open: RefCell::default(),
        }
    }

    pub async fn reach(&self, stage: Stage) {
        match stage {
            // The first copy is the slow one.
            Stage::WarmUp => _ = self.walk(),
            Stage::Begin => _ = self.begin(),
            Stage::BeforeChange(author) => self.before_change(&author).await,
            Stage::End(author) => self.end(author).await,
        }
    }

    /// Waits for the work that was asked for so far, unless it is stuck.
    pub async fn wait_until_idle(&self) {
        // Lets a job that has just been spawned take its place in the queue.
        tokio::task::yield_now().await;
        let _ = timeout(WORK_LIMIT, self.queue.lock()).await;
    }

    fn walk(&self) -> watch::Receiver<Option<Result<Mark, String>>> {
        let (publisher, mark) = watch::channel(None);
        let cutoff = Arc::clone(&self.cutoff.borrow());
        let walked = self.run(move |scope, db| scan::refresh(scope, db, &cutoff));
        tokio::task::spawn_local(async move {
            publisher.send_replace(Some(walked.await.map_err(|error| format!("{error:#}"))));
        });
        mark
    }

    fn begin(&self) -> Rc<OpenSpan> {
        let mut open = self.open.borrow_mut();
        Rc::clone(open.get_or_insert_with(|| {
            Rc::new(OpenSpan {
                started_ms: os::now_ms(),
                first_mark: self.walk(),
                doubt: OnceCell::new(),
            })
        }))
    }

    async fn before_change(&self, author: &Author) {
        let span = self.begin();
        let cutoff = Arc::clone(&self.cutoff.borrow());
        span.doubt.get_or_init(|| {
            let doubt = Line::Unwatched("its checkpoint is not complete".to_owned());
            let take = self.site.store().new_take_folder();
            log::write_stub(&take, author, &doubt).ok().map(|()| take)
        });

        let mut first_mark = span.first_mark.clone();
        let waited = timeout(PATIENCE, first_mark.wait_for(Option::is_some));
        if !cutoff.is_set() && waited.await.is_err() {
            cutoff.set_to_now();
        }
    }

    async fn end(&self, author: Author) {
        let Some(open) = self.open.take() else { return };
        let was_late = self.cutoff.replace(Arc::new(Cutoff::unset())).is_set();
        let Some(doubt) = open.doubt.get() else {
            return;
        };

        let (started_ms, mut first_mark) = (open.started_ms, open.first_mark.clone());
        let first_mark = first_mark.wait_for(Option::is_some).await;
        let first_mark = first_mark.ok().and_then(|mark| mark.clone());
        let first_mark = first_mark.unwrap_or_else(|| Err("it was never begun".to_owned()));
        let span_author = author.clone();
        let saved = self.run(move |scope, db| {
            let span = Span {
                author: span_author,
                first_mark: first_mark.map_err(anyhow::Error::msg)?,
                last_mark: scan::refresh(scope, db, &Cutoff::unset())?,
                started_ms,
                ended_ms: os::now_ms(),
                was_late,
            };
            if span.last_mark > span.first_mark || was_late {
                span.save(db)?;
                spans::forget_old(db)?;
            }
            Ok(())
        });

        let _ = match (saved.await, doubt) {
            (_, None) => Ok(()),
            (Ok(()), Some(take)) => std::fs::remove_dir_all(take),
            (Err(error), Some(take)) => {
                log::write_stub(take, &author, &Line::Unwatched(format!("{error:#}")))
            }
        };
    }

    fn run<T: Send + 'static, J>(&self, job: J) -> impl Future<Output = Result<T>> + use<T, J>
    where
        J: FnOnce(&Scope, &Connection) -> Result<T> + Send + 'static,
    {
        let (scope, queue) = (self.scope.clone(), Rc::clone(&self.queue));
        async move {
            let scope = scope.map_err(|reason| anyhow!(reason))?;
            let _place_in_queue = queue.lock().await;
            tokio::task::spawn_blocking(move || scope.with_database(job)).await?
        }
    }
}
