//! What macOS says about other processes. It stands in for `procfs.rs`.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::time::Duration;

use rustix::process::Pid;

use super::Process;

/// Nothing signals the exit of a process that is not one's child.
pub const ORPHAN_CHECK: Option<Duration> = Some(Duration::from_millis(250));
const MAX_PROCESSES: usize = 1 << 15;

pub struct Proc;

pub struct TcpListening {
    pub port: u16,
    pub inode: u64,
}

/// The processes below one root, or in the session that it leads.
pub struct Descendants(Pid);

/// macOS can't, so orphans are found by their session.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub fn has_unadopted_orphans() -> bool {
    Descendants::of(rustix::process::getpid())
        .list(&Proc)
        .iter()
        .any(|process| !process.is_zombie)
}

impl Proc {
    pub fn open() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn is_running(&self, pid: Pid) -> bool {
        // SAFETY: this kind of information is this struct, which holds only integers.
        unsafe { information::<libc::proc_taskinfo>(pid, libc::PROC_PIDTASKINFO) }
            .is_some_and(|task| task.pti_numrunning > 0)
    }

    fn all(&self) -> Vec<Process> {
        let mut pids = vec![0; MAX_PROCESSES];
        // SAFETY: the buffer is as large as the size that is given.
        let count = unsafe {
            libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32)
        };
        pids.truncate(count.try_into().unwrap_or(0));
        let process = |pid| {
            // SAFETY: this kind of information is this struct, which holds only integers.
            let info = unsafe { information::<libc::proc_bsdinfo>(pid, libc::PROC_PIDTBSDINFO) }?;
            let name = info
                .pbi_comm
                .iter()
                .take_while(|byte| **byte != 0)
                .map(|byte| char::from(*byte as u8))
                .collect();
            Some(Process {
                pid,
                name,
                parent: info.pbi_ppid as i32,
                group: info.pbi_pgid as i32,
                is_zombie: info.pbi_status == libc::SZOMB,
            })
        };
        pids.into_iter()
            .filter_map(Pid::from_raw)
            .filter_map(process)
            .collect()
    }
}

/// # Safety
///
/// `T` must be the struct for `kind`, and valid for any bytes.
unsafe fn information<T>(pid: Pid, kind: i32) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as i32;
    // SAFETY: the buffer is as large as the size that is given, and the caller vouches for its type.
    unsafe {
        (libc::proc_pidinfo(pid.as_raw_pid(), kind, 0, value.as_mut_ptr().cast(), size) == size)
            .then(|| value.assume_init())
    }
}

impl Descendants {
    pub fn of(root: Pid) -> Self {
        Self(root)
    }

    pub fn list(&mut self, proc: &Proc) -> Vec<Process> {
        let others = proc
            .all()
            .into_iter()
            .filter(|process| process.pid != self.0);
        let (mut found, mut rest): (Vec<_>, Vec<_>) = others.partition(|process| {
            rustix::process::getsid(Some(process.pid)) == Ok(self.0)
                || process.parent == self.0.as_raw_pid()
        });
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|process| process.pid.as_raw_pid()) {
            found.extend(rest.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        found
    }
}
