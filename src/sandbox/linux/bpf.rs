//! The pieces that a seccomp filter is made of.

use std::ops::Range;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET,
    BPF_W, sock_filter,
};

pub const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
pub const WATCH: u32 = libc::SECCOMP_RET_USER_NOTIF;

/// Each of its paths ends with a verdict, unless it is made by [`when`].
pub type Steps = Vec<sock_filter>;

/// Takes `steps` if the value that was loaded is `value`, and otherwise goes on after them.
pub fn when(value: u32, steps: Steps) -> Steps {
    let skip = match u8::try_from(steps.len()) {
        Ok(length) => vec![jump(BPF_JEQ, value, 0, length)],
        Err(_) => vec![
            jump(BPF_JEQ, value, 1, 0),
            jump(BPF_JA, steps.len() as u32, 0, 0),
        ],
    };
    [skip, steps].concat()
}

/// Chooses by an argument, of which only the bits in `mask` count.
pub fn by_argument(index: u32, mask: u32, cases: Vec<(u32, Steps)>, otherwise: Steps) -> Steps {
    let masked = sock_filter {
        code: (BPF_ALU | BPF_AND | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: mask,
    };
    let cases = cases
        .into_iter()
        .flat_map(|(value, steps)| when(value, steps));
    [argument(index), masked]
        .into_iter()
        .chain(cases)
        .chain(otherwise)
        .collect()
}

/// Chooses by whether an argument is one of `values`.
pub fn if_among(index: u32, values: &[i32], then: Steps, otherwise: Steps) -> Steps {
    let cases = values.iter().map(|value| (*value as u32, then.clone()));
    by_argument(index, u32::MAX, cases.collect(), otherwise)
}

pub fn if_any_bit(index: u32, bits: i32, then: u32, otherwise: Steps) -> Steps {
    let test = [
        argument(index),
        jump(BPF_JSET, bits as u32, 0, 1),
        finish(then),
    ];
    [test.into(), otherwise].concat()
}

/// For a number of either sign, but not for zero itself.
pub fn unless_size_in(index: u32, sizes: Range<i32>, then: u32) -> Steps {
    vec![
        argument(index),
        jump(BPF_JEQ, 0, 5, 0),
        jump(BPF_JGE, sizes.start as u32, 0, 3),
        jump(BPF_JGE, sizes.end as u32, 0, 3),
        jump(BPF_JGE, (1 - sizes.end) as u32, 0, 1),
        jump(BPF_JGE, (1 - sizes.start) as u32, 0, 1),
        finish(then),
        finish(ALLOW),
    ]
}

pub fn just(action: u32) -> Steps {
    vec![finish(action)]
}

pub fn unless_null(index: u32, then: u32) -> Steps {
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

pub fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

pub fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt,
        jf,
        k,
    }
}

pub fn finish(action: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}

pub fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}
