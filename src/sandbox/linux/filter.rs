//! The seccomp filter: which calls fail outright, and which the witness sees.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W,
    sock_filter,
};

use super::witness::call::{WRITE_FLAGS, watched_calls};
use crate::protocol::sandbox::Confinement;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// From here up, call numbers belong to the x32 ABI.
const FIRST_FOREIGN_CALL: u32 = 0x4000_0000;
const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const WATCH: u32 = libc::SECCOMP_RET_USER_NOTIF;

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub confinement: Confinement,
    pub witness: Watch,
    /// Landlock can keep a command from other programs' Unix sockets.
    pub landlock_guards_sockets: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watch {
    Nothing,
    Writes,
    ReadsAndWrites,
}

pub fn build(plan: Plan) -> Vec<sock_filter> {
    // Another ABI numbers its calls differently, and would pass every check below.
    let mut program = vec![
        load(4),
        jump(BPF_JEQ, ARCHITECTURE, 1, 0),
        finish(fail(libc::ENOSYS)),
        load(0),
    ];
    program.extend([
        jump(BPF_JGE, FIRST_FOREIGN_CALL, 0, 1),
        finish(fail(libc::ENOSYS)),
    ]);
    let mut on = |call: i64, body: Vec<sock_filter>| {
        program.push(jump(BPF_JEQ, call as u32, 0, body.len() as u8));
        program.extend(body);
    };
    if plan.witness != Watch::Nothing {
        for (call, flags_argument) in watched_calls() {
            match flags_argument.filter(|_| plan.witness == Watch::Writes) {
                Some(index) => on(call, if_any_bit(index, WRITE_FLAGS as u32, WATCH)),
                // With no path it acts on an open file. Unpacking makes one such call for each file.
                None if call == libc::SYS_utimensat => on(call, unless_null(1, WATCH)),
                None => on(call, vec![finish(WATCH)]),
            }
        }
    }
    // io_uring makes calls that no filter sees, and the kernel's keyrings hold the user's secrets.
    for call in [
        libc::SYS_io_uring_setup,
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
    ] {
        on(call, vec![finish(fail(libc::ENOSYS))]);
    }
    // These two type into a terminal.
    let typing = [libc::TIOCSTI as u32, libc::TIOCLINUX as u32];
    on(
        libc::SYS_ioctl,
        [vec![argument(1)], among(&typing, fail(libc::EPERM), ALLOW)].concat(),
    );
    on(libc::SYS_socket, socket(plan));
    on(
        libc::SYS_socketpair,
        of_type(&[libc::SOCK_STREAM, libc::SOCK_SEQPACKET]),
    );
    if plan.confinement == Confinement::Landlock {
        // TCP Fast Open connects without `connect`.
        for (call, index) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            on(
                call,
                if_any_bit(index, libc::MSG_FASTOPEN as u32, fail(libc::EOPNOTSUPP)),
            );
        }
    }
    program.push(finish(ALLOW));
    program
}

/// Only kinds of socket whose every way out is guarded. A Unix datagram needs no `connect`, and
/// other families, such as vsock, ignore network namespaces.
fn socket(plan: Plan) -> Vec<sock_filter> {
    let refuse = || vec![finish(fail(libc::EPERM))];
    let is_watched = plan.witness != Watch::Nothing;
    let unix = if is_watched || plan.landlock_guards_sockets {
        of_type(&[libc::SOCK_STREAM, libc::SOCK_SEQPACKET])
    } else {
        refuse()
    };
    let inet = match plan.confinement {
        Confinement::Namespaces => vec![finish(ALLOW)],
        Confinement::Landlock | Confinement::Seatbelt if is_watched => {
            let tcp = [
                argument(2),
                jump(BPF_JEQ, 0, 2, 0),
                jump(BPF_JEQ, libc::IPPROTO_TCP as u32, 1, 0),
            ];
            [tcp.to_vec(), refuse(), of_type(&[libc::SOCK_STREAM])].concat()
        }
        Confinement::Landlock | Confinement::Seatbelt => refuse(),
    };
    let netlink = [
        vec![argument(2)],
        among(
            &[libc::NETLINK_ROUTE as u32, libc::NETLINK_SOCK_DIAG as u32],
            ALLOW,
            fail(libc::EPERM),
        ),
    ]
    .concat();
    let mut body = vec![argument(0)];
    for (family, check) in [
        (libc::AF_UNIX, unix),
        (libc::AF_INET, inet.clone()),
        (libc::AF_INET6, inet),
        (libc::AF_NETLINK, netlink),
    ] {
        body.push(jump(BPF_JEQ, family as u32, 0, check.len() as u8));
        body.extend(check);
    }
    body.push(finish(fail(libc::EAFNOSUPPORT)));
    body
}

fn of_type(types: &[i32]) -> Vec<sock_filter> {
    let without_flags = sock_filter {
        code: (BPF_ALU | BPF_AND | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: 0xf,
    };
    let types: Vec<u32> = types.iter().map(|kind| *kind as u32).collect();
    [
        vec![argument(1), without_flags],
        among(&types, ALLOW, fail(libc::EPERM)),
    ]
    .concat()
}

fn among(values: &[u32], then: u32, otherwise: u32) -> Vec<sock_filter> {
    let tests = values
        .iter()
        .enumerate()
        .map(|(index, value)| jump(BPF_JEQ, *value, (values.len() - index) as u8, 0));
    tests.chain([finish(otherwise), finish(then)]).collect()
}

fn if_any_bit(index: u32, bits: u32, then: u32) -> Vec<sock_filter> {
    vec![
        argument(index),
        jump(BPF_JSET, bits, 0, 1),
        finish(then),
        finish(ALLOW),
    ]
}

fn unless_null(index: u32, then: u32) -> Vec<sock_filter> {
    let high_half = load(argument(index).k + 4);
    vec![
        argument(index),
        jump(BPF_JEQ, 0, 0, 2),
        high_half,
        jump(BPF_JEQ, 0, 1, 0),
        finish(then),
        finish(ALLOW),
    ]
}

/// The low half, which is all that the kernel reads of these arguments.
fn argument(index: u32) -> sock_filter {
    load(16 + 8 * index)
}

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt,
        jf,
        k,
    }
}

fn finish(action: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}

fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}
