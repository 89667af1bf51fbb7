//! The folders of the last few calls. A program that makes many files makes them side by side, and
//! finding their folder again would take longer than all the rest.
//!
//! What is found here is never grounds for more than [`Place::find`] would be: the kernel still
//! judges a call that goes on, and the witness still opens what it changes itself by its path.

use std::cell::RefCell;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, FileType, OFlags, StatxFlags};
use rustix::io::Errno;
use rustix::path::Arg;
use rustix::process::Pid;

use super::place::{Links, Parent, Place, descriptor_link, open_directly};
use crate::os::unix::procfs::Proc;

/// The witness sees its own command move a folder, and nobody else. This is about as long as any
/// call may wait to run after its path was looked up.
const TRUSTED_FOR: Duration = Duration::from_millis(1);
const MAX_FOLDERS: usize = 8;

/// The oldest is first.
#[derive(Default)]
pub struct RecentFolders(RefCell<Vec<Recent>>);

struct Recent {
    /// Where `written` starts, unless it is absolute.
    start: Option<Identity>,
    written: OsString,
    folder: Rc<Parent>,
    identity: Identity,
    path: PathBuf,
    checked: Instant,
}

/// A mount, a device and an inode.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity(u64, (u32, u32), u64);

impl RecentFolders {
    pub fn forget(&self) {
        self.0.borrow_mut().clear();
    }

    /// As [`Place::find`]. `None` leaves it to that, as for every path that follows a link.
    pub fn find(
        &self,
        proc: &Proc,
        thread: Pid,
        start: i32,
        name: &Path,
        links: Links,
    ) -> Option<Place> {
        let (written, last) = (name.parent()?, name.file_name()?);
        let link = name.is_relative().then(|| descriptor_link(thread, start));
        let start = match &link {
            Some(link) => Some(Identity::of(proc, link)?),
            None => None,
        };

        let mut folders = self.0.borrow_mut();
        let is_it = |known: &Recent| known.start == start && known.written == written.as_os_str();
        let known = folders
            .iter()
            .position(is_it)
            .map(|index| folders.remove(index));
        let known = known.and_then(|known| known.if_still_there(proc, link.as_deref()));
        let recent = known.or_else(|| Recent::open(proc, link.as_deref(), written))?;
        if folders.len() == MAX_FOLDERS {
            folders.remove(0);
        }
        let recent = folders.push_mut(recent);

        let existing = match rustix::fs::statat(&recent.folder, last, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => None,
            stat => Some(FileType::from_raw_mode(stat.ok()?.st_mode)),
        };
        (existing != Some(FileType::Symlink) || links == Links::Keep).then(|| Place {
            parent: Some(Rc::clone(&recent.folder)),
            ..Place::at(recent.path.join(last), existing, None)
        })
    }
}

impl Recent {
    /// `link` is in `/proc`, and leads to where a relative path starts.
    fn open(proc: &Proc, link: Option<&str>, written: &Path) -> Option<Self> {
        let checked = Instant::now();
        let start = link.map(|link| proc.open_path(link, OFlags::PATH));
        let start = start.transpose().ok()?;
        let folder = open_directly(start.as_ref().map_or(CWD, AsFd::as_fd), written).ok()?;
        let path = proc.path_of(&folder)?;
        // To hold a folder on a mount of the command's own would keep it from unmounting that.
        let identity = Identity::of(&folder, "")?;
        (identity == Identity::of(CWD, &path)?).then(|| Self {
            start: start.and_then(|start| Identity::of(start, "")),
            written: written.into(),
            folder: Rc::new(folder.into()),
            identity,
            path,
            checked,
        })
    }

    /// Two calls tell that, where opening it again takes eight.
    fn if_still_there(self, proc: &Proc, link: Option<&str>) -> Option<Self> {
        let now = Instant::now();
        if now - self.checked <= TRUSTED_FOR {
            return Some(self);
        }
        let by_name = Path::new(link.unwrap_or_default()).join(&self.written);
        let is_there = Identity::of(proc, &by_name)? == self.identity
            && proc.path_of(&self.folder)? == self.path;
        is_there.then_some(Self {
            checked: now,
            ..self
        })
    }
}

impl Identity {
    fn of(folder: impl AsFd, name: impl Arg) -> Option<Self> {
        let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
        let found = rustix::fs::statx(folder, name, AtFlags::EMPTY_PATH, wanted).ok()?;
        let device = (found.stx_dev_major, found.stx_dev_minor);
        Some(Self(found.stx_mnt_id, device, found.stx_ino))
    }
}
