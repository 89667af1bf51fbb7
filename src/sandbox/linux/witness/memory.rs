//! Looking into the thread that made a call.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::os::process::read_memory;
use crate::os::unix::procfs::Proc;
use crate::sandbox::linux::abi::Abi;

const MAX_ADDRESS_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub thread: Pid,
    pub abi: Abi,
    pub proc: &'a Proc,
}

impl Caller<'_> {
    pub fn string(&self, address: u64) -> Option<OsString> {
        // Most paths are short, and each page that is read costs time.
        [256, libc::PATH_MAX as usize].into_iter().find_map(|size| {
            let mut bytes = vec![0; size];
            let count = read_memory(self.thread, address, &mut bytes).ok()?;
            bytes.truncate(memchr::memchr(0, &bytes[..count])?);
            Some(OsString::from_vec(bytes))
        })
    }

    /// The caller bounds `length`.
    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        let is_whole = length == 0
            || read_memory(self.thread, address, &mut bytes).is_ok_and(|count| count == length);
        is_whole.then_some(bytes).ok_or(Errno::FAULT)
    }

    /// Numbers of `width` bytes each.
    pub fn numbers(&self, address: u64, count: usize, width: usize) -> Result<Vec<u64>, Errno> {
        Ok(self
            .bytes(address, count * width)?
            .chunks(width)
            .map(number)
            .collect())
    }

    pub fn words(&self, address: u64, count: usize) -> Result<Vec<u64>, Errno> {
        self.numbers(address, count, self.abi.word_bytes())
    }

    pub fn socket_address(&self, address: u64, length: u64) -> Result<Vec<u8>, Errno> {
        let length = Some(length as u32 as usize).filter(|length| *length <= MAX_ADDRESS_BYTES);
        self.bytes(address, length.ok_or(Errno::INVAL)?)
    }

    pub fn descriptor(&self, number: u64) -> Result<OwnedFd, Errno> {
        let number = Some(number as i32)
            .filter(|number| *number >= 0)
            .ok_or(Errno::BADF)?;
        // Most calls come from a process's first thread, and finding that takes time.
        let process = pidfd_open(self.thread, PidfdFlags::empty()).or_else(|_| {
            pidfd_open(
                self.proc.leader_of(self.thread).ok_or(Errno::SRCH)?,
                PidfdFlags::empty(),
            )
        })?;
        pidfd_getfd(process, number, PidfdGetfdFlags::empty())
    }
}

/// From at most eight bytes, the lowest first.
pub fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
}
