//! Choosing the sandbox for a command, and what happens on a machine that has none.

use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use tokio::sync::Mutex;

use super::approvals::Source;
use super::permissions::Audience;
use super::{Call, Notices, Permissions, Settings, cards};
use crate::config::ApprovalPolicy;
use crate::policy::patterns::is_pattern;
use crate::protocol::Workspace;
use crate::protocol::approval::{Decider, Permission};
use crate::protocol::event::Level;
use crate::protocol::machine::{Readiness, Ready};
use crate::protocol::receipt::Grant;
use crate::protocol::sandbox::{OnDenial, Profile};
use crate::protocol::text;
use crate::sandbox::warden::link::Unavailable;

pub struct Sandboxes {
    permissions: Rc<Permissions>,
    notices: Rc<Notices>,
    workspace: Workspace,
    /// Whether the person has refused to go on with no sandbox. It is locked while they are asked,
    /// so that parallel commands raise one card.
    has_refused_unconfined: Mutex<bool>,
}

impl Sandboxes {
    pub fn new(
        permissions: &Rc<Permissions>,
        notices: &Rc<Notices>,
        workspace: &Workspace,
    ) -> Rc<Self> {
        Rc::new(Self {
            permissions: Rc::clone(permissions),
            notices: Rc::clone(notices),
            workspace: workspace.clone(),
            has_refused_unconfined: Mutex::new(false),
        })
    }

    /// Gets the sandbox ready, and says what can't be enforced.
    pub async fn warm_up(&self, settings: &Settings) {
        let problem = match self.prepare(settings, None).await {
            Ok(Readiness::Ready(_) | Readiness::NotWanted) => return,
            Ok(Readiness::Unavailable(reason)) => Unavailable(reason).into(),
            Err(error) => error,
        };
        let text = text::capitalized(&format!("{problem:#}."));
        self.notices.say_once(Level::Warning, text);
    }

    /// For the running work, with the grants that are remembered and `extra`.
    pub async fn prepare(&self, settings: &Settings, extra: Option<&Grant>) -> Result<Readiness> {
        self.prepare_for(Source::Work, settings, extra).await
    }

    async fn prepare_for(
        &self,
        source: Source,
        settings: &Settings,
        extra: Option<&Grant>,
    ) -> Result<Readiness> {
        let mut grants = self.permissions.grants();
        grants.extend(extra.cloned());
        let mut readiness = settings.backend().sandbox(grants).await?;

        if let Readiness::Ready(ready) = &mut readiness {
            // Only such a release names no workspace. It would take a pattern for a file's name.
            let is_earlier_release = ready.profile.workspace.is_none();
            ensure!(
                !is_earlier_release
                    || !settings
                        .config
                        .sandbox
                        .deny_read
                        .iter()
                        .any(|entry| is_pattern(entry)),
                "the perch on that machine is too old for patterns in deny_read; install this release there"
            );
            for lack in &ready.abilities.lacks {
                self.notices.say_once(Level::Warning, lack.clone());
            }
            if !self.permissions.can_ask(settings, source) {
                ready.profile.on_denial = OnDenial::Refuse;
            }
            let can_be_opened = ready.profile.on_denial == OnDenial::Ask
                && self.permissions.can_ask_person(settings, source);
            if !settings
                .config
                .sandbox
                .hide_credentials
                .unwrap_or(can_be_opened)
            {
                ready.profile.credentials.clear();
            }
            settings.machine().set_latest_sandbox(Ready::clone(ready));
        }
        Ok(readiness)
    }

    /// The sandbox for the next command. `None` only by the settings, or by the person's explicit choice.
    pub async fn choose(&self, settings: &Settings, call: &Call) -> Result<Option<Profile>> {
        let prepared = self.prepare_for(Source::of(call.origin, None), settings, None);
        match call.unless_interrupted(prepared).await? {
            Readiness::Ready(ready) => Ok(Some(ready.profile)),
            Readiness::NotWanted if settings.wants_sandbox() => {
                bail!("the machine did not set up the sandbox; nothing was run")
            }
            Readiness::NotWanted => Ok(None),
            Readiness::Unavailable(reason) => {
                self.approve_unconfined(settings, &Unavailable(reason), call)
                    .await?;
                Ok(None)
            }
        }
    }

    async fn approve_unconfined(
        &self,
        settings: &Settings,
        unavailable: &Unavailable,
        call: &Call,
    ) -> Result<()> {
        ensure!(
            settings.config.sandbox.deny_read.is_empty(),
            "{unavailable}, and deny_read needs one; nothing was run"
        );
        ensure!(
            !settings.config.plan,
            "{unavailable}, and plan mode needs one; nothing was run"
        );
        let lock = async { Ok(self.has_refused_unconfined.lock().await) };
        let mut has_refused = call.unless_interrupted(lock).await?;
        if self.permissions.has(&Permission::NoSandbox) {
            return Ok(());
        }

        if settings.policy() != ApprovalPolicy::Never && !*has_refused {
            let card = cards::no_sandbox(unavailable, &self.workspace.label());
            let wanted = [Permission::NoSandbox];
            let verdict = self
                .permissions
                .ask(Audience::Person, card, &wanted, call)
                .await;
            if verdict.answer.allows() {
                return Ok(());
            }
            *has_refused = verdict.by == Decider::Person;
        }
        bail!(
            "{unavailable}. Nothing was run. \
             To run commands unconfined, start perch with -c sandbox_mode=danger-full-access"
        )
    }
}
