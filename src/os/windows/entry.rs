//! Entries by way of their path, with their folder held open so that nobody can move it.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::{FileTypeExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ,
    FILE_SHARE_WRITE, FILE_WRITE_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandleEx,
    GetFinalPathNameByHandleW,
};

use super::check;
use super::file::{identity_of, information, open_for, symlink, unix_ns};
use crate::os::entry::{Inode, Mode, Owner, Stat};

const WRITE_BITS: u32 = 0o200;
/// In UTF-16 units.
const LONGEST_PATH: usize = 32_768;

/// Where absolute paths start, which is the same for every process.
#[derive(Default, Clone)]
pub struct Root(());

#[derive(Clone)]
pub struct Folder(Arc<Path>);

pub struct Entry<'a> {
    path: Cow<'a, Path>,
    _folder: Option<File>,
}

/// Where an open file really is.
pub(super) fn location(file: &File) -> io::Result<PathBuf> {
    let mut name = Vec::<u16>::with_capacity(LONGEST_PATH);
    // SAFETY: the buffer has room for as many units as it is said to, and that many are written.
    unsafe {
        let room = LONGEST_PATH as u32;
        let length = GetFinalPathNameByHandleW(file.as_raw_handle(), name.as_mut_ptr(), room, 0);
        check((1..room).contains(&length).into())?;
        name.set_len(length as usize);
    }
    Ok(OsString::from_wide(&name).into())
}

/// Whether the file was reached by `path` with no link on the way.
pub(super) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let spelling = |path: &Path| {
        let path = PathBuf::from_iter(path.components())
            .to_string_lossy()
            .to_uppercase();
        let path = path.replacen(r"\\?\UNC\", r"\\", 1);
        path.trim_start_matches(r"\\?\").to_owned()
    };
    Ok(spelling(&location(file)?) == spelling(path))
}

impl Root {
    pub fn hold() -> io::Result<Self> {
        Ok(Self(()))
    }

    /// Fails if any folder on the way is a link. The entry itself need not exist.
    pub fn entry<'a>(&self, path: &'a Path) -> io::Result<Entry<'a>> {
        let parent = path.parent().ok_or(ErrorKind::InvalidInput)?;
        let mut options = File::options();
        options
            .read(true)
            .share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE);
        let folder = options
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
            .open(parent)?;
        if !folder.metadata()?.is_dir() || !is_at(&folder, parent)? {
            return Err(ErrorKind::NotADirectory.into());
        }
        Ok(Entry {
            path: path.into(),
            _folder: Some(folder),
        })
    }

    /// `None` if nothing has that name, or only by way of a link.
    pub fn find<'a>(&self, path: &'a Path) -> io::Result<Option<(Entry<'a>, Stat)>> {
        let found = self
            .entry(path)
            .and_then(|entry| entry.stat().map(|stat| (entry, stat)));
        match found.as_ref().err().map(io::Error::kind) {
            Some(ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            _ => found.map(Some),
        }
    }

    pub fn find_beside<'a>(
        &self,
        _: &Entry,
        path: &'a Path,
    ) -> io::Result<Option<(Entry<'a>, Stat)>> {
        self.find(path)
    }

    pub fn reach(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }
}

impl Folder {
    /// For perch's own folders, which no command can change.
    pub fn open(path: &Path) -> io::Result<Self> {
        path.metadata().map(|_| Self(path.into()))
    }

    pub fn entry<'a>(&self, name: &'a str) -> Entry<'a> {
        Entry {
            path: self.0.join(name).into(),
            _folder: None,
        }
    }
}

impl Entry<'_> {
    /// Of all permissions, the mode tells only whether a file is marked read-only.
    pub fn stat(&self) -> io::Result<Stat> {
        let file = open_for(&self.path, 0, FILE_FLAG_OPEN_REPARSE_POINT)?;
        let (metadata, found) = (file.metadata()?, information(&file)?);
        let mut times = FILE_BASIC_INFO::default();
        let size = size_of_val(&times) as u32;
        // SAFETY: the pointer is to a value of the type and size that are named.
        check(unsafe {
            GetFileInformationByHandleEx(
                file.as_raw_handle(),
                FileBasicInfo,
                (&raw mut times).cast(),
                size,
            )
        })?;

        let mode = match metadata.file_type() {
            kind if kind.is_symlink() => Mode(0o120_777),
            kind if kind.is_dir() => Mode::ORDINARY_FOLDER,
            _ if metadata.permissions().readonly() => Mode(Mode::FILE.0 | 0o444),
            _ => Mode(Mode::FILE.0 | 0o444 | WRITE_BITS),
        };
        let (volume, index) = identity_of(&found);
        Ok(Stat {
            mode,
            bytes: metadata.len(),
            inode: Inode(volume, index),
            links: found.nNumberOfLinks.into(),
            modified_ns: unix_ns(times.LastWriteTime),
            changed_ns: unix_ns(times.ChangeTime),
            owner: Owner(0, 0),
        })
    }

    pub fn read_link(&self) -> io::Result<Vec<u8>> {
        Ok(self.path.read_link()?.into_os_string().into_encoded_bytes())
    }

    pub fn open_to_read(&self) -> io::Result<File> {
        self.open(File::options().read(true))
    }

    /// Fails if it exists. It takes its folder's permissions.
    pub fn create(&self) -> io::Result<File> {
        File::create_new(&self.path)
    }

    pub fn open_or_create(&self) -> io::Result<File> {
        self.open(
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false),
        )
    }

    pub fn make_link(&self, target: &Path) -> io::Result<()> {
        symlink(target, &self.path)
    }

    pub fn make_folder(&self) -> io::Result<()> {
        fs::create_dir(&self.path)
    }

    pub fn make_pipe(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Gives the same file another name.
    pub fn link_as(&self, new: &Entry) -> io::Result<()> {
        fs::hard_link(&self.path, &new.path)
    }

    pub fn rename_to(&self, new: &Entry) -> io::Result<()> {
        fs::rename(&self.path, &new.path)
    }

    pub fn set_mode(&self, mode: Mode) -> io::Result<()> {
        let file = open_for(
            &self.path,
            FILE_WRITE_ATTRIBUTES,
            FILE_FLAG_OPEN_REPARSE_POINT,
        )?;
        let metadata = file.metadata()?;
        let mut permissions = metadata.permissions();
        permissions.set_readonly(mode.0 & WRITE_BITS == 0);
        if !metadata.is_file() || permissions == metadata.permissions() {
            return Ok(());
        }
        file.set_permissions(permissions)
    }

    /// Owners are not kept.
    pub fn set_owner(&self, _: Owner) -> io::Result<()> {
        Ok(())
    }

    pub fn remove_file(&self) -> io::Result<()> {
        if self.path.symlink_metadata()?.file_type().is_symlink_dir() {
            return fs::remove_dir(&self.path);
        }
        fs::remove_file(&self.path)
    }

    pub fn remove_empty_folder(&self) -> io::Result<()> {
        fs::remove_dir(&self.path)
    }

    fn open(&self, options: &mut OpenOptions) -> io::Result<File> {
        let file = options
            .custom_flags(FILE_FLAG_OPEN_REPARSE_POINT)
            .open(&self.path)?;
        if file.metadata()?.is_symlink() {
            return Err(io::Error::other("it is a link"));
        }
        Ok(file)
    }
}
