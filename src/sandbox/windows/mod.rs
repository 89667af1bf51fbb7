//! Windows: a write-restricted token or an AppContainer confines. Either can use a folder only
//! once its permissions name them, so a conversation is lent those, and gives them back at its end.

mod access;
mod entries;
mod helpers;
mod jail;
mod loan;
mod restraint;
mod services;
mod trial;

use anyhow::{Result, ensure};

pub use jail::Jail;
pub(super) use services::{Services, choose, clear};

use crate::protocol::sandbox::{Confinement, Profile};

pub(super) fn fit(profile: &mut Profile, confinement: Confinement) -> Result<()> {
    ensure!(
        profile.memory_limit.is_none() && profile.process_limit.is_none(),
        "memory_limit and process_limit work only on Linux; remove them"
    );
    ensure!(
        confinement == Confinement::AppContainer || !profile.has_deny_read(),
        "a restricted token can't keep a file from being read; set confinement = \"appcontainer\", \
         or remove deny_read"
    );
    Ok(())
}
