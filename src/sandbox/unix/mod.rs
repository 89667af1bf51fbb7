//! What Linux and macOS share: the keeper's jail, and the warden's proxy, resolver and ports.

pub(super) mod claims;
pub(super) mod denials;
pub(super) mod jail;
mod names;
mod ports;
mod proxy;
mod relay;
mod services;
mod upstream;

#[cfg(target_os = "linux")]
use super::linux as system;
#[cfg(target_os = "macos")]
use super::macos as system;

pub use jail::Jail;
pub(super) use services::{Services, clear};
pub use system::Restraints;
pub(super) use system::{choose, fit};
#[cfg(any(test, fuzzing))]
pub use {names::fuzz as fuzz_resolver, proxy::fuzz};
