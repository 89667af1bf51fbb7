//! What the file tools share: running a job in the sandbox, and approving and reporting edits.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};

use super::{Context, Toolbox};
use crate::edit::{Change, Done, Edit, Job, Seen, Stage};
use crate::os;
use crate::protocol::event::Event;

impl Toolbox {
    /// Only `~` is expanded: the helper starts in the current folder.
    pub(super) async fn path(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        Ok(os::expand(
            name.as_ref(),
            &self.orchestrator.settings().machine_info().await?.home,
            Path::new(""),
        ))
    }

    /// Also gives the lines of any receipts, each after a newline.
    pub(super) async fn run_job(
        &self,
        job: &Job,
        purpose: &str,
        context: &Context<'_>,
    ) -> Result<(Done, String)> {
        let (answer, receipts) = self
            .orchestrator
            .run_helper(serde_json::to_string(job)?, purpose, &context.call)
            .await?;
        let receipts: String = receipts.iter().map(|line| format!("\n{line}")).collect();
        let done: Result<Done, String> =
            serde_json::from_str(&answer).context("the file helper's answer is too large")?;
        Ok((
            done.map_err(|error| anyhow!("{error}{receipts}"))?,
            receipts,
        ))
    }

    pub(super) async fn edit(&self, mut edits: Vec<Edit>, context: &Context<'_>) -> Result<String> {
        let (workspace, paths) = (
            self.orchestrator
                .settings()
                .machine_info()
                .await?
                .workspace
                .clone(),
            edits
                .iter_mut()
                .flat_map(Edit::paths_mut)
                .map(|path| path.clone())
                .collect(),
        );
        // A card must show the change, so anything that may raise one is worked out first.
        let may_ask = self.orchestrator.edits_need_approval()
            || context
                .call
                .unless_interrupted(self.orchestrator.would_refuse_writing(paths))
                .await?;
        let run = async |stage, purpose: &str| {
            let Seen { whole, in_part } = self.seen.borrow().clone();
            let job = Job::Edit {
                edits: edits.clone(),
                seen: whole,
                seen_in_part: in_part,
                stage,
            };
            match self.run_job(&job, purpose, context).await? {
                (Done::Edited(changes), receipts) => Ok((changes, receipts)),
                (Done::Read { .. }, _) => bail!("the file helper did another job"),
            }
        };
        let previewed = if may_ask {
            Some(run(Stage::Preview, "").await?.0)
        } else {
            None
        };
        let diff: String = previewed
            .iter()
            .flatten()
            .map(|change| change.diff.as_str())
            .collect();
        if self.orchestrator.edits_need_approval() && !diff.is_empty() {
            self.orchestrator.approve_edit(&diff, &context.call).await?;
        }
        let (changes, receipts) = run(Stage::Apply { previewed }, &diff).await?;
        let lines: Vec<String> = changes
            .into_iter()
            .map(|change| self.note_change(change, &workspace, context))
            .collect();
        Ok(if lines.is_empty() {
            "The files were already like that.".to_owned()
        } else {
            lines.join("\n") + &receipts
        })
    }

    fn note_change(&self, change: Change, workspace: &Path, context: &Context) -> String {
        self.seen.borrow_mut().note_change(&change);
        let Change {
            path,
            before,
            after,
            diff,
            ..
        } = change;
        let verb = match (before, after) {
            (None, _) => "Created",
            (_, None) => "Deleted",
            _ => "Changed",
        };
        let name = path.strip_prefix(workspace).unwrap_or(&path).to_owned();
        let line = format!("{verb} {}", name.display());
        self.orchestrator.journal.record(
            context.call.origin.agent(),
            Event::FileChanged {
                path: name,
                diff,
                call_id: context.call.id.clone(),
            },
        );
        line
    }
}
