//! The back end that runs commands in an editor's own terminal. It has no sandbox.
//!
//! A keeper runs a small helper in the command's place, which has `perch acp` start the terminal and
//! repeats its output and its exit. So waits, logs, timeouts and kills work as for any session.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Backend, Handle, Local, LocalFuture};
use crate::os::channel::Channel;
use crate::os::process;
use crate::os::socket::Stream;
use crate::protocol::changes::{Done, Job};
use crate::protocol::guidance::{Guidance, Wanted};
use crate::protocol::machine::{Found, FromEditor, MachineInfo, Readiness, ShellState};
use crate::protocol::receipt::Grant;
use crate::protocol::role;
use crate::protocol::session::{Io, PRELUDE_FD, Spec};

pub struct Editor {
    pub local: Local,
    /// Where `perch acp` listens.
    pub socket: PathBuf,
}

/// What the helper is given: the editor's socket, and the command to run there.
#[derive(Serialize, Deserialize)]
struct HelperJob(PathBuf, Spec);

impl Backend for Editor {
    fn info(&self) -> LocalFuture<'_, Result<MachineInfo>> {
        self.local.info()
    }

    fn guidance(&self, wanted: Wanted) -> LocalFuture<'_, Result<Guidance>> {
        self.local.guidance(wanted)
    }

    fn sandbox(&self, grants: Vec<Grant>) -> LocalFuture<'_, Result<Readiness>> {
        self.local.sandbox(grants)
    }

    /// The editor sets up its own terminals.
    fn login_shell(&self) -> LocalFuture<'_, Result<Option<ShellState>>> {
        Box::pin(async { Ok(None) })
    }

    fn look(&self, paths: Vec<PathBuf>) -> LocalFuture<'_, Result<Vec<Found>>> {
        self.local.look(paths)
    }

    fn files(&self) -> LocalFuture<'_, Result<Vec<String>>> {
        self.local.files()
    }

    fn changes(&self, job: Job) -> LocalFuture<'_, Result<Done>> {
        self.local.changes(job)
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

        let job = HelperJob(self.socket.clone(), spec.clone());
        let helper = Spec {
            argv: vec![process::own_binary(), role::EDITOR.to_owned()],
            prelude: Some(serde_json::to_string(&job)?),
            ..spec
        };
        self.local.execute(helper, folder)
    }

    fn adopt(&self, folder: &Path) -> Handle {
        self.local.adopt(folder)
    }
}

pub fn helper_main() -> Result<ExitCode> {
    let job = process::read_inherited(PRELUDE_FD)?;
    let HelperJob(socket, spec) = serde_json::from_slice(&job)?;
    let stream =
        Stream::connect(&socket).context("no editor with a terminal has this conversation open")?;
    let mut editor = Channel::new(stream);
    editor.send(&spec)?;

    let mut stdout = std::io::stdout();
    loop {
        match editor.recv().context("the editor has gone")? {
            FromEditor::Output(text) => {
                stdout.write_all(text.as_bytes())?;
                stdout.flush()?;
            }
            FromEditor::Exit(code) => return Ok(code.into()),
        }
    }
}
