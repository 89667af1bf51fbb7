//! Landlock: the whole confinement where there are no namespaces, and a second wall where there are.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use super::sys;
use crate::protocol::sandbox::{Access, Profile};

/// Before this, a command could truncate any file.
const OLDEST_ABI: i32 = 3;
const FIRST_ABI_WITH_SCOPES: i32 = 6;
const FIRST_ABI_WITH_SOCKETS: i32 = 9;
const WRITABLE_DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/shm",
];

/// Fails when Landlock can't confine here. Otherwise gives what it lacks.
pub fn check_kernel() -> Result<Option<String>> {
    match sys::landlock_abi() {
        Err(error) => bail!("the kernel does not offer it ({error})"),
        Ok(..OLDEST_ABI) => bail!("it needs Linux 6.2 or later"),
        Ok(..FIRST_ABI_WITH_SCOPES) => Ok(Some(
            "Before Linux 6.12, Landlock lets a command signal your other programs.".to_owned(),
        )),
        Ok(_) => Ok(None),
    }
}

pub fn guards_sockets() -> bool {
    sys::landlock_abi().is_ok_and(|abi| abi >= FIRST_ABI_WITH_SOCKETS)
}

/// Gives each command a domain of its own, which keeps a sibling from using its grants through
/// `/proc`. With no witness, it also closes other programs' sockets.
pub fn beside_namespaces(has_witness: bool) -> Result<Option<RulesetCreated>> {
    if !sys::landlock_abi().is_ok_and(|abi| abi >= FIRST_ABI_WITH_SCOPES) {
        return Ok(None);
    }
    let ruleset = Ruleset::default().scope(Scope::AbstractUnixSocket)?;
    if has_witness || !guards_sockets() {
        return Ok(Some(ruleset.create()?));
    }
    // Handling any file right forbids moves between folders, unless they are allowed again.
    let mut ruleset = ruleset
        .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?
        .create()?;
    allow(&mut ruleset, Path::new("/"), AccessFs::Refer.into())?;
    Ok(Some(ruleset))
}

/// Drops the one root that can be spared, and refuses a profile that still can't be enforced:
/// Landlock only adds rights, so it can't close a path inside an open one.
pub fn fit(profile: &mut Profile) -> Result<()> {
    let closed = profile
        .zones
        .iter()
        .filter(|zone| zone.access.is_hidden() || zone.access == Access::Settings);
    let closed: Vec<PathBuf> = closed.map(|zone| zone.path.clone()).collect();
    if closed.iter().any(|path| path.starts_with("/tmp")) {
        profile.zones.retain(|zone| zone.path != Path::new("/tmp"));
    }
    for root in profile.paths(Access::Writable) {
        if let Some(path) = closed.iter().find(|path| path.starts_with(root)) {
            bail!(
                "Landlock can't protect {} inside the writable folder {}. Move one of them, \
                 or enable user namespaces (see `perch doctor`)",
                path.display(),
                root.display()
            );
        }
    }
    Ok(())
}

pub fn alone(profile: &Profile, terminal: Option<&Path>) -> Result<RulesetCreated> {
    let all = AccessFs::from_all(ABI::V9) & !AccessFs::IoctlDev;
    let mut ruleset = Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?;
    let mut hidden: Vec<&Path> = profile
        .zones
        .iter()
        .filter(|zone| zone.access.is_hidden())
        .map(|zone| zone.path.as_path())
        .collect();
    // Reading another terminal would steal what is typed in it.
    hidden.push(Path::new("/dev/pts"));
    allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    allow_reading_around(&mut ruleset, Path::new("/"), &hidden)?;
    let granted = profile
        .paths(Access::Writable)
        .chain(profile.paths(Access::WritableFile));
    let writable = all & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock);
    for path in granted
        .chain(WRITABLE_DEVICES.map(Path::new))
        .chain(terminal)
    {
        allow(&mut ruleset, path, writable)?;
    }
    Ok(ruleset)
}

fn allow_reading_around(ruleset: &mut RulesetCreated, path: &Path, hidden: &[&Path]) -> Result<()> {
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        return allow(ruleset, path, AccessFs::ReadFile | AccessFs::Execute);
    }
    if !hidden.contains(&path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            allow_reading_around(ruleset, &entry.path(), hidden)?;
        }
    }
    Ok(())
}

/// A link gets no rule: what it leads to has its own, or is meant to have none.
fn allow(ruleset: &mut RulesetCreated, path: &Path, mut rights: BitFlags<AccessFs>) -> Result<()> {
    let opened = rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    );
    let Ok(fd) = opened else { return Ok(()) };
    if !FileType::from_raw_mode(rustix::fs::fstat(&fd)?.st_mode).is_dir() {
        rights &= AccessFs::from_file(ABI::V9);
    }
    ruleset.add_rule(PathBeneath::new(fd, rights))?;
    Ok(())
}
