//! The seccomp filter: which calls fail outright, and which the witness sees.

use libc::*;

use super::abi::{self, Abi, FCHMODAT2, RENAMEAT};
use super::bpf::{
    ALLOW, Steps, WATCH, by_argument, fail, finish, if_among, if_any_bit, jump, just, load,
    unless_null, unless_size_in, when,
};
use crate::os::unix::procfs;
use crate::protocol::sandbox::Confinement;

pub const WRITE_FLAGS: i32 = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
/// With these, a packet for loopback could be sent by way of another machine.
pub const ROUTING_OPTIONS: [(i32, i32); 5] = [
    (IPPROTO_IP, IP_OPTIONS),
    (IPPROTO_IP, IP_RETOPTS),
    (IPPROTO_IPV6, IPV6_RTHDR),
    (IPPROTO_IPV6, IPV6_2292RTHDR),
    (IPPROTO_IPV6, IPV6_2292PKTOPTIONS),
];
pub const NETLINK_PROTOCOLS: [i32; 2] = [NETLINK_ROUTE, NETLINK_SOCK_DIAG];
/// From here up, call numbers belong to the x32 ABI.
const FIRST_FOREIGN_CALL: u32 = 0x4000_0000;
pub const SOCKET_TYPE_BITS: u32 = 0xf;

/// Each names a file and would change it, or names an address.
const ALWAYS_WATCHED: &[i64] = &[
    SYS_openat2,
    SYS_mkdirat,
    SYS_mknodat,
    SYS_symlinkat,
    SYS_linkat,
    SYS_unlinkat,
    RENAMEAT,
    SYS_renameat2,
    SYS_truncate,
    SYS_fchmod,
    SYS_fchmodat,
    FCHMODAT2,
    SYS_fchownat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_connect,
    SYS_listen,
];
#[cfg(target_arch = "x86_64")]
const OLDER_WATCHED: &[i64] = &[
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
    SYS_utime,
    SYS_utimes,
    SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_WATCHED: &[i64] = &[];
/// Landlock says nothing about these, where a read-only mount or a namespace does.
const WATCHED_UNDER_LANDLOCK: [i64; 5] = [
    SYS_fchown,
    SYS_utimensat,
    SYS_fsetxattr,
    SYS_fremovexattr,
    SYS_bind,
];
/// Each with the argument that holds its flags.
const OPENING: &[(i64, u32)] = &[
    (SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, 1),
];
const PROBING: &[(i64, u32)] = &[
    (SYS_faccessat, 2),
    (SYS_faccessat2, 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_access, 1),
];

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub confinement: Confinement,
    pub witness: Watch,
    /// Landlock can keep a command from other programs' Unix sockets.
    pub landlock_guards_sockets: bool,
    /// A read-only mount does, and Landlock from Linux 6.2.
    pub kernel_guards_truncation: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Nothing,
    Writes,
    ReadsAndWrites,
}

impl Plan {
    /// For the process that calls this.
    pub fn build(self) -> Steps {
        let unknown = || finish(fail(ENOSYS));
        let rules = self.rules();
        let section = |abi: Abi| {
            let mut steps = vec![load(0), jump(BPF_JGE, FIRST_FOREIGN_CALL, 0, 1), unknown()];
            for (call, body) in &rules {
                for number in abi.numbers(*call) {
                    steps.extend(when(number as u32, body.clone()));
                }
            }
            if abi == Abi::I386 {
                steps.extend(when(abi::I386_SOCKETCALL as u32, self.socketcall()));
            }
            [steps, just(ALLOW)].concat()
        };

        let mut program = vec![load(4)];
        program.extend(when(abi::NATIVE_ARCHITECTURE, section(Abi::Native)));
        if cfg!(target_arch = "x86_64") {
            program.extend(when(abi::I386_ARCHITECTURE, section(Abi::I386)));
        }
        // Any other ABI numbers its calls differently, and would pass every check.
        program.push(unknown());
        program
    }

    fn is_watched(self) -> bool {
        self.witness != Watch::Nothing
    }

    fn has_namespaces(self) -> bool {
        self.confinement == Confinement::Namespaces
    }

    /// The first rule for a call decides.
    fn rules(self) -> Vec<(i64, Steps)> {
        let mut rules = Vec::from_iter(
            OPENING
                .iter()
                .map(|(call, flags)| (*call, self.open(*flags))),
        );
        let mut missing =
            |calls: &[i64]| rules.extend(calls.iter().map(|call| (*call, just(fail(ENOSYS)))));
        // io_uring makes calls that no filter sees, and the kernel's keyrings hold the user's secrets.
        missing(&[SYS_io_uring_setup, SYS_keyctl, SYS_add_key, SYS_request_key]);
        if self.is_watched() {
            // `clone3` has its flags in memory. The C library falls back on `clone`.
            missing(&[SYS_clone3]);
            missing(&abi::NEW_ATTRIBUTE_CALLS);
        }
        if !self.kernel_guards_truncation {
            missing(&[SYS_openat2]);
            rules.extend((!self.is_watched()).then(|| (SYS_truncate, just(fail(EPERM)))));
        }

        // These two type into a terminal.
        let typing = [TIOCSTI as i32, TIOCLINUX as i32];
        rules.extend([
            (
                SYS_ioctl,
                if_among(1, &typing, just(fail(EPERM)), just(ALLOW)),
            ),
            (SYS_socket, self.socket()),
            (SYS_socketpair, self.unix_socket()),
            (SYS_sendto, self.send(3, unless_null(4, WATCH))),
            (SYS_sendmsg, self.send(2, just(WATCH))),
            (SYS_sendmmsg, self.send(3, just(WATCH))),
        ]);
        if self.is_watched() {
            rules.extend(self.watching_rules());
        }
        rules
    }

    fn watching_rules(self) -> Vec<(i64, Steps)> {
        let mut rules = Vec::new();
        if !self.has_namespaces() {
            rules.extend(WATCHED_UNDER_LANDLOCK.map(|call| (call, just(WATCH))));
            // The kernel judges a signal within the session, where a watched call could be interrupted.
            rules.push((
                SYS_kill,
                unless_size_in(0, procfs::ids_from_now_on(), WATCH),
            ));
            let levels = [IPPROTO_IP, IPPROTO_IPV6].map(|level| {
                let names = ROUTING_OPTIONS.iter().filter(|option| option.0 == level);
                let names: Vec<i32> = names.map(|option| option.1).collect();
                (
                    level as u32,
                    if_among(2, &names, just(fail(EPERM)), just(ALLOW)),
                )
            });
            rules.push((
                SYS_setsockopt,
                by_argument(1, u32::MAX, levels.into(), just(ALLOW)),
            ));
            // The witness could not look into a process that did this, so it only seems to succeed.
            rules.push((
                SYS_prctl,
                if_among(0, &[PR_SET_DUMPABLE], just(fail(0)), just(ALLOW)),
            ));
        }
        rules.extend(
            ALWAYS_WATCHED
                .iter()
                .chain(OLDER_WATCHED)
                .map(|call| (*call, just(WATCH))),
        );
        rules.extend(
            PROBING
                .iter()
                .map(|(call, mode)| (*call, if_any_bit(*mode, W_OK, WATCH, just(ALLOW)))),
        );
        // With no path it acts on an open file. Unpacking makes one such call for each file.
        rules.push((SYS_utimensat, unless_null(1, WATCH)));
        let shares_descriptors = vec![(CLONE_FILES as u32, just(WATCH))];
        rules.push((
            SYS_clone,
            by_argument(
                0,
                (CLONE_FILES | CLONE_THREAD) as u32,
                shares_descriptors,
                just(ALLOW),
            ),
        ));
        rules
    }

    fn open(self, flags: u32) -> Steps {
        let watch = match self.witness {
            Watch::Nothing => just(ALLOW),
            Watch::Writes => if_any_bit(flags, WRITE_FLAGS, WATCH, just(ALLOW)),
            Watch::ReadsAndWrites => just(WATCH),
        };
        if self.kernel_guards_truncation {
            return watch;
        }
        // These empty a file without opening it for writing.
        let cases = [O_TRUNC, O_TRUNC | O_ACCMODE].map(|bits| (bits as u32, just(fail(EACCES))));
        by_argument(flags, (O_TRUNC | O_ACCMODE) as u32, cases.into(), watch)
    }

    /// A datagram needs no `connect`, and nor does TCP Fast Open.
    fn send(self, flags: u32, watch: Steps) -> Steps {
        let rest = if self.is_watched() {
            watch
        } else {
            just(ALLOW)
        };
        if self.has_namespaces() {
            return rest;
        }
        if_any_bit(flags, MSG_FASTOPEN, fail(EOPNOTSUPP), rest)
    }

    /// Only kinds of socket whose every way out is guarded. Other families, such as vsock, ignore
    /// network namespaces.
    fn socket(self) -> Steps {
        let refuse = || just(fail(EPERM));
        let unix = if self.is_watched() || self.landlock_guards_sockets {
            just(ALLOW)
        } else {
            refuse()
        };
        let inet = if self.has_namespaces() {
            just(ALLOW)
        } else if self.is_watched() {
            let plain = |protocol| if_among(2, &[0, protocol], just(ALLOW), refuse());
            let kinds = vec![
                (SOCK_STREAM as u32, plain(IPPROTO_TCP)),
                (SOCK_DGRAM as u32, plain(IPPROTO_UDP)),
            ];
            by_argument(1, SOCKET_TYPE_BITS, kinds, refuse())
        } else {
            refuse()
        };
        let netlink = if_among(2, &NETLINK_PROTOCOLS, just(ALLOW), refuse());
        let families = [
            (AF_UNIX, unix),
            (AF_INET, inet.clone()),
            (AF_INET6, inet),
            (AF_NETLINK, netlink),
        ];
        let families = families.map(|(family, steps)| (family as u32, steps));
        by_argument(0, u32::MAX, families.into(), just(fail(EAFNOSUPPORT)))
    }

    /// One of a pair of datagram sockets can still send to any address.
    fn unix_socket(self) -> Steps {
        if self.is_watched() || self.landlock_guards_sockets {
            return just(ALLOW);
        }
        let connected = [SOCK_STREAM, SOCK_SEQPACKET].map(|kind| (kind as u32, just(ALLOW)));
        by_argument(1, SOCKET_TYPE_BITS, connected.into(), just(fail(EPERM)))
    }

    /// No filter can see its arguments.
    fn socketcall(self) -> Steps {
        if !self.is_watched() {
            return just(fail(ENOSYS));
        }
        let matters =
            |call: i64| !self.has_namespaces() || ![SYS_bind, SYS_setsockopt].contains(&call);
        let judged = abi::SOCKETCALLS
            .iter()
            .filter(|(_, call, _)| matters(*call));
        let judged: Vec<i32> = judged.map(|(selector, ..)| *selector as i32).collect();
        if_among(0, &judged, just(WATCH), just(ALLOW))
    }
}
