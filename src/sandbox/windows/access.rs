//! Changing the permissions of a tree, file by file.
//!
//! Windows can hand an entry down by itself, but would hand it to `.git` too, and an AppContainer
//! is not stopped by an entry that denies.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::entries::{Allowance, List};
use crate::os::windows::permissions::Permissions;
use crate::os::{file, lock};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Right {
    /// At one folder's attributes, which programs do on their way to what is below it.
    Look = 0x0010_0080,
    Read = 0x0012_00a9,
    /// Without the rights to change permissions, and to remove what a folder holds regardless of them.
    Write = 0x0013_01bf,
}

/// A change to a list is a read and a write, which another process's must not come between. So each
/// takes a lock, and no walk has to wait for the whole of another.
pub struct Editor<'a> {
    /// All who name the same folder take turns.
    pub shared: &'a Path,
}

impl Editor<'_> {
    /// Saves the list if `change` says that it has changed it. What is not there is passed over, and
    /// so is what has no list, as on a FAT volume.
    fn edit(
        &self,
        path: &Path,
        change: impl FnOnce(&Permissions, &mut List) -> bool,
    ) -> io::Result<()> {
        let _alone = lock::hold_folder(self.shared)?;
        let mut permissions = match Permissions::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        if let Some(mut list) = List::parse(&permissions.list)
            && change(&permissions, &mut list)
        {
            permissions.list = list.to_bytes().ok_or(ErrorKind::FileTooLarge)?;
            permissions.save()?;
        }
        Ok(())
    }

    /// Gives `sid` the right at `root` and below, except where `is_spared`. The root is changed last,
    /// so it tells whether all has been done.
    pub fn allow(
        &self,
        root: &Path,
        sid: &[u8],
        right: Right,
        is_spared: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        if self.allows(root, sid)? {
            return Ok(());
        }
        let allowance = |passes_down, is_inherited| Allowance {
            sid,
            rights: right as u32,
            passes_down,
            is_inherited,
        };
        let goes_below = right != Right::Look && is_folder(root);
        let mut pending =
            Vec::from_iter(goes_below.then(|| file::list(root)).into_iter().flatten());
        while let Some(path) = pending.pop() {
            if is_spared(&path) {
                continue;
            }
            let mut has_more = false;
            // What can't be changed stays closed to commands.
            let _ = self.edit(&path, |file, list| {
                // A list belongs to the file, whose other names may be anywhere, as in pnpm's store.
                let is_shared = right == Right::Write && file.has_other_names();
                has_more = file.inherits() && file.is_folder();
                file.inherits() && !is_shared && list.add(allowance(has_more, true))
            });
            if has_more {
                pending.extend(file::list(&path));
            }
        }
        self.edit(root, |_, list| list.add(allowance(goes_below, false)))
    }

    /// Whether `path` itself has an entry for `sid`.
    pub fn allows(&self, path: &Path, sid: &[u8]) -> io::Result<bool> {
        let mut allows = false;
        self.edit(path, |_, list| {
            allows = list.allows(|other| other == sid);
            false
        })?;
        Ok(allows)
    }

    pub fn withdraw_at(&self, path: &Path, is_meant: &dyn Fn(&[u8]) -> bool) -> io::Result<()> {
        self.edit(path, |_, list| list.remove(is_meant))
    }

    /// At `root` and below. It goes on after a failure, and then leaves the root as it is.
    pub fn withdraw(&self, root: &Path, is_meant: &dyn Fn(&[u8]) -> bool) -> io::Result<()> {
        let inside = |path: &Path| {
            is_folder(path)
                .then(|| file::list(path))
                .into_iter()
                .flatten()
        };
        let mut outcome = Ok(());
        let mut pending = Vec::from_iter(inside(root));
        while let Some(path) = pending.pop() {
            match self.withdraw_at(&path, is_meant) {
                // Then it was given nothing either.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                withdrawn => outcome = outcome.and(withdrawn),
            }
            pending.extend(inside(&path));
        }
        outcome.and_then(|()| self.withdraw_at(root, is_meant))
    }
}

/// A link to a folder is none.
fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
