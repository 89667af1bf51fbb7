//! Confinement. The kernel enforces; the witness explains, and holds a call while the person is asked.

mod denials;
mod jail;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod profile;
mod recording;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod secrets;
pub mod warden;

pub use jail::Jail;
#[cfg(target_os = "linux")]
use linux as native;
#[cfg(target_os = "macos")]
use macos as native;
pub use native::Restraints;
