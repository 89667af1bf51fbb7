//! Running a command: resolve it, choose its sandbox, have it approved, start it, and report.

mod approval;
mod planted;
mod retry;

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use regex::Regex;

use super::sandboxes::Sandboxes;
use super::settings::CurrentSettings;
use super::supervisor::Supervisor;
use super::{Call, Changes, Permissions, Reporter, Settings};
use crate::policy::rules::Route;
use crate::protocol::sandbox::Profile;
use crate::protocol::session::Spec;
use crate::session::{
    Budget, Claim, Manager, NewSession, Origin, Prompted, Request, Session, Stop, Syntax, Update,
    Wait, Yield,
};
use crate::store::Journal;
use approval::Approver;
use retry::RetryJudge;

/// A keeper that has not answered by then is taken to be running, and followed like any other.
const START_LIMIT: Duration = Duration::from_secs(60);
/// The same, from an interrupt.
const START_GRACE: Duration = Duration::from_secs(2);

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

pub struct Commands {
    pub(super) journal: Rc<Journal>,
    pub(super) settings: Rc<CurrentSettings>,
    pub(super) permissions: Rc<Permissions>,
    pub(super) sandboxes: Rc<Sandboxes>,
    pub(super) sessions: Rc<Manager>,
    pub(super) reporter: Rc<Reporter>,
    pub(super) changes: Rc<Changes>,
    pub(super) supervisor: Rc<Supervisor>,
}

/// One run of a command, up to the end of its first wait.
struct Run {
    session: Rc<Session>,
    stop: Stop,
    _claim: Claim,
}

impl Command {
    fn route(&self, sandbox: Option<&Profile>) -> Route {
        if self.escalation.is_some() && sandbox.is_some() {
            Route::Escalated
        } else {
            Route::Sandboxed
        }
    }

    fn wait(&self) -> Wait {
        Wait {
            limit: self.limit,
            pattern: self.pattern.clone(),
            prompted: Prompted::Launch,
        }
    }
}

impl Commands {
    pub async fn run(&self, command: Command, call: &Call) -> Result<Update> {
        let settings = &*self.settings.get();
        let permissions = &*self.permissions;
        let sandboxes = &*self.sandboxes;
        let approver = Approver {
            settings,
            permissions,
            call,
        };
        let judge = RetryJudge {
            settings,
            permissions,
            sandboxes,
            call,
        };

        let bare = self.resolve(settings, &command.request, call).await?;
        let sandbox = sandboxes.choose(settings, call).await?;
        let route = command.route(sandbox.as_ref());
        let sandbox = sandbox.filter(|_| route == Route::Sandboxed);
        let spec = with_sandbox(settings, &bare, sandbox);
        let approval = approver.approve(&command, &spec, route).await?;

        let started = Instant::now();
        let mut run = self.run_once(settings, &command, spec, call).await?;
        let receipts = self
            .reporter
            .receipts(&run.session, &run.session.handle().status());
        let second_run = judge.decide(&run.session, &receipts, approval).await;
        let mut update = self.report(&run, &command, call).await;

        if let Some(second_run) = second_run {
            let spec = with_sandbox(settings, &bare, second_run.sandbox());
            run = self.run_once(settings, &command, spec, call).await?;
            update = self.report(&run, &command, call).await.after(update);
        }
        update.explain(&command.wait(), run.stop, started.elapsed());
        Ok(update)
    }

    /// Whether one that was started here still runs.
    pub fn has_live_session(&self) -> bool {
        self.supervisor.is_busy()
    }

    /// The person's own command needs no approval, and no grant to commit.
    pub async fn run_for_person(&self, mut request: Request, route: Route) -> Result<()> {
        let settings = self.settings.get();
        let call = Call::outside_turn(Origin::Person);
        request.syntax = Syntax::OwnShell;

        let bare = self.resolve(&settings, &request, &call).await?;
        let mut sandbox = match route {
            Route::Sandboxed => self.sandboxes.choose(&settings, &call).await?,
            Route::Escalated => {
                ensure!(
                    settings.config.sandbox.deny_read.is_empty(),
                    "deny_read is set, so nothing leaves the sandbox; use one ! or another terminal"
                );
                None
            }
        };
        if let Some(profile) = &mut sandbox {
            profile.committable.extend(profile.own_git.clone());
        }
        let spec = with_sandbox(&settings, &bare, sandbox);
        self.start(&settings, &request, spec, &call).await?;
        Ok(())
    }

    /// The spec has no sandbox yet. The time that this takes counts against its timeout.
    async fn resolve(&self, settings: &Settings, request: &Request, call: &Call) -> Result<Spec> {
        let started = Instant::now();
        let resolve = async {
            let resolver = settings.resolver(&self.journal).await?;
            resolver.resolve(request, settings.backend()).await
        };
        let mut spec = call.unless_interrupted(resolve).await?;

        if let Some(timeout_ms) = &mut spec.timeout_ms {
            *timeout_ms = timeout_ms.saturating_sub(started.elapsed().as_millis() as u64);
            ensure!(
                *timeout_ms > 0,
                "timed out while the shell was being prepared; nothing was run"
            );
        }
        Ok(spec)
    }

    async fn run_once(
        &self,
        settings: &Settings,
        command: &Command,
        spec: Spec,
        call: &Call,
    ) -> Result<Run> {
        let (session, claim) = self.start(settings, &command.request, spec, call).await?;
        let stop = command
            .wait()
            .on(&session, &self.journal, &call.cancel)
            .await;
        Ok(Run {
            session,
            stop,
            _claim: claim,
        })
    }

    async fn start(
        &self,
        settings: &Settings,
        request: &Request,
        mut spec: Spec,
        call: &Call,
    ) -> Result<(Rc<Session>, Claim)> {
        let changes = &self.changes;
        let covered = changes
            .cover_command(settings, &mut spec, &request.command, call)
            .await;
        ensure!(
            !call.cancel.is_cancelled(),
            "the turn was interrupted; nothing was run"
        );
        ensure!(
            !self.settings.is_tighter_than(settings),
            "the person tightened the sandbox while this waited; nothing was run. Try it again"
        );

        let new = NewSession {
            spec,
            command: &request.command,
            origin: call.origin,
            call_id: call.id.clone(),
            limits: settings.limits(),
        };
        let patience = async {
            let _ = tokio::time::timeout(START_LIMIT, call.interrupted_for(START_GRACE)).await;
        };
        let (session, claim) = self
            .sessions
            .start(settings.backend(), new, patience)
            .await?;
        changes.add_session(&covered, &session);
        self.supervisor.supervise(Rc::clone(&session));
        Ok((session, claim))
    }

    async fn report(&self, run: &Run, command: &Command, call: &Call) -> Update {
        self.reporter
            .report(&run.session, call, command.budget, None)
            .await
    }
}

/// The spec as it will be run, and so as a card must show it.
fn with_sandbox(settings: &Settings, bare: &Spec, sandbox: Option<Profile>) -> Spec {
    let mut spec = Spec {
        sandbox,
        ..bare.clone()
    };
    settings.backend().prepare(&mut spec);
    spec
}
