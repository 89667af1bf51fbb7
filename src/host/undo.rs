//! `/diff`, `/undo`, `/redo` and `/rewind`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::Host;
use super::clients::Client;
use crate::orchestrator::{cards, changes};
use crate::protocol::changes::{Account, Among, Done, Job, Order, Reversal, Selection};
use crate::protocol::diff::Retraction;
use crate::protocol::event::{Event, Level};
use crate::protocol::host::Live;

impl Host {
    fn among(&self) -> Among {
        Among::Conversation {
            id: self.journal.conversation().clone(),
            ancestors: self.agent.ancestors(),
        }
    }

    pub(super) async fn show_diff(&self, selection: Selection, client: &Client) -> Result<()> {
        let is_narrowed = selection != Selection::default();
        let among = self.among();
        let net = self.net_diff(selection.clone()).await;
        let asked = self
            .orchestrator
            .changes()
            .ask(Job::Diff { among, selection });
        let Done::Diff(text) = asked.await? else {
            bail!(Done::UNEXPECTED);
        };
        ensure!(
            !(is_narrowed && text.is_empty()),
            "the record has no such change; /diff alone shows them all"
        );
        client.show(Live::Diff { text, net });
        Ok(())
    }

    /// `None` with no record, and from a machine with an earlier release.
    pub(super) async fn net_diff(&self, selection: Selection) -> Option<String> {
        let settings = self.orchestrator.settings();
        let is_known = settings.machine_info().await.ok()?.knows_hunks;
        let among = self.among();
        let job = is_known.then_some(Job::NetDiff { among, selection })?;
        match self.orchestrator.changes().ask(job).await {
            Ok(Done::Diff(text)) => Some(text),
            _ => None,
        }
    }

    pub(super) async fn take_back(&self, path: PathBuf, hunk: Retraction) -> Result<()> {
        self.ensure_no_turn()?;
        let what = format!("the change at line {} of {}", hunk.line, path.display());
        self.orchestrator.file_jobs().retract(&path, hunk).await?;

        let text = format!("The person took back {what}. Read the file again before you edit it.");
        self.journal.together(|| {
            self.journal.record(None, Event::Note { text });
            self.journal
                .notice(Level::Info, format!("Took back {what}."));
        });
        self.tally.needs_count().set(true);
        Ok(())
    }

    pub(super) async fn reverse(&self, reversal: Reversal, client: &Client) -> Result<()> {
        self.ensure_no_turn()?;
        let changes = self.orchestrator.changes();
        let among = self.among();
        let Done::Planned(plan) = changes.ask(Job::Plan { among, reversal }).await? else {
            bail!(Done::UNEXPECTED);
        };
        let mut order = plan.order.clone();
        if order.takes.is_empty() {
            let text = format!("No change of {} is left to take back.", order.subject);
            client.say(Level::Info, text);
            return Ok(());
        }

        let cwd = self.orchestrator.workspace().label();
        if !self.person_agrees(cards::undo(&plan, &cwd)).await {
            // A client that was to rewind the chat next must not.
            let is_rewind = matches!(order.reversal, Reversal::Rewind { .. });
            ensure!(!is_rewind, "nothing was taken back");
            return Ok(());
        }
        if !plan.overlaps.is_empty() && self.person_agrees(cards::overlap(&plan, &cwd)).await {
            order.overwrite.clone_from(&plan.overlaps);
        }
        ensure!(
            !self.turns.is_running(),
            "a turn has started meanwhile, so nothing was undone"
        );

        let job = Job::Apply {
            order: order.clone(),
            limit: changes::limit(&self.orchestrator.settings().config)?,
        };
        let Done::Applied(account) = changes.ask(job).await? else {
            bail!(Done::UNEXPECTED);
        };
        self.note_reversal(&order, &account);
        ensure!(account.is_complete, "not all was taken back");
        Ok(())
    }

    pub(super) fn note_reversal(&self, order: &Order, account: &Account) {
        self.tally.needs_count().set(true);
        let text = order.note_for_model(account);
        self.journal.together(|| {
            self.journal.record(None, Event::Note { text });
            self.journal.notice(Level::Info, &account.text);
        });
    }
}
