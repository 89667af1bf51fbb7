//! A name in a folder, reached and changed without ever following a link.
//!
//! For work outside the sandbox on files that a command inside it can swap at any moment.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, OFlags, RawMode};

/// A file's kind and permissions, in the bits that Unix gives them. Checkpoints store those.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mode(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link,
    Other,
}

pub struct Stat {
    pub mode: Mode,
    pub bytes: u64,
}

pub struct Entry<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl Mode {
    /// A regular file with no permissions.
    pub const FILE: Self = Self(0o100_000);

    pub fn kind(self) -> Kind {
        match FileType::from_raw_mode(self.0 as RawMode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            _ => Kind::Other,
        }
    }

    pub fn owner_can_write(self) -> bool {
        self.0 & 0o200 != 0
    }
}

impl<'a> Entry<'a> {
    /// Fails if any folder on the way is a link. The entry itself need not exist.
    pub fn at(path: &'a Path) -> io::Result<Self> {
        let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let folder = open_folder_strictly(parent)?;
        Ok(Self { folder, name })
    }

    pub fn stat(&self) -> io::Result<Stat> {
        let stat = fs::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Stat {
            mode: Mode(stat.st_mode as _),
            bytes: stat.st_size as u64,
        })
    }

    pub fn read_link(&self) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.folder, self.name, Vec::new())?.into_bytes())
    }

    pub fn open_to_read(&self) -> io::Result<File> {
        self.open(OFlags::RDONLY)
    }

    /// Makes the file, or writes over it in place.
    pub fn write(&self, bytes: &[u8], mode: Mode) -> io::Result<()> {
        let mut file = self.open(OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?;
        file.write_all(bytes)?;
        let permissions = fs::Mode::from_raw_mode((mode.0 & 0o777) as RawMode);
        Ok(fs::fchmod(&file, permissions)?)
    }

    pub fn make_link(&self, target: &Path) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.folder, self.name)?)
    }

    pub fn make_folder(&self) -> io::Result<()> {
        let permissions = fs::Mode::from_raw_mode(0o777);
        Ok(fs::mkdirat(&self.folder, self.name, permissions)?)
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

#[cfg(target_os = "linux")]
fn open_folder_strictly(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC | OFlags::PATH;
    let no_links = fs::ResolveFlags::NO_SYMLINKS;
    fs::openat2(fs::CWD, path, flags, fs::Mode::empty(), no_links)
}

#[cfg(target_os = "macos")]
fn open_folder_strictly(path: &Path) -> rustix::io::Result<OwnedFd> {
    let no_links = OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as u32);
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC | no_links;
    fs::open(path, flags, fs::Mode::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_link_is_followed_on_the_way_or_at_the_end() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::write(root.join("file"), "kept").unwrap();
        crate::os::file::symlink(&root, &root.join("to-folder")).unwrap();
        assert!(Entry::at(&root.join("to-folder/file")).is_err());

        let path = root.join("to-file");
        let link = Entry::at(&path).unwrap();
        link.make_link(Path::new("file")).unwrap();
        assert_eq!(link.stat().unwrap().mode.kind(), Kind::Link);
        assert!(link.open_to_read().is_err());
        assert!(link.write(b"lost", Mode::FILE).is_err());
        assert_eq!(std::fs::read(root.join("file")).unwrap(), b"kept");
    }
}
