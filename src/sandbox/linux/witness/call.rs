//! Reading a paused system call's arguments, once.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;

use libc::{
    AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, O_CREAT, O_EXCL, O_NOFOLLOW,
    O_RDWR, O_TRUNC, O_WRONLY,
};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, PidfdGetfdFlags};

use super::place::{Links, Place};
use crate::os::process::read_memory;
use crate::os::procfs::Proc;
use crate::sandbox::linux::sys::Trap;

pub const WRITE_FLAGS: i32 = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
const SYS_FCHMODAT2: i64 = 452;
const MAX_ADDRESS_BYTES: u64 = 128;
const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;

pub enum Call {
    File(FileCall),
    Connect { socket: OwnedFd, address: Vec<u8> },
    Listen { socket: OwnedFd, backlog: i32 },
}

pub struct FileCall {
    pub place: Place,
    pub action: Action,
}

pub enum Action {
    Open {
        flags: i32,
        mode: u32,
    },
    MakeFolder {
        mode: u32,
    },
    MakeNode {
        mode: u32,
    },
    Symlink {
        target: OsString,
    },
    Link {
        source: Place,
    },
    Remove {
        folder: bool,
    },
    Rename {
        to: Place,
        flags: u32,
    },
    Truncate {
        length: u64,
    },
    SetMode {
        mode: u32,
    },
    SetOwner {
        user: u32,
        group: u32,
    },
    SetTimes(Timestamps),
    /// `None` removes the attribute.
    SetAttribute {
        name: OsString,
        value: Option<Vec<u8>>,
    },
}

/// Each call, with the argument that holds its open flags if it has one.
pub fn watched_calls() -> Vec<(i64, Option<u32>)> {
    use libc::*;
    let mut calls = vec![(SYS_openat, Some(2))];
    calls.extend(
        [
            SYS_openat2,
            SYS_mkdirat,
            SYS_mknodat,
            SYS_symlinkat,
            SYS_linkat,
            SYS_unlinkat,
            SYS_renameat2,
            SYS_truncate,
            SYS_fchmodat,
            SYS_FCHMODAT2,
            SYS_fchownat,
            SYS_utimensat,
            SYS_setxattr,
            SYS_lsetxattr,
            SYS_removexattr,
            SYS_lremovexattr,
            SYS_connect,
            SYS_listen,
            RENAMEAT,
        ]
        .map(|call| (call, None)),
    );
    #[cfg(target_arch = "x86_64")]
    {
        calls.push((SYS_open, Some(1)));
        calls.extend(
            [
                SYS_creat,
                SYS_mkdir,
                SYS_mknod,
                SYS_symlink,
                SYS_link,
                SYS_unlink,
                SYS_rmdir,
                SYS_rename,
                SYS_chmod,
                SYS_chown,
                SYS_lchown,
            ]
            .map(|call| (call, None)),
        );
    }
    calls
}

const RENAMEAT: i64 = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

/// `Ok(None)` is a call that the kernel can be left to judge.
pub fn read(trap: &Trap, proc: &Proc) -> Result<Option<Call>, Errno> {
    let reader = Reader { trap, proc };
    let [fd, second, third, ..] = trap.args;
    Ok(match trap.number {
        libc::SYS_connect => {
            let length = Some(third & u64::from(u32::MAX))
                .filter(|length| *length <= MAX_ADDRESS_BYTES)
                .ok_or(Errno::INVAL)?;
            Some(Call::Connect {
                socket: reader.descriptor(fd)?,
                address: reader.bytes(second, length).ok_or(Errno::FAULT)?,
            })
        }
        libc::SYS_listen => Some(Call::Listen {
            socket: reader.descriptor(fd)?,
            backlog: second as i32,
        }),
        _ => reader.file_call().map(Call::File),
    })
}

struct Reader<'a> {
    trap: &'a Trap,
    proc: &'a Proc,
}

impl Reader<'_> {
    fn file_call(&self) -> Option<FileCall> {
        let (number, [a, b, c, d, e, _]) = modern_form(self.trap.number, self.trap.args);
        let unless_nofollow = |flags: u64| {
            if flags as i32 & AT_SYMLINK_NOFOLLOW == 0 {
                Links::Follow
            } else {
                Links::Keep
            }
        };
        let call = |folder, name, links, action| {
            Some(FileCall {
                place: self.place(folder, name, links)?,
                action,
            })
        };
        let cwd = AT_FDCWD as u64;
        match number {
            libc::SYS_openat => self.open(a, b, c as i32, d as u32),
            libc::SYS_openat2 => match self.numbers(c)? {
                // Any restriction on how the path resolves is the kernel's to apply.
                [flags, mode, resolve] if resolve & libc::RESOLVE_IN_ROOT == 0 => {
                    self.open(a, b, flags as i32, mode as u32)
                }
                _ => None,
            },
            libc::SYS_mkdirat => call(a, b, Links::Keep, Action::MakeFolder { mode: c as u32 }),
            libc::SYS_mknodat => call(a, b, Links::Keep, Action::MakeNode { mode: c as u32 }),
            libc::SYS_symlinkat => call(
                b,
                c,
                Links::Keep,
                Action::Symlink {
                    target: self.string(a)?,
                },
            ),
            libc::SYS_linkat => {
                let links = if e as i32 & AT_SYMLINK_FOLLOW == 0 {
                    Links::Keep
                } else {
                    Links::Follow
                };
                call(
                    c,
                    d,
                    Links::Keep,
                    Action::Link {
                        source: self.place(a, b, links)?,
                    },
                )
            }
            libc::SYS_unlinkat => call(
                a,
                b,
                Links::Keep,
                Action::Remove {
                    folder: c as i32 & AT_REMOVEDIR != 0,
                },
            ),
            libc::SYS_renameat2 => call(
                a,
                b,
                Links::Keep,
                Action::Rename {
                    to: self.place(c, d, Links::Keep)?,
                    flags: e as u32,
                },
            ),
            libc::SYS_truncate => call(cwd, a, Links::Follow, Action::Truncate { length: b }),
            SYS_FCHMODAT2 => call(a, b, unless_nofollow(d), Action::SetMode { mode: c as u32 }),
            libc::SYS_fchownat => call(
                a,
                b,
                unless_nofollow(e),
                Action::SetOwner {
                    user: c as u32,
                    group: d as u32,
                },
            ),
            libc::SYS_utimensat => call(a, b, unless_nofollow(d), Action::SetTimes(self.times(c)?)),
            libc::SYS_setxattr
            | libc::SYS_lsetxattr
            | libc::SYS_removexattr
            | libc::SYS_lremovexattr => {
                let sets = matches!(number, libc::SYS_setxattr | libc::SYS_lsetxattr);
                let value = if sets {
                    Some(self.bytes(c, Some(d).filter(|size| *size <= MAX_ATTRIBUTE_BYTES)?)?)
                } else {
                    None
                };
                let links = if matches!(number, libc::SYS_setxattr | libc::SYS_removexattr) {
                    Links::Follow
                } else {
                    Links::Keep
                };
                call(
                    cwd,
                    a,
                    links,
                    Action::SetAttribute {
                        name: self.string(b)?,
                        value,
                    },
                )
            }
            _ => None,
        }
    }

    fn open(&self, folder: u64, name: u64, flags: i32, mode: u32) -> Option<FileCall> {
        // Neither of these opens a named file.
        if flags & libc::O_PATH != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE {
            return None;
        }
        let keeps = flags & O_NOFOLLOW != 0 || flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let place = self.place(
            folder,
            name,
            if keeps { Links::Keep } else { Links::Follow },
        )?;
        Some(FileCall {
            place,
            action: Action::Open { flags, mode },
        })
    }

    fn place(&self, folder: u64, name: u64, links: Links) -> Option<Place> {
        Place::find(
            self.proc,
            self.trap.thread,
            folder as i32,
            self.string(name)?.as_ref(),
            links,
        )
    }

    fn string(&self, address: u64) -> Option<OsString> {
        // Most paths are short, and each page that is read costs time.
        [256, libc::PATH_MAX as usize].into_iter().find_map(|size| {
            let mut bytes = vec![0; size];
            let count = read_memory(self.trap.thread, address, &mut bytes).ok()?;
            bytes.truncate(memchr::memchr(0, &bytes[..count])?);
            Some(OsString::from_vec(bytes))
        })
    }

    fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        (read_memory(self.trap.thread, address, &mut bytes).ok()? == bytes.len()).then_some(bytes)
    }

    fn numbers<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let bytes = self.bytes(address, 8 * N as u64)?;
        Some(std::array::from_fn(|index| {
            u64::from_ne_bytes(bytes.as_chunks().0[index])
        }))
    }

    fn times(&self, address: u64) -> Option<Timestamps> {
        let now = UTIME_NOW as u64;
        let numbers = if address == 0 {
            [0, now, 0, now]
        } else {
            self.numbers(address)?
        };
        let time = |index: usize| Timespec {
            tv_sec: numbers[index] as _,
            tv_nsec: numbers[index + 1] as _,
        };
        Some(Timestamps {
            last_access: time(0),
            last_modification: time(2),
        })
    }

    fn descriptor(&self, number: u64) -> Result<OwnedFd, Errno> {
        let process = rustix::process::pidfd_open(
            self.proc.leader_of(self.trap.thread).ok_or(Errno::SRCH)?,
            PidfdFlags::empty(),
        )?;
        rustix::process::pidfd_getfd(process, number as i32, PidfdGetfdFlags::empty())
    }
}

/// An older call as the `*at` call that does the same.
fn modern_form(number: i64, args: [u64; 6]) -> (i64, [u64; 6]) {
    let [a, b, c, d, ..] = args;
    match number {
        RENAMEAT => (libc::SYS_renameat2, [a, b, c, d, 0, 0]),
        libc::SYS_fchmodat => (SYS_FCHMODAT2, [a, b, c, 0, 0, 0]),
        #[cfg(target_arch = "x86_64")]
        _ => {
            let cwd = AT_FDCWD as u64;
            match number {
                libc::SYS_open => (libc::SYS_openat, [cwd, a, b, c, 0, 0]),
                libc::SYS_creat => (
                    libc::SYS_openat,
                    [cwd, a, (O_WRONLY | O_CREAT | O_TRUNC) as u64, b, 0, 0],
                ),
                libc::SYS_mkdir => (libc::SYS_mkdirat, [cwd, a, b, 0, 0, 0]),
                libc::SYS_mknod => (libc::SYS_mknodat, [cwd, a, b, c, 0, 0]),
                libc::SYS_symlink => (libc::SYS_symlinkat, [a, cwd, b, 0, 0, 0]),
                libc::SYS_link => (libc::SYS_linkat, [cwd, a, cwd, b, 0, 0]),
                libc::SYS_unlink => (libc::SYS_unlinkat, [cwd, a, 0, 0, 0, 0]),
                libc::SYS_rmdir => (libc::SYS_unlinkat, [cwd, a, AT_REMOVEDIR as u64, 0, 0, 0]),
                libc::SYS_rename => (libc::SYS_renameat2, [cwd, a, cwd, b, 0, 0]),
                libc::SYS_chmod => (SYS_FCHMODAT2, [cwd, a, b, 0, 0, 0]),
                libc::SYS_chown => (libc::SYS_fchownat, [cwd, a, b, c, 0, 0]),
                libc::SYS_lchown => (
                    libc::SYS_fchownat,
                    [cwd, a, b, c, AT_SYMLINK_NOFOLLOW as u64, 0],
                ),
                _ => (number, args),
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        _ => (number, args),
    }
}
