//! macOS: Seatbelt confines. It has no witness and no namespaces, so those types have no values.

mod seatbelt;

use std::io;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::unix::jail::{JailState, Setting};
use super::warden::link::{Setup, Welcome};
use crate::config::ConfinementChoice;
use crate::os::channel::Channel;
use crate::os::process;
use crate::os::unix::procfs::TcpListening;
use crate::policy::reads::Reads;
use crate::protocol::receipt::Denial;
use crate::protocol::sandbox::{Abilities, Access, Confinement, OnDenial, Profile};
use crate::protocol::session::Changes;

pub struct Restraints(Vec<String>);

pub(super) enum Never {}
pub(super) type Witness = Never;
pub(super) type Paused = Never;

pub(super) struct Init {
    pub namespaces: Vec<OwnedFd>,
    pub resolver: Option<UdpSocket>,
    never: Never,
}

/// It measures nothing.
pub(super) struct Meter;

/// Shows by trial that Seatbelt lets work through, and stops a write and a read.
pub(super) fn choose(setup: &Setup) -> Result<(Abilities, Option<Init>)> {
    ensure!(
        setup.confinement == ConfinementChoice::Auto,
        "macOS has only Seatbelt; remove `confinement` from the settings"
    );
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().canonicalize()?;
    std::fs::create_dir(folder.join("open"))?;
    std::fs::write(folder.join("hidden"), "x")?;
    let mut profile = Profile {
        on_denial: OnDenial::Refuse,
        home: folder.clone(),
        ..Profile::default()
    };
    profile.add_zone(folder.join("open"), Access::Writable);
    profile.add_zone(folder.join("hidden"), Access::DenyRead);
    let words = seatbelt::launcher(&profile, &folder.join("open"), 1, None)?;
    let script = "echo x > open/file; echo x > closed; /bin/cat hidden";
    let tried = Command::new(&words[0])
        .args(&words[1..])
        .args(["/bin/sh", "-c", script])
        .current_dir(&folder)
        .output()
        .context("Seatbelt")?;
    ensure!(
        folder.join("open/file").exists(),
        "Seatbelt ran nothing: {}",
        String::from_utf8_lossy(&tried.stderr).trim()
    );
    ensure!(
        !folder.join("closed").exists() && tried.stdout.is_empty(),
        "Seatbelt did not confine the trial"
    );
    let lacks =
        vec!["macOS has no witness, so files are not held and denials are inferred.".to_owned()];
    Ok((
        Abilities {
            confinement: Confinement::Seatbelt,
            witness: false,
            lacks,
        },
        None,
    ))
}

pub(super) fn fit(profile: &mut Profile, _: Confinement) -> Result<()> {
    ensure!(
        profile.memory_limit.is_none()
            && profile.process_limit.is_none()
            && profile.devices.is_empty(),
        "memory_limit, process_limit and devices work only on Linux; remove them"
    );
    Ok(())
}

pub(super) fn enter(
    _: &mut Channel,
    _: &Path,
    _: &Welcome,
    _: &Profile,
    _: Reads,
) -> Result<Option<Witness>> {
    Ok(None)
}

pub(super) fn writable_mount_points() -> Vec<PathBuf> {
    Vec::new()
}

impl Restraints {
    pub(super) fn new(setting: &Setting) -> Result<Self> {
        seatbelt::launcher(
            setting.profile,
            &setting.welcome.temp,
            setting.proxy_port,
            setting.terminal,
        )
        .map(Self)
    }

    pub fn fork(self, child: impl FnOnce(Self) -> i32) -> io::Result<rustix::process::Pid> {
        process::fork(|| child(self))
    }

    /// What goes before the command's own words.
    pub fn launcher(&self) -> Vec<String> {
        self.0.clone()
    }

    /// The launcher does all of it.
    pub fn apply(self, _: impl FnOnce(OwnedFd) -> io::Result<()>) -> Result<()> {
        Ok(())
    }
}

#[rustfmt::skip]
impl Meter {
    pub fn new(_: &Profile) -> Result<Self> { Ok(Self) }
    pub fn next_look(&self) -> Option<Instant> { None }
    pub fn look(&mut self) -> Option<Denial> { None }
}

impl Init {
    pub fn connect(&self, _: SocketAddr) -> io::Result<TcpStream> {
        match self.never {}
    }

    pub fn tcp_listeners(&self) -> Vec<TcpListening> {
        match self.never {}
    }
}

#[rustfmt::skip]
impl Witness {
    pub fn entered(&mut self, _: u16) { match *self {} }
    pub fn listen(&mut self, _: OwnedFd) -> Result<()> { match *self {} }
    pub fn stop(&mut self) { match *self {} }
    pub fn listener(&self) -> Option<BorrowedFd<'_>> { match *self {} }
    pub fn changes(&self) -> Changes { match *self {} }
    pub fn have_calls_run(&mut self) -> bool { match *self {} }
    pub fn last_proxy_user(&self) -> Option<String> { match *self {} }
    pub fn time_to_tick(&self) -> Option<Duration> { match *self {} }
    pub fn is_waiting(&self, _: &Paused) -> bool { match *self {} }
    pub fn judge_next(&mut self, _: &mut JailState) -> bool { match *self {} }
    pub fn resume(&mut self, _: Paused, _: &mut JailState) -> bool { match *self {} }
    pub fn fail(&mut self, _: Paused) { match *self {} }
    pub fn tick(&mut self, _: &mut JailState) -> bool { match *self {} }
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> { match *self {} }
    pub fn send_last_response(&self) { match *self {} }
    pub fn on_alarm(&mut self) { match *self {} }
    pub fn give_up_search(&mut self, _: &mut JailState) { match *self {} }
    pub fn on_grant(&mut self, _: &JailState) { match *self {} }
    pub fn on_carried(&mut self, _: u64, _: Option<i32>) { match *self {} }
    pub fn on_published(&mut self, _: u16) { match *self {} }
}
