//! `perch copy-to`.

use anyhow::{Result, ensure};

use super::{Setting, question, say};
use crate::orchestrator::route_for_visit;
use crate::os::block_on;
use crate::protocol::ConversationId;
use crate::session::Backend;
use crate::session::remote::{Missing, Parcel, Remote};

pub fn run(setting: &Setting, name: &str, yes: bool) -> Result<()> {
    let config = setting.config()?;
    let route = route_for_visit(&config, name)?;
    let conversation = ConversationId(route.owner.clone());

    let found = block_on(async {
        let Err(error) = Remote::new(route.clone(), &conversation).info().await else {
            return Ok(None);
        };
        let missing: Missing = error.downcast()?;
        let parcel = Parcel::choose(&route, &missing, &setting.paths).await?;
        Ok(Some(parcel))
    });
    let Some(parcel) = found? else {
        return say(&format!("{name} has a perch already."));
    };

    say(&parcel.describe(&route))?;
    ensure!(
        yes || question::ask(&format!("Copy perch to {name}?"))?,
        "nothing was copied"
    );
    block_on(parcel.send(&route))?;
    say("Copied.")
}
