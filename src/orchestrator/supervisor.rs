//! Looking after a session for as long as it lives, whether or not a call is waiting on it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use tokio::sync::Notify;

use super::cards::Subject;
use super::holds::Holds;
use super::{Call, Reporter};
use crate::session::{Origin, Session};
use crate::store::Journal;

pub struct Supervisor {
    journal: Rc<Journal>,
    holds: Rc<Holds>,
    reporter: Rc<Reporter>,
    changed: Rc<Notify>,
    supervised: RefCell<Vec<Weak<Session>>>,
}

impl Supervisor {
    pub fn new(
        journal: &Rc<Journal>,
        holds: &Rc<Holds>,
        reporter: &Rc<Reporter>,
        changed: &Rc<Notify>,
    ) -> Rc<Self> {
        Rc::new(Self {
            journal: Rc::clone(journal),
            holds: Rc::clone(holds),
            reporter: Rc::clone(reporter),
            changed: Rc::clone(changed),
            supervised: RefCell::default(),
        })
    }

    pub fn is_busy(&self) -> bool {
        let supervised = self.supervised.borrow();
        let mut sessions = supervised.iter().filter_map(Weak::upgrade);
        sessions.any(|session| !session.handle().status().has_ended())
    }

    pub fn supervise(self: &Rc<Self>, session: Rc<Session>) {
        let mut supervised = self.supervised.borrow_mut();
        supervised.retain(|session| session.strong_count() > 0);
        supervised.push(Rc::downgrade(&session));

        let this = Rc::clone(self);
        tokio::task::spawn_local(async move {
            tokio::join!(
                this.follow(&session),
                this.answer_holds(&session),
                this.show_progress(&session),
            );
        });
    }

    /// Records what happens between calls. A call that is using the session reports on it itself.
    async fn follow(&self, session: &Session) {
        let mut status = session.handle().until(|_| true).await;
        while !status.has_ended() {
            if let Some(_claim) = session.try_claim() {
                self.reporter.record_changes(session);
            }
            self.changed.notify_one();
            status = session.handle().after(&status).await;
        }
        self.changed.notify_one();

        let _claim = session.claim().await;
        self.reporter.record_end(session);
        self.changed.notify_one();
    }

    /// A hold belongs to its session, so its card outlasts the turn that started the command.
    async fn answer_holds(&self, session: &Session) {
        let call = Call::outside_turn(session.origin());
        let subject = Subject::from(session.info());
        self.holds
            .answer_all(session.handle(), subject, &call, |_, verdict| {
                session.heard().add_remarks(verdict.remark());
            })
            .await;
    }

    async fn show_progress(&self, session: &Session) {
        if session.origin() == Origin::Person {
            session.show_progress(&self.journal).await;
        }
    }
}
