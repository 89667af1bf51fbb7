//! Who a process is: identifiers, tokens, AppContainers, and descriptors that name the user.

use std::fmt;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo, SDDL_REVISION_1,
    SE_FILE_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::Isolation::{
    CreateAppContainerProfile, DeleteAppContainerProfile,
};
use windows_sys::Win32::Security::{
    ACL, CreateRestrictedToken, DACL_SECURITY_INFORMATION, DISABLE_MAX_PRIVILEGE, FreeSid,
    GetLengthSid, GetSecurityDescriptorDacl, GetTokenInformation, LUA_TOKEN,
    OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID,
    SECURITY_ATTRIBUTES, SID_AND_ATTRIBUTES, SetTokenInformation, TOKEN_ADJUST_DEFAULT,
    TOKEN_ASSIGN_PRIMARY, TOKEN_DEFAULT_DACL, TOKEN_DUPLICATE, TOKEN_GROUPS, TOKEN_QUERY,
    TokenDefaultDacl, TokenGroups, TokenOwner, TokenUser, WRITE_RESTRICTED,
};
use windows_sys::Win32::System::SystemServices::SE_GROUP_LOGON_ID;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check, check_result, is_wine, own, wide};

/// A security identifier, word for word as Windows lays it out.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Sid(Vec<u32>);

pub struct Token(pub(super) OwnedHandle);

/// One that the system has allocated.
pub(super) struct Descriptor(PSECURITY_DESCRIPTOR);

impl Sid {
    /// `S-1-AUTHORITY-PART-…`, with at most 15 parts.
    pub fn new(authority: u8, parts: &[u32]) -> Self {
        let head = [[1, parts.len() as u8, 0, 0], [0, 0, 0, authority]].map(u32::from_le_bytes);
        Self([&head, parts].concat())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// # Safety
    ///
    /// `sid` must point to a valid one.
    unsafe fn copy(sid: PSID) -> Self {
        // SAFETY: an identifier is made of aligned words, and is as long as the system says.
        Self(
            unsafe { std::slice::from_raw_parts(sid.cast(), GetLengthSid(sid) as usize / 4) }
                .to_vec(),
        )
    }

    pub(super) fn as_ptr(&self) -> PSID {
        self.0.as_ptr().cast_mut().cast()
    }

    pub(super) fn with(&self, attributes: u32) -> SID_AND_ATTRIBUTES {
        SID_AND_ATTRIBUTES {
            Sid: self.as_ptr(),
            Attributes: attributes,
        }
    }
}

impl fmt::Display for Sid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "S-1-{}",
            self.0.get(1).map_or(0, |word| word.swap_bytes())
        )?;
        self.0
            .iter()
            .skip(2)
            .try_for_each(|part| write!(f, "-{part}"))
    }
}

impl Token {
    fn own(access: u32) -> io::Result<Self> {
        let mut token = null_mut();
        // SAFETY: the pointer is to a value of the right type, which gets a new handle.
        unsafe {
            check(OpenProcessToken(
                GetCurrentProcess(),
                access | TOKEN_QUERY,
                &mut token,
            ))?;
            own(token).map(Self)
        }
    }

    fn information(&self, class: i32) -> io::Result<Vec<usize>> {
        let (token, mut bytes) = (self.0.as_raw_handle(), 0);
        // SAFETY: the first call only asks for the size, which the second has.
        unsafe {
            GetTokenInformation(token, class, null_mut(), 0, &mut bytes);
            let mut found = vec![0usize; (bytes as usize).div_ceil(size_of::<usize>())];
            check(GetTokenInformation(
                token,
                class,
                found.as_mut_ptr().cast(),
                bytes,
                &mut bytes,
            ))?;
            Ok(found)
        }
    }

    /// The user, and who owns what this process makes. An administrator's differ.
    fn user_and_owner(&self) -> io::Result<[Sid; 2]> {
        // SAFETY: both answers start with a pointer to an identifier within themselves.
        let first = |found: Vec<usize>| unsafe { Sid::copy(*found.as_ptr().cast()) };
        Ok([
            first(self.information(TokenUser)?),
            first(self.information(TokenOwner)?),
        ])
    }

    /// The group that stands for this sign-in.
    fn logon(&self) -> io::Result<Option<Sid>> {
        const MARK: u32 = SE_GROUP_LOGON_ID as u32;
        let found = self.information(TokenGroups)?;
        // SAFETY: the answer is a count followed by that many groups, which point into it.
        unsafe {
            let list: *const TOKEN_GROUPS = found.as_ptr().cast();
            let groups: &[SID_AND_ATTRIBUTES] = std::slice::from_raw_parts(
                (&raw const (*list).Groups).cast(),
                (*list).GroupCount as usize,
            );
            let logon = groups.iter().find(|group| group.Attributes & MARK == MARK);
            Ok(logon.map(|group| Sid::copy(group.Sid)))
        }
    }

    /// This process's own with no privileges, and able to write only what one of `writers` may write too.
    /// No program starts unless Everyone and this sign-in are among them.
    pub fn write_restricted(writers: &[Sid]) -> io::Result<Self> {
        let parent = Self::own(TOKEN_DUPLICATE | TOKEN_ASSIGN_PRIMARY | TOKEN_ADJUST_DEFAULT)?;
        let needed = Vec::from_iter(parent.logon()?.into_iter().chain([Sid::new(1, &[0])]));
        let sids = Vec::from_iter(writers.iter().chain(&needed).map(|sid| sid.with(0)));

        // So that it can use the processes and pipes that it makes.
        let [user, _] = parent.user_and_owner()?;
        let allowed = [&user]
            .into_iter()
            .chain(writers)
            .map(|sid| format!("(A;;GA;;;{sid})"));
        let for_its_own =
            Descriptor::parse(&format!("D:(A;;GA;;;SY){}", String::from_iter(allowed)))?;
        let default = TOKEN_DEFAULT_DACL {
            DefaultDacl: for_its_own.list()?,
        };

        let flags = DISABLE_MAX_PRIVILEGE | LUA_TOKEN | WRITE_RESTRICTED;
        let (count, size) = (sids.len() as u32, size_of_val(&default) as u32);
        let (parent, mut token) = (parent.0.as_raw_handle(), null_mut());
        // SAFETY: the lists are as long as they are said to be and outlive the calls, and the handle is new.
        unsafe {
            check(CreateRestrictedToken(
                parent,
                flags,
                0,
                null(),
                0,
                null(),
                count,
                sids.as_ptr(),
                &mut token,
            ))?;
            let restricted = Self(own(token)?);
            check(SetTokenInformation(
                token,
                TokenDefaultDacl,
                (&raw const default).cast(),
                size,
            ))?;
            Ok(restricted)
        }
    }
}

/// Whether the user owns what is open.
pub(super) fn is_users(file: &File) -> io::Result<bool> {
    let (mut owner, mut descriptor) = (null_mut(), Descriptor(null_mut()));
    let (kind, wanted) = (SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION);
    // SAFETY: the pointers are to values of the right types, and `owner` points into the descriptor.
    let owner = unsafe {
        let none = null_mut();
        check_code(GetSecurityInfo(
            file.as_raw_handle(),
            kind,
            wanted,
            &mut owner,
            null_mut(),
            none,
            none,
            &mut descriptor.0,
        ))?;
        (!owner.is_null()).then(|| Sid::copy(owner))
    };
    let own = Token::own(0)?.user_and_owner()?;
    Ok(owner.is_some_and(|owner| own.contains(&owner)))
}

fn check_code(code: u32) -> io::Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code as i32)),
    }
}

impl Descriptor {
    /// For the user and the system alone, as is all that is made inside it.
    pub fn private() -> io::Result<Self> {
        let [user, _] = Token::own(0)?.user_and_owner()?;
        Self::parse(&format!("O:{user}D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)"))
    }

    fn parse(text: &str) -> io::Result<Self> {
        let mut descriptor = null_mut();
        // SAFETY: the text outlives the call, and the pointer is to a value of the right type.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                wide(text).as_ptr(),
                SDDL_REVISION_1,
                &mut descriptor,
                null_mut(),
            )
        })?;
        Ok(Self(descriptor))
    }

    /// It points into this.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0,
            bInheritHandle: 0,
        }
    }

    /// It points into this.
    fn list(&self) -> io::Result<*mut ACL> {
        let (mut is_there, mut list, mut is_default) = (0, null_mut(), 0);
        // SAFETY: the descriptor is valid, and the pointers are to values of the right types.
        check(unsafe {
            GetSecurityDescriptorDacl(self.0, &mut is_there, &mut list, &mut is_default)
        })?;
        Ok(list)
    }

    /// What is inside `path` takes its permissions along.
    pub fn impose_on(&self, path: &Path) -> io::Result<()> {
        let wanted = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
        let (none, list) = (null_mut(), self.list()?);
        // SAFETY: the name and the list outlive the call.
        check_code(unsafe {
            SetNamedSecurityInfoW(
                wide(path).as_ptr(),
                SE_FILE_OBJECT,
                wanted,
                none,
                none,
                list,
                null(),
            )
        })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is null, or was allocated for this value alone.
        unsafe { LocalFree(self.0) };
    }
}

/// Wine would end this process at the call.
fn ensure_containers_exist() -> io::Result<()> {
    if is_wine() {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "Wine has none"));
    }
    Ok(())
}

/// Registers an AppContainer for this user, and gives its identifier.
pub fn create_container(name: &str) -> io::Result<Sid> {
    ensure_containers_exist()?;
    let (name, mut sid) = (wide(name), null_mut());
    // SAFETY: the name outlives the call, which allocates the identifier that is freed here.
    unsafe {
        let name = name.as_ptr();
        check_result(CreateAppContainerProfile(
            name,
            name,
            name,
            null(),
            0,
            &mut sid,
        ))?;
        let copy = Sid::copy(sid);
        FreeSid(sid);
        Ok(copy)
    }
}

pub fn delete_container(name: &str) -> io::Result<()> {
    ensure_containers_exist()?;
    // SAFETY: the name outlives the call.
    check_result(unsafe { DeleteAppContainerProfile(wide(name).as_ptr()) })
}
