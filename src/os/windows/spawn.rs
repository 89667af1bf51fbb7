//! Starting a program with what the standard library can't give it: a token, a job or a pseudo console.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Security::SECURITY_CAPABILITIES;
use windows_sys::Win32::System::SystemServices::SE_GROUP_ENABLED;
use windows_sys::Win32::System::Threading::{
    CREATE_UNICODE_ENVIRONMENT, CreateProcessAsUserW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, GetExitCodeProcess, INFINITE, InitializeProcThreadAttributeList,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST,
    PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, PROC_THREAD_ATTRIBUTE_SECURITY_CAPABILITIES,
    PROCESS_INFORMATION, STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
    WaitForSingleObject,
};

use super::console::{self, PseudoConsole};
use super::job::Job;
use super::process::{find_program, inherited_variable};
use super::security::{Sid, Token};
use super::{check, command_line, own, wide};

const MAX_ATTRIBUTES: u32 = 3;

pub struct Start<'a> {
    pub argv: &'a [String],
    pub cwd: &'a Path,
    pub env: &'a BTreeMap<String, String>,
    pub streams: Streams<'a>,
    pub restraint: Option<&'a Restraint>,
    pub job: &'a Job,
}

pub enum Streams<'a> {
    Console(&'a PseudoConsole),
    /// The three standard ones, and others with the numbers that the program knows them by.
    Handles([OwnedHandle; 3], Vec<(i32, BorrowedHandle<'a>)>),
}

pub enum Restraint {
    Token(Token),
    Container {
        package: Sid,
        capabilities: Vec<Sid>,
    },
}

pub struct Child(OwnedHandle);

/// It points to its values, which must outlive it.
struct Attributes(Vec<usize>);

impl Start<'_> {
    /// The program is in the job from its first instruction, and inherits only the handles that are named.
    pub fn spawn(self) -> io::Result<Child> {
        let mut env = BTreeMap::from_iter(
            self.env
                .iter()
                .map(|(name, value)| (name.to_uppercase(), value.clone())),
        );
        let (name, arguments) = self.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let path = env.get("PATH").map_or("", String::as_str);
        let program = find_program(name, path.as_ref(), self.cwd)
            .ok_or_else(|| io::Error::other("no such program"))?;
        let (program, line) = command_line::build(&program, arguments)?;

        let mut start = STARTUPINFOEXW::default();
        start.StartupInfo.cb = size_of_val(&start) as u32;
        start.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
        let mut inherited = Vec::new();
        if let Streams::Handles(standard, others) = &self.streams {
            inherited.extend(standard.iter().map(AsRawHandle::as_raw_handle));
            for (number, handle) in others {
                inherited.push(handle.as_raw_handle());
                env.insert(
                    inherited_variable(*number),
                    (handle.as_raw_handle() as usize).to_string(),
                );
            }
        }
        let of_console = match self.streams {
            Streams::Console(_) => console::standard_streams()?,
            Streams::Handles(..) => Vec::new(),
        };
        let standard = |index: usize| {
            let of_console = of_console.get(index).map(AsRawHandle::as_raw_handle);
            of_console
                .or(inherited.get(index).copied())
                .unwrap_or_default()
        };
        let named = &mut start.StartupInfo;
        [named.hStdInput, named.hStdOutput, named.hStdError] = [0, 1, 2].map(standard);
        let variables = env.iter().map(|(name, value)| format!("{name}={value}\0"));
        let variables = wide(String::from_iter(variables) + "\0");

        let job = [self.job.0.as_raw_handle()];
        let (token, package, capabilities): (HANDLE, _, &[Sid]) = match self.restraint {
            Some(Restraint::Token(token)) => (token.0.as_raw_handle(), None, &[]),
            Some(Restraint::Container {
                package,
                capabilities,
            }) => (null_mut(), Some(package), capabilities),
            None => (null_mut(), None, &[]),
        };
        let mut capabilities = Vec::from_iter(
            capabilities
                .iter()
                .map(|sid| sid.with(SE_GROUP_ENABLED as u32)),
        );
        let container = package.map(|package| SECURITY_CAPABILITIES {
            AppContainerSid: package.as_ptr(),
            Capabilities: capabilities.as_mut_ptr(),
            CapabilityCount: capabilities.len() as u32,
            Reserved: 0,
        });

        let mut attributes = Attributes::new()?;
        let mut started = PROCESS_INFORMATION::default();
        // SAFETY: each value is of the type and size that its attribute takes. They and the strings
        // outlive the last call, which gives two new handles.
        unsafe {
            attributes.set(PROC_THREAD_ATTRIBUTE_JOB_LIST, &job[..])?;
            if let Some(container) = &container {
                attributes.set(PROC_THREAD_ATTRIBUTE_SECURITY_CAPABILITIES, container)?;
            }
            if let Streams::Console(console) = self.streams {
                attributes.set_raw(
                    PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
                    console.0 as _,
                    size_of::<usize>(),
                )?;
            } else {
                for handle in &inherited {
                    check(SetHandleInformation(
                        *handle,
                        HANDLE_FLAG_INHERIT,
                        HANDLE_FLAG_INHERIT,
                    ))?;
                }
                attributes.set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &inherited[..])?;
            }
            start.lpAttributeList = attributes.as_ptr();
            check(CreateProcessAsUserW(
                token,
                wide(program).as_ptr(),
                wide(line).as_mut_ptr(),
                null(),
                null(),
                (!inherited.is_empty()).into(),
                EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT,
                variables.as_ptr().cast(),
                wide(self.cwd).as_ptr(),
                (&raw const start).cast(),
                &mut started,
            ))?;
            drop(own(started.hThread));
            own(started.hProcess).map(Child)
        }
    }
}

impl Child {
    /// Gives its exit code.
    pub fn wait(self) -> io::Result<i32> {
        let mut code = 0;
        // SAFETY: the handle is open, and the pointer is to a value of the right type.
        unsafe {
            WaitForSingleObject(self.0.as_raw_handle(), INFINITE);
            check(GetExitCodeProcess(self.0.as_raw_handle(), &mut code))?;
        }
        Ok(code as i32)
    }
}

impl Attributes {
    fn new() -> io::Result<Self> {
        let mut bytes = 0;
        // SAFETY: the first call only asks for the size, which the second has.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), MAX_ATTRIBUTES, 0, &mut bytes);
            let mut list = vec![0usize; bytes.div_ceil(size_of::<usize>())];
            check(InitializeProcThreadAttributeList(
                list.as_mut_ptr().cast(),
                MAX_ATTRIBUTES,
                0,
                &mut bytes,
            ))?;
            Ok(Self(list))
        }
    }

    fn as_ptr(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }

    /// # Safety
    ///
    /// `value` must be what the attribute takes, and live for as long as the list is used.
    unsafe fn set<T: ?Sized>(&mut self, attribute: u32, value: &T) -> io::Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { self.set_raw(attribute, (&raw const *value).cast(), size_of_val(value)) }
    }

    /// # Safety
    ///
    /// As for [`set`](Self::set).
    unsafe fn set_raw(
        &mut self,
        attribute: u32,
        value: *const c_void,
        size: usize,
    ) -> io::Result<()> {
        // SAFETY: the list is initialized, and the caller vouches for the rest.
        check(unsafe {
            UpdateProcThreadAttribute(
                self.as_ptr(),
                0,
                attribute as usize,
                value,
                size,
                null_mut(),
                null(),
            )
        })
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the list is initialized, and is not used again.
        unsafe { DeleteProcThreadAttributeList(self.as_ptr()) };
    }
}
