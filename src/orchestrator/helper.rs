//! File tools: perch's own binary, run as a command, so that the same sandbox judges it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cards::{self, Subject};
use super::{Call, Orchestrator};
use crate::config::ApprovalPolicy;
use crate::os;
use crate::policy::infer;
use crate::protocol::approval::Permission;
use crate::protocol::event::{Event, Level};
use crate::protocol::machine::Ready;
use crate::protocol::receipt::{Gate, Outcome, Retry};
use crate::protocol::role;
use crate::protocol::session::{Io, Spec};
use crate::session::Resolver;

impl Orchestrator {
    /// Gives the helper's answer to `job`, and the lines of any receipts. `purpose` is what a card shows.
    pub async fn run_helper(
        &self,
        job: String,
        purpose: &str,
        call: &Call,
    ) -> Result<(String, Vec<String>)> {
        let settings = self.settings();
        let sandbox = self.choose_sandbox(&settings, call).await?;
        ensure!(
            !call.cancel.is_cancelled(),
            "the turn was interrupted; nothing was done"
        );
        let (cwd, machine_info) = (
            settings.current_dir().await?,
            settings.machine_info().await?,
        );
        let argv = vec![machine_info.binary.clone(), role::FILES.to_owned()];
        let spec = Spec {
            prelude: Some(job),
            carry: true,
            sandbox: sandbox.clone(),
            ..Resolver::plain(
                argv,
                &cwd,
                machine_info.env.clone(),
                Io::Pipes,
                &settings.config,
            )
        };
        let folder = self
            .paths
            .run()
            .join(format!("{}.helper", os::random_hex(8)));
        let handle = settings.backend().execute(spec, &folder)?;
        let remarks = std::cell::RefCell::new(Vec::new());
        let subject = Subject {
            text: purpose,
            cwd: &cwd,
            session: None,
        };
        // An interrupt answers no to a hold. It does not kill the helper, which may be halfway through a write.
        let given_up = async {
            call.cancel.cancelled().await;
            handle
                .until(|status| status.is_unreachable)
                .await
                .is_unreachable
        };
        tokio::select! {
            () = self.answer_holds(&handle, subject, call, |remark| remarks.borrow_mut().push(remark)) => {}
            true = given_up => bail!("the turn was interrupted while the machine could not be reached; this may still be carried out"),
        }
        let (started, status) = (handle.started().await, handle.ended().await);
        let _ = std::fs::remove_dir_all(&folder);
        started.map_err(|reason| anyhow!(reason))?;
        let answer = status
            .carried
            .clone()
            .filter(|answer| !answer.is_empty())
            .context("the file helper ended without an answer")?;
        let guess = || {
            let error = serde_json::from_str::<Result<serde::de::IgnoredAny, String>>(&answer)
                .ok()?
                .err()?;
            infer::denial(
                &error,
                &cwd,
                sandbox.as_ref()?,
                settings
                    .machine
                    .ready
                    .borrow()
                    .as_ref()?
                    .abilities
                    .confinement,
            )
        };
        let mut lines = Vec::new();
        for (index, mut receipt) in status
            .receipts
            .iter()
            .cloned()
            .chain((!status.changes.witnessed).then(guess).flatten())
            .enumerate()
        {
            receipt.retry = (receipt.outcome == Outcome::Refused)
                .then_some(Retry::NotRetried(Gate::ToolDoesNotEscalate));
            lines.extend(receipt.lines());
            self.journal.record(
                call.origin.agent(),
                Event::Receipt {
                    session: None,
                    index,
                    receipt,
                },
            );
        }
        status
            .changes
            .git_warnings()
            .for_each(|warning| self.journal.notice(Level::Warning, warning));
        lines.extend(remarks.into_inner());
        Ok((answer, lines))
    }

    /// A forecast. The sandbox is what decides.
    pub async fn would_refuse_writing(&self, paths: Vec<PathBuf>) -> Result<bool> {
        let settings = self.settings();
        let cwd = settings.current_dir().await?;
        let found = settings
            .backend()
            .look(paths.iter().map(|path| cwd.join(path)).collect())
            .await?;
        let is_refused = |ready: &Ready| {
            found
                .iter()
                .any(|found| ready.profile.check_write(&found.path).is_err())
        };
        Ok(settings
            .machine
            .ready
            .borrow()
            .as_ref()
            .map_or(settings.wants_sandbox(), is_refused))
    }

    pub fn edits_need_approval(&self) -> bool {
        self.settings().config.approval_policy == ApprovalPolicy::Untrusted
            && !self.permissions().contains(&Permission::Edits)
    }

    pub async fn approve_edit(&self, diff: &str, call: &Call) -> Result<()> {
        let verdict = self
            .approvals
            .ask(cards::edit(diff, &self.workspace), call)
            .await;
        self.remember(&verdict, [Permission::Edits]);
        verdict.require()
    }
}
