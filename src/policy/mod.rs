//! Pure decisions: rules, gates, and what a path or a host is allowed.

pub mod caches;
pub mod credentials;
pub mod dialect;
pub mod env;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod gates;
pub mod git;
pub mod grants;
pub mod hosts;
pub mod infer;
pub mod limits;
pub mod patterns;
pub mod planning;
pub mod read_only;
pub mod reads;
pub mod rules;
pub mod script;
pub mod sockets;
pub mod zones;
