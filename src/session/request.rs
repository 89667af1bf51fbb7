//! From a request, with gaps, to a spec with none. Every default and cap is here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::sync::OnceCell;

use super::Budget;
use super::shell::{self, Dialect, ShellState};
use crate::config::{Config, Paths, spelling};
use crate::policy::env;
use crate::protocol::event::Level;
use crate::protocol::session::{Env, Io, PRELUDE_FD, Size, Spec};
use crate::store::Journal;

const DEFAULT_YIELD: Duration = Duration::from_secs(10);
const MAX_YIELD: Duration = Duration::from_secs(600);
const DEFAULT_OUTPUT_TOKENS: u64 = 6_000;
const OUTPUT_TOKENS: std::ops::RangeInclusive<u64> = 50..=50_000;
const BYTES_PER_TOKEN: u64 = 4;
const DEFAULT_SIZE: Size = Size { rows: 40, cols: 120 };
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
    pub timeout_ms: Option<u64>,
}

/// How long a call waits.
#[derive(Debug, Clone, Copy)]
pub struct Yield {
    pub after: Duration,
    pub was_capped: bool,
}

impl Yield {
    pub fn resolve(asked_ms: Option<u64>) -> Self {
        let asked = asked_ms.map_or(DEFAULT_YIELD, Duration::from_millis);
        Self { after: asked.min(MAX_YIELD), was_capped: asked > MAX_YIELD }
    }
}

impl Budget {
    /// One result may not crowd out the rest of a small context.
    pub fn resolve(asked_tokens: Option<u64>, context_window: u64) -> Self {
        let tokens = asked_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS).min(context_window / 5);
        Self((tokens.clamp(*OUTPUT_TOKENS.start(), *OUTPUT_TOKENS.end()) * BYTES_PER_TOKEN) as usize)
    }
}

pub struct Resolver {
    paths: Paths,
    workspace: PathBuf,
    program: String,
    login: OnceCell<ShellState>,
}

impl Resolver {
    pub fn new(paths: &Paths, workspace: &Path, config: &Config) -> Self {
        let program = shell::default_program(config.shell.as_deref());
        Self { paths: paths.clone(), workspace: workspace.to_owned(), program, login: OnceCell::new() }
    }

    pub fn shell(&self) -> &str {
        &self.program
    }

    /// Whether the rules can read a command that is meant for the request's shell.
    pub fn uses_known_shell(&self, request: &Request) -> bool {
        let is_system = |shell: &str| {
            ["", "/bin/", "/usr/bin/"].iter().any(|folder| {
                ["sh", "bash", "zsh"].map(|name| format!("{folder}{name}")).contains(&shell.to_owned())
            })
        };
        request.shell.as_deref().is_none_or(|shell| shell == self.program || is_system(shell))
    }

    /// Takes the snapshot of the login shell, the first time.
    pub async fn warm_up(&self, journal: &Journal) {
        let bare = || ShellState { env: shell::own_env(), ..ShellState::default() };
        let take = async || match Dialect::of(&self.program) {
            Dialect::Other => bare(),
            _ => ShellState::of_login_shell(&self.program, &self.paths.home).await.unwrap_or_else(|error| {
                journal.notice(
                    Level::Warning,
                    format!("Commands run without your {} set-up: {error:#}.", self.program),
                );
                bare()
            }),
        };
        self.login.get_or_init(take).await;
    }

    /// The spec has no sandbox yet. `base` is where a relative `workdir` starts.
    pub fn resolve(&self, request: &Request, base: Option<PathBuf>, config: &Config) -> Result<Spec> {
        let command = &request.command;
        ensure!(!command.trim().is_empty(), "the command is empty");
        ensure!(!command.contains('\0'), "the command holds a NUL character");
        ensure!(
            command.len() <= MAX_COMMAND_BYTES,
            "the command is longer than the limit of 127 KiB; write it to a file and run that"
        );
        let wanted = self.paths.expand(
            Path::new(request.workdir.as_deref().unwrap_or(".")),
            &base.unwrap_or_else(|| self.workspace.clone()),
        );
        let cwd = match wanted.canonicalize() {
            Ok(cwd) if cwd.is_dir() => cwd,
            Ok(_) => bail!("the working directory {} is not a folder; nothing was run", wanted.display()),
            Err(error) => {
                bail!("can't use the working directory {}: {error}; nothing was run", wanted.display())
            }
        };
        let io = match (request.tty, request.stdin) {
            (Some(true), _) => Io::Pty(request.size.unwrap_or(DEFAULT_SIZE)),
            (_, Some(true)) => Io::PipesWithStdin,
            _ => Io::Pipes,
        };
        let is_own_shell =
            |shell: &&str| *shell == self.program || self.program.ends_with(&format!("/{shell}"));
        let program = request.shell.as_deref().filter(|shell| !is_own_shell(shell)).unwrap_or(&self.program);
        let login = self.login.get().filter(|_| request.login != Some(false));
        let mut env =
            Self::environment(login.map_or_else(shell::own_env, |login| login.env.clone()), io, config);
        let dialect = if program == self.program { Dialect::of(program) } else { Dialect::Other };
        let prelude = login.filter(|_| dialect != Dialect::Other).map(|login| login.script.clone());
        let prelude_file = format!("/dev/fd/{PRELUDE_FD}");
        let arguments = match (&prelude, dialect) {
            // zsh reads all of a `-c` script before it runs any, which is too early for aliases.
            (Some(_), Dialect::Zsh) => vec![
                format!(". {prelude_file} 2>/dev/null; eval \"shift; $1\""),
                "zsh".to_owned(),
                command.clone(),
            ],
            (Some(_), _) => {
                env.insert("BASH_ENV".to_owned(), prelude_file);
                vec![command.clone()]
            }
            (None, _) => vec![command.clone()],
        };
        let prelude = prelude.map(|script| shell::prelude(&script));
        let argv = [program.to_owned(), "-c".to_owned()].into_iter().chain(arguments).collect();
        Ok(Spec {
            argv,
            cwd,
            env,
            io,
            prelude,
            carry: false,
            timeout_ms: request.timeout_ms.filter(|ms| *ms > 0),
            sandbox: None,
        })
    }

    /// For a program that is run as it is, with no shell.
    pub fn plain(argv: Vec<String>, cwd: &Path, io: Io, config: &Config) -> Spec {
        let env = Self::environment(shell::own_env(), io, config);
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

    fn environment(inherited: Env, io: Io, config: &Config) -> Env {
        let mut env = env::without_secrets(inherited, &config.key_variables());
        env.extend(env::pinned(io));
        env.extend(config.env.clone());
        env.insert("PERCH_SANDBOX_MODE".to_owned(), spelling(config.sandbox_mode));
        env
    }
}
