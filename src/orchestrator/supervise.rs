//! Looking after a session for as long as it lives: its holds, its receipts and its news.

use std::rc::Rc;

use super::cards::{self, Subject};
use super::{Call, Orchestrator};
use crate::policy::infer;
use crate::protocol::HoldId;
use crate::protocol::approval::{Decider, Permission, Verdict};
use crate::protocol::event::{Event, Level, Report};
use crate::protocol::keeper::ToKeeper;
use crate::protocol::machine::Ready;
use crate::protocol::receipt::{Gate, Receipt, Retry};
use crate::protocol::session::{Exit, Hold, State};
use crate::session::{Budget, Handle, Lookup, Mark, Origin, Session, Update};

const NEWS_BUDGET: Budget = Budget(3000);
/// Between calls, a receipt's count is recorded again only once it has grown this many times.
const RECOUNT_FACTOR: u64 = 10;

impl Orchestrator {
    pub(super) fn supervise(self: &Rc<Self>, session: Rc<Session>) {
        let this = Rc::clone(self);
        tokio::task::spawn_local(async move {
            let call = Call {
                id: None,
                origin: session.origin(),
                cancel: Default::default(),
            };
            let remark = |remark| session.with_told(|told| told.remarks.push(remark));
            let progress = async {
                if call.origin == Origin::Person {
                    session.show_progress(&this.journal).await;
                }
            };
            tokio::join!(
                this.follow(&session),
                this.answer_holds(&session.handle, (&session.info).into(), &call, remark),
                progress
            );
        });
    }

    async fn follow(&self, session: &Session) {
        let late_receipts = || self.receipts_after(session, Some(Retry::NotRetried(Gate::Late)));
        let mut status = session.handle.until(|_| true).await;
        while !status.has_ended() {
            if session.in_use.try_lock().is_ok() {
                let before = self.journal.next_seq();
                self.record_receipts(session, &late_receipts(), RECOUNT_FACTOR);
                self.record_warnings(session);
                if self.journal.next_seq() != before {
                    self.sessions.save(session);
                }
            }
            self.changed.notify_one();
            status = session.handle.after(&status).await;
        }
        self.changed.notify_one();
        let _idle = session.in_use.lock().await;
        if !session.is_closed.replace(true) {
            let output = (session.origin() == Origin::Person)
                .then(|| session.recent_output(&status, &Mark::default()));
            self.journal.record(
                session.origin().agent(),
                Event::SessionReport {
                    session: session.info.id,
                    report: Report {
                        output,
                        ..Report::of(&status)
                    },
                },
            );
            self.record_receipts(session, &late_receipts(), 1);
            self.record_warnings(session);
            self.sessions.save(session);
        }
        self.changed.notify_one();
    }

    /// Puts each paused call to whoever answers, until the session ends.
    pub(super) async fn answer_holds(
        &self,
        handle: &Handle,
        subject: Subject<'_>,
        call: &Call,
        remark: impl Fn(String),
    ) {
        // An answered hold stays listed while its machine can't be reached.
        let mut answered = HoldId(0);
        while let Some(Hold { id, denial }) = handle
            .until(|status| status.holds.iter().any(|hold| hold.id > answered))
            .await
            .holds
            .iter()
            .find(|hold| hold.id > answered)
        {
            answered = *id;
            let Some(grant) = &denial.grant else { return };
            let verdict = async {
                if !self.can_ask(&self.settings()) {
                    return Verdict::refused_by(Decider::Nobody);
                }
                let home = self
                    .settings()
                    .machine_info()
                    .await
                    .map(|machine_info| machine_info.home.clone())
                    .unwrap_or_default();
                let card = cards::hold(subject, denial, grant, &home);
                // The person's own command is not the reviewer's to judge.
                if call.origin == Origin::Person {
                    self.approvals.ask_person(card, call).await
                } else {
                    self.approvals.ask(card, call).await
                }
            };
            let granted_elsewhere = async {
                while !self.grants().contains(grant) {
                    self.permissions_changed.notified().await;
                }
            };
            let allow = tokio::select! {
                biased;
                () = granted_elsewhere => true,
                _ = handle.until(|status| status.holds.iter().all(|hold| hold.id != *id)) => false,
                verdict = verdict => {
                    self.remember(&verdict, [Permission::Grant(grant.clone())]);
                    verdict.remark().into_iter().for_each(&remark);
                    verdict.answer.allows()
                }
            };
            handle.send(ToKeeper::Settle { hold: *id, allow });
            if handle.status().has_ended() {
                return;
            }
        }
    }

    /// What the witness saw, or where there is none, what a failed command's output suggests.
    pub(super) fn receipts(&self, session: &Session) -> Vec<Receipt> {
        let status = session.handle.status();
        let must_guess = session.info.sandboxed
            && !status.changes.witnessed
            && status.exit.is_some_and(|exit| exit != Exit::Code(0));
        let guess = || {
            let Ready { profile, abilities } = self.settings().machine.ready.borrow().clone()?;
            infer::denial(
                &session.recent_output(&status, &Mark::default()),
                &session.info.cwd,
                &profile,
                abilities.confinement,
            )
        };
        let inferred = session
            .with_told(|told| told.inferred.clone())
            .or_else(|| must_guess.then(guess).flatten());
        session.with_told(|told| told.inferred.clone_from(&inferred));
        status.receipts.iter().cloned().chain(inferred).collect()
    }

    /// The first denial carries what happened next. What was decided once stays decided.
    fn receipts_after(&self, session: &Session, retry: Option<Retry>) -> Vec<Receipt> {
        let mut receipts = self.receipts(session);
        if let Some(first) = receipts.iter_mut().find(|receipt| receipt.is_denial()) {
            first.retry = session.with_told(|told| {
                told.retry = told
                    .retry
                    .or(retry)
                    .filter(|_| told.origin != Origin::Person);
                told.retry
            });
        }
        receipts
    }

    /// Those that are new, or whose count has grown by `factor`.
    fn record_receipts(&self, session: &Session, receipts: &[Receipt], factor: u64) {
        let (id, agent) = (session.info.id, session.origin().agent());
        for (index, receipt) in receipts.iter().enumerate() {
            let recorded = session.with_told(|told| told.recorded.get(index).copied().unwrap_or(0));
            if receipt.count > recorded && receipt.count >= recorded * factor {
                session.with_told(|told| {
                    told.recorded.resize(told.recorded.len().max(index + 1), 0);
                    told.recorded[index] = receipt.count;
                });
                self.journal.record(
                    agent,
                    Event::Receipt {
                        session: Some(id),
                        index,
                        receipt: receipt.clone(),
                    },
                );
            }
        }
    }

    fn record_warnings(&self, session: &Session) {
        let (id, status) = (session.info.id, session.handle.status());
        let ports = status
            .ports
            .iter()
            .filter(|port| !port.published)
            .map(|port| {
                format!(
                    "Port {} is already taken on this machine, so it is not published.",
                    port.number
                )
            });
        for warning in status
            .changes
            .git_warnings()
            .chain(ports)
            .chain(status.problems.iter().cloned())
        {
            if !session.with_told(|told| told.warnings.contains(&warning)) {
                self.journal
                    .notice(Level::Warning, format!("Session {id}: {warning}"));
                session.with_told(|told| told.warnings.push(warning));
            }
        }
    }

    /// Reports on a session, to the transcript and to the caller alike.
    pub(super) fn tell(
        &self,
        session: &Session,
        call: &Call,
        retry: Option<Retry>,
        budget: Budget,
        lookup: Option<&Lookup>,
    ) -> Update {
        let receipts = self.receipts_after(session, retry);
        let telling = Update::take(session, &receipts, budget, lookup);
        if call.id.is_some() {
            let report = Report {
                call_id: call.id.clone(),
                ..telling.report.clone()
            };
            session.is_closed.set(report.state != State::Running);
            self.journal.record(
                call.origin.agent(),
                Event::SessionReport {
                    session: session.info.id,
                    report,
                },
            );
        }
        self.record_receipts(session, &receipts, 1);
        self.record_warnings(session);
        self.sessions.save(session);
        telling
    }

    /// What has happened unseen in the sessions that `is_for` accepts. It then counts as told.
    pub async fn take_news(&self, is_for: impl Fn(Origin) -> bool) -> Option<String> {
        let mut notes = Vec::new();
        for session in self
            .sessions
            .open()
            .into_iter()
            .filter(|session| is_for(session.origin()))
        {
            let status = session.handle.status();
            let has_news = session.with_told(|told| {
                let has_exit = status.has_ended() || (status.exit.is_some() && !told.exit);
                let was_typed_in = status.person_inputs != told.person_inputs;
                has_exit
                    || was_typed_in
                    || told.is_unannounced
                    || !told.remarks.is_empty()
                    || status.receipts.len() > told.receipts.len()
            });
            if let (true, Ok(_idle)) = (has_news, session.in_use.try_lock()) {
                session.handle.refresh().await;
                let call = Call {
                    id: None,
                    origin: session.origin(),
                    cancel: Default::default(),
                };
                notes.push(
                    self.tell(
                        &session,
                        &call,
                        Some(Retry::NotRetried(Gate::Late)),
                        NEWS_BUDGET,
                        None,
                    )
                    .as_note(&session),
                );
            }
        }
        (!notes.is_empty()).then(|| notes.join("\n"))
    }

    /// Whether a command that an agent started has ended by itself, unseen.
    pub fn has_unseen_exit(&self) -> bool {
        self.sessions.open().iter().any(|session| {
            let status = session.handle.status();
            let by_itself = status.timed_out || status.state != State::Killed;
            let has_exit = status.exit.is_some() || status.has_ended();
            has_exit
                && by_itself
                && session.with_told(|told| {
                    told.origin != Origin::Person && !told.exit && !told.stopped_by_person
                })
        })
    }
}
