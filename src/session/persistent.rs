//! The `local-persistent` back end: each command's shell hands its state on to the next.
//!
//! There is no long-lived shell, so a command that hangs or is killed takes no state with it.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::definitions::Source;
use super::shell::{self, DUMP_FUNCTION};
use super::{Backend, Handle, LocalFuture, Spare};
use crate::policy::env;
use crate::protocol::changes::{Done, Job};
use crate::protocol::guidance::{Guidance, Wanted};
use crate::protocol::machine::{Found, MachineInfo, Readiness, ShellState};
use crate::protocol::receipt::Grant;
use crate::protocol::session::{CARRY_FD, Env, Io, Spec};

const EXIT_TRAP: &str = "__perch_carry";

pub struct Persistent {
    inner: Box<dyn Backend>,
    carried: Rc<CarriedState>,
    /// Whether the state is for sandboxed commands, which must not steer an unsandboxed one.
    has_sandbox: bool,
}

/// What commands hand on. It can outlast a back end, which a change of settings replaces.
#[derive(Default)]
pub struct CarriedState {
    state: RefCell<Option<ShellState>>,
    /// The number of the command that left it.
    left_by: Cell<u64>,
    commands_started: Cell<u64>,
}

impl CarriedState {
    fn number_command(&self) -> u64 {
        self.commands_started
            .replace(self.commands_started.get() + 1)
    }

    /// A long build that ends must not take back a `cd` that came after its start.
    fn hand_on(&self, command: u64, state: ShellState) {
        if command >= self.left_by.get() {
            self.left_by.set(command);
            self.state.replace(Some(state));
        }
    }

    /// An editor differs between pipes and a PTY, so it carries only once a command has chosen it.
    /// These are the ones in `env` that none has.
    fn default_editors(&self, env: &Env) -> Env {
        let state = self.state.borrow();
        let is_chosen = |name: &str| {
            state
                .as_ref()
                .is_some_and(|state| state.env.contains_key(name))
        };
        env.iter()
            .filter(|(name, _)| env::EDITORS.contains(&name.as_str()) && !is_chosen(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }
}

impl Persistent {
    pub fn new(inner: Box<dyn Backend>, carried: Rc<CarriedState>, has_sandbox: bool) -> Self {
        Self {
            inner,
            carried,
            has_sandbox,
        }
    }
}

/// These are set afresh for each command.
fn is_per_command(name: &str) -> bool {
    env::pinned(Io::Pipes).contains_key(name)
        || name.starts_with("PERCH_")
        || ["BASH_ENV", "PWD", "OLDPWD", "SHLVL", "_"].contains(&name)
}

/// Leaves in `fresh` only what is set for each command, and takes all else from `carried`.
fn carry_into(fresh: &mut Env, carried: &Env) {
    fresh.retain(|name, _| is_per_command(name));
    for (name, value) in carried {
        if !is_per_command(name) || env::EDITORS.contains(&name.as_str()) {
            fresh.insert(name.clone(), value.clone());
        }
    }
}

impl Backend for Persistent {
    fn info(&self) -> LocalFuture<'_, Result<MachineInfo>> {
        self.inner.info()
    }

    fn guidance(&self, wanted: Wanted) -> LocalFuture<'_, Result<Guidance>> {
        self.inner.guidance(wanted)
    }

    fn sandbox(&self, grants: Vec<Grant>) -> LocalFuture<'_, Result<Readiness>> {
        self.inner.sandbox(grants)
    }

    fn login_shell(&self) -> LocalFuture<'_, Result<Option<ShellState>>> {
        self.inner.login_shell()
    }

    fn look(&self, paths: Vec<PathBuf>) -> LocalFuture<'_, Result<Vec<Found>>> {
        self.inner.look(paths)
    }

    fn files(&self) -> LocalFuture<'_, Result<Vec<String>>> {
        self.inner.files()
    }

    fn changes(&self, job: Job) -> LocalFuture<'_, Result<Done>> {
        self.inner.changes(job)
    }

    fn current_dir(&self) -> Option<PathBuf> {
        Some(self.carried.state.borrow().as_ref()?.cwd.clone())
    }

    fn prepare(&self, spec: &mut Spec) {
        let Some(prelude) = &mut spec.prelude else {
            return;
        };
        if spec.sandbox.is_some() != self.has_sandbox {
            return;
        }
        if let Some(state) = &*self.carried.state.borrow() {
            carry_into(&mut spec.env, &state.env);
            *prelude = shell::prelude(&state.script);
        }

        // Ahead of the aliases. A subshell inherits no trap, so only the command's own shell reports.
        let report = format!("{{ set +eux; __perch_dump >/dev/fd/{CARRY_FD}; }} 2>/dev/null");
        let trap = format!("{EXIT_TRAP}() {report}\ntrap {EXIT_TRAP} EXIT");
        *prelude = format!("{DUMP_FUNCTION}\n{trap}\n{prelude}");
        spec.carry = true;
    }

    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle> {
        let prelude = spec.prelude.as_deref().unwrap_or_default();
        if !prelude.starts_with(DUMP_FUNCTION) {
            return self.inner.execute(spec, folder);
        }
        let default_editors = self.carried.default_editors(&spec.env);
        let handle = self.inner.execute(spec, folder)?;

        let carried = Rc::clone(&self.carried);
        let number = carried.number_command();
        handle.on_carried(move |dump| {
            if let Some(mut state) = ShellState::parse(dump, Source::Command) {
                state
                    .env
                    .retain(|name, value| default_editors.get(name) != Some(value));
                carried.hand_on(number, state);
            }
        });
        Ok(handle)
    }

    fn expect_commands(&self) -> Option<Rc<Spare>> {
        self.inner.expect_commands()
    }

    fn adopt(&self, folder: &Path) -> Handle {
        self.inner.adopt(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(entries: &str) -> Env {
        let pairs = entries.split(' ').filter_map(|entry| entry.split_once('='));
        pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    #[test]
    fn exports_and_unsets_carry_and_what_is_per_command_does_not() {
        let mut fresh = env("TERM=dumb EDITOR=none UNSET=1");
        carry_into(
            &mut fresh,
            &env("TERM=xterm EDITOR=vim EXPORTED=1 PERCH_SESSION_ID=3"),
        );
        assert_eq!(fresh, env("TERM=dumb EDITOR=vim EXPORTED=1"));
    }

    #[test]
    fn the_command_that_started_last_has_the_last_word() {
        let carried = CarriedState::default();
        let build = carried.number_command();
        let cd = carried.number_command();
        for (command, cwd) in [(cd, "/new"), (build, "/old")] {
            carried.hand_on(
                command,
                ShellState {
                    cwd: cwd.into(),
                    ..ShellState::default()
                },
            );
        }
        assert_eq!(carried.state.take().unwrap().cwd, Path::new("/new"));
    }
}
