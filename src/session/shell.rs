//! The person's shell: which one, and the state that its start-up files leave it in.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::definitions::{self, Source};
use crate::os::{IS_WINDOWS, process};
use crate::policy::dialect::Dialect;
use crate::policy::env;
use crate::protocol::machine::ShellState;
use crate::protocol::session::Io;

pub const DUMP_FUNCTION: &str = include_str!("../../assets/dump-state.sh");
const START_UP_LIMIT: Duration = Duration::from_secs(5);
const MAX_STATE_BYTES: u64 = 8 << 20;
/// Comes between what start-up files print and the state.
const SEPARATOR: &str = "\0perch-state\0";
/// Globs, word splitting, arrays, `=word`, `echo` and redirections, as in bash.
const ZSH_OPTIONS: &str = "no_nomatch no_bad_pattern no_bare_glob_qual glob_subst \
    sh_file_expansion sh_word_split ksh_arrays bash_rematch no_equals bsd_echo \
    no_multios typeset_silent no_function_argzero";
/// Ordinary variables in bash. In zsh one is PATH, and the other is read-only.
const ZSH_RESERVED_NAMES: [&str; 2] = ["path", "status"];

/// Output in UTF-8, and no progress bars.
const POWERSHELL_START: &str = "try { [Console]::OutputEncoding = $OutputEncoding = \
    [Text.UTF8Encoding]::new($false) } catch {}; $ProgressPreference = 'SilentlyContinue';";
/// PowerShell would turn every failure into 1.
const POWERSHELL_END: &str = "if (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }";

/// What a command was written for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Syntax {
    /// Models write for bash, whatever the shell.
    #[default]
    Bash,
    OwnShell,
}

/// What a command's shell reads first. A script that it starts in turn must not read it again.
pub fn prelude(script: &str) -> String {
    format!("unset BASH_ENV\n{script}\n")
}

/// The arguments with which zsh runs `command`, after it has read `prelude_file`.
pub fn zsh_arguments(command: &str, syntax: Syntax, prelude_file: Option<&str>) -> Vec<String> {
    // What is defined under `emulate -c` keeps zsh's own options whenever it runs.
    let prelude = prelude_file.map(|file| format!("emulate zsh -c '. {file}' 2>/dev/null; "));
    // zsh reads all of a `-c` script before it runs any, which is too early for aliases and options.
    let mut run = r#"eval "shift; $1""#.to_owned();
    if syntax == Syntax::Bash {
        for name in ZSH_RESERVED_NAMES
            .iter()
            .filter(|name| uses_as_variable(command, name))
        {
            run = format!(r#"() {{ local -h {name}; {run}; }} "$@""#);
        }
        run = format!("setopt {ZSH_OPTIONS}; {run}");
    }
    let script = prelude.unwrap_or_default() + &run;
    // `.zshenv` is in the prelude, and reading it again would undo the order of PATH.
    let flags = if prelude_file.is_some() { "-fc" } else { "-c" };
    [flags, &script, "zsh", command].map(String::from).into()
}

pub fn powershell_arguments(command: &str, io: Io) -> Vec<String> {
    // With no keyboard, a question is to fail and not to wait.
    let unasked = (io == Io::Pipes).then_some("-NonInteractive");
    let script = format!("{POWERSHELL_START} {command}\n\n{POWERSHELL_END}");
    // As Windows comes, PowerShell runs no script, and so no npm.
    let words = ["-NoLogo", "-NoProfile", "-ExecutionPolicy", "RemoteSigned"]
        .into_iter()
        .chain(unasked);
    words
        .chain(["-Command", &script])
        .map(String::from)
        .collect()
}

pub fn cmd_arguments(command: &str) -> Result<Vec<String>> {
    let line = command.trim();
    ensure!(
        !line.contains(['\r', '\n']),
        "cmd would run only the first line; join the lines with & or &&, or write a .cmd file"
    );
    Ok(["/d", "/s", "/c", line].map(String::from).into())
}

fn uses_as_variable(command: &str, name: &str) -> bool {
    let is_mentioned = [format!("${name}"), format!("${{{name}"), format!("{name}=")]
        .iter()
        .any(|form| command.contains(form));
    is_mentioned && !command.contains(&format!("{name}=("))
}

/// `None` for a shell whose state can't be read.
pub async fn login_state(program: &str, home: &Path) -> Result<Option<ShellState>> {
    if IS_WINDOWS || !matches!(Dialect::of(program), Dialect::Bash | Dialect::Zsh) {
        Ok(None)
    } else {
        ShellState::of_login_shell(program, home).await.map(Some)
    }
}

impl ShellState {
    /// Reads what the function in [`DUMP_FUNCTION`] printed.
    pub(super) fn parse(dump: &str, source: Source) -> Option<Self> {
        let (entries, definitions) = dump.split_once("\0\0")?;
        let mut entries = entries.split('\0');
        let cwd = entries.next()?.into();
        let env = entries
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        Some(Self {
            cwd,
            env: env.collect(),
            script: definitions::script(definitions, source),
        })
    }

    /// Runs the start-up files once, in the home folder, where nothing of the workspace can steer them.
    async fn of_login_shell(program: &str, home: &Path) -> Result<Self> {
        let mut output = process::scratch_file()?;
        let mut command = std::process::Command::new(program);
        // The function comes as an argument to `eval`, with aliases off so that they can't
        // change its meaning.
        let script = r#"{ \builtin shopt -u expand_aliases || \builtin unsetopt aliases; } 2>/dev/null
            \builtin eval "$1"; \builtin printf '\0perch-state\0'; __perch_dump"#;
        command
            .args(["-l", "-i", "-c", script, "perch", DUMP_FUNCTION])
            .current_dir(if home.is_dir() { home } else { Path::new("/") });
        command
            .env("TERM", "dumb")
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(Stdio::null());
        process::without_terminal(&mut command);
        let mut child = tokio::process::Command::from(command)
            .spawn()
            .with_context(|| format!("can't start {program}"))?;
        if tokio::time::timeout(START_UP_LIMIT, child.wait())
            .await
            .is_err()
        {
            process::kill_group(&child);
            bail!(
                "its start-up files ran for more than {} seconds",
                START_UP_LIMIT.as_secs()
            );
        }
        let mut bytes = Vec::new();
        let length = output.stream_position()?;
        output.seek(std::io::SeekFrom::Start(
            length.saturating_sub(MAX_STATE_BYTES),
        ))?;
        output.take(MAX_STATE_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let mut state = text
            .split_once(SEPARATOR)
            .and_then(|(_, dump)| Self::parse(dump, Source::StartUpFiles))
            .context("its start-up files ended the shell")?;
        state.env = env::merged(process::own_env(), state.env);
        Ok(state)
    }
}
