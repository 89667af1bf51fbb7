//! This process, and making others.

use std::collections::BTreeMap;
use std::io;
use std::process::{Child, Command};
use std::sync::Mutex;

use super::locked;
pub use super::native::process::*;

/// Without it, cmd takes a program from the current folder, where a command could have put it.
pub const NO_PROGRAM_FROM_HERE: (&str, &str) = ("NODEFAULTCURRENTDIRECTORYINEXEPATH", "1");

/// Of the files that Windows starts when they are named without one, in the order in which it looks.
pub const PROGRAM_EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

static SPAWNING: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy)]
pub enum Use {
    Any,
    Writing,
}

/// Less what is not UTF-8. Where names have no case, they are in capitals.
pub fn own_env() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .map(|(name, value)| (variable_name(name), value))
        .collect()
}

/// This binary, with `role` as its first argument.
pub fn role_command(role: &str) -> Command {
    let mut command = own_command();
    command.arg(role);
    command
}

/// For a thread that the main one does not wait for. On Windows, an exit in the middle of a spawn
/// leaves the child suspended for ever.
pub fn spawn_whole(command: &mut Command) -> io::Result<Child> {
    let _whole = locked(&SPAWNING);
    command.spawn()
}

/// Call it last of all. See [`spawn_whole`].
pub fn stop_spawning() {
    std::mem::forget(locked(&SPAWNING));
}
