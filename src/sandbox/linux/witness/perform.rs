//! Asking and acting outside the sandbox, on paths that the profile has been consulted about.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{
    self, Access, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, ResolveFlags, Uid, XattrFlags,
};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{WaitOptions, waitpid};
use rustix::thread::UnshareFlags;

use super::call::{Action, FileCall};
use crate::os::process;
use crate::sandbox::linux::sys::Response;

/// The root folder outside.
pub struct Outside<'a>(pub &'a OwnedFd);

impl Outside<'_> {
    /// Whether there is something at `path`, or somewhere to make it.
    pub fn reaches(&self, path: &Path, may_create: bool) -> Result<()> {
        let (parent, name) = self.locate(path)?;
        if may_create {
            Ok(())
        } else {
            fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).map(drop)
        }
    }

    pub fn can_write(&self, path: &Path) -> Result<()> {
        let (parent, name) = self.locate(path)?;
        fs::accessat(parent, name, Access::WRITE_OK, AtFlags::EACCESS)
    }

    /// A handle through which nothing can be read or written.
    pub fn entry(&self, path: &Path) -> Result<(OwnedFd, FileType)> {
        let (parent, name) = self.locate(path)?;
        let entry = fs::openat(
            parent,
            name,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let kind = FileType::from_raw_mode(fs::fstat(&entry)?.st_mode);
        Ok((entry, kind))
    }

    /// The error that the call would have met with no sandbox at all.
    pub fn would_allow(&self, call: &FileCall) -> Result<()> {
        for place in call.written_places() {
            let (parent, name) = self.locate(&place.path)?;
            let writable =
                |name: &OsStr| fs::accessat(&parent, name, Access::WRITE_OK, AtFlags::EACCESS);
            let is_folder = place.existing == Some(FileType::Directory);
            match call.action {
                Action::Open { .. } | Action::Truncate { .. } if place.existing.is_some() => {
                    writable(name)?
                }
                Action::SetMode { .. }
                | Action::SetOwner { .. }
                | Action::SetTimes(_)
                | Action::SetAttribute { .. } => {
                    if fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_uid
                        != rustix::process::geteuid().as_raw()
                    {
                        return Err(Errno::PERM);
                    }
                }
                Action::Remove { folder: false } if is_folder => return Err(Errno::ISDIR),
                Action::Remove { folder: true } if !is_folder => return Err(Errno::NOTDIR),
                Action::Remove { folder: true }
                    if place
                        .path
                        .read_dir()
                        .is_ok_and(|mut entries| entries.next().is_some()) =>
                {
                    return Err(Errno::NOTEMPTY);
                }
                _ => writable(OsStr::new("."))?,
            }
        }
        Ok(())
    }

    pub fn perform(&self, call: &FileCall, umask: u32) -> Response {
        let result = self
            .locate(&call.place.path)
            .and_then(|(parent, name)| match call.action {
                Action::Open { flags, mode } => {
                    let file = open_regular(
                        &parent,
                        name,
                        OFlags::from_bits_retain(flags as u32),
                        mode & !umask,
                    )?;
                    Ok(Response::Opened {
                        file,
                        close_on_exec: flags & libc::O_CLOEXEC != 0,
                    })
                }
                _ => self
                    .change(&parent, name, &call.action, umask)
                    .map(|()| Response::Return(Ok(()))),
            });
        result.unwrap_or_else(|errno| Response::Return(Err(errno)))
    }

    /// For a granted git folder, whose read-only mount lies under others and can't be reached. A
    /// copy of this process can drop them all, and the folder is then no mount point to it.
    pub fn remove_mount_point(&self, path: &Path) -> Result<()> {
        let (parent, name) = self.locate(path)?;
        let child = process::fork(|| {
            if process::unshare(UnshareFlags::NEWNS).is_err() {
                return libc::EBUSY;
            }
            let flags = UnmountFlags::DETACH | UnmountFlags::NOFOLLOW;
            let folders = || path.ancestors().filter(|folder| folder.parent().is_some());
            while folders().any(|folder| unmount(folder, flags).is_ok()) {}
            let removed = fs::unlinkat(&parent, name, AtFlags::REMOVEDIR);
            removed.err().map_or(0, Errno::raw_os_error)
        });
        let child = child.map_err(|_| Errno::BUSY)?;
        let ended = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
        match ended.and_then(|(_, status)| status.exit_status()) {
            Some(0) => Ok(()),
            code => Err(code.map_or(Errno::BUSY, Errno::from_raw_os_error)),
        }
    }

    fn change(&self, parent: &OwnedFd, name: &OsStr, action: &Action, umask: u32) -> Result<()> {
        let keep_link = AtFlags::SYMLINK_NOFOLLOW;
        match action {
            Action::Open { .. } => Err(Errno::INVAL),
            Action::MakeFolder { mode } => {
                fs::mkdirat(parent, name, Mode::from_raw_mode(mode & !umask))
            }
            Action::MakeNode { mode } => match FileType::from_raw_mode(*mode) {
                kind @ (FileType::Fifo | FileType::RegularFile) => {
                    fs::mknodat(parent, name, kind, Mode::from_raw_mode(mode & !umask), 0)
                }
                _ => Err(Errno::PERM),
            },
            Action::Symlink { target } => fs::symlinkat(target, parent, name),
            Action::Link { source } => {
                let (source_parent, source_name) = self.locate(&source.path)?;
                fs::linkat(source_parent, source_name, parent, name, AtFlags::empty())
            }
            Action::Remove { folder } => fs::unlinkat(
                parent,
                name,
                if *folder {
                    AtFlags::REMOVEDIR
                } else {
                    AtFlags::empty()
                },
            ),
            Action::Rename { to, flags } => {
                let (to_parent, to_name) = self.locate(&to.path)?;
                fs::renameat_with(
                    parent,
                    name,
                    to_parent,
                    to_name,
                    RenameFlags::from_bits_retain(*flags) - RenameFlags::WHITEOUT,
                )
            }
            Action::Truncate { length } => {
                fs::ftruncate(open_regular(parent, name, OFlags::WRONLY, 0)?, *length)
            }
            Action::SetMode { mode } => through_proc(parent, name, |path| {
                fs::chmod(path, Mode::from_raw_mode(*mode))
            }),
            Action::SetOwner { user, group } => fs::chownat(
                parent,
                name,
                (*user != u32::MAX).then(|| Uid::from_raw(*user)),
                (*group != u32::MAX).then(|| Gid::from_raw(*group)),
                keep_link,
            ),
            Action::SetTimes(times) => fs::utimensat(parent, name, times, keep_link),
            Action::SetAttribute { name: key, .. }
                if ![&b"user."[..], b"system.posix_acl"]
                    .iter()
                    .any(|start| key.as_encoded_bytes().starts_with(start)) =>
            {
                Err(Errno::PERM)
            }
            Action::SetAttribute { name: key, value } => {
                through_proc(parent, name, |path| match value {
                    Some(value) => fs::setxattr(path, key, value, XattrFlags::empty()),
                    None => fs::removexattr(path, key),
                })
            }
        }
    }

    /// Follows no link, so that what is acted on is the very path that was judged.
    pub fn locate<'p>(&self, path: &'p Path) -> Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok((
            fs::openat2(
                self.0,
                parent,
                flags,
                Mode::empty(),
                ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS,
            )?,
            name,
        ))
    }
}

/// Never a folder, from which `..` would lead out, and never anything whose opening can block.
pub fn open_regular(parent: &OwnedFd, name: &OsStr, flags: OFlags, mode: u32) -> Result<OwnedFd> {
    let careful = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(parent, name, flags | careful, Mode::from_raw_mode(mode))?;
    if !matches!(
        FileType::from_raw_mode(fs::fstat(&file)?.st_mode),
        FileType::RegularFile | FileType::Fifo
    ) {
        return Err(Errno::ACCESS);
    }
    fs::fcntl_setfl(&file, flags)?;
    Ok(file)
}

/// For the calls that always follow a link. The keeper's working folder is `/proc`.
fn through_proc(
    parent: &OwnedFd,
    name: &OsStr,
    act: impl FnOnce(String) -> Result<()>,
) -> Result<()> {
    let entry = fs::openat(
        parent,
        name,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    if FileType::from_raw_mode(fs::fstat(&entry)?.st_mode) == FileType::Symlink {
        return Err(Errno::OPNOTSUPP);
    }
    act(format!("self/fd/{}", entry.as_raw_fd()))
}
