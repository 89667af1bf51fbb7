//! What the standard library leaves to each system about files: permissions, links and identity.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt, symlink_dir, symlink_file};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, CreateDirectoryW, FILE_FLAG_BACKUP_SEMANTICS, FILE_READ_ATTRIBUTES,
    GetFileInformationByHandle, READ_CONTROL,
};

use super::security::{self, Descriptor};
use super::{check, permissions, wide};

/// From 1601 to 1970, in tenths of a microsecond.
const UNIX_EPOCH_TICKS: i64 = 116_444_736_000_000_000;

/// Makes a folder, and any missing parents, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent().filter(|parent| *parent != Path::new("")) {
        create_private_dir(parent)?;
    }
    let private = Descriptor::private()?;
    // SAFETY: the name and the descriptor outlive the call.
    let made = check(unsafe { CreateDirectoryW(wide(path).as_ptr(), &private.attributes()) });
    if path.is_dir() { Ok(()) } else { made }
}

/// The folder that any sandboxed command may write, if the system has one.
pub fn shared_temp() -> Option<PathBuf> {
    None
}

/// A place for temporary files that is not in [`shared_temp`].
pub fn guarded_temp() -> PathBuf {
    std::env::temp_dir()
}

/// It may be a folder.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
}

/// To ask about a file or a folder, which stays free for others to use.
pub(super) fn open_for(path: &Path, access: u32, flags: u32) -> io::Result<File> {
    let mut options = File::options();
    options.access_mode(access | FILE_READ_ATTRIBUTES);
    options
        .custom_flags(flags | FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
}

pub fn read_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(bytes)
}

pub(super) fn information(file: &File) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the pointer is to a value of the right type.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    Ok(found)
}

/// A volume, and a file's number on it.
pub(super) fn identity_of(found: &BY_HANDLE_FILE_INFORMATION) -> (u64, u64) {
    let index = u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow);
    (found.dwVolumeSerialNumber.into(), index)
}

pub(in crate::os) fn identity(path: &Path) -> io::Result<(u64, u64)> {
    Ok(identity_of(&information(&open_for(path, 0, 0)?)?))
}

/// Fails if the file exists.
pub fn create_new(path: &Path, permissions: Option<&Permissions>) -> io::Result<File> {
    let file = File::create_new(path)?;
    if let Some(read_only) = permissions.filter(|permissions| permissions.readonly()) {
        file.set_permissions(read_only.clone())?;
    }
    Ok(file)
}

/// Makes `bytes` all that the file holds, and never leaves it empty on the way.
pub fn overwrite(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)
}

/// It needs developer mode.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    if link.with_file_name(target).is_dir() {
        symlink_dir(target, link)
    } else {
        symlink_file(target, link)
    }
}

pub fn is_owned_by_user(path: &Path) -> io::Result<bool> {
    security::is_users(&open_for(path, READ_CONTROL, 0)?)
}

/// Never, since a sandboxed command can't change permissions.
pub fn is_closed_by_user(_: &Metadata) -> bool {
    false
}

/// Changes nothing if it takes no permissions from the folder above.
pub fn make_private(path: &Path) -> io::Result<()> {
    if permissions::inherits(path)? {
        set_user_only(path)?;
    }
    Ok(())
}

/// Lets the user read and write the file, and no other user.
pub fn set_user_only(path: &Path) -> io::Result<()> {
    Descriptor::private()?.impose_on(path)
}

pub(super) fn unix_ns(ticks: i64) -> i64 {
    ticks.saturating_sub(UNIX_EPOCH_TICKS).saturating_mul(100)
}

/// When the file was last made or written, in milliseconds since the Unix epoch.
pub fn changed_ms(metadata: &Metadata) -> u64 {
    let ticks = metadata.last_write_time().max(metadata.creation_time());
    (unix_ns(ticks as i64) / 1_000_000).max(0) as u64
}

/// A number that changes whenever the file does. It is stored, so it is the same in every release.
pub fn change_stamp(metadata: &Metadata) -> i64 {
    crate::os::file::stamp_of([
        metadata.last_write_time() as i64,
        metadata.creation_time() as i64,
        metadata.file_size() as i64,
        metadata.file_attributes().into(),
    ])
}

pub fn path_to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// A name that is not Unicode becomes one that no file can have.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("?"))
}
