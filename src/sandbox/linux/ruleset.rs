//! Landlock: the whole confinement where there are no namespaces, and a second wall where there are.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use super::sys;
use crate::os::file;
use crate::protocol::sandbox::{Access, Profile};

/// Before this, no file could be moved to another folder.
const OLDEST_ABI: i32 = 2;
const FIRST_ABI_WITH_TRUNCATION: i32 = 3;
const FIRST_ABI_WITH_SCOPES: i32 = 6;
const FIRST_ABI_WITH_SOCKETS: i32 = 9;
pub const WRITABLE_DEVICES: [&str; 6] = [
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
        Ok(..OLDEST_ABI) => bail!("it needs Linux 5.19 or later"),
        Ok(..FIRST_ABI_WITH_SCOPES) => Ok(Some(
            "Before Linux 6.12, Landlock lets a command signal your other programs.".to_owned(),
        )),
        Ok(_) => Ok(None),
    }
}

pub fn guards_sockets() -> bool {
    sys::landlock_abi().is_ok_and(|abi| abi >= FIRST_ABI_WITH_SOCKETS)
}

pub fn guards_truncation() -> bool {
    sys::landlock_abi().is_ok_and(|abi| abi >= FIRST_ABI_WITH_TRUNCATION)
}

/// Gives each command a domain of its own, which keeps a sibling from using its grants through
/// `/proc`. With no witness, it also closes other programs' sockets.
pub fn beside_namespaces(profile: &Profile, has_witness: bool) -> Result<Option<RulesetCreated>> {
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
    allow_sockets(&mut ruleset, profile)?;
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

/// `streams` are the command's own, which it may open again as `/dev/stderr` and the like.
pub fn alone(profile: &Profile, streams: &[OwnedFd]) -> Result<RulesetCreated> {
    let all = AccessFs::from_all(ABI::V9) & !AccessFs::IoctlDev;
    let mut ruleset = Ruleset::default()
        .handle_access(all)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?;
    let reading = AccessFs::ReadFile | AccessFs::Execute;
    allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    for path in readable(profile) {
        allow(&mut ruleset, &path, reading)?;
    }

    let granted = profile
        .paths(Access::Writable)
        .chain(profile.paths(Access::WritableFile));
    let devices = WRITABLE_DEVICES
        .map(Path::new)
        .into_iter()
        .chain(profile.devices.iter().map(PathBuf::as_path));
    let writing = all & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock);
    for path in granted.chain(devices) {
        let rights = if profile.touches_credential(path) {
            writing & !reading
        } else {
            writing
        };
        allow(&mut ruleset, path, rights)?;
    }
    allow_sockets(&mut ruleset, profile)?;

    for stream in streams {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode);
        if !matches!(kind, FileType::RegularFile | FileType::CharacterDevice) {
            continue;
        }
        let rights = match rustix::fs::fcntl_getfl(stream)? & OFlags::ACCMODE {
            OFlags::RDONLY => AccessFs::ReadFile.into(),
            OFlags::WRONLY => AccessFs::WriteFile | AccessFs::Truncate,
            _ => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
        };
        // A file with no name takes no rule, and needs none.
        let _ = (&mut ruleset).add_rule(PathBeneath::new(stream, rights));
    }
    Ok(ruleset)
}

fn allow_sockets(ruleset: &mut RulesetCreated, profile: &Profile) -> Result<()> {
    for socket in profile
        .allow_sockets
        .iter()
        .filter(|socket| guards_sockets() && !socket.is_dir())
    {
        allow(ruleset, socket, AccessFs::ResolveUnix.into())?;
    }
    Ok(())
}

/// The files and folders that hold all that may be read, and nothing else.
pub fn readable(profile: &Profile) -> Vec<PathBuf> {
    // Reading another terminal would steal what is typed in it.
    let hidden: Vec<&Path> = profile.hidden().chain([Path::new("/dev/pts")]).collect();
    let mut pending = vec![PathBuf::from("/")];
    let mut open = Vec::new();
    while let Some(path) = pending.pop() {
        if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
            open.push(path);
        } else if !hidden.contains(&path.as_path()) {
            pending.extend(file::list(&path));
        }
    }
    open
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
