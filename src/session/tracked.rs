//! One session, as its host keeps track of it.

use std::cell::RefMut;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Handle;
use super::notes::{Bounds, Denials, Heard, Notes, Origin, Recount};
use crate::protocol::event::{Event, Report};
use crate::protocol::host::LiveSession;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::receipt::Receipt;
use crate::protocol::session::{SessionInfo, State, Status};

pub struct Session {
    info: SessionInfo,
    handle: Handle,
    timeout_ms: Option<u64>,
    in_use: Arc<Mutex<()>>,
    notes: Notes,
}

/// Held by whoever is using a session, who then is the one to report on it.
pub type Claim = OwnedMutexGuard<()>;

impl Session {
    pub(super) fn new(
        info: SessionInfo,
        handle: Handle,
        notes: Notes,
        timeout_ms: Option<u64>,
    ) -> Self {
        Self {
            info,
            handle,
            timeout_ms,
            in_use: Arc::default(),
            notes,
        }
    }

    pub fn info(&self) -> &SessionInfo {
        &self.info
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Not known for a session that an earlier host started.
    pub(super) fn timeout_ms(&self) -> Option<u64> {
        self.timeout_ms
    }

    pub async fn claim(&self) -> Claim {
        Arc::clone(&self.in_use).lock_owned().await
    }

    pub fn try_claim(&self) -> Option<Claim> {
        Arc::clone(&self.in_use).try_lock_owned().ok()
    }

    pub(super) fn notes(&self) -> &Notes {
        &self.notes
    }

    pub fn heard(&self) -> RefMut<'_, Heard> {
        self.notes.heard.borrow_mut()
    }

    pub fn denials(&self) -> RefMut<'_, Denials> {
        self.notes.denials.borrow_mut()
    }

    pub fn bounds(&self) -> RefMut<'_, Bounds> {
        self.notes.bounds.borrow_mut()
    }

    pub fn origin(&self) -> Origin {
        self.notes.control.borrow().origin()
    }

    pub fn stop_for_person(&self) {
        self.notes.control.borrow_mut().stop_for_person();
        self.handle.send(ToKeeper::Kill);
    }

    pub(super) fn was_stopped_by_person(&self) -> bool {
        self.notes.control.borrow().was_stopped_by_person()
    }

    /// Whether the transcript has its end.
    pub fn is_closed(&self) -> bool {
        self.notes.recorded.borrow().has_end()
    }

    /// The event for `report`, which then counts as recorded.
    pub fn report_event(&self, report: Report) -> Event {
        if report.state != State::Running {
            self.notes.recorded.borrow_mut().add_end();
        }
        Event::SessionReport {
            session: self.info.id,
            report,
        }
    }

    /// The events for the receipts and warnings that the transcript lacks, which then count as recorded.
    pub fn take_unrecorded(
        &self,
        status: &Status,
        receipts: &[Receipt],
        recount: Recount,
    ) -> Vec<Event> {
        let mut recorded = self.notes.recorded.borrow_mut();
        let mut events = recorded.take_receipts(self.info.id, receipts, recount);
        events.extend(recorded.take_warnings(self.info.id, status));
        events
    }

    pub fn has_news(&self) -> bool {
        self.heard().has_news(&self.handle.status())
    }

    /// Whether an agent started it, and has not heard that it has ended by itself.
    pub(super) fn has_unseen_exit(&self) -> bool {
        let status = self.handle.status();
        let has_exit = status.exit.is_some() || status.has_ended();
        let was_killed = status.state == State::Killed && !status.timed_out;
        let is_persons_doing = self.origin() == Origin::Person || self.was_stopped_by_person();
        has_exit && !was_killed && !is_persons_doing && !self.heard().has_exit()
    }

    pub fn summary(&self) -> LiveSession {
        let status = self.handle.status();
        let info = SessionInfo {
            exit: status.exit,
            ..self.info.clone()
        };
        LiveSession {
            info,
            input: status.input,
            is_held: !status.holds.is_empty(),
            is_full_screen: status.screen().is_some(),
            is_unreachable: status.is_unreachable,
            ports: status.ports.clone(),
        }
    }
}
