//! Approving a command and running it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use regex::Regex;
use tokio::sync::OwnedMutexGuard;

use super::cards::{self, Confined, Subject};
use super::retry::Sequel;
use super::{Call, Orchestrator, Settings};
use crate::config::{ApprovalPolicy, Review};
use crate::policy::gates::Approval;
use crate::policy::rules::{Judge, Route, Ruling};
use crate::policy::script;
use crate::protocol::approval::{Decider, Permission};
use crate::protocol::machine::Found;
use crate::protocol::session::Spec;
use crate::session::{
    Budget, Origin, Prompted, Request, Session, Stop, Syntax, Update, Wait, Yield,
};

pub struct Command {
    pub request: Request,
    pub escalation: Option<Escalation>,
    pub limit: Yield,
    pub pattern: Option<Regex>,
    pub budget: Budget,
}

pub struct Escalation {
    pub justification: Option<String>,
    /// The first words that the model suggests remembering.
    pub prefix: Vec<String>,
}

/// One run of a command, up to the end of its first wait.
pub(super) struct Run {
    pub session: Rc<Session>,
    pub stop: Stop,
    _in_use: OwnedMutexGuard<()>,
}

impl Orchestrator {
    pub(super) async fn command_update(
        self: &Rc<Self>,
        command: Command,
        call: &Call,
    ) -> Result<Update> {
        let (settings, preparing) = (self.settings(), Instant::now());
        let mut bare = self.resolve(&settings, &command.request, call).await?;
        let prepared_ms = preparing.elapsed().as_millis() as u64;
        bare.timeout_ms = bare
            .timeout_ms
            .map(|timeout| timeout.saturating_sub(prepared_ms));
        ensure!(
            bare.timeout_ms != Some(0),
            "timed out while the shell was being prepared; nothing was run"
        );
        let sandbox = self.choose_sandbox(&settings, call).await?;
        let route = if command.escalation.is_some() && sandbox.is_some() {
            Route::Escalated
        } else {
            Route::Sandboxed
        };
        let mut spec = Spec {
            sandbox: sandbox.filter(|_| route == Route::Sandboxed),
            ..bare.clone()
        };
        settings.backend().prepare(&mut spec);
        let approval = self
            .approve(&settings, &command, &spec, route, call)
            .await?;
        let started = Instant::now();
        let wait = Wait {
            limit: command.limit,
            pattern: command.pattern,
            prompted: Prompted::Launch,
        };
        let mut run = self
            .run(&settings, spec, &command.request.command, &wait, call)
            .await?;
        let sequel = self
            .judge_retry(&settings, &run.session, approval, call)
            .await;
        let mut telling = self.tell(&run.session, call, sequel.retry(), command.budget, None);
        let second = match sequel {
            Sequel::NothingDenied | Sequel::Stop(_) => None,
            Sequel::Unsandboxed => Some(bare),
            Sequel::WithGrant(profile) => Some(Spec {
                sandbox: Some(profile),
                ..bare
            }),
        };
        if let Some(mut spec) = second {
            settings.backend().prepare(&mut spec);
            let receipts = telling.into_facts();
            run = self
                .run(&settings, spec, &command.request.command, &wait, call)
                .await?;
            telling = self.tell(&run.session, call, None, command.budget, None);
            receipts.into_iter().for_each(|fact| telling.add_fact(fact));
        }
        telling.explain(&wait, run.stop, &run.session.handle.status());
        telling.set_wall_time(started.elapsed());
        Ok(telling)
    }

    /// The person's `!` needs no approval, and meets the same sandbox.
    pub async fn run_for_person(self: &Rc<Self>, request: Request) -> Result<()> {
        let (settings, call) = (
            self.settings(),
            Call {
                id: None,
                origin: Origin::Person,
                cancel: Default::default(),
            },
        );
        let request = Request {
            syntax: Syntax::OwnShell,
            ..request
        };
        let bare = self.resolve(&settings, &request, &call).await?;
        let mut spec = Spec {
            sandbox: self.choose_sandbox(&settings, &call).await?,
            ..bare
        };
        settings.backend().prepare(&mut spec);
        let (session, _) = self
            .sessions
            .start(
                settings.backend(),
                spec,
                &request.command,
                Origin::Person,
                None,
            )
            .await?;
        session.with_told(|told| told.is_unannounced = true);
        self.supervise(session);
        Ok(())
    }

    async fn resolve(&self, settings: &Settings, request: &Request, call: &Call) -> Result<Spec> {
        call.unless_interrupted(async {
            self.resolver(settings)
                .await?
                .resolve(request, settings.backend())
                .await
        })
        .await
    }

    async fn run(
        self: &Rc<Self>,
        settings: &Settings,
        spec: Spec,
        command: &str,
        wait: &Wait,
        call: &Call,
    ) -> Result<Run> {
        ensure!(
            !call.cancel.is_cancelled(),
            "the turn was interrupted; nothing was run"
        );
        let (session, in_use) = self
            .sessions
            .start(
                settings.backend(),
                spec,
                command,
                call.origin,
                call.id.clone(),
            )
            .await?;
        self.supervise(Rc::clone(&session));
        let stop = wait.on(&session, &self.journal, &call.cancel).await;
        Ok(Run {
            session,
            stop,
            _in_use: in_use,
        })
    }

    async fn approve(
        &self,
        settings: &Settings,
        command: &Command,
        spec: &Spec,
        route: Route,
        call: &Call,
    ) -> Result<Approval> {
        let (config, request) = (&settings.config, &command.request);
        if route == Route::Escalated && !settings.can_escalate() {
            let reason = if config.approval_policy == ApprovalPolicy::Never {
                "the approval policy is never"
            } else {
                "deny_read is set"
            };
            bail!("nothing was run: {reason}, so no command leaves the sandbox");
        }
        let proposal = command
            .escalation
            .as_ref()
            .map_or(&[][..], |escalation| &escalation.prefix);
        let must_be_known =
            route == Route::Escalated || config.approval_policy == ApprovalPolicy::Untrusted;
        let has_strict_rules = !config.rules.ask.is_empty() || !config.rules.forbid.is_empty();
        if !must_be_known && !has_strict_rules {
            return Ok(Approval::SandboxedOnly);
        }
        let planted = call
            .unless_interrupted(planted_programs(&request.command, spec, settings))
            .await?;
        let judge = Judge {
            rules: &config.rules,
            permissions: &self.permissions(),
            is_planted: &|name| planted.iter().any(|known| known == name),
        };
        let is_readable = self.resolver(settings).await?.uses_known_shell(request);
        let (unknown, rule) = match judge.rule_on(&request.command, route, proposal) {
            Ruling::Forbidden(rule) => bail!("nothing was run: the person's rules forbid {rule}"),
            _ if !is_readable => (
                Vec::new(),
                Some("It is for a shell whose commands perch can't read.".to_owned()),
            ),
            Ruling::Ask(reason) => (Vec::new(), Some(reason)),
            Ruling::Unknown(unknown) if must_be_known => (unknown, None),
            Ruling::Unknown(_) | Ruling::Allowed => return Ok(Approval::SandboxedOnly),
        };
        ensure!(
            config.approval_policy != ApprovalPolicy::Never,
            "nothing was run, since the approval policy is never. {}",
            rule.unwrap_or_default()
        );
        let shown = request
            .shell
            .as_ref()
            .filter(|_| !is_readable)
            .map(|shell| format!("{shell} -c\n{}", request.command));
        let subject = Subject {
            text: shown.as_ref().unwrap_or(&request.command),
            cwd: &spec.cwd,
            session: None,
        };
        let confined = match spec.sandbox {
            None => Confined::Never,
            Some(_)
                if config.approval_policy == ApprovalPolicy::Untrusted
                    && settings.can_escalate() =>
            {
                Confined::UnlessRefusedAtOnce
            }
            Some(_) => Confined::Always,
        };
        let (question, permission): (_, fn(_) -> _) = match (route, &command.escalation) {
            (Route::Escalated, Some(escalation)) => (
                cards::escalation(subject, &unknown, escalation.justification.clone().or(rule)),
                Permission::Escalate,
            ),
            _ => (
                cards::command(subject, confined, &unknown, rule),
                Permission::Run,
            ),
        };
        let verdict = self.approvals.ask(question, call).await;
        verdict.require()?;
        self.remember(&verdict, unknown.into_iter().map(permission));
        let is_strict = config.review == Review::Strict && verdict.by == Decider::Reviewer;
        Ok(if is_strict {
            Approval::SandboxedOnly
        } else {
            Approval::CoversRetry
        })
    }
}

/// The script's programs whose names would run a file that a command could have put there.
async fn planted_programs(source: &str, spec: &Spec, settings: &Settings) -> Result<Vec<String>> {
    let names: BTreeSet<String> = script::parse(source)
        .commands
        .into_iter()
        .filter_map(|command| command.words.into_iter().next())
        .filter(|name| !name.contains('/'))
        .collect();
    let folders: Vec<PathBuf> = spec
        .env
        .get("PATH")
        .map_or("", String::as_str)
        .split(':')
        .map(|folder| spec.cwd.join(folder))
        .collect();
    let files = names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    let (found, workspace) = (
        settings
            .backend()
            .look(folders.iter().cloned().chain(files).collect())
            .await?,
        &settings.machine_info().await?.workspace,
    );
    let ready = settings.machine.ready.borrow();
    let is_writable = |path: &Path| {
        path.starts_with(workspace)
            || ready
                .as_ref()
                .is_some_and(|ready| ready.profile.check_write(path).is_ok())
    };
    let mut rows = found.chunks(folders.len());
    let folders = rows.next().unwrap_or_default();
    let is_planted = |files: &[Found]| {
        folders
            .iter()
            .zip(files)
            .find(|(_, file)| file.is_file)
            .is_some_and(|(folder, file)| is_writable(&folder.path) || is_writable(&file.path))
    };
    Ok(names
        .into_iter()
        .zip(rows)
        .filter(|(_, files)| is_planted(files))
        .map(|(name, _)| name)
        .collect())
}
