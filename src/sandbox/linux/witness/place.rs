//! Where a path in a system call really leads.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxFlags,
};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::os::absolute;
use crate::os::unix::procfs::Proc;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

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
    pub parent: Option<Rc<Parent>>,
    /// It was named by way of a descriptor that is open for writing, as `/dev/stderr` is.
    pub is_open_for_writing: bool,
}

/// Shared by the calls in one folder, which then ask about its mount once.
pub struct Parent {
    folder: OwnedFd,
    is_read_only: OnceCell<bool>,
}

impl From<OwnedFd> for Parent {
    fn from(folder: OwnedFd) -> Self {
        let is_read_only = OnceCell::new();
        Self {
            folder,
            is_read_only,
        }
    }
}

impl AsFd for Parent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }
}

impl Parent {
    fn is_read_only(&self) -> bool {
        *self.is_read_only.get_or_init(|| {
            let stat = rustix::fs::fstatvfs(self).ok();
            stat.is_none_or(|stat| stat.f_flag.contains(StatVfsMountFlags::RDONLY))
        })
    }
}

impl Place {
    /// `None` when the path leads nowhere, or to what has no name, and the kernel can be left to it.
    pub fn find(proc: &Proc, thread: Pid, folder: i32, name: &Path, links: Links) -> Option<Self> {
        let mut start = match folder {
            _ if name.as_os_str().is_empty() => return None,
            _ if name.is_absolute() => None,
            _ => Some(
                proc.open_path(&descriptor_link(thread, folder), OFlags::PATH)
                    .ok()?,
            ),
        };
        let mut name = name.to_owned();
        for _ in 0..MAX_LINKS {
            let base = start.as_ref().map_or(CWD, AsFd::as_fd);
            let Some(last) = name.file_name() else {
                let (whole, path) = open_folder(proc, thread, base, &name).ok()?;
                return Some(Self::at(path, Some(FileType::Directory), Some(whole)));
            };
            let found =
                open_folder(proc, thread, base, name.parent()?).and_then(|(parent, path)| {
                    match rustix::fs::statat(&parent, last, AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => Ok((parent, path, None)),
                        stat => Ok((parent, path, Some(stat?.st_mode))),
                    }
                });
            let (parent, path, mode) = match found {
                Ok(found) => found,
                // Perhaps a mask, which deserves a receipt.
                Err(Errno::ACCESS) => {
                    let base = start
                        .as_ref()
                        .map_or(Some(PathBuf::from("/")), |start| proc.path_of(start))?;
                    return Some(Self::at(absolute(&base, &name), None, None));
                }
                Err(_) => return None,
            };

            let existing = mode.map(FileType::from_raw_mode);
            if existing != Some(FileType::Symlink) || links == Links::Keep {
                return Some(Self::at(path.join(last), existing, Some(parent)));
            }
            if is_in_proc(parent.as_fd()) {
                let file = rustix::fs::openat(
                    &parent,
                    last,
                    OFlags::PATH | OFlags::CLOEXEC,
                    Mode::empty(),
                )
                .ok()?;
                let is_open_for_writing = path.ends_with("fd") && mode? & libc::S_IWUSR != 0;
                return Some(Self {
                    is_open_for_writing,
                    ..Self::of_file(proc, &file)?
                });
            }
            name = read_link(parent.as_fd(), last).ok()?;
            start = Some(parent);
        }
        None
    }

    pub fn of_descriptor(proc: &Proc, thread: Pid, descriptor: i32) -> Option<Self> {
        Self::of_file(
            proc,
            &proc
                .open_path(&descriptor_link(thread, descriptor), OFlags::PATH)
                .ok()?,
        )
    }

    fn of_file(proc: &Proc, file: &OwnedFd) -> Option<Self> {
        let stat = rustix::fs::fstat(file)
            .ok()
            .filter(|stat| stat.st_nlink > 0)?;
        let path = proc.path_of(file).filter(|path| path.is_absolute())?;
        let parent = open_directly(CWD, path.parent()?).ok();
        Some(Self::at(
            path,
            Some(FileType::from_raw_mode(stat.st_mode)),
            parent,
        ))
    }

    pub fn at(path: PathBuf, existing: Option<FileType>, parent: Option<OwnedFd>) -> Self {
        Self {
            path,
            existing,
            parent: parent.map(|parent| Rc::new(parent.into())),
            is_open_for_writing: false,
        }
    }

    pub fn is_on_read_only_mount(&self) -> bool {
        self.parent.as_deref().is_none_or(Parent::is_read_only)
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

pub fn descriptor_link(thread: Pid, descriptor: i32) -> String {
    match descriptor {
        libc::AT_FDCWD => format!("{thread}/cwd"),
        _ => format!("{thread}/fd/{descriptor}"),
    }
}

/// Gives its path too.
fn open_folder(
    proc: &Proc,
    thread: Pid,
    base: BorrowedFd,
    path: &Path,
) -> Result<(OwnedFd, PathBuf), Errno> {
    let with_path = |folder| Ok::<_, Errno>((proc.path_of(&folder).ok_or(Errno::NOENT)?, folder));
    let (found, folder) = match open_directly(base, path) {
        Err(Errno::LOOP) => with_path(walk(proc, thread, base, path)?)?,
        opened => with_path(opened?)?,
    };
    Ok((folder, found))
}

pub fn open_directly(base: BorrowedFd, path: &Path) -> Result<OwnedFd, Errno> {
    let path = if path.as_os_str().is_empty() {
        Path::new(".")
    } else {
        path
    };
    rustix::fs::openat2(base, path, FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// One name at a time, since a link may lead to `/proc/self`, which is to mean the caller.
fn walk(proc: &Proc, thread: Pid, base: BorrowedFd, path: &Path) -> Result<OwnedFd, Errno> {
    let reversed = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let mut pending = reversed(path);
    let mut folder: Option<OwnedFd> = None;
    let mut links = 0;
    while let Some(name) = pending.pop() {
        let here = folder.as_ref().map_or(base, AsFd::as_fd);
        folder = Some(match open_directly(here, name.as_ref()) {
            Err(Errno::LOOP) if links < MAX_LINKS => {
                links += 1;
                if !is_in_proc(here) {
                    pending.extend(reversed(&read_link(here, &name)?));
                    continue;
                } else if name == "self" || name == "thread-self" {
                    proc.open_path(&thread.to_string(), FOLDER)?
                } else {
                    rustix::fs::openat(here, &name, FOLDER, Mode::empty())?
                }
            }
            opened => opened?,
        });
    }
    folder.ok_or(Errno::NOENT)
}

fn read_link(folder: BorrowedFd, name: &OsStr) -> Result<PathBuf, Errno> {
    let target = rustix::fs::readlinkat(folder, name, Vec::new())?;
    Ok(OsStr::from_bytes(target.as_bytes()).into())
}

/// A link there leads to a file itself, whatever its text says.
fn is_in_proc(folder: BorrowedFd) -> bool {
    rustix::fs::fstatfs(folder).is_ok_and(|system| system.f_type == rustix::fs::PROC_SUPER_MAGIC)
}
