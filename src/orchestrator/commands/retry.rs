//! Whether a command that the sandbox denied runs a second time, and how.

use crate::orchestrator::permissions::Audience;
use crate::orchestrator::sandboxes::Sandboxes;
use crate::orchestrator::{Call, Permissions, Settings, cards};
use crate::policy::gates::{self, Approval, Attempt, Decision, Ending};
use crate::protocol::approval::Permission;
use crate::protocol::machine::Readiness;
use crate::protocol::receipt::{Certainty, Gate, Grant, Receipt, Retry};
use crate::protocol::sandbox::{OnDenial, Profile};
use crate::protocol::session::Status;
use crate::session::Session;

pub struct RetryJudge<'a> {
    pub settings: &'a Settings,
    pub permissions: &'a Permissions,
    pub sandboxes: &'a Sandboxes,
    pub call: &'a Call,
}

pub enum SecondRun {
    Unsandboxed,
    WithGrant(Box<Profile>),
}

/// A first run, with the first thing that its sandbox denied.
struct Denied<'a> {
    session: &'a Session,
    status: &'a Status,
    receipt: &'a Receipt,
    profile: &'a Profile,
}

impl SecondRun {
    pub fn sandbox(self) -> Option<Profile> {
        match self {
            Self::Unsandboxed => None,
            Self::WithGrant(profile) => Some(*profile),
        }
    }
}

impl RetryJudge<'_> {
    /// The session keeps the decision, for its receipt.
    pub async fn decide(
        &self,
        session: &Session,
        receipts: &[Receipt],
        approval: Approval,
    ) -> Option<SecondRun> {
        let receipt = receipts.iter().find(|receipt| receipt.is_denial())?;
        let ready = self.settings.machine().latest_sandbox()?;
        let denied = Denied {
            session,
            status: &session.handle().status(),
            receipt,
            profile: &ready.profile,
        };

        let decision = self.judge(&denied, approval).await;
        session.denials().decide_retry(match &decision {
            Ok(SecondRun::Unsandboxed) => Retry::Unsandboxed,
            Ok(SecondRun::WithGrant(_)) => Retry::WithGrant,
            Err(gate) => Retry::NotRetried(*gate),
        });
        decision.ok()
    }

    async fn judge(&self, denied: &Denied<'_>, approval: Approval) -> Result<SecondRun, Gate> {
        if self.settings.config.plan {
            return Err(Gate::PlanMode);
        }
        let attempt = self.attempt(denied, approval);

        // Where nothing could be held, the nearest thing to a grant is a second run with it.
        let could_not_hold =
            attempt.certainty == Certainty::Inferred && denied.profile.on_denial == OnDenial::Ask;
        if could_not_hold
            && attempt.ending == Ending::FailedEarly
            && let Some(grant) = &denied.receipt.denial.grant
        {
            self.ask(Audience::Person, denied, Some(grant)).await?;
            return self.with_grant(grant).await;
        }

        match gates::decide(attempt) {
            Decision::Stop(gate) => return Err(gate),
            Decision::Retry => {}
            Decision::Review => self.ask(Audience::ReviewerOrPerson, denied, None).await?,
            Decision::AskPerson => self.ask(Audience::Person, denied, None).await?,
        }
        Ok(SecondRun::Unsandboxed)
    }

    fn attempt(&self, denied: &Denied, approval: Approval) -> Attempt {
        let changes = &denied.status.changes;
        Attempt {
            ending: Ending::of(denied.status, gates::window_ms(&self.settings.config)),
            certainty: denied.receipt.certainty,
            was_asked: gates::was_asked(denied.status),
            may_have_changed_files: !changes.witnessed || !changes.paths.is_empty(),
            tool_escalates: true,
            policy: self.settings.policy(),
            has_deny_read: denied.profile.has_deny_read(),
            approval,
        }
    }

    /// With no grant, the question is about running outside the sandbox.
    async fn ask(
        &self,
        audience: Audience,
        denied: &Denied<'_>,
        grant: Option<&Grant>,
    ) -> Result<(), Gate> {
        let card = cards::rerun(
            denied.session.info().into(),
            denied.receipt,
            grant,
            &denied.status.changes,
            &denied.profile.home,
        );
        let wanted = grant.cloned().map(Permission::Grant);
        let verdict = self
            .permissions
            .ask(audience, card, wanted.as_slice(), self.call)
            .await;
        if verdict.answer.allows() {
            return Ok(());
        }
        denied.session.heard().add_remarks(verdict.remark());
        Err(Gate::NotApproved)
    }

    async fn with_grant(&self, grant: &Grant) -> Result<SecondRun, Gate> {
        let readiness = self.sandboxes.prepare(self.settings, Some(grant));
        match self.call.unless_interrupted(readiness).await {
            Ok(Readiness::Ready(ready)) => Ok(SecondRun::WithGrant(Box::new(ready.profile))),
            _ => Err(Gate::NotApproved),
        }
    }
}
