//! What the standard library leaves to each system about files: modes, links and identity.

use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Tells a file from another that has taken its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn at(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        Ok(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }
}

/// The paths in a folder. One that can't be read has none.
pub fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}

/// The time since it was last written.
pub fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// Fails if the file exists. The umask applies to `permissions`.
pub fn create_new(path: &Path, permissions: Option<&Permissions>) -> io::Result<File> {
    let mode = permissions.map_or(0o666, |permissions| permissions.mode() & 0o777);
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)
}

/// Makes `bytes` all that the file holds, and never leaves it empty on the way.
pub fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, 0)?;
    file.set_len(bytes.len() as u64)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn is_owned_by_user(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Takes away whatever access other users have. Changes nothing if they have none.
pub fn make_private(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    std::fs::set_permissions(path, Permissions::from_mode(mode & 0o700))
}

/// Lets the user read and write the file, and nobody else.
pub fn set_user_only(path: &Path) -> io::Result<()> {
    std::fs::set_permissions(path, Permissions::from_mode(0o600))
}

/// When the file, its mode or its links last changed, in milliseconds since the Unix epoch.
/// No program can set this time.
pub fn changed_ms(metadata: &Metadata) -> u64 {
    let whole_seconds = metadata.ctime().saturating_mul(1000);
    whole_seconds.saturating_add(metadata.ctime_nsec() / 1_000_000) as u64
}

/// A number that changes whenever the file does. It is stored, so it is the same in every release.
pub fn change_stamp(metadata: &Metadata) -> i64 {
    let parts = [
        metadata.ctime(),
        metadata.ctime_nsec(),
        metadata.size() as i64,
        metadata.ino() as i64,
    ];
    parts.into_iter().fold(1, |stamp: i64, part| {
        stamp.wrapping_mul(1_000_000_007).wrapping_add(part)
    })
}

/// For storing a path whatever its encoding.
pub fn path_to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
