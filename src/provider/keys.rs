//! A provider's key: given once, printed by a command, or a sign-in that is renewed.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;

use super::Failure;
use super::chatgpt::{self, USAGE_PAGE};
use crate::config::presets::{Endpoint, KeySource};
use crate::os::process;
use crate::protocol::text;

/// Long enough to unlock a password manager.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_PRINTED_BYTES: u64 = 64 << 10;
/// A shorter one would be found in ordinary words.
const MIN_HIDDEN_KEY_BYTES: usize = 4;
/// How the token of a Claude subscription starts.
const CLAUDE_SUBSCRIPTION: &str = "sk-ant-oat";

pub struct Keys {
    endpoint: Endpoint,
    /// What the command printed last. Locked while it runs, so that agents at work together run it once.
    printed: Mutex<Option<String>>,
}

impl Keys {
    pub fn new(endpoint: &Endpoint) -> Self {
        Self {
            endpoint: endpoint.clone(),
            printed: Mutex::default(),
        }
    }

    pub fn can_renew(&self) -> bool {
        matches!(
            self.endpoint.key,
            KeySource::Command(..) | KeySource::ChatGpt(_)
        )
    }

    /// A new one is fetched if the one in hand is that which was `refused`.
    pub async fn get(&self, refused: Option<&str>) -> Result<Option<String>, Failure> {
        let key = self
            .fetch(refused)
            .await
            .map_err(|error| Failure::NotSent(format!("{error:#}")))?;
        if key
            .as_ref()
            .is_some_and(|key| key.starts_with(CLAUDE_SUBSCRIPTION))
        {
            let why = "that key is a Claude subscription's, \
                whose terms forbid its use in other tools; use an API key";
            return Err(Failure::NotSent(why.to_owned()));
        }
        Ok(key)
    }

    async fn fetch(&self, refused: Option<&str>) -> Result<Option<String>> {
        match &self.endpoint.key {
            KeySource::Missing => Ok(None),
            KeySource::Given(key) => Ok(Some(key.clone())),
            KeySource::ChatGpt(_) => chatgpt::Account::of(&self.endpoint)?
                .access_token(refused)
                .await
                .map(Some),
            KeySource::Command(line, folder) => {
                let mut printed = self.printed.lock().await;
                if printed.is_none() || printed.as_deref() == refused {
                    let failed = || {
                        format!(
                            "key_command in [providers.{}] gave no key",
                            self.endpoint.name
                        )
                    };
                    *printed = Some(run(line, folder).await.with_context(failed)?);
                }
                Ok(printed.clone())
            }
        }
    }

    /// Adds the next step, and takes out the key, which a server may quote as it refuses it.
    pub fn explain(&self, failure: Failure, key: Option<&str>) -> Failure {
        let failure = match key {
            Some(key) if key.len() >= MIN_HIDDEN_KEY_BYTES => {
                failure.reworded(|message| message.replace(key, "[the key]"))
            }
            _ => failure,
        };
        match (&failure, &self.endpoint.key) {
            (Failure::Unauthorized(_), _) => {
                failure.reworded(|message| format!("{} ({message})", self.advice()))
            }
            (Failure::Fatal(_), KeySource::ChatGpt(_)) => {
                failure.reworded(|message| format!("{message} (manage usage at {USAGE_PAGE})"))
            }
            _ => failure,
        }
    }

    /// What to do about a key that was refused.
    fn advice(&self) -> String {
        let name = &self.endpoint.name;
        let variable = match &self.endpoint.env_key {
            Some(variable) => variable.clone(),
            None => format!("env_key in [providers.{name}]"),
        };
        match self.endpoint.key {
            KeySource::Missing => format!("{name} wants a key: set {variable}"),
            KeySource::Given(_) => format!("{name} refused the key: check {variable}"),
            KeySource::Command(..) => {
                format!("{name} refused the key: check key_command in [providers.{name}]")
            }
            KeySource::ChatGpt(_) => {
                "ChatGPT refused the sign-in: check your plan, or run `perch login`".to_owned()
            }
        }
    }
}

/// Ends the command's whole group when an interrupt or the time limit leaves it unfinished.
struct Running(tokio::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        process::kill_group(&self.0);
    }
}

async fn run(line: &str, folder: &Path) -> Result<String> {
    let mut command = process::shell_command(line);
    let folder = if folder.is_dir() {
        folder
    } else {
        Path::new("/")
    };
    command.current_dir(folder);

    // Its errors go to a file, so that an agent that it leaves running holds nothing up.
    let mut errors = process::scratch_file()?;
    process::without_terminal(&mut command)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(errors.try_clone()?);
    let child = tokio::process::Command::from(command).spawn();
    let mut running = Running(child.context("it could not be started")?);

    let finish = async {
        let printed = read_some(running.0.stdout.take()).await?;
        let status = running.0.wait().await?;
        anyhow::Ok((printed, status))
    };
    let Ok(finished) = tokio::time::timeout(COMMAND_TIMEOUT, finish).await else {
        bail!("it ran for more than {} seconds", COMMAND_TIMEOUT.as_secs())
    };
    let (printed, status) = finished?;

    if !status.success() {
        errors.rewind()?;
        let said = std::io::read_to_string(errors.take(MAX_PRINTED_BYTES)).unwrap_or_default();
        let said = text::one_line(text::last_lines(&said, 3), 300);
        bail!("it ended with {status}: {said}");
    }

    // A password manager can print more about the entry after the secret.
    let key = printed
        .trim_start_matches('\u{feff}')
        .trim()
        .lines()
        .next()
        .context("it printed nothing")?;
    Ok(key.trim().to_owned())
}

async fn read_some(output: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let mut printed = String::new();
    output
        .context("it has no output")?
        .take(MAX_PRINTED_BYTES)
        .read_to_string(&mut printed)
        .await?;
    Ok(printed)
}
