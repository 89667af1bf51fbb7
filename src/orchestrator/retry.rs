//! Whether a command that the sandbox denied runs a second time, and how.

use super::{Call, Orchestrator, Settings, cards};
use crate::policy::gates::{self, Approval, Attempt, Decision, EARLY_WINDOW_MS, Ending};
use crate::protocol::approval::{Permission, Verdict};
use crate::protocol::machine::{Readiness, Ready};
use crate::protocol::receipt::{Certainty, Gate, Outcome, Receipt, Retry};
use crate::protocol::sandbox::{OnDenial, Profile};
use crate::protocol::session::{Exit, State};
use crate::session::Session;

pub(super) enum Sequel {
    NothingDenied,
    Stop(Gate),
    Unsandboxed,
    WithGrant(Profile),
}

impl Sequel {
    /// What the first run's receipt says of it.
    pub fn retry(&self) -> Option<Retry> {
        match self {
            Self::NothingDenied => None,
            Self::Stop(gate) => Some(Retry::NotRetried(*gate)),
            Self::Unsandboxed => Some(Retry::Unsandboxed),
            Self::WithGrant(_) => Some(Retry::WithGrant),
        }
    }
}

impl Orchestrator {
    pub(super) async fn judge_retry(
        &self,
        settings: &Settings,
        session: &Session,
        approval: Approval,
        call: &Call,
    ) -> Sequel {
        let (status, receipts) = (session.handle.status(), self.receipts(session));
        let Some(receipt) = receipts.iter().find(|receipt| receipt.is_denial()) else {
            return Sequel::NothingDenied;
        };
        let Some(Ready { profile, .. }) = settings.machine.ready.borrow().clone() else {
            return Sequel::NothingDenied;
        };
        let attempt = Attempt {
            ending: match status.exit {
                Some(Exit::Code(0)) if status.run_ms <= EARLY_WINDOW_MS => Ending::Succeeded,
                Some(_) if status.state == State::Exited && status.run_ms <= EARLY_WINDOW_MS => {
                    Ending::FailedEarly
                }
                _ => Ending::Late,
            },
            certainty: receipt.certainty,
            was_asked: receipts
                .iter()
                .any(|receipt| receipt.outcome != Outcome::Refused),
            may_have_changed_files: !status.changes.witnessed || !status.changes.paths.is_empty(),
            tool_escalates: true,
            policy: settings.config.approval_policy,
            has_deny_read: profile.has_deny_read(),
            approval,
            backend_runs_unsandboxed: settings.backend().runs_unsandboxed(),
        };
        let card = |grant| {
            cards::rerun(
                (&session.info).into(),
                receipt,
                grant,
                &status.changes,
                &profile.home,
            )
        };
        let refused = |verdict: Verdict| {
            session.with_told(|told| told.remarks.extend(verdict.remark()));
            Sequel::Stop(Gate::NotApproved)
        };
        // Where nothing could be held, the nearest thing to a grant is a second run with it.
        let could_not_hold = |receipt: &Receipt| {
            receipt.certainty == Certainty::Inferred && profile.on_denial == OnDenial::Ask
        };
        if let Some(grant) = receipt
            .denial
            .grant
            .as_ref()
            .filter(|_| could_not_hold(receipt) && attempt.ending == Ending::FailedEarly)
        {
            let verdict = self.approvals.ask_person(card(Some(grant)), call).await;
            self.remember(&verdict, [Permission::Grant(grant.clone())]);
            if !verdict.answer.allows() {
                return refused(verdict);
            }
            return match self
                .ready_sandbox(settings, std::slice::from_ref(grant))
                .await
            {
                Ok(Readiness::Ready(ready)) => Sequel::WithGrant(ready.profile),
                _ => Sequel::Stop(Gate::NotApproved),
            };
        }
        let verdict = match gates::decide(attempt) {
            Decision::Stop(gate) => return Sequel::Stop(gate),
            Decision::Retry => return Sequel::Unsandboxed,
            Decision::Review => self.approvals.ask(card(None), call).await,
            Decision::AskPerson => self.approvals.ask_person(card(None), call).await,
        };
        if verdict.answer.allows() {
            Sequel::Unsandboxed
        } else {
            refused(verdict)
        }
    }
}
