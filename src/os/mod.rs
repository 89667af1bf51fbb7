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
pub mod scratch;
pub mod signal;
pub mod text_file;
#[cfg(unix)]
pub mod unix;
#[cfg(windows)]
pub mod windows;
pub mod wire;

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use ring::rand::{SecureRandom, SystemRandom};

#[cfg(unix)]
use unix as native;
#[cfg(windows)]
use windows as native;

pub use native::file::create_private_dir;
pub use native::{socket, terminal};
pub use path::{
    absolute, canonical, expand, follow_pointer, is_within, missing_parents, repository_root,
    resolve,
};

/// For rules and texts that differ by system, and that every system can compile and test.
pub const IS_WINDOWS: bool = cfg!(windows);
pub const IS_LINUX: bool = cfg!(target_os = "linux");

/// Nothing of perch's is left half changed by a panic.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
    // To go on with zeros would give away a sign-in's secrets.
    let filled = SystemRandom::new().fill(&mut random);
    filled.expect("the system gives no random numbers");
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

/// Replaces a file in one step with one that only the user can read.
pub fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    // Unlike `persist`, this replaces a file that somebody is reading on Windows too.
    let written = file.into_temp_path().keep()?;
    std::fs::rename(&written, path).inspect_err(|_| _ = std::fs::remove_file(&written))
}
