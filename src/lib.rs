//! perch, a coding agent for the terminal. The library is the `perch` binary and offers nothing else.
//!
//! `docs/architecture.md` says what each module is for, and which may use which.

// Much of the policy serves the witness, which only Linux has.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod acp;
mod agent;
mod cli;
mod client;
mod config;
mod edit;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod host;
mod keeper;
mod orchestrator;
mod os;
mod policy;
mod protocol;
mod provider;
mod record;
mod sandbox;
mod screen;
mod session;
mod store;
mod tools;
mod tui;
mod undo;
mod web;
mod worktree;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

#[cfg(any(test, fuzzing))]
pub use fuzz::fuzz;
