//! `/apply`.

use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

use super::Host;
use super::clients::Client;
use super::turns::Owner;
use crate::orchestrator::cards;
use crate::protocol::event::Level;
use crate::worktree::{Outlook, Worktree};

impl Host {
    pub(super) async fn apply_worktree(self: &Rc<Self>, client: &Client) -> Result<()> {
        self.ensure_no_turn()?;
        let workspace = self.orchestrator.workspace();
        let config = &self.orchestrator.settings().config;
        let worktree = Worktree::of(&self.paths, &workspace.label(), config)?
            .context("this conversation has no worktree, so its work is in your folder already")?;
        let (application, outlook) = spawn_blocking(move || {
            let application = worktree.application()?;
            application.outlook().map(|outlook| (application, outlook))
        })
        .await??;

        let (target, cwd) = (application.target(), workspace.label());
        let question = match &outlook {
            Outlook::Nothing(words) => {
                client.say(Level::Info, words);
                return Ok(());
            }
            Outlook::Clean(diff) => {
                cards::apply(&application.question(), diff, application.warnings(), &cwd)
            }
            Outlook::Conflict(names) => cards::hand_back(&target, names, &cwd),
        };
        if !self.person_agrees(question).await {
            return Ok(());
        }

        self.ensure_no_turn()?;
        if let Outlook::Conflict(_) = outlook {
            let message = spawn_blocking(|| application.hand_back()).await??;
            self.take_message(message.into(), Owner::Person);
        } else {
            let account = spawn_blocking(|| application.carry_out()).await??;
            self.journal.notice(Level::Info, account);
        }
        Ok(())
    }
}
