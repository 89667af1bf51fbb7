//! A workspace, perch's state and a model in a temporary folder, made with nothing that a system lacks.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::support::{Model, Ran, Running, Value, binary, until};

pub struct Desk {
    pub root: PathBuf,
    pub model: Model,
    _folder: tempfile::TempDir,
}

/// Wine has Windows' tokens and containers, and enforces neither.
pub fn is_wine() -> bool {
    cfg!(windows) && std::env::var_os("WINEPREFIX").is_some()
}

/// A line that runs perch itself, in the desk's shell.
pub fn perch_line(arguments: &str) -> String {
    format!("\"{}\" {arguments}", binary().display())
}

impl Desk {
    /// With no sandbox, and with cmd for a shell on Windows.
    pub fn new() -> Self {
        // Not in /tmp, all of which a sandboxed command may write.
        let place = if cfg!(windows) {
            std::env::temp_dir()
        } else {
            "/var/tmp".into()
        };
        let folder = tempfile::Builder::new()
            .prefix("pt")
            .tempdir_in(place)
            .unwrap();
        let desk = Self {
            root: dunce::canonicalize(folder.path()).unwrap(),
            model: Model::start(),
            _folder: folder,
        };
        for name in ["home", "my work", "outside", "perch"] {
            fs::create_dir(desk.root.join(name)).unwrap();
        }
        let shell = if cfg!(windows) { "cmd" } else { "/bin/sh" };
        let settings = format!(
            "model = 'mock-model'\nsandbox_mode = 'danger-full-access'\nshell = '{shell}'\n\
             providers.mock.base_url = 'http://127.0.0.1:{}/v1'\nprovider = 'mock'\n",
            desk.model.port
        );
        fs::write(desk.root.join("perch/config.toml"), settings).unwrap();
        desk
    }

    /// Adds to the config file.
    pub fn set(&self, settings: &str) {
        let file = self.root.join("perch/config.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + settings + "\n").unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("my work").join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn perch(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command
            .args(arguments)
            .current_dir(self.root.join("my work"))
            .stdin(Stdio::null());
        command.env("PERCH_HOME", self.root.join("perch"));
        for variable in ["HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"] {
            command.env(variable, self.root.join("home"));
        }
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.perch(arguments))
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.start(arguments).finish()
    }

    pub fn turn(&self) -> Running {
        self.start(&["exec", "do the task"])
    }

    pub fn states(&self) -> Vec<String> {
        let listed: Vec<Value> =
            serde_json::from_str(&self.run(&["ps", "--json", "--all"]).stdout).unwrap();
        Vec::from_iter(
            listed
                .iter()
                .map(|session| session["state"].as_str().unwrap().to_owned()),
        )
    }

    /// The sockets of hosts and the folders of wardens, which each removes as it leaves.
    pub fn services(&self) -> Vec<PathBuf> {
        let all = self
            .root
            .join("perch/state/run")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let is_service = |path: &PathBuf| {
            path.extension()
                .is_some_and(|kind| kind == "host" || kind == "warden")
        };
        all.map(|entry| entry.path()).filter(is_service).collect()
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let stop = || {
            let live: Vec<Value> =
                serde_json::from_str(&self.run(&["ps", "--json"]).stdout).unwrap_or_default();
            for session in live {
                self.run(&["kill", &session["id"].to_string()]);
            }
            self.services().is_empty()
        };
        if std::thread::panicking() {
            stop();
        } else {
            until("the end of perch's processes", stop);
        }
    }
}
