//! Before the first turn in an environment: the offer to copy perch to a machine that has none.

use std::cell::Cell;

use anyhow::{Result, ensure};

use super::approvals::Source;
use super::permissions::Audience;
use super::{Call, Orchestrator, cards, machine};
use crate::protocol::Workspace;
use crate::protocol::event::Level;
use crate::session::remote::{Missing, Parcel};

#[derive(Default)]
pub struct FirstContact {
    /// From then on, a link that is down fails only the calls that need it.
    has_answered: Cell<bool>,
}

impl FirstContact {
    pub async fn make(&self, orchestrator: &Orchestrator, call: &Call) -> Result<()> {
        let workspace = orchestrator.workspace();
        let Workspace::Remote {
            environment: name, ..
        } = workspace
        else {
            return Ok(());
        };
        if self.has_answered.get() {
            return Ok(());
        }

        let settings = orchestrator.settings();
        if let Err(error) = call.unless_interrupted(settings.machine_info()).await {
            let missing: Missing = error.downcast()?;
            let route = machine::route_for_visit(&settings.config, name)?;
            let parcel = Parcel::choose(&route, &missing, orchestrator.paths());
            let parcel = call.unless_interrupted(parcel).await?;

            let permissions = orchestrator.permissions();
            let can_ask = permissions.can_ask_person(&settings, Source::Work);
            ensure!(can_ask, missing);
            let card = cards::copy_perch(name, &parcel.describe(&route), &workspace.label());
            let verdict = permissions.ask(Audience::Person, card, &[], call).await;
            ensure!(verdict.answer.allows(), missing);

            let journal = orchestrator.journal();
            journal.notice(Level::Info, format!("Copying perch to {name}."));
            call.unless_interrupted(parcel.send(&route)).await?;
        }
        self.has_answered.set(true);
        Ok(())
    }
}
