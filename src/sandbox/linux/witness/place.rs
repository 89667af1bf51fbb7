//! Where a path in a system call really leads.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxFlags,
};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::os::absolute;
use crate::os::procfs::Proc;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    Follow,
    /// A link in the last position is itself the target.
    Keep,
}

pub struct Place {
    /// With no link, `.` or `..` in it.
    pub path: PathBuf,
    pub existing: Option<FileType>,
    /// The folder as the command reaches it. `None` when it can't, and `path` is only as written.
    pub parent: Option<OwnedFd>,
}

impl Place {
    /// `None` when the path leads nowhere, and the kernel will say so.
    pub fn find(proc: &Proc, thread: Pid, folder: i32, name: &Path, links: Links) -> Option<Self> {
        let mut start = match folder {
            _ if name.as_os_str().is_empty() => return None,
            _ if name.is_absolute() => None,
            libc::AT_FDCWD => Some(
                proc.open_path(&format!("{thread}/cwd"), OFlags::PATH)
                    .ok()?,
            ),
            _ => Some(
                proc.open_path(&format!("{thread}/fd/{folder}"), OFlags::PATH)
                    .ok()?,
            ),
        };
        let mut name = name.to_owned();
        for _ in 0..MAX_LINKS {
            let base = start.as_ref().map_or(CWD, AsFd::as_fd);
            let Some(last) = name.file_name() else {
                let whole = open_folder(base, &name).ok()?;
                return Some(Self {
                    path: proc.path_of(&whole)?,
                    existing: Some(FileType::Directory),
                    parent: Some(whole),
                });
            };
            let found =
                open_folder(base, name.parent()?).and_then(|parent| {
                    match rustix::fs::statat(&parent, last, AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => Ok((parent, None)),
                        stat => Ok((parent, Some(FileType::from_raw_mode(stat?.st_mode)))),
                    }
                });
            match found {
                Ok((parent, Some(FileType::Symlink))) if links == Links::Follow => {
                    let target = rustix::fs::readlinkat(&parent, last, Vec::new()).ok()?;
                    name = OsStr::from_bytes(target.as_bytes()).into();
                    start = Some(parent);
                }
                Ok((parent, existing)) => {
                    return Some(Self {
                        path: proc.path_of(&parent)?.join(last),
                        existing,
                        parent: Some(parent),
                    });
                }
                // Perhaps a mask, which deserves a receipt.
                Err(Errno::ACCESS) => {
                    let base = start
                        .as_ref()
                        .map_or(Some(PathBuf::from("/")), |start| proc.path_of(start))?;
                    return Some(Self {
                        path: absolute(&base, &name),
                        existing: None,
                        parent: None,
                    });
                }
                Err(_) => return None,
            }
        }
        None
    }

    pub fn is_on_read_only_mount(&self) -> bool {
        let stat = self
            .parent
            .as_ref()
            .and_then(|parent| rustix::fs::fstatvfs(parent).ok());
        stat.is_none_or(|stat| stat.f_flag.contains(StatVfsMountFlags::RDONLY))
    }

    pub fn mount_id(&self) -> Option<u64> {
        mount_id(self.parent.as_ref()?.as_fd())
    }
}

pub fn mount_id(fd: BorrowedFd) -> Option<u64> {
    Some(
        rustix::fs::statx(fd, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)
            .ok()?
            .stx_mnt_id,
    )
}

/// A link in `/proc` would lead to this process's files, and not to the command's.
fn open_folder(base: BorrowedFd, path: &Path) -> Result<OwnedFd, Errno> {
    let path = if path.as_os_str().is_empty() {
        Path::new(".")
    } else {
        path
    };
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::openat2(
        base,
        path,
        flags,
        Mode::empty(),
        ResolveFlags::NO_MAGICLINKS,
    )
}
