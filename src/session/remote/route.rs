//! The person's command that reaches an environment, and one run of it.

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use crate::config::{Environment, MachineSettings};
use crate::os::wire::Inbox;
use crate::os::{IS_WINDOWS, process};
use crate::protocol::text;

/// For the command to connect, and the far program to say its first word.
pub(super) const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const LEAVING_LIMIT: Duration = Duration::from_secs(2);
const KEPT_ERROR_BYTES: usize = 600;

/// All that is needed to reach an environment.
#[derive(Clone)]
pub struct Route {
    pub name: String,
    pub environment: Environment,
    pub workspace: PathBuf,
    pub owner: String,
    pub settings: MachineSettings,
    /// Kept from the command that reaches it.
    pub key_variables: Vec<String>,
}

/// To and from the far program.
pub(super) struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub inbox: Inbox,
}

/// The last of what the command printed on its standard error, as one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Complaint(String);

impl Route {
    /// Runs `words` there for as long as `talk` takes, which gives `None` if they ended too soon.
    pub(super) async fn visit<T>(
        &self,
        words: &[&str],
        talk: impl AsyncFnOnce(Pipes) -> Result<Option<T>>,
    ) -> Result<Result<T, Complaint>> {
        ensure!(
            !IS_WINDOWS,
            "perch for Windows can't work on other machines; use it there, or from WSL"
        );
        let mut child = self.spawn(words)?;
        let pipes = Pipes {
            stdin: child.stdin.take().context("it has no input")?,
            stdout: child.stdout.take().context("it has no output")?,
            inbox: Inbox::default(),
        };
        let mut stderr = child.stderr.take().context("it has no error output")?;

        let mut errors = Vec::new();
        let outcome = tokio::select! {
            outcome = talk(pipes) => outcome,
            never = keep_last_errors(&mut stderr, &mut errors) => match never {},
        };
        if let Ok(None) = outcome {
            let mut rest = stderr.take(KEPT_ERROR_BYTES as u64);
            let _ = timeout(LEAVING_LIMIT, rest.read_to_end(&mut errors)).await;
        }
        let _ = timeout(LEAVING_LIMIT, child.kill()).await;
        Ok(outcome?.ok_or_else(|| Complaint::of(&errors)))
    }

    fn spawn(&self, words: &[&str]) -> Result<Child> {
        let own_words = &self.environment.command.0;
        let (program, arguments) = own_words.split_first().context("its command is empty")?;

        let mut command = std::process::Command::new(program);
        command.args(arguments).args(words);
        for name in &self.key_variables {
            command.env_remove(name);
        }
        process::without_terminal(&mut command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        tokio::process::Command::from(command)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("can't run {program}"))
    }
}

impl Complaint {
    fn of(errors: &[u8]) -> Self {
        match String::from_utf8_lossy(errors).trim() {
            "" => Self("its command ended with no message".to_owned()),
            errors => Self(text::one_line(errors, KEPT_ERROR_BYTES)),
        }
    }
}

async fn keep_last_errors(stderr: &mut ChildStderr, errors: &mut Vec<u8>) -> Infallible {
    while let Ok(1..) = stderr.read_buf(errors).await {
        errors.drain(..errors.len().saturating_sub(KEPT_ERROR_BYTES));
    }
    std::future::pending().await
}
