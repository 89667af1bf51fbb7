//! Entries by way of their folder's descriptor.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, AtFlags, Gid, OFlags, RawMode, Uid};
use rustix::io::Errno;

use crate::os::entry::{Inode, Mode, Owner, Stat};

/// Where absolute paths start. The default is this process's own root.
#[derive(Default, Clone)]
pub struct Root(Option<Arc<OwnedFd>>);

#[derive(Clone)]
pub struct Folder(Arc<OwnedFd>);

pub struct Entry<'a> {
    folder: Arc<OwnedFd>,
    name: &'a OsStr,
}

impl Mode {
    fn native(self) -> fs::Mode {
        fs::Mode::from_raw_mode(self.permissions() as RawMode)
    }
}

impl Root {
    /// For a process that is about to get other mounts, and then to work in the `/proc` of these.
    pub fn hold() -> io::Result<Self> {
        Ok(Self(Some(Arc::new(File::open("/")?.into()))))
    }

    /// Fails if any folder on the way is a link. The entry itself need not exist.
    pub fn entry<'a>(&self, path: &'a Path) -> io::Result<Entry<'a>> {
        let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let root = self.0.as_deref().map(AsFd::as_fd);
        let folder = Arc::new(open_folder_strictly(root, parent)?);
        Ok(Entry { folder, name })
    }

    /// `None` if nothing has that name, or only by way of a link.
    pub fn find<'a>(&self, path: &'a Path) -> io::Result<Option<(Entry<'a>, Stat)>> {
        // Most paths that are asked about are new, which this finds out in one call and not three.
        if let (Some(root), [b'/', inside @ ..]) = (&self.0, path.as_os_str().as_encoded_bytes())
            && fs::statat(root, inside, AtFlags::SYMLINK_NOFOLLOW).err() == Some(Errno::NOENT)
        {
            return Ok(None);
        }
        if_present(self.entry(path))
    }

    /// The same, for a path in the same folder as `neighbour`.
    pub fn find_beside<'a>(
        &self,
        neighbour: &Entry,
        path: &'a Path,
    ) -> io::Result<Option<(Entry<'a>, Stat)>> {
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let folder = Arc::clone(&neighbour.folder);
        if_present(Ok(Entry { folder, name }))
    }

    /// The path as the standard library can use it, which does follow links.
    pub fn reach(&self, path: &Path) -> PathBuf {
        let Some(root) = &self.0 else {
            return path.to_owned();
        };
        let start = PathBuf::from(format!("self/fd/{}", root.as_raw_fd()));
        start.join(path.strip_prefix("/").unwrap_or(path))
    }
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(Arc::new(File::open(path)?.into())))
    }

    pub fn entry<'a>(&self, name: &'a str) -> Entry<'a> {
        Entry {
            folder: Arc::clone(&self.0),
            name: name.as_ref(),
        }
    }
}

impl<'a> Entry<'a> {
    // The types of these fields differ between systems.
    #[allow(clippy::unnecessary_cast)]
    pub fn stat(&self) -> io::Result<Stat> {
        let stat = fs::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW)?;
        let ns = |seconds: i64, ns| seconds.saturating_mul(1_000_000_000).saturating_add(ns);
        Ok(Stat {
            mode: Mode(stat.st_mode as _),
            bytes: stat.st_size as u64,
            inode: Inode(stat.st_dev as u64, stat.st_ino),
            links: stat.st_nlink as u64,
            modified_ns: ns(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed_ns: ns(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            owner: Owner(stat.st_uid, stat.st_gid),
        })
    }

    pub fn read_link(&self) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.folder, self.name, Vec::new())?.into_bytes())
    }

    pub fn open_to_read(&self) -> io::Result<File> {
        self.open(OFlags::RDONLY)
    }

    /// Fails if it exists. Only the user can read it.
    pub fn create(&self) -> io::Result<File> {
        self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
    }

    pub fn open_or_create(&self) -> io::Result<File> {
        self.open(OFlags::RDWR | OFlags::CREATE)
    }

    pub fn make_link(&self, target: &Path) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.folder, self.name)?)
    }

    /// Only the user can enter it.
    pub fn make_folder(&self) -> io::Result<()> {
        Ok(fs::mkdirat(&self.folder, self.name, fs::Mode::RWXU)?)
    }

    pub fn make_pipe(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        return Ok(fs::mkfifoat(&self.folder, self.name, fs::Mode::RUSR)?);
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Gives the same file another name.
    pub fn link_as(&self, new: &Entry) -> io::Result<()> {
        let flags = AtFlags::empty();
        fs::linkat(&self.folder, self.name, &new.folder, new.name, flags).map_err(Into::into)
    }

    pub fn rename_to(&self, new: &Entry) -> io::Result<()> {
        fs::renameat(&self.folder, self.name, &new.folder, new.name).map_err(Into::into)
    }

    pub fn set_mode(&self, mode: Mode) -> io::Result<()> {
        // The handle needs no permission on the file, and its name in /proc leads to nothing else.
        #[cfg(target_os = "linux")]
        let changed = {
            let handle = self.open(OFlags::PATH)?;
            let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
            fs::chmod(path, mode.native())
        };
        #[cfg(not(target_os = "linux"))]
        let changed = {
            let flags = AtFlags::SYMLINK_NOFOLLOW;
            fs::chmodat(&self.folder, self.name, mode.native(), flags)
        };
        Ok(changed?)
    }

    pub fn set_owner(&self, Owner(user, group): Owner) -> io::Result<()> {
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        Ok(fs::chownat(&self.folder, self.name, user, group, flags)?)
    }

    pub fn remove_file(&self) -> io::Result<()> {
        Ok(fs::unlinkat(&self.folder, self.name, AtFlags::empty())?)
    }

    pub fn remove_empty_folder(&self) -> io::Result<()> {
        Ok(fs::unlinkat(&self.folder, self.name, AtFlags::REMOVEDIR)?)
    }

    fn open(&self, access: OFlags) -> io::Result<File> {
        // Without NONBLOCK, a named pipe in the file's place would hold this up.
        let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let if_new = fs::Mode::RUSR | fs::Mode::WUSR;
        Ok(fs::openat(&self.folder, self.name, flags, if_new)?.into())
    }
}

fn if_present(entry: io::Result<Entry>) -> io::Result<Option<(Entry, Stat)>> {
    let found = entry.and_then(|entry| entry.stat().map(|stat| (entry, stat)));
    match found.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        _ => found.map(Some),
    }
}

#[cfg(target_os = "linux")]
fn open_folder_strictly(root: Option<BorrowedFd>, path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC | OFlags::PATH;
    let mut rules = fs::ResolveFlags::NO_SYMLINKS;
    rules.set(fs::ResolveFlags::IN_ROOT, root.is_some());
    let start = root.unwrap_or(fs::CWD);
    fs::openat2(start, path, flags, fs::Mode::empty(), rules)
}

#[cfg(target_os = "macos")]
fn open_folder_strictly(_: Option<BorrowedFd>, path: &Path) -> rustix::io::Result<OwnedFd> {
    let no_links = OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as u32);
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC | no_links;
    fs::open(path, flags, fs::Mode::empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::entry::Kind;

    #[test]
    fn no_link_is_followed_on_the_way_or_at_the_end() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::write(root.join("file"), "kept").unwrap();
        let mode = || Entry::at(&root.join("file")).unwrap().stat().unwrap().mode;
        let mode_before = mode();
        crate::os::file::symlink(&root, &root.join("to-folder")).unwrap();
        assert!(Entry::at(&root.join("to-folder/file")).is_err());

        let path = root.join("to-file");
        let link = Entry::at(&path).unwrap();
        link.make_link(Path::new("file")).unwrap();
        assert_eq!(link.stat().unwrap().mode.kind(), Kind::Link);
        assert!(link.open_to_read().is_err());
        assert!(link.open_or_create().is_err());
        let _ = link.set_mode(Mode::FILE);
        assert_eq!(mode(), mode_before);
    }
}
