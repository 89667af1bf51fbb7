//! What the standard library leaves to each system about files: modes, links and identity.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// Makes a folder, and any missing parents, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The folder that any sandboxed command may write, if the system has one.
pub fn shared_temp() -> Option<PathBuf> {
    Some(crate::os::resolve(Path::new("/tmp")))
}

/// A place for temporary files that is not in [`shared_temp`].
pub fn guarded_temp() -> PathBuf {
    PathBuf::from("/var/tmp")
}

/// It does not wait for the writer of a named pipe.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// A device and an inode.
pub(in crate::os) fn identity(path: &Path) -> io::Result<(u64, u64)> {
    path.metadata().map(|found| (found.dev(), found.ino()))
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

pub fn is_owned_by_user(path: &Path) -> io::Result<bool> {
    path.metadata().map(|metadata| is_users(&metadata))
}

fn is_users(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Whether it is a folder of the user's that they can't list or enter.
pub fn is_closed_by_user(metadata: &Metadata) -> bool {
    metadata.is_dir() && is_users(metadata) && metadata.mode() & 0o500 != 0o500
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
    crate::os::file::stamp_of([
        metadata.ctime(),
        metadata.ctime_nsec(),
        metadata.size() as i64,
        metadata.ino() as i64,
    ])
}

/// For storing a path whatever its encoding.
pub fn path_to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
