//! The back end that runs commands in an editor's own terminal. It has no sandbox.
//!
//! A keeper runs a small helper in the command's place, which has `perch acp` start the terminal and
//! repeats its output and its exit. So waits, logs, timeouts and kills work as for any session.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Backend, Handle, Local, LocalFuture};
use crate::os::channel::Channel;
use crate::os::{process, socket};
use crate::protocol::machine::{FromEditor, Query};
use crate::protocol::role;
use crate::protocol::session::{Io, PRELUDE_FD, Spec};

pub struct Editor {
    pub local: Local,
    /// Where `perch acp` listens.
    pub socket: PathBuf,
}

impl Backend for Editor {
    fn answer(&self, query: Query) -> LocalFuture<'_, Result<Value>> {
        match query {
            // The editor sets up its own terminals.
            Query::LoginShell => Box::pin(async { Ok(Value::Null) }),
            query => self.local.answer(query),
        }
    }

    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle> {
        // File tools need no terminal.
        if spec.carry {
            return self.local.execute(spec, folder);
        }
        ensure!(
            spec.io == Io::Pipes,
            "the editor's terminal takes no input; leave tty and stdin out"
        );
        let (argv, prelude) = (
            vec![process::own_binary(), role::EDITOR.to_owned()],
            Some(serde_json::to_string(&(&self.socket, &spec))?),
        );
        self.local.execute(
            Spec {
                argv,
                prelude,
                ..spec
            },
            folder,
        )
    }

    fn adopt(&self, folder: &Path) -> Handle {
        self.local.adopt(folder)
    }
}

pub fn helper_main() -> Result<ExitCode> {
    let (path, spec): (PathBuf, Spec) =
        serde_json::from_slice(&std::fs::read(format!("/dev/fd/{PRELUDE_FD}"))?)?;
    let mut editor = Channel::new(
        socket::connect(&path).context("no editor with a terminal has this conversation open")?,
    );
    editor.send(&spec)?;
    loop {
        match editor.recv().context("the editor has gone")? {
            FromEditor::Output(text) => std::io::stdout()
                .write_all(text.as_bytes())
                .and_then(|()| std::io::stdout().flush())?,
            FromEditor::Exit(code) => return Ok(code.into()),
        }
    }
}
