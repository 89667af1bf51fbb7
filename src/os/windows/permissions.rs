//! One file's access control list, as bytes. A change to it reaches nothing else.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetKernelObjectSecurity, SE_DACL_AUTO_INHERIT_REQ,
    SE_DACL_AUTO_INHERITED, SE_DACL_PRESENT, SE_DACL_PROTECTED, SE_SELF_RELATIVE,
    SetKernelObjectSecurity,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_OPEN_REPARSE_POINT, READ_CONTROL, WRITE_DAC,
};

use super::check;
use super::entry::is_at;
use super::file::{information, open_for};

/// A descriptor's revision, flags and four offsets, of which the list's is the last.
const HEAD_BYTES: usize = 20;

pub struct Permissions {
    file: File,
    flags: u16,
    /// Empty where there is none, and so anybody may do anything.
    pub list: Vec<u8>,
}

/// Whether it takes permissions from the folder above.
pub(super) fn inherits(path: &Path) -> io::Result<bool> {
    Ok(Permissions::of(open_for(path, READ_CONTROL, 0)?)?.inherits())
}

impl Permissions {
    /// Fails if a link is on the way. One at the end is not followed.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open_for(path, READ_CONTROL | WRITE_DAC, FILE_FLAG_OPEN_REPARSE_POINT)?;
        if !is_at(&file, path)? {
            return Err(io::Error::other("a link leads to it"));
        }
        Self::of(file)
    }

    fn of(file: File) -> io::Result<Self> {
        let (handle, wanted, mut bytes) = (file.as_raw_handle(), DACL_SECURITY_INFORMATION, 0);
        // SAFETY: the first call only asks for the size, which the second has.
        let words = unsafe {
            GetKernelObjectSecurity(handle, wanted, null_mut(), 0, &mut bytes);
            let mut words = vec![0u32; (bytes as usize).max(HEAD_BYTES).div_ceil(4)];
            check(GetKernelObjectSecurity(
                handle,
                wanted,
                words.as_mut_ptr().cast(),
                bytes,
                &mut bytes,
            ))?;
            words
        };
        let (flags, offset) = ((words[0] >> 16) as u16, words[4] as usize);
        let rest = words
            .iter()
            .flat_map(|word| word.to_le_bytes())
            .skip(offset);
        let list = if offset == 0 {
            Vec::new()
        } else {
            rest.collect()
        };
        Ok(Self { file, flags, list })
    }

    pub fn inherits(&self) -> bool {
        self.flags & SE_DACL_PROTECTED == 0
    }

    /// A link to a folder is none.
    pub fn is_folder(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.is_dir())
    }

    pub fn has_other_names(&self) -> bool {
        information(&self.file).is_ok_and(|found| found.nNumberOfLinks > 1)
    }

    pub fn save(&self) -> io::Result<()> {
        let mut flags = self.flags | SE_SELF_RELATIVE | SE_DACL_PRESENT;
        // Without the request, Windows would forget which entries were inherited.
        if flags & SE_DACL_AUTO_INHERITED != 0 {
            flags |= SE_DACL_AUTO_INHERIT_REQ;
        }
        let mut words = vec![1 | u32::from(flags) << 16, 0, 0, 0, HEAD_BYTES as u32];
        words.extend(
            self.list
                .as_chunks()
                .0
                .iter()
                .map(|word| u32::from_le_bytes(*word)),
        );
        // A list says how long it is, which must not be more than there is.
        if words
            .get(5)
            .is_none_or(|head| (head >> 16) as usize > self.list.len())
        {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // SAFETY: the descriptor holds the whole list, and outlives the call.
        check(unsafe {
            SetKernelObjectSecurity(
                self.file.as_raw_handle(),
                DACL_SECURITY_INFORMATION,
                words.as_mut_ptr().cast(),
            )
        })
    }
}
