//! A provider's key: given once, printed by a command, or a sign-in that is renewed.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;

use super::{Failure, chatgpt};
use crate::config::presets::{Endpoint, KeySource};
use crate::os::process;
use crate::protocol::text;

/// Long enough to unlock a password manager.
const COMMAND_PATIENCE: Duration = Duration::from_secs(120);
const MAX_PRINTED_BYTES: u64 = 64 << 10;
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
            let why = "that key is a Claude subscription's, whose terms forbid its use in other tools; use an API key";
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
        let Endpoint {
            name,
            env_key,
            key: source,
            ..
        } = &self.endpoint;
        let variable = env_key
            .clone()
            .unwrap_or_else(|| format!("env_key in [providers.{name}]"));
        let is_about_key = matches!(failure, Failure::Unauthorized(_));
        let is_used_up = matches!(failure, Failure::Fatal(_));
        failure.reworded(|message| {
            let message = key
                .filter(|key| key.len() >= 4)
                .map_or(message.to_owned(), |key| message.replace(key, "[the key]"));
            match source {
                KeySource::ChatGpt(_) if is_used_up => {
                    format!("{message} (manage usage at {})", chatgpt::USAGE_PAGE)
                }
                _ if !is_about_key => message,
                KeySource::Missing => format!("{name} wants a key: set {variable} ({message})"),
                KeySource::Given(_) => format!("{name} refused the key: check {variable} ({message})"),
                KeySource::Command(..) => {
                    format!("{name} refused the key: check key_command in [providers.{name}] ({message})")
                }
                KeySource::ChatGpt(_) => {
                    format!("ChatGPT refused the sign-in: check your plan, or run `perch login` ({message})")
                }
            }
        })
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
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", line]).current_dir(if folder.is_dir() {
        folder
    } else {
        Path::new("/")
    });
    // Its errors go to a file, so that an agent that it leaves running holds nothing up.
    let mut errors = process::scratch_file()?;
    process::without_terminal(&mut command)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(errors.try_clone()?);
    let mut running = Running(
        tokio::process::Command::from(command)
            .spawn()
            .context("it could not be started")?,
    );
    let finished = async {
        anyhow::Ok((
            read_some(running.0.stdout.take()).await?,
            running.0.wait().await?,
        ))
    };
    let Ok(finished) = tokio::time::timeout(COMMAND_PATIENCE, finished).await else {
        bail!(
            "it ran for more than {} seconds",
            COMMAND_PATIENCE.as_secs()
        )
    };
    let (printed, status) = finished?;
    std::io::Seek::rewind(&mut errors)?;
    let said =
        std::io::read_to_string(std::io::Read::take(errors, MAX_PRINTED_BYTES)).unwrap_or_default();
    ensure!(
        status.success(),
        "it ended with {status}: {}",
        text::one_line(text::last_lines(&said, 3), 300)
    );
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
