//! A keeper's side of the sandbox. With no witness and no proxy, nothing is held, seen or recorded.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::loan::Loan;
use super::{fit, helpers, restraint};
use crate::os::channel::Channel;
use crate::os::windows::spawn::Restraint;
use crate::protocol::HoldId;
use crate::protocol::sandbox::{Access, Profile};
use crate::protocol::session::{Env, Spec, Status};
use crate::sandbox::recording::Recording;
use crate::sandbox::warden::link;

pub struct Jail {
    warden: Channel,
    loan: Loan,
    temp: PathBuf,
    restraint: Restraint,
}

impl Jail {
    pub fn enter(
        warden_folder: &Path,
        _record: &Path,
        mut profile: Profile,
        _: &Spec,
    ) -> Result<Self> {
        let (warden, welcome) = link::join(warden_folder)?;
        let confinement = welcome.abilities.confinement;
        fit(&mut profile, confinement)?;
        profile.add_zone(&welcome.temp, Access::Writable);

        let folder = welcome.loan.context("the warden has no loan")?;
        let loan = Loan { folder };
        Ok(Self {
            restraint: restraint::prepare(&loan, &profile, confinement)?,
            temp: welcome.temp,
            warden,
            loan,
        })
    }

    pub fn adjust_env(&self, env: &mut Env) {
        for name in ["TEMP", "TMP", "TMPDIR"] {
            env.insert(name.to_owned(), self.temp.to_string_lossy().into_owned());
        }
        helpers::announce(&self.loan, &self.restraint, env);
    }

    pub fn restraint(&self) -> &Restraint {
        &self.restraint
    }

    pub fn warden(&self) -> &Channel {
        &self.warden
    }

    pub fn on_warden(&mut self) {
        self.warden.fill();
    }
}

#[rustfmt::skip]
impl Jail {
    pub fn is_holding(&self) -> bool { false }
    pub fn next_tick(&self, _: Instant) -> Option<Instant> { None }
    pub fn is_over_limit(&mut self, _: Instant) -> bool { false }
    pub fn tick(&mut self) -> bool { false }
    pub fn look_at_changes(&mut self) {}
    pub fn recording(&mut self) -> Option<&mut Recording> { None }
    pub fn answer(&mut self, _: HoldId, _: bool) {}
    pub fn decline_all(&mut self) {}
    pub fn on_command_ended(&mut self, _: bool) -> bool { false }
    pub fn on_tree_ended(&mut self) {}
    pub fn report(&mut self, _: &mut Status) {}
}
