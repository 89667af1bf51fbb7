//! Where perch keeps its settings and its state.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use directories::{BaseDirs, ProjectDirs};

use crate::os::{self, file};
use crate::protocol::{ConversationId, SessionId};

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Paths {
    pub home: PathBuf,
    pub config_dir: PathBuf,
    pub state: PathBuf,
    /// Not under `state`, which no sandbox shows.
    pub worktrees: PathBuf,
    /// The user's own runtime folder. perch keeps nothing there, since logging out empties it.
    pub user_runtime: Option<PathBuf>,
}

impl Paths {
    /// Under the home folder: where another machine's perch puts a copy of itself.
    pub const COPIES: &str = ".perch/bin";

    /// Finds the folders and makes the ones for state.
    pub fn prepare() -> Result<Self> {
        Self::prepare_under(folder_in("PERCH_HOME"))
    }

    /// With no folder, uses the standard ones.
    pub fn prepare_under(folder: Option<PathBuf>) -> Result<Self> {
        const NO_HOME: &str = "can't find your home folder: set HOME";
        let base = BaseDirs::new().context(NO_HOME)?;
        let above_worktrees = folder.clone().unwrap_or(base.home_dir().join(".perch"));
        let (config_dir, state) = match folder {
            Some(dir) => (dir.clone(), dir.join("state")),
            None => {
                let dirs = ProjectDirs::from("", "", "perch").context(NO_HOME)?;
                let state = dirs.state_dir().unwrap_or(dirs.data_local_dir());
                (dirs.config_dir().to_owned(), state.to_owned())
            }
        };

        // The sandbox can only protect a settings folder that exists.
        let _ = os::create_private_dir(&config_dir);
        let state = make_state(&state).with_context(|| {
            format!(
                "can't keep state in {}; fix that or set PERCH_HOME to another folder",
                state.display()
            )
        })?;

        let resolved = |path: &Path| os::canonical(path).unwrap_or_else(|_| path.to_owned());
        Ok(Self {
            home: resolved(base.home_dir()),
            config_dir: resolved(&config_dir),
            state,
            worktrees: os::resolve(&above_worktrees.join("worktrees")),
            user_runtime: base.runtime_dir().and_then(|dir| os::canonical(dir).ok()),
        })
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir.join("config.toml")
    }

    /// Where Claude Code keeps the person's files.
    pub fn claude(&self) -> PathBuf {
        folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| self.home.join(".claude"))
    }

    /// Where Codex keeps them.
    pub fn codex(&self) -> PathBuf {
        folder_in("CODEX_HOME").unwrap_or_else(|| self.home.join(".codex"))
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("perch.db")
    }

    pub fn logs(&self) -> PathBuf {
        self.state.join("logs")
    }

    pub fn key_file(&self, provider: &str) -> PathBuf {
        self.state
            .join("keys")
            .join(provider.replace(['/', '.'], "_"))
    }

    pub fn sign_in_file(&self) -> PathBuf {
        self.state.join("keys/chatgpt.json")
    }

    pub fn session(&self, id: SessionId) -> PathBuf {
        self.state.join("sessions").join(id.to_string())
    }

    /// Sockets, locks and other things that mean nothing once their process has gone.
    pub fn run(&self) -> PathBuf {
        self.state.join("run")
    }

    pub fn host_socket(&self, conversation: &ConversationId) -> PathBuf {
        self.run().join(format!("{conversation}.host"))
    }

    pub fn host_lock(&self, conversation: &ConversationId) -> PathBuf {
        self.run().join(format!("{conversation}.lock"))
    }

    pub fn editor_socket(&self, conversation: &ConversationId) -> PathBuf {
        self.run().join(format!("{conversation}.editor"))
    }

    /// How each conversation stood when its host last wrote that down.
    pub fn standings(&self) -> PathBuf {
        self.state.join("standings")
    }

    /// Copies of the project settings that the person has trusted.
    pub fn trusted(&self) -> PathBuf {
        self.state.join("trusted")
    }

    /// Sessions that run here for another machine.
    pub fn served(&self) -> PathBuf {
        self.state.join("served")
    }

    /// What commands have changed, with copies of what was there.
    pub fn record(&self) -> PathBuf {
        self.state.join("record")
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.state.join("checkpoints")
    }

    /// A path from the settings: `~` is the home folder, and a relative path starts at `base`.
    pub fn expand(&self, path: &Path, base: &Path) -> PathBuf {
        os::expand(path, &self.home, base)
    }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).filter(|folder| !folder.is_empty());
    folder.map(PathBuf::from)
}

fn make_state(state: &Path) -> Result<PathBuf> {
    for folder in ["run", "sessions"] {
        os::create_private_dir(&state.join(folder))?;
    }
    ensure!(file::is_owned_by_user(state)?, "another user owns it");
    file::make_private(state)?;

    let state = os::canonical(state)?;
    ensure!(state.to_str().is_some(), "its name is not UTF-8");
    Ok(state)
}
