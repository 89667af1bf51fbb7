//! From a request, with gaps, to a spec with none. Every default and cap is here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use regex::Regex;

use super::shell::{self, Syntax};
use super::{Backend, Budget};
use crate::config::{Config, spelling};
use crate::os::{self, IS_WINDOWS};
use crate::policy::dialect::{Dialect, windows_name};
use crate::policy::env;
use crate::protocol::machine::{MachineInfo, ShellState};
use crate::protocol::session::{Env, Io, PRELUDE_FD, Size, Spec};

const DEFAULT_YIELD: Duration = Duration::from_secs(10);
/// A server or a build is often slower than that to print what is waited for.
const DEFAULT_YIELD_FOR_PATTERN: Duration = Duration::from_secs(60);
const MAX_YIELD: Duration = Duration::from_secs(600);
const DEFAULT_OUTPUT_TOKENS: u64 = 6_000;
const OUTPUT_TOKENS: std::ops::RangeInclusive<u64> = 50..=50_000;
const BYTES_PER_TOKEN: u64 = 4;
const SYSTEM_SHELLS: &[&str] = if IS_WINDOWS {
    &[]
} else {
    &["sh", "bash", "zsh"]
};
const DEFAULT_SIZE: Size = Size {
    rows: 40,
    cols: 120,
};
/// The kernel takes no argument longer than 128 KiB.
const MAX_COMMAND_BYTES: usize = 127 << 10;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub command: String,
    pub workdir: Option<String>,
    pub tty: Option<bool>,
    pub stdin: Option<bool>,
    pub size: Option<Size>,
    pub shell: Option<String>,
    pub login: Option<bool>,
    pub syntax: Syntax,
    pub timeout_ms: Option<u64>,
}

/// How long a call waits.
#[derive(Debug, Clone, Copy)]
pub struct Yield {
    pub after: Duration,
    pub was_capped: bool,
}

impl Request {
    /// The shell that it asks for, if the rules can't read commands for that one.
    pub fn foreign_shell(&self, own_shell: &str) -> Option<&str> {
        let shell = self.shell.as_deref()?;
        let name = ["/usr/bin/", "/bin/"]
            .iter()
            .find_map(|folder| shell.strip_prefix(folder));
        let is_known = shell == own_shell
            || (IS_WINDOWS && is_name_of(shell, own_shell))
            || SYSTEM_SHELLS.contains(&name.unwrap_or(shell));
        (!is_known).then_some(shell)
    }

    fn check(&self) -> Result<()> {
        let command = &self.command;
        ensure!(!command.trim().is_empty(), "the command is empty");
        ensure!(!command.contains('\0'), "the command holds a NUL character");
        ensure!(
            command.len() <= MAX_COMMAND_BYTES,
            "the command is longer than the limit of 127 KiB; write it to a file and run that"
        );
        Ok(())
    }

    fn io(&self) -> Io {
        match (self.tty, self.stdin) {
            (Some(true), _) => Io::Pty(self.size.unwrap_or(DEFAULT_SIZE)),
            (_, Some(true)) => Io::PipesWithStdin,
            _ => Io::Pipes,
        }
    }

    /// The shell that runs it.
    fn program(&self, own_shell: &str) -> String {
        let program = match self.shell.as_deref() {
            Some(shell) if !is_name_of(shell, own_shell) => shell,
            _ => own_shell,
        };
        // Looked up on PATH, it could be a program that a command has put there.
        if SYSTEM_SHELLS.contains(&program) {
            return format!("/bin/{program}");
        }
        program.to_owned()
    }
}

fn is_name_of(name: &str, program: &str) -> bool {
    if IS_WINDOWS && !name.contains(['/', '\\']) {
        return windows_name(name) == windows_name(program);
    }
    program.ends_with(&format!("/{name}"))
}

impl Yield {
    pub fn resolve(asked_ms: Option<u64>, pattern: Option<&Regex>) -> Self {
        let default = if pattern.is_some() {
            DEFAULT_YIELD_FOR_PATTERN
        } else {
            DEFAULT_YIELD
        };
        let asked = asked_ms.map_or(default, Duration::from_millis);
        Self {
            after: asked.min(MAX_YIELD),
            was_capped: asked > MAX_YIELD,
        }
    }
}

impl Budget {
    /// One result may not crowd out the rest of a small context.
    pub fn resolve(asked_tokens: Option<u64>, context_window: u64) -> Self {
        let tokens = asked_tokens
            .unwrap_or(DEFAULT_OUTPUT_TOKENS)
            .min(context_window / 5);
        let tokens = tokens.clamp(*OUTPUT_TOKENS.start(), *OUTPUT_TOKENS.end());
        Self((tokens * BYTES_PER_TOKEN) as usize)
    }
}

pub struct Resolver<'a> {
    pub machine_info: &'a MachineInfo,
    pub login: Option<&'a ShellState>,
    pub config: &'a Config,
}

impl Resolver<'_> {
    /// The spec has no sandbox yet.
    pub async fn resolve(&self, request: &Request, backend: &dyn Backend) -> Result<Spec> {
        request.check()?;
        let io = request.io();
        let own_shell = self.machine_info.shell.as_str();
        let program = request.program(own_shell);
        let is_own_shell = program == own_shell;

        let login = self.login.filter(|_| request.login != Some(false));
        let inherited = login.map_or(&self.machine_info.env, |login| &login.env);
        let mut env = environment(inherited.clone(), io, self.config);
        let prelude = login
            .filter(|_| is_own_shell)
            .map(|login| self.prelude(login));
        let prelude_file = prelude.as_ref().map(|_| format!("/dev/fd/{PRELUDE_FD}"));

        let command = request.command.as_str();
        let arguments = match Dialect::of(&program) {
            Dialect::Zsh if is_own_shell => {
                shell::zsh_arguments(command, request.syntax, prelude_file.as_deref())
            }
            Dialect::Bash => {
                env.extend(prelude_file.map(|file| ("BASH_ENV".to_owned(), file)));
                // Under SSH, bash would read .bashrc again for each command, in place of the prelude.
                ["--norc", "-c", command].map(String::from).into()
            }
            Dialect::PowerShell => {
                // It crashes at its start if it can't write its telemetry's file.
                env.insert("POWERSHELL_TELEMETRY_OPTOUT".to_owned(), "1".to_owned());
                shell::powershell_arguments(command, io)
            }
            Dialect::Cmd => shell::cmd_arguments(command)?,
            Dialect::Zsh | Dialect::Other => ["-c", command].map(String::from).into(),
        };

        Ok(Spec {
            argv: std::iter::once(program).chain(arguments).collect(),
            cwd: self.folder(request, backend).await?,
            env,
            io,
            prelude,
            carry: false,
            timeout_ms: request.timeout_ms.filter(|ms| *ms > 0),
            sandbox: None,
            recording: None,
        })
    }

    fn prelude(&self, login: &ShellState) -> String {
        let key_variables = self.config.key_variables();
        shell::prelude(&env::without_keys(
            &login.script,
            &login.env,
            &key_variables,
        ))
    }

    async fn folder(&self, request: &Request, backend: &dyn Backend) -> Result<PathBuf> {
        let MachineInfo {
            workspace, home, ..
        } = self.machine_info;
        let carried = backend.current_dir();
        let workdir = Path::new(request.workdir.as_deref().unwrap_or("."));
        let wanted = os::expand(workdir, home, carried.as_ref().unwrap_or(workspace));

        let mut candidates = vec![wanted.clone()];
        // A folder that an earlier command moved to may have been removed since.
        if request.workdir.is_none() && carried.is_some() {
            candidates.push(workspace.clone());
        }
        let found = backend.look(candidates).await?;
        match found.into_iter().find(|found| found.is_folder) {
            Some(folder) => Ok(folder.path),
            None => bail!(
                "the working directory {} is not a folder that exists; nothing was run",
                wanted.display()
            ),
        }
    }

    /// For a program that is run as it is, with no shell.
    pub fn plain(argv: Vec<String>, cwd: &Path, inherited: Env, io: Io, config: &Config) -> Spec {
        let env = environment(inherited, io, config);
        Spec {
            argv,
            cwd: cwd.to_owned(),
            env,
            io,
            prelude: None,
            carry: false,
            timeout_ms: None,
            sandbox: None,
            recording: None,
        }
    }
}

fn environment(inherited: Env, io: Io, config: &Config) -> Env {
    let mut env = env::without_secrets(inherited, &config.key_variables());
    env.extend(env::pinned(io));
    env.extend(config.env.clone());
    env.insert(
        "PERCH_SANDBOX_MODE".to_owned(),
        spelling(config.sandbox_mode),
    );
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_is_the_persons_own_a_system_one_or_foreign() {
        let table = [
            (None, "/opt/zsh", false),
            (Some("zsh"), "/opt/zsh", false),
            (
                Some("sh"),
                if IS_WINDOWS { "sh" } else { "/bin/sh" },
                IS_WINDOWS,
            ),
            (Some("/usr/bin/bash"), "/usr/bin/bash", IS_WINDOWS),
            (Some("./bash"), "./bash", true),
            (Some("fish"), "fish", true),
        ];
        for (shell, program, is_foreign) in table {
            let request = Request {
                shell: shell.map(String::from),
                ..Request::default()
            };
            assert_eq!(request.program("/opt/zsh"), program);
            assert_eq!(
                request.foreign_shell("/opt/zsh").is_some(),
                is_foreign,
                "{shell:?}"
            );
        }
    }

    #[test]
    fn a_command_that_no_shell_could_take_is_refused() {
        for command in [" \n".to_owned(), "a\0b".to_owned(), "x".repeat(128 << 10)] {
            let request = Request {
                command,
                ..Request::default()
            };
            assert!(request.check().is_err());
        }
    }

    #[test]
    fn a_wait_has_a_default_and_a_cap() {
        let pattern = Regex::new("ready").unwrap();
        assert_eq!(Yield::resolve(None, None).after.as_secs(), 10);
        assert_eq!(Yield::resolve(None, Some(&pattern)).after.as_secs(), 60);

        let capped = Yield::resolve(Some(u64::MAX), None);
        assert_eq!(capped.after.as_secs(), 600);
        assert!(capped.was_capped);
    }

    #[test]
    fn a_budget_fits_the_context() {
        let table = [
            (None, 200_000, 24_000),
            (None, 8_000, 6_400),
            (Some(0), 200_000, 200),
            (Some(u64::MAX), u64::MAX, 200_000),
        ];
        for (asked, window, bytes) in table {
            assert_eq!(Budget::resolve(asked, window).0, bytes);
        }
    }
}
