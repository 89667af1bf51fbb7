//! From a request, with gaps, to a spec with none. Every default and cap is here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::shell::{self, Dialect, Syntax};
use super::{Backend, Budget};
use crate::config::{Config, spelling};
use crate::os;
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
const SYSTEM_SHELLS: [&str; 3] = ["sh", "bash", "zsh"];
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
        Self(
            (tokens.clamp(*OUTPUT_TOKENS.start(), *OUTPUT_TOKENS.end()) * BYTES_PER_TOKEN) as usize,
        )
    }
}

pub struct Resolver<'a> {
    pub machine_info: &'a MachineInfo,
    pub login: Option<&'a ShellState>,
    pub config: &'a Config,
}

impl Resolver<'_> {
    /// Whether the rules can read a command that is meant for the request's shell.
    pub fn uses_known_shell(&self, request: &Request) -> bool {
        let is_system = |shell: &str| {
            SYSTEM_SHELLS.contains(
                &["/usr/bin/", "/bin/"]
                    .iter()
                    .find_map(|folder| shell.strip_prefix(folder))
                    .unwrap_or(shell),
            )
        };
        request
            .shell
            .as_deref()
            .is_none_or(|shell| shell == self.machine_info.shell || is_system(shell))
    }

    /// The spec has no sandbox yet.
    pub async fn resolve(
        &self,
        request: &Request,
        backend: &(dyn Backend + 'static),
    ) -> Result<Spec> {
        let (command, own_shell) = (&request.command, self.machine_info.shell.as_str());
        ensure!(!command.trim().is_empty(), "the command is empty");
        ensure!(!command.contains('\0'), "the command holds a NUL character");
        ensure!(
            command.len() <= MAX_COMMAND_BYTES,
            "the command is longer than the limit of 127 KiB; write it to a file and run that"
        );
        let io = match (request.tty, request.stdin) {
            (Some(true), _) => Io::Pty(request.size.unwrap_or(DEFAULT_SIZE)),
            (_, Some(true)) => Io::PipesWithStdin,
            _ => Io::Pipes,
        };
        let is_own_shell =
            |shell: &&str| *shell == own_shell || own_shell.ends_with(&format!("/{shell}"));
        let program = request
            .shell
            .as_deref()
            .filter(|shell| !is_own_shell(shell))
            .unwrap_or(own_shell);
        // Looked up on PATH, it could be a program that a command has put there.
        let system_path = SYSTEM_SHELLS
            .contains(&program)
            .then(|| format!("/bin/{program}"));
        let program = system_path.as_deref().unwrap_or(program);
        let login = self.login.filter(|_| request.login != Some(false));
        let mut env = environment(
            login
                .map_or(&self.machine_info.env, |login| &login.env)
                .clone(),
            io,
            self.config,
        );
        let prelude = login.filter(|_| program == own_shell).map(|login| {
            shell::prelude(&env::without_keys(
                &login.script,
                &login.env,
                &self.config.key_variables(),
            ))
        });
        let prelude_file = prelude.as_ref().map(|_| format!("/dev/fd/{PRELUDE_FD}"));
        let mut argv = vec![program.to_owned()];
        match Dialect::of(program) {
            Dialect::Zsh if program == own_shell => {
                argv.extend(shell::zsh_arguments(
                    command,
                    request.syntax,
                    prelude_file.as_deref(),
                ));
            }
            Dialect::Bash => {
                env.extend(prelude_file.map(|file| ("BASH_ENV".to_owned(), file)));
                // Under SSH, bash would read .bashrc again for each command, in place of the prelude.
                argv.extend(["--norc", "-c", command].map(String::from));
            }
            Dialect::Zsh | Dialect::Other => argv.extend(["-c", command].map(String::from)),
        }
        let (cwd, timeout_ms) = (
            self.folder(request, backend).await?,
            request.timeout_ms.filter(|ms| *ms > 0),
        );
        Ok(Spec {
            argv,
            cwd,
            env,
            io,
            prelude,
            carry: false,
            timeout_ms,
            sandbox: None,
        })
    }

    async fn folder(
        &self,
        request: &Request,
        backend: &(dyn Backend + 'static),
    ) -> Result<PathBuf> {
        let (carried, workspace) = (backend.current_dir(), &self.machine_info.workspace);
        let wanted = os::expand(
            Path::new(request.workdir.as_deref().unwrap_or(".")),
            &self.machine_info.home,
            carried.as_ref().unwrap_or(workspace),
        );
        // A folder that an earlier command moved to may have been removed since.
        let fallback = (request.workdir.is_none() && carried.is_some()).then(|| workspace.clone());
        let found = backend
            .look(std::iter::once(wanted.clone()).chain(fallback).collect())
            .await?
            .into_iter()
            .find(|found| found.is_folder);
        Ok(found
            .with_context(|| {
                format!(
                    "the working directory {} is not a folder that exists; nothing was run",
                    wanted.display()
                )
            })?
            .path)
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
