//! A job holds a process and all that it starts. They end when its last handle closes.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, QueryFullProcessImageNameW,
};

use super::{check, own};

const MAX_LISTED: usize = 32;
/// What `taskkill` gives too.
const KILLED_CODE: u32 = 1;

pub struct Job(pub(super) OwnedHandle);

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for some.
#[repr(C)]
#[derive(Default)]
struct Members {
    assigned: u32,
    listed: u32,
    ids: [usize; MAX_LISTED],
}

/// What was not filled in is zero.
///
/// # Safety
///
/// `T` must be the struct for `class`.
unsafe fn query<T: Default>(job: HANDLE, class: i32) -> T {
    let mut found = T::default();
    let size = size_of::<T>() as u32;
    // SAFETY: the buffer is as large as it is said to be, and the caller vouches for its type.
    unsafe { QueryInformationJobObject(job, class, (&raw mut found).cast(), size, null_mut()) };
    found
}

/// Whether this process is in a job that lets its children out.
pub(super) fn can_be_left() -> bool {
    // SAFETY: the type is that of the class.
    let limits: JOBOBJECT_EXTENDED_LIMIT_INFORMATION =
        unsafe { query(null_mut(), JobObjectExtendedLimitInformation) };
    limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0
}

impl Job {
    pub fn new() -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // A crash would otherwise wait behind a dialog that nobody sees.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        let (class, size) = (
            JobObjectExtendedLimitInformation,
            size_of_val(&limits) as u32,
        );
        // SAFETY: the handle is new, and the pointer is to a value of the type and size that are named.
        unsafe {
            let job = own(CreateJobObjectW(null(), null()))?;
            check(SetInformationJobObject(
                job.as_raw_handle(),
                class,
                (&raw const limits).cast(),
                size,
            ))?;
            Ok(Self(job))
        }
    }

    pub fn terminate(&self) {
        // SAFETY: it takes no pointer.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED_CODE) };
    }

    pub fn is_empty(&self) -> bool {
        self.accounts().ActiveProcesses == 0
    }

    /// It grows while any of its processes computes.
    pub fn processor_time(&self) -> i64 {
        let accounts = self.accounts();
        accounts.TotalUserTime + accounts.TotalKernelTime
    }

    fn accounts(&self) -> JOBOBJECT_BASIC_ACCOUNTING_INFORMATION {
        // SAFETY: the type is that of the class.
        unsafe { query(self.0.as_raw_handle(), JobObjectBasicAccountingInformation) }
    }

    /// Of its first few programs.
    pub fn names(&self) -> Vec<String> {
        // SAFETY: the type is that of the class.
        let members: Members =
            unsafe { query(self.0.as_raw_handle(), JobObjectBasicProcessIdList) };
        let ids = members.ids.iter().take(members.listed as usize);
        ids.filter_map(|id| program_name(*id as u32)).collect()
    }
}

fn program_name(id: u32) -> Option<String> {
    let mut path = [0; 1024];
    let mut length = path.len() as u32;
    // SAFETY: the handle is new, and the buffer is as long as it is said to be.
    unsafe {
        let process = own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, id)).ok()?;
        check(QueryFullProcessImageNameW(
            process.as_raw_handle(),
            0,
            path.as_mut_ptr(),
            &mut length,
        ))
        .ok()?;
    }
    let path = String::from_utf16_lossy(path.get(..length as usize)?);
    path.rsplit('\\').next().map(String::from)
}
