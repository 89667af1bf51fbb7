//! Confinement. The kernel enforces; the witness explains, and holds a call while the person is asked.

mod docket;
mod filter;
mod jail;
mod mounts;
pub mod profile;
mod ruleset;
mod sys;
pub mod warden;
mod witness;

pub use jail::{Jail, Restraints};
