//! Whether a command may run: by the rules, by earlier answers, or by a card.

use anyhow::{Result, bail, ensure};

use super::{Command, planted};
use crate::config::{ApprovalPolicy, Review};
use crate::orchestrator::cards::{self, Confined, Subject};
use crate::orchestrator::permissions::Audience;
use crate::orchestrator::{Call, Permissions, Settings};
use crate::policy::dialect::Dialect;
use crate::policy::gates::Approval;
use crate::policy::rules::{Judge, Route, Ruling};
use crate::protocol::approval::{CommandMatch, Decider, Permission, Question};
use crate::protocol::session::Spec;

pub struct Approver<'a> {
    pub settings: &'a Settings,
    pub permissions: &'a Permissions,
    pub call: &'a Call,
}

/// Why a command must be asked about.
enum Doubt {
    /// No rule covers these, which is what a yes would remember.
    Unknown(Vec<CommandMatch>),
    /// A rule asks, for this reason.
    Rule(String),
    /// It is meant for this shell, whose syntax the rules don't know.
    ForeignShell(String),
}

impl Approver<'_> {
    pub async fn approve(&self, command: &Command, spec: &Spec, route: Route) -> Result<Approval> {
        if route == Route::Escalated {
            self.ensure_can_escalate()?;
        }
        let Some(doubt) = self.doubt(command, spec, route).await? else {
            return Ok(Approval::SandboxedOnly);
        };
        ensure!(
            self.settings.policy() != ApprovalPolicy::Never,
            "nothing was run, since the approval policy is never. {}",
            doubt.reason().unwrap_or_default()
        );

        let card = self.card(command, spec, route, &doubt);
        let wanted = doubt.permissions(route);
        let audience = Audience::ReviewerOrPerson;
        let verdict = self
            .permissions
            .ask(audience, card, &wanted, self.call)
            .await;
        verdict.require()?;

        match (self.settings.config.review, verdict.by) {
            (Review::Strict, Decider::Reviewer) => Ok(Approval::SandboxedOnly),
            _ => Ok(Approval::CoversRetry),
        }
    }

    fn ensure_can_escalate(&self) -> Result<()> {
        let reason = match self.settings.policy() {
            _ if self.settings.config.plan => "plan mode is on",
            ApprovalPolicy::Never => "the approval policy is never",
            ApprovalPolicy::Untrusted | ApprovalPolicy::OnRequest => "deny_read is set",
        };
        ensure!(
            self.settings.can_escalate(),
            "nothing was run: {reason}, so no command leaves the sandbox"
        );
        Ok(())
    }

    /// Fails for a command that the rules forbid.
    async fn doubt(&self, command: &Command, spec: &Spec, route: Route) -> Result<Option<Doubt>> {
        let rules = &self.settings.config.rules;
        let must_be_known =
            route == Route::Escalated || self.settings.policy() == ApprovalPolicy::Untrusted;
        if !must_be_known && rules.ask.is_empty() && rules.forbid.is_empty() {
            return Ok(None);
        }

        let source = &command.request.command;
        let dialect = Dialect::of(spec.argv.first().map_or("", String::as_str));
        let planted = planted::programs(source, dialect, spec, self.settings);
        let planted = self.call.unless_interrupted(planted).await?;
        let judge = Judge {
            dialect,
            rules,
            permissions: &self.permissions.all(),
            is_planted: &|name| planted.contains(name),
        };
        let proposal = match &command.escalation {
            Some(escalation) => escalation.prefix.as_slice(),
            None => &[],
        };
        let ruling = judge.rule_on(source, route, proposal);

        let own_shell = &self.settings.machine_info().await?.shell;
        Ok(match (ruling, command.request.foreign_shell(own_shell)) {
            (Ruling::Forbidden(rule), _) => {
                bail!("nothing was run: the person's rules forbid {rule}")
            }
            (_, Some(shell)) => Some(Doubt::ForeignShell(shell.to_owned())),
            (Ruling::Ask(reason), None) => Some(Doubt::Rule(reason)),
            (Ruling::Unknown(unknown), None) if must_be_known => Some(Doubt::Unknown(unknown)),
            (Ruling::Unknown(_) | Ruling::Allowed, None) => None,
        })
    }

    fn card(&self, command: &Command, spec: &Spec, route: Route, doubt: &Doubt) -> Question {
        let source = &command.request.command;
        let text = match doubt {
            Doubt::ForeignShell(shell) => format!("{shell} -c\n{source}"),
            Doubt::Unknown(_) | Doubt::Rule(_) => source.clone(),
        };
        let subject = Subject::outside_session(&text, &spec.cwd);

        match (route, &command.escalation) {
            (Route::Escalated, Some(escalation)) => {
                let reason = escalation.justification.clone().or(doubt.reason());
                cards::escalation(subject, doubt.unknown(), reason)
            }
            _ => cards::command(
                subject,
                self.confined(spec),
                doubt.unknown(),
                doubt.reason(),
            ),
        }
    }

    fn confined(&self, spec: &Spec) -> Confined {
        let may_retry =
            self.settings.policy() == ApprovalPolicy::Untrusted && self.settings.can_escalate();
        match spec.sandbox {
            None => Confined::Never,
            Some(_) if may_retry => Confined::UnlessRefusedAtOnce,
            Some(_) => Confined::Always,
        }
    }
}

impl Doubt {
    fn reason(&self) -> Option<String> {
        match self {
            Self::Unknown(_) => None,
            Self::Rule(reason) => Some(reason.clone()),
            Self::ForeignShell(_) => {
                Some("It is for a shell whose commands perch can't read.".to_owned())
            }
        }
    }

    fn unknown(&self) -> &[CommandMatch] {
        match self {
            Self::Unknown(unknown) => unknown,
            Self::Rule(_) | Self::ForeignShell(_) => &[],
        }
    }

    /// What a lasting yes allows.
    fn permissions(&self, route: Route) -> Vec<Permission> {
        let permission = match route {
            Route::Sandboxed => Permission::Run,
            Route::Escalated => Permission::Escalate,
        };
        self.unknown().iter().cloned().map(permission).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_yes_allows_only_what_was_unknown_and_only_on_its_route() {
        let make = CommandMatch::Prefix(vec!["make".to_owned()]);
        let unknown = Doubt::Unknown(vec![make.clone()]);
        assert_eq!(
            unknown.permissions(Route::Sandboxed),
            [Permission::Run(make.clone())]
        );
        assert_eq!(
            unknown.permissions(Route::Escalated),
            [Permission::Escalate(make)]
        );

        for doubt in [
            Doubt::Rule(String::new()),
            Doubt::ForeignShell("fish".to_owned()),
        ] {
            assert_eq!(doubt.permissions(Route::Escalated), []);
        }
    }
}
