//! A host's hold on one session: requests go to its keeper, and its status can be waited on.

pub(super) mod connection;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::keeper::{self, log::Log};
use crate::os::socket::Stream;
use crate::protocol::VERSION;
use crate::protocol::keeper::{Launch, ToKeeper};
use crate::protocol::session::{State, Status};
use connection::{Connection, Latest, Shared};

const REFRESH_LIMIT: Duration = Duration::from_millis(500);
/// A keeper answers within milliseconds, unless it has been stopped or its disk hangs.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// When the keeper leaves a request unanswered, or is of a later release, the status becomes
/// `is_unreachable`, with the cause among its `problems`. That status answers for all requests.
#[derive(Clone)]
pub struct Handle {
    pub folder: PathBuf,
    latest: watch::Receiver<Latest>,
    outbox: mpsc::UnboundedSender<ToKeeper>,
    shared: Rc<Shared>,
}

/// While one is held, new output counts as a change of status.
pub struct Watching<'a>(&'a Handle);

#[derive(Debug, thiserror::Error)]
#[error("it can't be reached, and may still be running; try again later")]
pub struct Unreachable;

impl Handle {
    /// With no stream, the keeper has gone and all that is known is on disk.
    pub(super) fn new(folder: &Path, stream: Option<Stream>, launch: Option<Launch>) -> Self {
        Self::with_limit(folder, stream, launch, ANSWER_LIMIT)
    }

    pub(super) fn with_limit(
        folder: &Path,
        stream: Option<Stream>,
        launch: Option<Launch>,
        answer_limit: Duration,
    ) -> Self {
        let (publisher, latest) = watch::channel(Latest::default());
        let (outbox, queue) = mpsc::unbounded_channel();
        let shared = Rc::new(Shared::new(answer_limit));

        let connection = Connection::new(folder, publisher, Rc::clone(&shared));
        tokio::task::spawn_local(connection.run(stream, launch, queue));

        let handle = Self {
            folder: folder.to_owned(),
            latest,
            outbox,
            shared,
        };
        handle.ask_for_status();
        handle
    }

    pub fn send(&self, message: ToKeeper) {
        self.shared.count(&message);
        let _ = self.outbox.send(message);
    }

    fn ask_for_status(&self) {
        self.send(ToKeeper::Subscribe { version: VERSION });
    }

    /// `take` gets what the command carried, before anything that waits on it is woken.
    pub(super) fn on_carried(&self, take: impl FnOnce(&str) + 'static) {
        self.shared.on_carried.set(Some(Box::new(take)));
    }

    pub fn watch(&self) -> Watching<'_> {
        self.shared.watchers.update(|count| count + 1);
        self.send(ToKeeper::Watch { on: true });
        Watching(self)
    }

    /// Brings the status up to date with all the output so far, unless the keeper is slow.
    pub async fn refresh(&self) {
        let _watching = self.watch();
        let _ = timeout(REFRESH_LIMIT, self.until(|_| true)).await;
    }

    pub fn status(&self) -> Rc<Status> {
        Rc::clone(&self.latest.borrow().status)
    }

    /// Returns once the program runs, or with the reason why it does not. A start can be slow, so the
    /// caller sets the limit.
    pub async fn started(&self) -> Result<(), String> {
        let mut latest = self.latest.clone();
        let has_answered = |latest: &Latest| latest.handled > 0 && !latest.is_silent;
        let _ = latest.wait_for(has_answered).await;
        latest.borrow().could_not_start.clone().map_or(Ok(()), Err)
    }

    /// The first status that reflects all that was sent so far and satisfies `condition`, or the last one.
    pub async fn until(&self, mut condition: impl FnMut(&Rc<Status>) -> bool) -> Rc<Status> {
        let awaited = self.shared.awaited();
        let is_wanted = |latest: &Latest| {
            latest.status.has_ended() || (latest.handled >= awaited && condition(&latest.status))
        };
        let _ = self.latest.clone().wait_for(is_wanted).await;
        self.status()
    }

    /// The first status after `previous`, or the last one.
    pub async fn after(&self, previous: &Rc<Status>) -> Rc<Status> {
        self.until(|status| !Rc::ptr_eq(status, previous)).await
    }

    /// The last status, however long that takes. Where someone is kept waiting, use
    /// [`ended_or_unreachable`](Self::ended_or_unreachable).
    pub async fn ended(&self) -> Rc<Status> {
        self.until(|_| false).await
    }

    /// Waits for the last status only for as long as the keeper goes on answering.
    pub async fn ended_or_unreachable(&self) -> Result<Rc<Status>, Unreachable> {
        loop {
            let outcome = self.until(|status| status.is_unreachable);
            match timeout(self.shared.answer_limit, outcome).await {
                Ok(status) if status.has_ended() => return Ok(status),
                Ok(_) => return Err(Unreachable),
                // Only a question shows whether the keeper is quiet or stuck.
                Err(_) => self.ask_for_status(),
            }
        }
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        let watchers = &self.0.shared.watchers;
        watchers.update(|count| count - 1);
        if watchers.get() == 0 {
            self.0.send(ToKeeper::Watch { on: false });
        }
    }
}

/// For a keeper that has gone: what it left, or else `lost`.
pub(super) fn status_on_disk(folder: &Path) -> Status {
    keeper::final_status(folder).unwrap_or_else(|| Status {
        state: State::Lost,
        logged: Log::open(folder).end_position(),
        ..Status::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::os::channel::Channel;

    /// Gives the test a handle, and the keeper's end of its socket.
    fn with_keeper(answer_limit: Duration, test: impl AsyncFnOnce(Handle, Channel)) {
        let folder = tempfile::tempdir().unwrap();
        let (near, far) = Stream::pair().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let handle = Handle::with_limit(folder.path(), Some(near), None, answer_limit);
            test(handle, Channel::new(far)).await;
        });
    }

    #[test]
    fn a_silent_keeper_holds_up_no_wait_and_is_heard_again_when_it_speaks() {
        with_keeper(Duration::from_millis(1), async |handle, mut keeper| {
            handle.send(ToKeeper::Kill);
            assert!(handle.ended_or_unreachable().await.is_err());
            let status = handle.status();
            assert!(!status.has_ended());
            assert!(status.problems[0].contains("does not answer"));

            let answer = json!({"type": "status", "version": VERSION, "handled": 99, "status": {}});
            keeper.send(&answer).unwrap();
            assert_eq!(handle.started().await, Ok(()));
            let status = handle.until(|status| !status.is_unreachable).await;
            assert_eq!(*status, Status::default());
        });
    }

    #[test]
    fn a_keeper_that_falls_silent_is_found_out_by_the_wait_for_its_end() {
        with_keeper(Duration::from_millis(1), async |handle, mut keeper| {
            let answer = json!({"type": "status", "version": VERSION, "handled": 1, "status": {}});
            keeper.send(&answer).unwrap();
            handle.until(|status| !status.is_unreachable).await;
            assert!(handle.ended_or_unreachable().await.is_err());
        });
    }

    #[test]
    fn a_keeper_of_a_later_release_is_named_whether_or_not_it_can_be_read() {
        for status in [json!({}), json!({"state": "of a later release"})] {
            with_keeper(Duration::from_secs(3600), async |handle, mut keeper| {
                let version = VERSION + 1;
                let answer =
                    json!({"type": "status", "version": version, "handled": 1, "status": status});
                keeper.send(&answer).unwrap();

                let status = handle.until(|_| true).await;
                assert!(status.is_unreachable && !status.has_ended());
                assert!(status.problems[0].contains("later release"));

                handle.send(ToKeeper::Kill);
                assert!(handle.ended_or_unreachable().await.is_err());
            });
        }
    }
}
