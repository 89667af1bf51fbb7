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

/// Gives bytes to the parser that the first of them chooses, unless `only` names another. `.fuzz/` calls it.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8], only: Option<u8>) {
    use protocol::{host, keeper, machine};
    const PARSERS: u8 = 7;
    let Some((choice, bytes)) = bytes.split_first() else {
        return;
    };
    match choice % PARSERS {
        parser if only.is_some_and(|only| only != parser) => {}
        0 => provider::fuzz(bytes),
        1 => edit::fuzz(bytes),
        2 => screen::fuzz(bytes),
        3 => tui::fuzz(bytes),
        4 => sandbox::fuzz(bytes),
        5 => {
            use policy::dialect::Dialect::{Bash, Cmd, PowerShell};
            let source = String::from_utf8_lossy(bytes);
            let _ =
                [Bash, PowerShell, Cmd].map(|dialect| policy::script::parse_as(dialect, &source));
        }
        _ => {
            let mut inbox = os::wire::Inbox::default();
            for chunk in bytes.chunks(40) {
                let _ = inbox.push(chunk);
                match choice / PARSERS % 4 {
                    0 => _ = inbox.pop::<host::Request>(),
                    1 => _ = inbox.pop::<host::ToClient>(),
                    2 => _ = inbox.pop::<keeper::ToKeeper>(),
                    _ => _ = inbox.pop::<machine::FromServer>(),
                }
            }
        }
    }
}

#[test]
fn what_the_fuzzer_started_from_and_found_passes() {
    let files: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus"))
        .unwrap()
        .collect();
    assert!(files.len() >= 7);
    for file in files {
        fuzz(&std::fs::read(file.unwrap().path()).unwrap(), None);
    }
}
