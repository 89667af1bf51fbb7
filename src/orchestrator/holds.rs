//! Getting an answer for each call that the sandbox has paused.

use std::rc::Rc;

use super::approvals::Source;
use super::cards::{self, Subject};
use super::intent::{Inquiry, Intent};
use super::permissions::Audience;
use super::settings::CurrentSettings;
use super::{Call, Permissions, Sandboxes};
use crate::config::Paths;
use crate::policy::{caches, git, script};
use crate::protocol::HoldId;
use crate::protocol::approval::{Answer, Decider, Permission, Verdict};
use crate::protocol::keeper::ToKeeper;
use crate::protocol::receipt::{Denial, Grant, Rule};
use crate::protocol::sandbox::Profile;
use crate::protocol::session::{Hold, Status};
use crate::session::{Handle, Origin};
use crate::store::Journal;

pub struct Holds {
    journal: Rc<Journal>,
    settings: Rc<CurrentSettings>,
    permissions: Rc<Permissions>,
    sandboxes: Rc<Sandboxes>,
    paths: Paths,
}

impl Holds {
    pub fn new(
        journal: &Rc<Journal>,
        settings: &Rc<CurrentSettings>,
        permissions: &Rc<Permissions>,
        sandboxes: &Rc<Sandboxes>,
        paths: &Paths,
    ) -> Rc<Self> {
        Rc::new(Self {
            journal: Rc::clone(journal),
            settings: Rc::clone(settings),
            permissions: Rc::clone(permissions),
            sandboxes: Rc::clone(sandboxes),
            paths: paths.clone(),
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
        // An answer covers all that its card listed, for as long as this command runs.
        let (mut allowed, mut refused) = (Vec::new(), Vec::new());
        while let Some(Hold { id, denial }) = next_hold(handle, answered).await {
            answered = id;
            let Some(grant) = &denial.grant else { return };
            let has_gone = handle.until(|status| status.holds.iter().all(|hold| hold.id != id));

            if !self.settings.get().can_grant(grant) {
                on_verdict(grant, &Verdict::refused_by(Decider::PlanMode));
                handle.send(ToKeeper::AnswerHold {
                    hold: id,
                    allow: false,
                });
                continue;
            }

            let allow = allowed.contains(grant)
                || !refused.contains(grant)
                    && tokio::select! {
                        biased;
                        () = self.permissions.until_granted(grant) => true,
                        _ = has_gone => false,
                        (verdict, grants) = self.ask(subject, &denial, grant, allowed.clone(), call) => {
                            // No guard is at stake, so with nobody to ask it goes on.
                            let is_unasked = grant.is_courtesy() && verdict.by == Decider::Nobody;
                            if !is_unasked {
                                on_verdict(grant, &verdict);
                            }
                            let allows = verdict.answer.allows() || is_unasked;
                            if allows { &mut allowed } else { &mut refused }.extend(grants);
                            allows
                        }
                    };
            handle.send(ToKeeper::AnswerHold { hold: id, allow });
            if handle.status().has_ended() {
                return;
            }
        }
    }

    /// Gives the answer, and all that it is about.
    async fn ask(
        &self,
        subject: Subject<'_>,
        denial: &Denial,
        grant: &Grant,
        allowed: Vec<Grant>,
        call: &Call,
    ) -> (Verdict, Vec<Grant>) {
        let settings = self.settings.get();
        let source = Source::of(call.origin, subject.session);
        let lacks_person = || !self.permissions.can_ask_person(&settings, source);
        if !self.permissions.can_ask(&settings, source) || grant.is_courtesy() && lacks_person() {
            return (Verdict::refused_by(Decider::Nobody), Vec::new());
        }

        // A host that has taken the session over may have started no command of its own.
        if settings.machine().latest_sandbox().is_none() {
            let _ = self.sandboxes.prepare(&settings, None).await;
        }
        let ready = settings.machine().latest_sandbox();
        let mut profile = match &ready {
            Some(ready) => ready.profile.clone(),
            None => {
                let home = settings.machine_info().await.map(|info| info.home.clone());
                Profile {
                    home: home.unwrap_or_default(),
                    ..Profile::default()
                }
            }
        };
        for earlier in allowed.iter().chain(&self.permissions.grants()) {
            profile.add_grant(earlier);
        }
        let profile = &profile;
        if call.origin == Origin::Person && goes_without_saying(subject.text, denial, profile) {
            let verdict = Verdict {
                answer: Answer::Once,
                by: Decider::Person,
                message: None,
            };
            return (verdict, Vec::new());
        }

        let mut intent = match ready {
            Some(_) if subject.session.is_some() && !grant.is_courtesy() => {
                let inquiry = Inquiry {
                    settings: &settings,
                    paths: &self.paths,
                    profile,
                };
                inquiry
                    .intent(denial, grant, subject.text, subject.cwd)
                    .await
            }
            _ => Intent::of_one_call(grant),
        };
        // Neither the person's own command nor their keys are the reviewer's to judge.
        let is_personal = |grant: &Grant| {
            matches!(grant, Grant::Read(_) | Grant::Socket(_)) || grant.is_courtesy()
        };
        intent.grants.retain(|other| settings.can_grant(other));
        if lacks_person() {
            intent
                .grants
                .retain(|other| other == grant || !is_personal(other));
        }
        let neighbour = match grant {
            Grant::SharedWith(other) => self.journal.store().conversation(&other.0).ok(),
            _ => None,
        };
        let card = cards::hold(subject, denial, &intent, profile, neighbour.as_ref());
        let audience = if call.origin == Origin::Person || intent.grants.iter().any(is_personal) {
            Audience::Person
        } else {
            Audience::ReviewerOrPerson
        };
        let wanted: Vec<_> = intent
            .grants
            .iter()
            .cloned()
            .map(Permission::Grant)
            .collect();
        let verdict = self.permissions.ask(audience, card, &wanted, call).await;
        (
            verdict,
            intent.grants.into_iter().chain(intent.steps).collect(),
        )
    }
}

/// Whether the person, who typed `command`, has as good as asked for the grant.
fn goes_without_saying(command: &str, denial: &Denial, profile: &Profile) -> bool {
    let is_all = |test: fn(&[String]) -> bool| {
        let script = script::parse(command);
        script.is_plain && script.commands.iter().all(|simple| test(&simple.words))
    };
    match &denial.grant {
        Some(Grant::Git(folder)) => profile.own_git.contains(folder) || is_all(git::is_git),
        Some(Grant::File(_)) if denial.rule == Rule::GitControl => is_all(git::is_git),
        // Any other command could be running what the agent wrote, such as a build script.
        Some(Grant::Folder(_)) if denial.rule == Rule::GitControl => is_all(git::configures),
        Some(Grant::Folder(folder)) => caches::is_cache(&profile.home, folder),
        _ => false,
    }
}

/// `None` once the session has ended.
async fn next_hold(handle: &Handle, answered: HoldId) -> Option<Hold> {
    let find = |status: &Status| status.holds.iter().find(|hold| hold.id > answered).cloned();
    let status = handle.until(|status| find(status).is_some()).await;
    find(&status)
}
