//! The person's shell: which one, and the state that its start-up files leave it in.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::os::process;
use crate::protocol::machine::ShellState;

pub const DUMP_FUNCTION: &str = include_str!("../../assets/dump-state.sh");
const START_UP_LIMIT: Duration = Duration::from_secs(5);
const MAX_STATE_BYTES: u64 = 8 << 20;
/// Comes between what start-up files print and the state.
const SEPARATOR: &str = "\0perch-state\0";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    Zsh,
    Other,
}

impl Dialect {
    pub fn of(program: &str) -> Self {
        match program.rsplit('/').next() {
            Some("bash") => Self::Bash,
            Some("zsh") => Self::Zsh,
            _ => Self::Other,
        }
    }
}

/// Models write for bash, so a login shell such as fish is passed over.
pub fn default_program(configured: Option<&str>) -> String {
    let login = std::env::var("SHELL")
        .ok()
        .filter(|shell| Dialect::of(shell) != Dialect::Other && Path::new(shell).is_file());
    let installed = || {
        ["/bin/bash", "/usr/bin/bash"]
            .into_iter()
            .find(|path| Path::new(path).is_file())
            .unwrap_or("/bin/sh")
            .to_owned()
    };
    configured.map(String::from).or(login).unwrap_or_else(installed)
}

/// What a command's shell reads first. A script that it starts in turn must not read it again.
pub fn prelude(script: &str) -> String {
    format!("unset BASH_ENV\n{script}\n")
}

/// `None` for a shell whose state can't be read.
pub async fn login_state(program: &str, home: &Path) -> Result<Option<ShellState>> {
    if Dialect::of(program) == Dialect::Other {
        Ok(None)
    } else {
        ShellState::of_login_shell(program, home).await.map(Some)
    }
}

impl ShellState {
    /// Reads what the function in [`DUMP_FUNCTION`] printed.
    pub fn parse(dump: &str) -> Option<Self> {
        let (entries, script) = dump.split_once("\0\0")?;
        let mut entries = entries.split('\0');
        let cwd = entries.next()?.into();
        let env = entries
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        Some(Self { cwd, env: env.collect(), script: script.to_owned() })
    }

    /// Runs the start-up files once, in the home folder, where nothing of the workspace can steer them.
    async fn of_login_shell(program: &str, home: &Path) -> Result<Self> {
        let mut output = process::scratch_file()?;
        let mut command = std::process::Command::new(program);
        // The function comes as an argument to `eval`, with aliases off so that they can't change its meaning.
        let script = r#"{ \builtin shopt -u expand_aliases || \builtin unsetopt aliases; } 2>/dev/null
            \builtin eval "$1"; \builtin printf '\0perch-state\0'; __perch_dump"#;
        command.args(["-l", "-i", "-c", script, "perch", DUMP_FUNCTION]).current_dir(if home.is_dir() {
            home
        } else {
            Path::new("/")
        });
        command.env("TERM", "dumb").stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
        process::without_terminal(&mut command);
        let mut child = tokio::process::Command::from(command)
            .spawn()
            .with_context(|| format!("can't start {program}"))?;
        if tokio::time::timeout(START_UP_LIMIT, child.wait()).await.is_err() {
            process::kill_group(&child);
            bail!("its start-up files ran for more than {} seconds", START_UP_LIMIT.as_secs());
        }
        let mut bytes = Vec::new();
        let length = output.stream_position()?;
        output.seek(std::io::SeekFrom::Start(length.saturating_sub(MAX_STATE_BYTES)))?;
        output.take(MAX_STATE_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let mut state = text
            .split_once(SEPARATOR)
            .and_then(|(_, dump)| Self::parse(dump))
            .context("its start-up files ended the shell")?;
        state.keep_launchers_path();
        Ok(state)
    }

    /// `/etc/profile` often resets PATH, which would lose the virtualenv that perch was started in.
    fn keep_launchers_path(&mut self) {
        let (launcher, login) =
            (std::env::var("PATH").unwrap_or_default(), self.env.remove("PATH").unwrap_or_default());
        let is_new = |folder: &&str| !launcher.split(':').any(|known| known == *folder);
        let folders: Vec<&str> = login
            .split(':')
            .filter(is_new)
            .chain(launcher.split(':'))
            .filter(|folder| !folder.is_empty())
            .collect();
        self.env.insert("PATH".to_owned(), folders.join(":"));
    }
}
