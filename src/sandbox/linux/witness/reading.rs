//! From a call's number and arguments to what it asks for.

use std::path::PathBuf;

use libc::{
    AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, O_CREAT, O_EXCL,
    O_NOFOLLOW,
};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;

use super::call::{Action, Call, FileCall};
use super::memory::Caller;
use super::place::{Links, Place};
use super::recent::RecentFolders;
use super::sending::Sending;
use crate::os::unix::procfs::Proc;
use crate::sandbox::linux::abi::{self, Abi, FCHMODAT2, RENAMEAT};
use crate::sandbox::linux::sys::Trap;

const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;
const CWD: u64 = AT_FDCWD as u64;

pub fn read(trap: &Trap, proc: &Proc, recent: &RecentFolders) -> Result<Option<Call>, Errno> {
    let caller = Caller {
        thread: trap.thread,
        abi: trap.abi,
        proc,
    };
    let (number, args) = native_form(trap, &caller)?;
    let [a, b, c, d, e, _] = args;
    let socket = || caller.descriptor(a);
    let reader = Reader {
        caller,
        trap,
        recent,
    };
    Ok(Some(match number {
        libc::SYS_bind => Call::Bind { socket: socket()? },
        libc::SYS_connect => Call::Connect {
            socket: socket()?,
            address: caller.socket_address(b, c)?,
        },
        libc::SYS_listen => Call::Listen {
            socket: socket()?,
            backlog: b as i32,
        },
        libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => {
            Call::Send(Sending::new(socket()?, number, args))
        }
        libc::SYS_kill => Call::Kill {
            target: a as i32,
            signal: b as i32,
        },
        libc::SYS_clone => Call::Clone,
        libc::SYS_socket => Call::Socket {
            family: a as i32,
            kind: b as i32,
            protocol: c as i32,
        },
        libc::SYS_setsockopt => Call::SetOption {
            socket: socket()?,
            level: b as i32,
            name: c as i32,
            value: (e == 4)
                .then(|| caller.numbers(d, 1, 4))
                .transpose()?
                .map(|value| value[0] as i32),
        },
        libc::SYS_faccessat | libc::SYS_faccessat2 => {
            return Ok(reader.place(a, b, Links::Follow).map(Call::Probe));
        }
        _ => return Ok(reader.file_call(number, args).map(Call::File)),
    }))
}

/// Another thread could then change even which descriptor the call is about.
pub fn has_arguments_in_memory(trap: &Trap) -> bool {
    trap.abi == Abi::I386 && trap.number == abi::I386_SOCKETCALL
}

pub fn is_truncation(trap: &Trap) -> bool {
    trap.abi.native_number(trap.number) == Some(libc::SYS_truncate)
}

fn native_form(trap: &Trap, caller: &Caller) -> Result<(i64, [u64; 6]), Errno> {
    let mut args = trap.args;
    if trap.abi == Abi::I386 {
        args = args.map(|argument| argument as u32 as u64);
        if abi::I386_SHORT_CHOWNS.contains(&trap.number) {
            // All ones means that it is to stay.
            for id in &mut args[1..3] {
                *id = if *id as u16 == u16::MAX {
                    u32::MAX.into()
                } else {
                    *id & 0xffff
                };
            }
        }
        if trap.number == abi::I386_TRUNCATE64 {
            args[1] |= args[2] << 32;
        }
    }
    if has_arguments_in_memory(trap) {
        let known = abi::SOCKETCALLS
            .iter()
            .find(|(selector, ..)| u64::from(*selector) == args[0]);
        let &(_, number, count) = known.ok_or(Errno::INVAL)?;
        let words = caller.words(args[1], count)?;
        args[..count].copy_from_slice(&words);
        return Ok((number, args));
    }
    let number = trap.abi.native_number(trap.number).ok_or(Errno::NOSYS)?;
    Ok(modern_form(number, args))
}

struct Reader<'a> {
    caller: Caller<'a>,
    trap: &'a Trap,
    recent: &'a RecentFolders,
}

impl Reader<'_> {
    fn file_call(&self, number: i64, [a, b, c, d, e, _]: [u64; 6]) -> Option<FileCall> {
        let entry = |folder, name| self.place(folder, name, Links::Keep);
        let (place, action) = match number {
            libc::SYS_openat => return self.open(a, b, c as i32, d as u32),
            libc::SYS_openat2 => {
                // Any restriction on how the path resolves is the kernel's to apply.
                let [flags, mode, resolve] = self.caller.numbers(c, 3, 8).ok()?.try_into().ok()?;
                return self
                    .open(a, b, flags as i32, mode as u32)
                    .filter(|_| resolve & libc::RESOLVE_IN_ROOT == 0);
            }
            libc::SYS_mkdirat => (entry(a, b)?, Action::MakeFolder { mode: c as u32 }),
            libc::SYS_mknodat => (entry(a, b)?, Action::MakeNode { mode: c as u32 }),
            libc::SYS_symlinkat => (
                entry(b, c)?,
                Action::Symlink {
                    target: self.caller.string(a)?,
                },
            ),
            libc::SYS_linkat => {
                let keeps = if e as i32 & AT_SYMLINK_FOLLOW == 0 {
                    AT_SYMLINK_NOFOLLOW
                } else {
                    0
                };
                // A file with no name yet is judged by the name that it gets.
                let source = self
                    .place_by_flags(a, b, e | keeps as u64)
                    .or_else(|| entry(c, d))?;
                (entry(c, d)?, Action::Link { source })
            }
            libc::SYS_unlinkat => (
                entry(a, b)?,
                Action::Remove {
                    folder: c as i32 & AT_REMOVEDIR != 0,
                },
            ),
            libc::SYS_renameat2 => (
                entry(a, b)?,
                Action::Rename {
                    to: entry(c, d)?,
                    flags: e as u32,
                },
            ),
            libc::SYS_truncate => (
                self.place(CWD, a, Links::Follow)?,
                Action::Truncate { length: b },
            ),
            FCHMODAT2 => (
                self.place_by_flags(a, b, d)?,
                Action::SetMode { mode: c as u32 },
            ),
            libc::SYS_fchmod => (self.open_file(a)?, Action::SetMode { mode: b as u32 }),
            libc::SYS_fchownat => (
                self.place_by_flags(a, b, e)?,
                Action::SetOwner {
                    user: c as u32,
                    group: d as u32,
                },
            ),
            libc::SYS_fchown => (
                self.open_file(a)?,
                Action::SetOwner {
                    user: b as u32,
                    group: c as u32,
                },
            ),
            libc::SYS_utimensat if b == 0 => (self.open_file(a)?, Action::SetTimes(self.times(c)?)),
            libc::SYS_utimensat => (
                self.place_by_flags(a, b, d)?,
                Action::SetTimes(self.times(c)?),
            ),
            libc::SYS_setxattr => (
                self.place(CWD, a, Links::Follow)?,
                self.attribute(b, Some((c, d)))?,
            ),
            libc::SYS_lsetxattr => (entry(CWD, a)?, self.attribute(b, Some((c, d)))?),
            libc::SYS_fsetxattr => (self.open_file(a)?, self.attribute(b, Some((c, d)))?),
            libc::SYS_removexattr => (self.place(CWD, a, Links::Follow)?, self.attribute(b, None)?),
            libc::SYS_lremovexattr => (entry(CWD, a)?, self.attribute(b, None)?),
            libc::SYS_fremovexattr => (self.open_file(a)?, self.attribute(b, None)?),
            _ => return None,
        };
        Some(FileCall { place, action })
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
        let Caller { proc, thread, .. } = self.caller;
        let (folder, name) = (folder as i32, PathBuf::from(self.caller.string(name)?));
        let recent = self.recent.find(proc, thread, folder, &name, links);
        recent.or_else(|| Place::find(proc, thread, folder, &name, links))
    }

    fn place_by_flags(&self, folder: u64, name: u64, flags: u64) -> Option<Place> {
        if flags as i32 & AT_EMPTY_PATH != 0 && self.caller.string(name)?.is_empty() {
            return self.open_file(folder);
        }
        let links = if flags as i32 & AT_SYMLINK_NOFOLLOW == 0 {
            Links::Follow
        } else {
            Links::Keep
        };
        self.place(folder, name, links)
    }

    fn open_file(&self, descriptor: u64) -> Option<Place> {
        Place::of_descriptor(self.caller.proc, self.caller.thread, descriptor as i32)
    }

    /// `value` is its address and its size.
    fn attribute(&self, name: u64, value: Option<(u64, u64)>) -> Option<Action> {
        let value = match value {
            Some((_, size)) if size > MAX_ATTRIBUTE_BYTES => return None,
            Some((address, size)) => Some(self.caller.bytes(address, size as usize).ok()?),
            None => None,
        };
        Some(Action::SetAttribute {
            name: self.caller.string(name)?,
            value,
        })
    }

    fn times(&self, address: u64) -> Option<Timestamps> {
        let Trap { abi, number, .. } = *self.trap;
        let width = if number == abi::I386_UTIMENSAT_TIME64 {
            8
        } else {
            abi.word_bytes()
        };
        let read = |count| self.caller.numbers(address, count, width).ok();
        let numbers = match abi.native_number(number)? {
            _ if address == 0 => [0, UTIME_NOW as u64].repeat(2),
            libc::SYS_utimensat => read(4)?,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utime => read(2)?
                .into_iter()
                .flat_map(|seconds| [seconds, 0])
                .collect(),
            _ => read(4)?
                .chunks(2)
                .flat_map(|time| [time[0], time[1].saturating_mul(1000)])
                .collect(),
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
}

/// An older call as the `*at` call that does the same.
fn modern_form(number: i64, args: [u64; 6]) -> (i64, [u64; 6]) {
    let [a, b, c, d, ..] = args;
    match number {
        RENAMEAT => (libc::SYS_renameat2, [a, b, c, d, 0, 0]),
        libc::SYS_fchmodat => (FCHMODAT2, [a, b, c, 0, 0, 0]),
        #[cfg(target_arch = "x86_64")]
        _ => {
            use libc::{O_TRUNC, O_WRONLY};
            match number {
                libc::SYS_open => (libc::SYS_openat, [CWD, a, b, c, 0, 0]),
                libc::SYS_creat => (
                    libc::SYS_openat,
                    [CWD, a, (O_WRONLY | O_CREAT | O_TRUNC) as u64, b, 0, 0],
                ),
                libc::SYS_mkdir => (libc::SYS_mkdirat, [CWD, a, b, 0, 0, 0]),
                libc::SYS_mknod => (libc::SYS_mknodat, [CWD, a, b, c, 0, 0]),
                libc::SYS_symlink => (libc::SYS_symlinkat, [a, CWD, b, 0, 0, 0]),
                libc::SYS_link => (libc::SYS_linkat, [CWD, a, CWD, b, 0, 0]),
                libc::SYS_unlink => (libc::SYS_unlinkat, [CWD, a, 0, 0, 0, 0]),
                libc::SYS_rmdir => (libc::SYS_unlinkat, [CWD, a, AT_REMOVEDIR as u64, 0, 0, 0]),
                libc::SYS_rename => (libc::SYS_renameat2, [CWD, a, CWD, b, 0, 0]),
                libc::SYS_chmod => (FCHMODAT2, [CWD, a, b, 0, 0, 0]),
                libc::SYS_chown => (libc::SYS_fchownat, [CWD, a, b, c, 0, 0]),
                libc::SYS_lchown => (
                    libc::SYS_fchownat,
                    [CWD, a, b, c, AT_SYMLINK_NOFOLLOW as u64, 0],
                ),
                libc::SYS_access => (libc::SYS_faccessat, [CWD, a, b, 0, 0, 0]),
                libc::SYS_utime | libc::SYS_utimes => (libc::SYS_utimensat, [CWD, a, b, 0, 0, 0]),
                libc::SYS_futimesat => (libc::SYS_utimensat, [a, b, c, 0, 0, 0]),
                _ => (number, args),
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        _ => (number, args),
    }
}
