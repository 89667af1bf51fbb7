//! File tools and `fetch_url`: perch's own binary, run as a command, so that the same sandbox judges it.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::cards::Subject;
use super::helper::Helper;
use super::holds::Holds;
use super::sandboxes::Sandboxes;
use super::settings::CurrentSettings;
use super::{Call, Changes, Permissions, Settings};
use crate::config::{ApprovalPolicy, Paths};
use crate::policy::infer;
use crate::protocol::approval::{Decider, Permission, Verdict};
use crate::protocol::diff::Retraction;
use crate::protocol::event::{Event, Level};
use crate::protocol::keeper::ToKeeper;
use crate::protocol::machine::Found;
use crate::protocol::model::Image;
use crate::protocol::receipt::{Gate, Grant, Outcome, Receipt, Retry};
use crate::protocol::role;
use crate::protocol::session::{Io, Spec, Status};
use crate::record::Neighbours;
use crate::session::{Origin, Resolver};
use crate::store::Journal;
use crate::{edit, os, web};

/// An interrupt does not kill the helper, which may be halfway through a write. It waits this long.
const INTERRUPT_GRACE: Duration = Duration::from_secs(10);
/// Long enough for a dropped link to another machine to come back.
const UNREACHABLE_LIMIT: Duration = Duration::from_secs(300);

pub struct FileJobs {
    journal: Rc<Journal>,
    settings: Rc<CurrentSettings>,
    permissions: Rc<Permissions>,
    sandboxes: Rc<Sandboxes>,
    holds: Rc<Holds>,
    changes: Rc<Changes>,
    paths: Paths,
}

/// What came of a file job.
pub struct JobResult<D> {
    /// The helper's answer, or its reason for failing.
    pub answer: Result<D, String>,
    /// The lines of any receipts.
    pub receipts: Vec<String>,
}

/// What became of each grant that a job was held for.
type Verdicts = Vec<(Grant, Verdict)>;

impl FileJobs {
    pub(super) fn new(
        journal: &Rc<Journal>,
        settings: &Rc<CurrentSettings>,
        permissions: &Rc<Permissions>,
        sandboxes: &Rc<Sandboxes>,
        holds: &Rc<Holds>,
        changes: &Rc<Changes>,
        paths: &Paths,
    ) -> Self {
        Self {
            journal: Rc::clone(journal),
            settings: Rc::clone(settings),
            permissions: Rc::clone(permissions),
            sandboxes: Rc::clone(sandboxes),
            holds: Rc::clone(holds),
            changes: Rc::clone(changes),
            paths: paths.clone(),
        }
    }

    /// `purpose` is what a card shows. `writer` names the tool, for a job that changes files.
    pub async fn run<J: Serialize, D: DeserializeOwned>(
        &self,
        job: &J,
        purpose: &str,
        writer: Option<&str>,
        call: &Call,
    ) -> Result<JobResult<D>> {
        let settings = self.settings.get();
        let mut spec = call
            .unless_interrupted(helper_spec(&settings, role::FILES))
            .await?;
        spec.prelude = Some(serde_json::to_string(job)?);
        spec.sandbox = self.sandboxes.choose(&settings, call).await?;
        let _covered = match writer {
            Some(tool) => Some(
                self.changes
                    .cover_command(&settings, &mut spec, tool, call)
                    .await,
            ),
            None => None,
        };
        ensure!(
            !call.cancel.is_cancelled(),
            "the turn was interrupted; nothing was done"
        );
        self.carry_out(&settings, spec, purpose, call).await
    }

    pub async fn fetch(&self, url: &str, call: &Call) -> Result<JobResult<web::Fetched>> {
        let settings = self.settings.get();
        let mut spec = call
            .unless_interrupted(helper_spec(&settings, role::FETCH))
            .await?;
        ensure!(
            settings.machine_info().await?.guidance.is_some(),
            "the perch on that machine is too old to fetch a page; use a command"
        );
        spec.prelude = Some(serde_json::to_string(url)?);
        spec.timeout_ms = Some(web::TIME_LIMIT.as_millis() as u64);
        spec.sandbox = self.sandboxes.choose(&settings, call).await?;
        if spec.sandbox.is_none() && settings.policy() == ApprovalPolicy::Untrusted {
            self.permissions.approve_fetch(url, call).await?;
        }
        self.carry_out(&settings, spec, url, call).await
    }

    async fn carry_out<D: DeserializeOwned>(
        &self,
        settings: &Settings,
        spec: Spec,
        purpose: &str,
        call: &Call,
    ) -> Result<JobResult<D>> {
        let cwd = spec.cwd.clone();
        let is_sandboxed = spec.sandbox.is_some();
        // Only a job that can be cut short at any point has a time limit.
        let can_be_killed = spec.timeout_ms.is_some();
        let helper = Helper::start(settings.backend(), &self.paths, spec)?;
        let subject = Subject::outside_session(purpose, &cwd);
        let verdicts = tokio::select! {
            () = call.cancel.cancelled(), if can_be_killed => {
                helper.handle().send(ToKeeper::Kill);
                bail!("the turn was interrupted");
            }
            verdicts = self.see_through(&helper, subject, call) => verdicts?,
        };

        let status = helper.handle().status();
        ensure!(!status.timed_out, "no answer came within the time limit");
        let carried = status
            .carried
            .as_deref()
            .filter(|answer| !answer.is_empty());
        let carried = carried.context("the helper ended without an answer")?;
        let answer = serde_json::from_str::<Result<D, String>>(carried);

        let mut receipts = status.receipts.clone();
        if let Ok(Err(error)) = &answer
            && is_sandboxed
            && !status.changes.witnessed
        {
            receipts.extend(infer_denial(error, &cwd, settings));
        }
        let receipts = self.record(receipts, &verdicts, &status, call);
        let answer = answer.context("the file helper's answer is too large")?;
        Ok(JobResult { answer, receipts })
    }

    /// Answers the helper's holds until it ends. An interrupt fails a held call, since a job that
    /// outlived its turn would change files with nobody to report it to.
    async fn see_through(
        &self,
        helper: &Helper,
        subject: Subject<'_>,
        call: &Call,
    ) -> Result<Verdicts> {
        let handle = helper.handle();
        let mut verdicts = Verdicts::new();
        let finished = async {
            let note =
                |grant: &Grant, verdict: &Verdict| verdicts.push((grant.clone(), verdict.clone()));
            self.holds.answer_all(handle, subject, call, note).await;
            helper.finish().await;
        };
        let is_cut_off = async {
            call.cancel.cancelled().await;
            let status = handle.until(|status| status.is_unreachable).await;
            status.is_unreachable
        };

        let is_stuck = async {
            let is_reachable = |status: &Rc<Status>| !status.is_unreachable;
            while handle.ended_or_unreachable().await.is_err() {
                if timeout(UNREACHABLE_LIMIT, handle.until(is_reachable))
                    .await
                    .is_err()
                {
                    return true;
                }
            }
            false
        };

        let obstacle = tokio::select! {
            true = is_stuck => bail!("the file helper can't be reached; this may still be carried out"),
            () = finished => None,
            true = is_cut_off => Some("the machine could not be reached"),
            () = call.interrupted_for(INTERRUPT_GRACE) => Some("the file helper was still at work"),
        };
        if let Some(obstacle) = obstacle {
            bail!("the turn was interrupted while {obstacle}; this may still be carried out");
        }
        handle.started().await.map_err(|reason| anyhow!(reason))?;
        Ok(verdicts)
    }

    /// Puts the receipts in the transcript, and gives their lines for the model.
    fn record(
        &self,
        receipts: Vec<Receipt>,
        verdicts: &Verdicts,
        status: &Status,
        call: &Call,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, receipt) in receipts.into_iter().enumerate() {
            let receipt = explained(receipt, verdicts);
            lines.extend(receipt.lines());
            let event = Event::Receipt {
                session: None,
                index,
                receipt,
            };
            self.journal.record(call.origin.agent(), event);
        }
        for warning in status.changes.git_warnings() {
            self.journal.notice(Level::Warning, warning);
        }
        if let Some(summary) = status.changes.loss() {
            self.journal.notice(Level::Warning, &summary);
            lines.push(summary);
        }
        lines.extend(verdicts.iter().filter_map(|(_, verdict)| verdict.remark()));
        lines.dedup();
        lines
    }

    /// One that the person has named with an `@`, on the machine that has the workspace.
    pub async fn read_image(&self, name: &str) -> Result<Option<Image>> {
        let settings = self.settings.get();
        let info = settings.machine_info().await?;
        let path = os::expand(name.as_ref(), &info.home, &info.workspace);
        let found = settings.backend().look(vec![path.clone()]).await?;
        if !found.iter().all(|found| found.is_file) {
            return Ok(None);
        }

        let job = edit::Job::Read {
            path,
            first_line: 1,
            max_lines: 1,
            max_bytes: 0,
        };
        let call = Call::outside_turn(Origin::Person);
        match self.run(&job, name, None, &call).await?.answer {
            Ok(edit::Done::Read {
                image: Some(image), ..
            }) => Ok(Some(image)),
            Ok(_) => bail!("it is no image"),
            Err(reason) => bail!(reason),
        }
    }

    /// For the person.
    pub async fn retract(&self, path: &Path, hunk: Retraction) -> Result<()> {
        let settings = self.settings.get();
        let info = settings.machine_info().await?;
        super::changes::ensure_machine_knows(info.knows_hunks)?;
        let path = info.workspace.join(path);
        let purpose = path.display().to_string();
        let job = edit::Job::Edit {
            edits: vec![edit::Edit::Retract { path, hunk }],
            seen: Default::default(),
            seen_in_part: Default::default(),
            stage: edit::Stage::Apply { previewed: None },
        };
        let call = Call::outside_turn(Origin::Person);
        let done = self.run(&job, &purpose, Some("/diff"), &call).await?;
        done.answer
            .map(drop::<edit::Done>)
            .map_err(anyhow::Error::msg)
    }

    /// A forecast. The sandbox is what decides.
    pub async fn would_stop_writing(&self, paths: Vec<PathBuf>) -> Result<bool> {
        let settings = self.settings.get();
        let cwd = settings.current_dir().await?;
        let paths = paths.iter().map(|path| cwd.join(path)).collect();
        let found = settings.backend().look(paths).await?;

        let Some(ready) = settings.machine().latest_sandbox() else {
            return Ok(settings.wants_sandbox());
        };
        let is_refused = |found: &Found| ready.profile.check_write(&found.path).is_err();
        let has_neighbours = ready.profile.workspace.as_ref().is_some_and(|workspace| {
            Neighbours::of(&self.paths.record(), self.journal.conversation(), workspace)
                .are_at_work()
        });
        Ok(has_neighbours || found.iter().any(is_refused))
    }

    pub fn edits_need_approval(&self) -> bool {
        self.settings.get().policy() == ApprovalPolicy::Untrusted
            && !self.permissions.has(&Permission::Edits)
    }

    pub async fn approve_edit(&self, diff: &str, call: &Call) -> Result<()> {
        self.permissions.approve_edit(diff, call).await
    }
}

async fn helper_spec(settings: &Settings, role: &str) -> Result<Spec> {
    let cwd = settings.current_dir().await?;
    let machine_info = settings.machine_info().await?;
    let argv = vec![machine_info.binary.clone(), role.to_owned()];
    let env = machine_info.env.clone();
    Ok(Resolver::plain(
        argv,
        &cwd,
        env,
        Io::Pipes,
        &settings.config,
    ))
}

fn infer_denial(error: &str, cwd: &Path, settings: &Settings) -> Option<Receipt> {
    let ready = settings.machine().latest_sandbox()?;
    infer::denial(error, cwd, &ready.profile, ready.abilities.confinement)
}

/// The keeper takes any failed hold for a no, but a card that was withdrawn had no answer.
fn explained(mut receipt: Receipt, verdicts: &Verdicts) -> Receipt {
    let was_withdrawn = verdicts.iter().any(|(grant, verdict)| {
        verdict.by == Decider::Withdrawn && receipt.denial.grant.as_ref() == Some(grant)
    });
    if was_withdrawn && receipt.outcome == Outcome::Declined {
        receipt.outcome = Outcome::Refused;
    }
    if receipt.outcome == Outcome::Refused {
        receipt.retry = Some(Retry::NotRetried(Gate::ToolDoesNotEscalate));
    }
    receipt
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::receipt::tests::{grant, receipt};

    #[test]
    fn only_an_answer_that_was_given_is_called_a_no() {
        let table = [
            (Decider::Person, Outcome::Declined),
            (Decider::Reviewer, Outcome::Declined),
            (Decider::Withdrawn, Outcome::Refused),
        ];
        for (decider, outcome) in table {
            let verdicts = vec![(grant(), Verdict::refused_by(decider))];
            let explained = explained(receipt(Outcome::Declined), &verdicts);
            assert_eq!(explained.outcome, outcome, "{decider:?}");
        }
    }
}
