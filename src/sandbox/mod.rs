//! Confinement. The kernel enforces; the witness explains, and holds a call while the person is asked.

// Windows has it in its own folder. It calls no system, so it is tested and fuzzed on the others too.
#[cfg(all(any(test, fuzzing), unix))]
#[path = "windows/entries.rs"]
mod entries;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod profile;
mod recording;
#[cfg(all(test, target_os = "linux"))]
#[path = "macos/seatbelt.rs"]
mod seatbelt;
mod secrets;
#[cfg(unix)]
mod unix;
pub mod warden;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use unix as native;
#[cfg(windows)]
use windows as native;

pub use native::Jail;
#[cfg(unix)]
pub use native::Restraints;

/// Only Unix has the proxy, whose parsers these are.
#[cfg(any(test, fuzzing))]
pub fn fuzz(_bytes: &[u8]) {
    #[cfg(unix)]
    let _ = unix::fuzz(_bytes);
}

#[cfg(any(test, fuzzing))]
pub fn fuzz_resolver(_query: &[u8]) {
    #[cfg(unix)]
    unix::fuzz_resolver(_query);
}

#[cfg(any(test, fuzzing))]
pub fn fuzz_access_list(_bytes: &[u8]) {
    #[cfg(unix)]
    entries::fuzz(_bytes);
}
