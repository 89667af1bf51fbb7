//! The `local-persistent` back end: each command's shell hands its state on to the next.
//!
//! There is no long-lived shell, so a command that hangs or is killed takes no state with it.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use serde_json::Value;

use super::definitions::Source;
use super::shell::{self, DUMP_FUNCTION};
use super::{Backend, Handle, LocalFuture};
use crate::policy::env;
use crate::protocol::machine::{Query, ShellState};
use crate::protocol::session::{CARRY_FD, Env, Io, Spec};

const EXIT_TRAP: &str = "__perch_carry";

pub struct Persistent {
    inner: Box<dyn Backend>,
    /// With the number of the command that left it.
    state: Rc<RefCell<Option<(u64, ShellState)>>>,
    commands: Cell<u64>,
    /// Whether the state was left by a sandboxed command, which must not steer an unsandboxed one.
    has_sandbox: bool,
}

impl Persistent {
    pub fn new(inner: Box<dyn Backend>, has_sandbox: bool) -> Self {
        Self {
            inner,
            state: Rc::default(),
            commands: Cell::new(0),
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

impl Backend for Persistent {
    fn answer(&self, query: Query) -> LocalFuture<'_, Result<Value>> {
        self.inner.answer(query)
    }

    fn runs_unsandboxed(&self) -> bool {
        self.inner.runs_unsandboxed()
    }

    fn current_dir(&self) -> Option<PathBuf> {
        Some(self.state.borrow().as_ref()?.1.cwd.clone())
    }

    fn prepare(&self, spec: &mut Spec) {
        let Some(prelude) = spec
            .prelude
            .as_mut()
            .filter(|_| spec.sandbox.is_some() == self.has_sandbox)
        else {
            return;
        };
        if let Some((_, state)) = &*self.state.borrow() {
            let carried = state
                .env
                .iter()
                .filter(|(name, _)| !is_per_command(name) || env::EDITORS.contains(&name.as_str()));
            let fresh = spec.env.iter().filter(|(name, _)| is_per_command(name));
            spec.env = fresh
                .chain(carried)
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect::<Env>();
            *prelude = shell::prelude(&state.script);
        }
        // Ahead of the aliases. A subshell inherits no trap, so only the command's own shell reports.
        let trap = format!(
            "{EXIT_TRAP}() {{ set +eux; __perch_dump >/dev/fd/{CARRY_FD}; }} 2>/dev/null\ntrap {EXIT_TRAP} EXIT"
        );
        *prelude = format!("{DUMP_FUNCTION}\n{trap}\n{prelude}");
        spec.carry = true;
    }

    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle> {
        let reports_state = spec
            .prelude
            .as_ref()
            .is_some_and(|prelude| prelude.starts_with(DUMP_FUNCTION));
        // An editor differs between pipes and a PTY, so it carries only once a command has chosen it.
        let is_chosen = |name: &str| {
            self.state
                .borrow()
                .as_ref()
                .is_some_and(|(_, state)| state.env.contains_key(name))
        };
        let unchosen = env::EDITORS.into_iter().filter(|name| !is_chosen(name));
        let given: Vec<_> = unchosen
            .map(|name| (name, spec.env.get(name).cloned()))
            .collect();
        let handle = self.inner.execute(spec, folder)?;
        if reports_state {
            let (state, number) = (
                Rc::clone(&self.state),
                self.commands.replace(self.commands.get() + 1),
            );
            handle.on_carried(move |dump| {
                // A long build that ends must not take back a `cd` that came after its start.
                let is_latest = state
                    .borrow()
                    .as_ref()
                    .is_none_or(|(latest, _)| *latest <= number);
                if let Some(mut carried) =
                    ShellState::parse(dump, Source::Command).filter(|_| is_latest)
                {
                    carried
                        .env
                        .retain(|name, value| !given.contains(&(name, Some(value.clone()))));
                    state.replace(Some((number, carried)));
                }
            });
        }
        Ok(handle)
    }

    fn adopt(&self, folder: &Path) -> Handle {
        self.inner.adopt(folder)
    }
}
