//! Linux and macOS.

pub(super) mod bell;
pub(super) mod channel;
pub(super) mod entry;
pub(super) mod file;
pub(super) mod lock;
mod pipe;
pub(super) mod poll;
pub(super) mod process;
#[cfg_attr(target_os = "macos", path = "libproc.rs")]
pub mod procfs;
pub(super) mod signal;
pub mod socket;
pub mod terminal;

use rustix::process::Pid;

pub use pipe::Siding;
pub use poll::{is_readable, poll};

/// One entry of the process table.
#[derive(Debug, Clone)]
pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub parent: i32,
    pub group: i32,
    pub is_zombie: bool,
}
