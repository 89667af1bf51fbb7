//! Linux: namespaces or Landlock confine, and seccomp gives the witness.

mod filter;
mod init;
mod mounts;
mod ruleset;
mod sys;
mod trial;
mod witness;

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use landlock::{RulesetCreated, RulesetStatus};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

pub(super) use init::Init;
pub(super) use mounts::writable_mount_points;
pub(super) use trial::choose;
pub(super) use witness::{Paused, Witness};

use super::warden::link::{self, Welcome};
use crate::os::channel::Channel;
use crate::os::process;
use crate::protocol::sandbox::{Confinement, Profile};
use filter::{Plan, Watch};

/// What the command's own process takes on, just before it runs.
pub struct Restraints {
    ruleset: Option<RulesetCreated>,
    plan: Plan,
}

/// Fails when the confinement can't enforce the profile.
pub(super) fn fit(profile: &mut Profile, confinement: Confinement) -> Result<()> {
    if confinement == Confinement::Landlock {
        ruleset::fit(profile)
    } else {
        Ok(())
    }
}

/// Moves this process, which must have one thread, to where its children are confined.
pub(super) fn enter(
    warden: &mut Channel,
    warden_folder: &Path,
    welcome: &Welcome,
    profile: &Profile,
) -> Result<Option<Witness>> {
    let witness = welcome
        .abilities
        .witness
        .then(|| Witness::prepare(warden_folder, welcome, profile))
        .transpose()?;
    if welcome.abilities.confinement == Confinement::Namespaces {
        for _ in link::NAMESPACES {
            rustix::thread::move_into_link_name_space(warden.take_fd()?.as_fd(), None)
                .context("joining the sandbox")?;
        }
        process::unshare(UnshareFlags::NEWNS).context("copying the sandbox's mounts")?;
        mounts::apply(profile, &welcome.mount_points)?;
        // What this process does for the command must meet the same file modes.
        let effective = CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_PTRACE;
        rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective,
                ..rustix::thread::capabilities(None)?
            },
        )?;
    }
    Ok(witness)
}

impl Restraints {
    pub(super) fn new(
        profile: &Profile,
        welcome: &Welcome,
        _proxy_port: u16,
        terminal: Option<&Path>,
    ) -> Result<Self> {
        let confinement = welcome.abilities.confinement;
        let has_witness = welcome.abilities.witness;
        let ruleset = match confinement {
            Confinement::Namespaces => ruleset::beside_namespaces(has_witness)?,
            Confinement::Landlock | Confinement::Seatbelt => {
                Some(ruleset::alone(profile, terminal)?)
            }
        };
        let witness = match (has_witness, profile.has_deny_read()) {
            (false, _) => Watch::Nothing,
            (true, true) => Watch::ReadsAndWrites,
            (true, false) => Watch::Writes,
        };
        Ok(Self {
            ruleset,
            plan: Plan {
                confinement,
                witness,
                landlock_guards_sockets: ruleset::guards_sockets(),
            },
        })
    }

    /// What goes before the command's own words.
    pub fn launcher(&self) -> Vec<String> {
        Vec::new()
    }

    /// Restrains this process for good. Gives the witness's descriptor, if there is to be one.
    pub fn apply(self) -> Result<Option<OwnedFd>> {
        // With no new privileges, not even user 0 gets its capabilities back at an exec.
        rustix::thread::set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )?;
        if let Some(ruleset) = self.ruleset {
            ensure!(
                ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced,
                "the kernel did not enforce the Landlock rules"
            );
        }
        let program = filter::build(self.plan);
        match self.plan.witness {
            Watch::Nothing => sys::install_filter(&program).map(|()| None),
            Watch::Writes | Watch::ReadsAndWrites => {
                sys::install_watched_filter(&program).map(Some)
            }
        }
        .context("installing the seccomp filter")
    }
}
