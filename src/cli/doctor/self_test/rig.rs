//! One conversation in a scratch folder, whose model makes whichever call a check asks for.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::cli::Setting;
use crate::cli::scripted::{self, Heard};
use crate::client::Connection;
use crate::config::{Config, spelling};
use crate::os::{self, lock, process};
use crate::policy::dialect::Dialect;
use crate::protocol::{ConversationId, SessionId, Workspace, role};
use crate::sandbox::warden;

/// For one step, on an emulated processor too.
pub const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sandbox {
    Enforced,
    Missing,
}

pub struct Rig {
    pub setting: Setting,
    pub workspace: PathBuf,
    pub sandbox: Sandbox,
    /// The interactive program, once a check has started it.
    pub session: Option<SessionId>,
    dialect: Dialect,
    conversation: ConversationId,
    /// The connection keeps it from leaving between turns.
    first_host: Option<(Connection, Child)>,
    calls: Sender<(&'static str, Value)>,
    results: Receiver<String>,
}

/// A run of perch, which is killed if it is dropped before its end.
pub struct Run {
    child: Child,
    output: std::fs::File,
}

impl Rig {
    /// Of the person's settings it has only the shell and the kind of sandbox.
    pub fn start(root: &Path, config: &Config, shell: String, sandbox: Sandbox) -> Result<Self> {
        let ((calls, planned), (answered, results)) =
            (mpsc::channel::<(&str, Value)>(), mpsc::channel());
        let model = scripted::start("self-test", move |heard| {
            // A note about a session can come in place of the person's message.
            if let Ok((tool, arguments)) = planned.try_recv() {
                return scripted::message("", Some((tool, &arguments.to_string())));
            }
            if let Heard::Other(result) = heard {
                let _ = answered.send(result.to_owned());
            }
            scripted::message("Done.", None)
        })?;

        let mode = match sandbox {
            Sandbox::Enforced => "workspace-write",
            Sandbox::Missing => "danger-full-access",
        };
        let dialect = Dialect::of(&shell);
        let (confinement, witness) = (
            spelling(config.sandbox.confinement),
            spelling(config.sandbox.witness),
        );
        let readable = Vec::from_iter(
            config
                .sandbox
                .readable_roots
                .iter()
                .map(|root| root.display().to_string()),
        );
        let settings = toml::toml! {
            approval_policy = "never"
            sandbox_mode = mode
            shell = shell
            [sandbox]
            confinement = confinement
            witness = witness
            readable_roots = readable
        };
        let setting = scripted::setting(root, &format!("{model}{settings}"))?;

        let workspace = root.join("work");
        std::fs::create_dir(&workspace)?;
        let place = Workspace::Local(workspace.clone());
        let conversation = setting.store.create_conversation(&place, &[])?.id;
        Ok(Self {
            first_host: Some(Connection::with_own_host(&setting.paths, &conversation)?),
            session: None,
            setting,
            workspace,
            sandbox,
            dialect,
            conversation,
            calls,
            results,
        })
    }

    /// A line for the shell that runs one of perch's probes.
    pub fn probe(&self, words: &[&str]) -> Result<String> {
        let binary = std::env::current_exe()?;
        let start = [&*binary.to_string_lossy(), role::PROBE].map(String::from);
        let line = self.dialect.join(
            start
                .iter()
                .map(String::as_str)
                .chain(words.iter().copied()),
        );
        line.context("the shell can't be given the path of perch")
    }

    pub fn perch(&self, arguments: &[&str]) -> Result<Run> {
        let mut command: Command = process::own_command();
        command
            .args(arguments)
            .current_dir(&self.workspace)
            .env("PERCH_HOME", &self.setting.paths.config_dir);
        let output = process::scratch_file()?;
        command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let child = command.spawn()?;
        Ok(Run { child, output })
    }

    /// Starts a turn in which the model makes this call.
    pub fn start_call(&self, tool: &'static str, arguments: Value) -> Result<Run> {
        self.calls.send((tool, arguments))?;
        self.perch(&["exec", "--keep", "--resume", &self.conversation.0, "Go on."])
    }

    /// Gives what the model is told of it.
    pub fn call(&self, tool: &'static str, arguments: Value) -> Result<String> {
        self.results.try_iter().for_each(drop);
        self.start_call(tool, arguments)?.finish()?;
        Ok(Vec::from_iter(self.results.try_iter()).join("\n"))
    }

    pub fn kill_host(&mut self) -> Result<()> {
        let (_connection, mut host) = self.first_host.take().context("there is no host")?;
        ensure!(host.try_wait()?.is_none(), "the host had already gone");
        host.kill()?;
        Ok(host.wait().map(drop)?)
    }

    pub fn stop(mut self) -> Result<()> {
        let _ = self.kill_host();
        scripted::tidy_up(&self.setting)?;
        let run = self.setting.paths.run();
        until("the sandbox's end", || {
            let mut wardens = os::file::list(&run)
                .filter(|path| path.extension() == Some(warden::EXTENSION.as_ref()));
            Ok(!wardens.any(|folder| lock::is_held(&folder.join(warden::LOCK))))
        })
    }
}

impl Run {
    /// Fails, with what it printed, unless it succeeds.
    pub fn finish(mut self) -> Result<()> {
        until("the end of perch", || Ok(self.child.try_wait()?.is_some()))?;
        let mut printed = Vec::new();
        self.output.rewind()?;
        self.output.read_to_end(&mut printed)?;
        let status = self.child.wait()?;
        ensure!(
            status.success(),
            "{status}: {}",
            String::from_utf8_lossy(&printed)
        );
        Ok(())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn until(what: &str, mut has_come: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !has_come()? {
        if started.elapsed() > PATIENCE {
            bail!("{what} did not come in {} seconds", PATIENCE.as_secs());
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}
