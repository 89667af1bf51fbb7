//! Linux: namespaces or Landlock confine, and seccomp gives the witness.

mod abi;
mod bpf;
mod cgroup;
mod filter;
mod init;
mod meter;
mod mounts;
mod ruleset;
mod stand_ins;
mod sys;
mod template;
mod trial;
mod witness;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use landlock::{RulesetCreated, RulesetStatus};
use rustix::process::Pid;
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

pub(super) use init::Init;
pub(super) use meter::Meter;
pub(super) use mounts::writable_mount_points;
pub(super) use trial::choose;
pub(super) use witness::{Paused, Witness};

use super::unix::jail::Setting;
use super::warden::link::{self, Welcome};
use crate::os::channel::Channel;
use crate::os::process;
use crate::policy::reads::Reads;
use crate::protocol::sandbox::{Confinement, Profile};
use filter::{Plan, Watch};
use stand_ins::{StandIns, State};

/// What the command's own process takes on, just before it runs.
pub struct Restraints {
    ruleset: Option<RulesetCreated>,
    plan: Plan,
    cgroup: Option<OwnedFd>,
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
    reads: Reads,
) -> Result<Option<Witness>> {
    let mut witness = welcome
        .abilities
        .witness
        .then(|| Witness::prepare(warden_folder, welcome, profile, reads))
        .transpose()?;
    // What this process does for the command must meet the same file modes.
    let mut effective = CapabilitySet::SYS_PTRACE;
    if welcome.abilities.confinement == Confinement::Namespaces {
        for _ in link::NAMESPACES {
            rustix::thread::move_into_link_name_space(warden.take_fd()?.as_fd(), None)
                .context("joining the sandbox")?;
        }
        process::unshare(UnshareFlags::NEWNS).context("copying the sandbox's mounts")?;
        mounts::apply(profile, &welcome.mount_points)?;
        // On top, so that taking one away uncovers nothing else.
        let has_alarm = witness.is_some() && reads == Reads::Unwatched;
        let stand_ins = StandIns::put_in_place(
            profile,
            if has_alarm {
                State::Armed
            } else {
                State::Closed
            },
        )?;
        if let Some(witness) = &mut witness {
            witness.keep(stand_ins);
        }
        effective |= CapabilitySet::SYS_ADMIN;
    }
    let held = rustix::thread::capabilities(None)?;
    let effective = effective & held.permitted;
    rustix::thread::set_capabilities(None, CapabilitySets { effective, ..held })?;
    Ok(witness)
}

impl Restraints {
    pub(super) fn new(setting: &Setting) -> Result<Self> {
        let Setting {
            profile, welcome, ..
        } = setting;
        let confinement = welcome.abilities.confinement;
        let has_namespaces = confinement == Confinement::Namespaces;
        let has_witness = welcome.abilities.witness;
        let ruleset = if has_namespaces {
            ruleset::beside_namespaces(profile, has_witness)?
        } else {
            Some(ruleset::alone(profile, setting.streams)?)
        };
        let witness = match (has_witness, setting.reads) {
            (false, _) => Watch::Nothing,
            (true, Reads::Watched) => Watch::ReadsAndWrites,
            (true, Reads::Unwatched) => Watch::Writes,
        };
        let plan = Plan {
            confinement,
            witness,
            landlock_guards_sockets: ruleset::guards_sockets(),
            kernel_guards_truncation: has_namespaces || ruleset::guards_truncation(),
        };
        let cgroup = setting.meter.cgroup();
        Ok(Self {
            ruleset,
            plan,
            cgroup,
        })
    }

    /// Makes the command's process, where its limits hold. `child` gets these restraints to apply.
    pub fn fork(mut self, child: impl FnOnce(Self) -> i32) -> io::Result<Pid> {
        match self.cgroup.take() {
            Some(cgroup) => process::fork_into(cgroup.as_fd(), || child(self)),
            None => process::fork(|| child(self)),
        }
    }

    /// What goes before the command's own words.
    pub fn launcher(&self) -> Vec<String> {
        Vec::new()
    }

    /// Restrains this process for good. `hand_over` gets the witness's descriptor, if there is one.
    pub fn apply(self, hand_over: impl FnOnce(OwnedFd) -> io::Result<()> + Send) -> Result<()> {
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
        let program = self.plan.build();
        if self.plan.witness == Watch::Nothing {
            return sys::install_filter(&program).context("installing the seccomp filter");
        }

        // Sending a descriptor is a watched call, so a thread without the filter does it.
        std::thread::scope(|scope| {
            let (sender, receiver) = std::sync::mpsc::sync_channel(1);
            let courier = std::thread::Builder::new()
                .spawn_scoped(scope, move || receiver.recv().map_or(Ok(()), hand_over))?;
            let listener =
                sys::install_watched_filter(&program).context("installing the seccomp filter")?;
            let _ = sender.send(listener);
            let sent = courier
                .join()
                .ok()
                .context("the witness's descriptor was not sent")?;
            Ok(sent?)
        })
    }
}
