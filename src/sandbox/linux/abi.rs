//! The ways in which programs number their system calls, each brought to the native one.

use libc::*;

#[cfg(target_arch = "x86_64")]
pub const NATIVE_ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const NATIVE_ARCHITECTURE: u32 = 0xc000_00b7;
pub const I386_ARCHITECTURE: u32 = 0x4000_0003;

pub const RENAMEAT: i64 = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};
pub const FCHMODAT2: i64 = 452;
/// `setxattrat`, `removexattrat` and `file_setattr`. Programs fall back on older calls.
pub const NEW_ATTRIBUTE_CALLS: [i64; 3] = [463, 466, 469];
/// From here up, every architecture has the same numbers.
const FIRST_COMMON_CALL: i64 = 424;

/// It stands for any call on a socket, and has that call's arguments in memory.
pub const I386_SOCKETCALL: i64 = 102;
/// Their ids have 16 bits.
pub const I386_SHORT_CHOWNS: [i64; 3] = [16, 95, 182];
pub const I386_TRUNCATE64: i64 = 193;
pub const I386_UTIMENSAT_TIME64: i64 = 412;
/// Those that need judging: the first argument, the native call, and how many arguments that has.
pub const SOCKETCALLS: [(u32, i64, usize); 8] = [
    (1, SYS_socket, 3),
    (2, SYS_bind, 3),
    (3, SYS_connect, 3),
    (4, SYS_listen, 2),
    (11, SYS_sendto, 6),
    (14, SYS_setsockopt, 5),
    (16, SYS_sendmsg, 3),
    (20, SYS_sendmmsg, 4),
];

/// Each call that the filter treats, with the native call that does the same.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const I386_CALLS: &[(i64, i64)] = &[
    (5, SYS_open), (8, SYS_creat), (9, SYS_link), (10, SYS_unlink), (14, SYS_mknod),
    (15, SYS_chmod), (16, SYS_lchown), (30, SYS_utime), (33, SYS_access), (37, SYS_kill),
    (38, SYS_rename), (39, SYS_mkdir), (40, SYS_rmdir), (54, SYS_ioctl), (83, SYS_symlink),
    (92, SYS_truncate), (94, SYS_fchmod), (95, SYS_fchown), (120, SYS_clone),
    (172, SYS_prctl), (182, SYS_chown), (193, SYS_truncate), (198, SYS_lchown),
    (207, SYS_fchown), (212, SYS_chown), (226, SYS_setxattr), (227, SYS_lsetxattr),
    (228, SYS_fsetxattr), (235, SYS_removexattr), (236, SYS_lremovexattr),
    (237, SYS_fremovexattr), (271, SYS_utimes), (286, SYS_add_key), (287, SYS_request_key),
    (288, SYS_keyctl), (295, SYS_openat), (296, SYS_mkdirat), (297, SYS_mknodat),
    (298, SYS_fchownat), (299, SYS_futimesat), (301, SYS_unlinkat), (302, SYS_renameat),
    (303, SYS_linkat), (304, SYS_symlinkat), (306, SYS_fchmodat), (307, SYS_faccessat),
    (320, SYS_utimensat), (345, SYS_sendmmsg), (353, SYS_renameat2), (359, SYS_socket),
    (360, SYS_socketpair), (361, SYS_bind), (362, SYS_connect), (363, SYS_listen),
    (366, SYS_setsockopt), (369, SYS_sendto), (370, SYS_sendmsg), (412, SYS_utimensat),
];
#[cfg(not(target_arch = "x86_64"))]
const I386_CALLS: &[(i64, i64)] = &[];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    Native,
    I386,
}

impl Abi {
    pub fn of(architecture: u32) -> Self {
        if architecture == I386_ARCHITECTURE {
            Self::I386
        } else {
            Self::Native
        }
    }

    pub fn word_bytes(self) -> usize {
        match self {
            Self::Native => 8,
            Self::I386 => 4,
        }
    }

    pub fn native_number(self, number: i64) -> Option<i64> {
        if self == Self::Native || number >= FIRST_COMMON_CALL {
            return Some(number);
        }
        I386_CALLS
            .iter()
            .find(|(own, _)| *own == number)
            .map(|(_, native)| *native)
    }

    /// All its calls that do what the native one does.
    pub fn numbers(self, native: i64) -> Vec<i64> {
        if self == Self::Native || native >= FIRST_COMMON_CALL {
            return vec![native];
        }
        I386_CALLS
            .iter()
            .filter(|(_, other)| *other == native)
            .map(|(own, _)| *own)
            .collect()
    }
}
