//! Getting an answer for each call that the sandbox has paused.

use std::rc::Rc;

use super::approvals::Source;
use super::cards::{self, Subject};
use super::permissions::Audience;
use super::settings::CurrentSettings;
use super::{Call, Permissions};
use crate::protocol::HoldId;
use crate::protocol::approval::{Decider, Permission, Verdict};
use crate::protocol::keeper::ToKeeper;
use crate::protocol::receipt::{Denial, Grant};
use crate::protocol::session::{Hold, Status};
use crate::session::{Handle, Origin};

pub struct Holds {
    settings: Rc<CurrentSettings>,
    permissions: Rc<Permissions>,
}

impl Holds {
    pub fn new(settings: &Rc<CurrentSettings>, permissions: &Rc<Permissions>) -> Rc<Self> {
        Rc::new(Self {
            settings: Rc::clone(settings),
            permissions: Rc::clone(permissions),
        })
    }

    /// Puts each paused call to whoever answers, until the session ends.
    pub async fn answer_all(
        &self,
        handle: &Handle,
        subject: Subject<'_>,
        call: &Call,
        mut on_verdict: impl FnMut(&Grant, &Verdict),
    ) {
        // An answered hold stays listed while its machine can't be reached.
        let mut answered = HoldId(0);
        while let Some(Hold { id, denial }) = next_hold(handle, answered).await {
            answered = id;
            let Some(grant) = &denial.grant else { return };
            let has_gone = handle.until(|status| status.holds.iter().all(|hold| hold.id != id));

            let allow = tokio::select! {
                biased;
                () = self.permissions.until_granted(grant) => true,
                _ = has_gone => false,
                verdict = self.ask(subject, &denial, grant, call) => {
                    on_verdict(grant, &verdict);
                    verdict.answer.allows()
                }
            };
            handle.send(ToKeeper::AnswerHold { hold: id, allow });
            if handle.status().has_ended() {
                return;
            }
        }
    }

    async fn ask(
        &self,
        subject: Subject<'_>,
        denial: &Denial,
        grant: &Grant,
        call: &Call,
    ) -> Verdict {
        let settings = self.settings.get();
        let source = Source::of(call.origin, subject.session);
        if !self.permissions.can_ask(&settings, source) {
            return Verdict::refused_by(Decider::Nobody);
        }

        let home = settings.machine_info().await.map(|info| info.home.clone());
        let card = cards::hold(subject, denial, grant, &home.unwrap_or_default());
        let audience = match call.origin {
            // The person's own command is not the reviewer's to judge.
            Origin::Person => Audience::Person,
            Origin::MainAgent | Origin::SubAgent(_) => Audience::ReviewerOrPerson,
        };
        let wanted = [Permission::Grant(grant.clone())];
        self.permissions.ask(audience, card, &wanted, call).await
    }
}

/// `None` once the session has ended.
async fn next_hold(handle: &Handle, answered: HoldId) -> Option<Hold> {
    let find = |status: &Status| status.holds.iter().find(|hold| hold.id > answered).cloned();
    let status = handle.until(|status| find(status).is_some()).await;
    find(&status)
}
