//! Thin wrappers over the operating system, with no knowledge of perch's own types.

pub mod bell;
pub mod channel;
pub mod entry;
pub mod file;
pub mod file_list;
pub mod lock;
mod path;
pub mod poll;
pub mod process;
#[cfg_attr(target_os = "macos", path = "libproc.rs")]
pub mod procfs;
pub mod signal;
pub mod socket;
pub mod terminal;
pub mod text_file;
pub mod wire;

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::process::Pid;

pub use path::{absolute, expand, follow_pointer, missing_parents, repository_root, resolve};
pub use poll::{has_lost_its_reader, is_readable, poll};

/// One entry of the process table.
#[derive(Debug, Clone)]
pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub parent: i32,
    pub group: i32,
    pub is_zombie: bool,
}

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as u64)
}

/// `bytes` random bytes as hexadecimal digits.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0u8; bytes];
    // Small requests cannot fail once the system has booted.
    let _ = getrandom::fill(&mut random);
    hex(&random)
}

/// Runs async work to its end, for code that has no runtime.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let done = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A read of standard input can't be cancelled.
    runtime.shutdown_background();
    done
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Makes a folder, and any missing parents, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file in one step with one that only the user can read.
pub fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

/// Tells whether the pipe now holds that much. Only Linux can be asked.
pub fn resize_pipe(_pipe: impl AsFd, _bytes: usize) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::pipe::fcntl_setpipe_size(_pipe, _bytes).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}
