//! Reporting on sessions, to the transcript and to the model, so that each hears of a thing once.

use std::rc::Rc;

use super::Call;
use super::settings::CurrentSettings;
use crate::policy::{gates, infer};
use crate::protocol::event::{Event, Report};
use crate::protocol::receipt::{Receipt, Retry, Rule};
use crate::protocol::sandbox::Confinement;
use crate::protocol::session::{Exit, Status};
use crate::session::{Budget, Lookup, Manager, Mark, Origin, Recount, Session, Update};

const NEWS_BUDGET: Budget = Budget(3000);

pub struct Reporter {
    settings: Rc<CurrentSettings>,
    sessions: Rc<Manager>,
}

impl Reporter {
    pub(super) fn new(settings: &Rc<CurrentSettings>, sessions: &Rc<Manager>) -> Rc<Self> {
        Rc::new(Self {
            settings: Rc::clone(settings),
            sessions: Rc::clone(sessions),
        })
    }

    /// Takes all that the model has not heard, and records it. The caller holds the session's claim.
    pub(super) async fn report(
        &self,
        session: &Session,
        call: &Call,
        budget: Budget,
        lookup: Option<&Lookup>,
    ) -> Update {
        let status = session.handle().status();
        let receipts = self.receipts_with_retry(session, &status);
        let update = Update::take(session, &status, &receipts, budget, lookup).await;

        let mut events = Vec::new();
        if call.id.is_some() {
            let report = Report {
                call_id: call.id.clone(),
                output: Some(update.output_for_transcript()),
                ..Report::of(&status)
            };
            events.push((call.origin.agent(), session.report_event(report)));
        }
        let agent = session.origin().agent();
        let changes = session.take_unrecorded(&status, &receipts, Recount::Always);
        events.extend(changes.into_iter().map(|event| (agent, event)));
        self.sessions.save(session, events);
        update
    }

    /// What has happened unseen in the sessions that `is_for` accepts. It then counts as heard.
    pub async fn take_news(&self, is_for: impl Fn(Origin) -> bool) -> Option<String> {
        let mut notes = Vec::new();
        for session in self.sessions.open() {
            if !is_for(session.origin()) || !session.has_news() {
                continue;
            }
            let Some(_claim) = session.try_claim() else {
                continue;
            };

            session.handle().refresh().await;
            let call = Call::outside_turn(session.origin());
            let update = self.report(&session, &call, NEWS_BUDGET, None).await;
            notes.push(update.as_note(&session));
        }
        (!notes.is_empty()).then(|| notes.join("\n"))
    }

    /// For a running session that no call is using.
    pub(super) fn record_changes(&self, session: &Session) {
        let status = session.handle().status();
        let receipts = self.receipts_with_retry(session, &status);
        let events = session.take_unrecorded(&status, &receipts, Recount::Tenfold);
        if !events.is_empty() {
            self.save(session, events);
        }
    }

    /// Does nothing if a call has seen the end.
    pub(super) fn record_end(&self, session: &Session) {
        if session.is_closed() {
            return;
        }
        let status = session.handle().status();
        // The person will look for the result of what they ran, or typed into.
        let is_awaited = session.origin() == Origin::Person || status.person_inputs > 0;
        let report = Report {
            output: is_awaited.then(|| session.recent_output(&status, &Mark::default())),
            ..Report::of(&status)
        };

        let receipts = self.receipts_with_retry(session, &status);
        let mut events = vec![session.report_event(report)];
        events.extend(session.take_unrecorded(&status, &receipts, Recount::Always));
        self.save(session, events);
    }

    fn save(&self, session: &Session, events: Vec<Event>) {
        let agent = session.origin().agent();
        self.sessions
            .save(session, events.into_iter().map(|event| (agent, event)));
    }

    /// What the witness saw, or where there is none, what a failed command's output suggests.
    pub(super) fn receipts(&self, session: &Session, status: &Status) -> Vec<Receipt> {
        let inferred = session
            .denials()
            .inferred_or(|| self.infer_denial(session, status));
        status.receipts.iter().cloned().chain(inferred).collect()
    }

    fn infer_denial(&self, session: &Session, status: &Status) -> Option<Receipt> {
        let has_failed = status.exit.is_some_and(|exit| exit != Exit::Code(0));
        if !has_failed || !session.info().sandboxed {
            return None;
        }
        let ready = self.settings.get().machine().latest_sandbox()?;
        let confinement = ready.abilities.confinement;
        // Under Landlock the witness does not see every read of a credential.
        let may_have_missed_read = confinement == Confinement::Landlock
            && !ready.profile.credentials.is_empty()
            && status
                .receipts
                .iter()
                .all(|receipt| receipt.denial.rule != Rule::Credential);
        if status.changes.witnessed && !may_have_missed_read {
            return None;
        }
        let output = session.recent_output(status, &Mark::default());
        infer::denial(&output, &session.info().cwd, &ready.profile, confinement)
            .filter(|guess| !status.changes.witnessed || guess.denial.rule == Rule::Credential)
    }

    /// The first denial says what happened next. Unless the call that started the command has
    /// decided that, the time for a retry has passed.
    fn receipts_with_retry(&self, session: &Session, status: &Status) -> Vec<Receipt> {
        let mut receipts = self.receipts(session, status);
        // The person's own command is never retried, so there is nothing to explain.
        if session.origin() != Origin::Person
            && let Some(first) = receipts.iter_mut().find(|receipt| receipt.is_denial())
        {
            let window_ms = gates::window_ms(&self.settings.get().config);
            let gate = gates::closed_after_call(status, window_ms);
            first.retry = Some(session.denials().decide_retry(Retry::NotRetried(gate)));
        }
        receipts
    }
}
