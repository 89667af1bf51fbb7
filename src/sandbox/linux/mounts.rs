//! The file system as a sandboxed command sees it.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libc::MOUNT_ATTR_RDONLY;
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags};

use super::sys::{Depth, change_mount};
use super::template::{FILE_MASK, FOLDER_MASK, RUNTIME_MASK};
use crate::policy::zones::is_kernel_folder;
use crate::protocol::sandbox::{Access, Profile};

/// Applies a profile to a copy of the template. `mount_points` are the writable ones outside.
pub fn apply(profile: &Profile, mount_points: &[PathBuf]) -> Result<()> {
    for zone in profile.zones.iter().filter(|zone| zone.access.is_hidden()) {
        // A warden of an earlier release has no such mask.
        let hidden = if zone.access == Access::Runtime && Path::new(RUNTIME_MASK).exists() {
            cover(&zone.path, RUNTIME_MASK.as_ref())
        } else {
            mask(&zone.path)
        };
        hidden.with_context(|| format!("hiding {}", zone.path.display()))?;
    }
    open_up(profile, Path::new("/"), mount_points)
}

/// Makes writable what the profile allows at or below `top`, in a sandbox that may be running.
pub fn open_up(profile: &Profile, top: &Path, mount_points: &[PathBuf]) -> Result<()> {
    let is_open = |path: &Path| path.starts_with(top) && profile.check_write(path).is_ok();
    let mut writable: Vec<&Path> = profile.paths(Access::Writable).collect();
    // A mount inside a writable root was made read-only along with the rest.
    writable.extend(mount_points.iter().map(PathBuf::as_path));
    // Protected zones first, so that there is no moment at which they can be written.
    for zone in profile
        .zones
        .iter()
        .filter(|zone| profile.check_write(&zone.path).is_err())
    {
        let above: Vec<&Path> = zone
            .path
            .ancestors()
            .skip(1)
            .filter(|folder| is_open(folder))
            .collect();
        if !above.is_empty() && !zone.access.is_hidden() {
            seal(&zone.path).with_context(|| format!("protecting {}", zone.path.display()))?;
        }
        // A mount point can't be renamed, so this keeps the zone from being moved aside and replaced.
        writable.extend(above);
    }
    writable.extend(
        profile
            .credentials
            .iter()
            .flat_map(|path| path.ancestors().skip(1)),
    );
    writable.retain(|path| is_open(path) && !is_kernel_folder(path));
    writable.sort();
    writable.dedup();
    for path in writable {
        unseal(path).with_context(|| format!("making {} writable", path.display()))?;
    }
    Ok(())
}

/// The mount points of this process's namespace that can be written.
pub fn writable_mount_points() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let point = |line: &str| {
        let mut fields = line.split(' ').skip(4);
        let path = PathBuf::from(fields.next()?.replace("\\040", " "));
        (fields.next()?.starts_with("rw") && !is_kernel_folder(&path)).then_some(path)
    };
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(point)
        .collect()
}

/// Zones are resolved paths, so a link on the way was planted since, and is not followed.
pub fn open(path: impl AsRef<Path>) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(
        CWD,
        path.as_ref(),
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

fn open_if_present(path: &Path) -> io::Result<Option<OwnedFd>> {
    match open(path) {
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

pub fn seal(path: &Path) -> io::Result<()> {
    open_if_present(path)?.map_or(Ok(()), |target| attach(read_only_copy(&target)?, target))
}

fn unseal(path: &Path) -> io::Result<()> {
    let Ok(target) = open(path) else {
        return Ok(());
    };
    // Changing a mount in place also reaches a process whose working folder is already inside.
    // Only the top mount changes, so the protected zones below it stay as they are.
    let unsealed = change_mount(&target, 0, MOUNT_ATTR_RDONLY, Depth::Top).or_else(|_| {
        let copy = copy(&target)?;
        change_mount(&copy, 0, MOUNT_ATTR_RDONLY, Depth::Top)?;
        attach(copy, target)
    });
    // The kernel refuses when the folder is read-only outside too.
    unsealed.or_else(|error| {
        if error.raw_os_error() == Some(libc::EPERM) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// Shows `stand_in`, read-only, at `path`.
pub fn cover(path: &Path, stand_in: &Path) -> io::Result<()> {
    open_if_present(path)?.map_or(Ok(()), |target| {
        attach(read_only_copy(open(stand_in)?)?, target)
    })
}

fn mask(path: &Path) -> io::Result<()> {
    let Some(target) = open_if_present(path)? else {
        return Ok(());
    };
    let is_folder = FileType::from_raw_mode(rustix::fs::fstat(&target)?.st_mode).is_dir();
    attach(
        copy(open(if is_folder { FOLDER_MASK } else { FILE_MASK })?)?,
        target,
    )
}

pub fn copy(source: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH;
    Ok(rustix::mount::open_tree(
        source,
        "",
        flags | OpenTreeFlags::AT_RECURSIVE,
    )?)
}

pub fn read_only_copy(source: impl AsFd) -> io::Result<OwnedFd> {
    let copy = copy(source)?;
    change_mount(&copy, MOUNT_ATTR_RDONLY, 0, Depth::Recursive)?;
    Ok(copy)
}

pub fn attach(mount: OwnedFd, target: OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(mount, "", target, "", flags)?)
}

pub fn mount_new(kind: &str, target: &str, options: &CStr) -> io::Result<()> {
    let locked_down = if kind == "proc" {
        MountFlags::NODEV | MountFlags::NOEXEC
    } else {
        MountFlags::empty()
    };
    Ok(rustix::mount::mount(
        kind,
        target,
        kind,
        MountFlags::NOSUID | locked_down,
        options,
    )?)
}
