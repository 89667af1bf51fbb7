//! One user's machine in a temporary folder: a home, a workspace, perch's state and a model.

use std::cell::RefCell;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::{Model, Tty, eventually, until};

pub const KEY: &str = "dummy-model-key-1234";

pub struct World {
    pub root: PathBuf,
    pub model: Model,
    pub env: RefCell<Vec<(String, String)>>,
    settings: RefCell<toml::Table>,
    _folder: tempfile::TempDir,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Confinement {
    Namespaces,
    Landlock,
    NamespacesUnwitnessed,
    LandlockUnwitnessed,
}

/// A finished run of the binary.
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// `perch exec`, under way.
pub struct Running {
    pub child: Child,
    files: [tempfile::NamedTempFile; 2],
}

impl Confinement {
    pub fn is_witnessed(self) -> bool {
        matches!(self, Self::Namespaces | Self::Landlock)
    }

    pub fn has_namespaces(self) -> bool {
        matches!(self, Self::Namespaces | Self::NamespacesUnwitnessed)
    }

    fn settings(self) -> String {
        let (confinement, witness) = (
            if self.has_namespaces() {
                "namespaces"
            } else {
                "landlock"
            },
            if self.is_witnessed() { "auto" } else { "off" },
        );
        format!("[sandbox]\nconfinement = \"{confinement}\"\nwitness = \"{witness}\"")
    }

    fn works_here(self) -> bool {
        static WORKS: LazyLock<[bool; 2]> = LazyLock::new(|| {
            [Confinement::Namespaces, Confinement::Landlock].map(|confinement| {
                let world = World::unconfined();
                world.set(&confinement.settings());
                world.run(&["doctor"]).stdout.contains("with the witness")
            })
        });
        WORKS[usize::from(!self.has_namespaces())]
    }
}

/// A world with the full sandbox, or the end of the test on a machine that has none.
#[macro_export]
macro_rules! world {
    () => {
        $crate::world!($crate::support::Confinement::Namespaces)
    };
    ($confinement:expr) => {
        match $crate::support::World::confined($confinement) {
            Some(world) => world,
            None => return,
        }
    };
}

pub fn binary() -> PathBuf {
    // `.ci/run` gives a copy that an ordinary user can reach.
    std::env::var_os("PERCH_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_perch").into(), PathBuf::from)
}

impl World {
    pub fn unconfined() -> Self {
        // Not in /tmp, all of which a sandboxed command may write.
        let folder = tempfile::Builder::new()
            .prefix("pt")
            .tempdir_in("/var/tmp")
            .unwrap();
        let (root, model) = (folder.path().canonicalize().unwrap(), Model::start());
        ["home", "work", "outside", "perch"]
            .iter()
            .for_each(|name| fs::create_dir(root.join(name)).unwrap());
        let path = format!(
            "/usr/bin:/bin:{}",
            std::env::var("PATH").unwrap_or_default()
        );
        let env = [
            ("PATH", &*path),
            ("SHELL", "/bin/bash"),
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
            ("MOCK_KEY", KEY),
        ];
        let mut env: Vec<(String, String)> = env
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        env.extend(
            [
                ("HOME", "home"),
                ("PERCH_HOME", "perch"),
                ("OUTSIDE", "outside"),
            ]
            .map(|(name, folder)| (name.to_owned(), root.join(folder).display().to_string())),
        );
        let world = Self {
            root,
            model,
            env: env.into(),
            settings: RefCell::default(),
            _folder: folder,
        };
        world.set(&format!(
            "provider = \"mock\"\nmodel = \"mock-model\"\nsandbox_mode = \"danger-full-access\"\n[providers.mock]\nbase_url = \"http://127.0.0.1:{}/v1\"\nenv_key = \"MOCK_KEY\"",
            world.model.port
        ));
        world
    }

    pub fn confined(confinement: Confinement) -> Option<Self> {
        super::can_run(
            confinement.works_here(),
            &format!("{confinement:?} does not work here; see `perch doctor`"),
        )
        .then(|| {
            let world = Self::unconfined();
            world.set(&format!(
                "sandbox_mode = \"workspace-write\"\n{}",
                confinement.settings()
            ));
            world
        })
    }

    /// Merges these into the config file.
    pub fn set(&self, settings: &str) {
        fn merge(into: &mut toml::Table, from: toml::Table) {
            for (key, value) in from {
                match (into.get_mut(&key), value) {
                    (Some(toml::Value::Table(inner)), toml::Value::Table(value)) => {
                        merge(inner, value)
                    }
                    (_, value) => _ = into.insert(key, value),
                }
            }
        }
        merge(&mut self.settings.borrow_mut(), settings.parse().unwrap());
        self.write("../perch/config.toml", self.settings.borrow().to_string());
    }

    pub fn set_env(&self, name: &str, value: impl ToString) {
        self.env
            .borrow_mut()
            .push((name.to_owned(), value.to_string()));
    }

    /// Names start at the workspace.
    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("../")
            .map_or(self.root.join("work").join(name), |rest| {
                self.root.join(rest)
            })
    }

    pub fn name(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn write_program(&self, name: &str, contents: &str) {
        // Through a child, so that no thread of this process can fork while the file is open for writing.
        self.write(&format!("{name}.source"), contents);
        self.shell(&format!(
            "cp '{name}.source' '{name}' && rm '{name}.source'"
        ));
        fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Empty for a file that is not there.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_file(&self, name: &str, part: &str) {
        until(&format!("{part:?} in {name}"), || {
            self.path(name).exists() && self.read(name).contains(part)
        });
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(self.env.borrow().iter().cloned())
            .current_dir(self.root.join("work"))
            .stdin(Stdio::null());
        command
    }

    pub fn perch(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(binary());
        command.args(arguments);
        command
    }

    /// Outside any sandbox, as the person.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let ran = Running::start(self.command("bash").args(["-ec", script])).finish();
        assert_eq!(ran.code, 0, "{script}\n{}", ran.stderr);
        ran.stdout
    }

    pub fn make_repository(&self) {
        self.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n");
        self.shell("git init -q && echo one > tracked && git add . && git commit -qm first");
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Ran {
        Running::start(&mut self.perch(arguments)).finish()
    }

    #[track_caller]
    pub fn sandboxed(&self, script: &str) -> Ran {
        self.run(&["sandbox", "--", "bash", "-c", script])
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.perch(arguments))
    }

    /// A headless turn, for the test to play the model's part in.
    pub fn turn(&self) -> Running {
        self.start(&["exec", "--json", "do the task"])
    }

    pub fn terminal(&self, arguments: &[&str]) -> Tty {
        Tty::spawn(self.perch(arguments), 40, 110)
    }

    /// Attaching from it resizes no session. Keys that reach vim during a resize can lie unread until the next key.
    pub fn terminal_of_session_size(&self, arguments: &[&str]) -> Tty {
        Tty::spawn(self.perch(arguments), 40, 120)
    }

    #[track_caller]
    pub fn tui(&self, arguments: &[&str]) -> Tty {
        let tty = self.terminal(arguments);
        tty.wait_for("mock-model ·");
        tty
    }

    /// The interface, with a turn begun.
    #[track_caller]
    pub fn chat(&self) -> Tty {
        self.tui(&["do the task"])
    }

    #[track_caller]
    pub fn sessions(&self) -> Vec<Value> {
        serde_json::from_str(&self.run(&["ps", "--json", "--all"]).stdout).unwrap()
    }

    pub fn states(&self) -> Vec<String> {
        self.sessions()
            .iter()
            .map(|session| session["state"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn conversation(&self) -> String {
        serde_json::from_str::<Value>(&self.run(&["conversations", "--json"]).stdout).unwrap()[0]["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The latest conversation's stored events of one type.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.run(&["export", "--format", "jsonl", &self.conversation()])
            .events(kind)
    }

    /// This world's processes with that name, or `*`: those whose arguments, environment or files name its folder.
    pub fn processes(&self, name: &str) -> Vec<Pid> {
        let root = format!("{}/", self.root.display());
        let is_ours = |folder: &Path| {
            let names_root = |bytes: &[u8]| memchr::memmem::find(bytes, root.as_bytes()).is_some();
            let mut files = folder
                .join("fd")
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.path().read_link().ok());
            fs::read(folder.join("environ")).is_ok_and(|bytes| names_root(&bytes))
                || files.any(|file| names_root(file.as_os_str().as_encoded_bytes()))
        };
        let all = Path::new("/proc")
            .read_dir()
            .unwrap()
            .flatten()
            .filter_map(|entry| {
                Some((
                    Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?,
                    entry.path(),
                ))
            });
        all.filter(|(_, folder)| {
            fs::read_to_string(folder.join("comm"))
                .is_ok_and(|comm| comm.trim_end() == name || name == "*")
                && is_ours(folder)
        })
        .map(|(pid, _)| pid)
        .collect()
    }

    #[track_caller]
    pub fn kill(&self, name: &str) {
        let pids = eventually(name, || {
            Some(self.processes(name)).filter(|pids| !pids.is_empty())
        });
        pids.iter()
            .for_each(|pid| _ = rustix::process::kill_process(*pid, Signal::KILL));
        until("its end", || {
            self.processes(name).iter().all(|pid| !pids.contains(pid))
        });
    }

    /// All that perch has stored or logged, as text.
    pub fn all_state(&self) -> String {
        let files = ignore::WalkBuilder::new(self.path("../perch/state"))
            .standard_filters(false)
            .build()
            .flatten();
        files
            .filter_map(|entry| fs::read(entry.path()).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A client that outlives its terminal for a moment, as under tmux, starts a new host when
        // one goes. So each kind is looked for before those that it can start; "exe" is one unnamed yet.
        let has_gone = || {
            let stopped = ["perch", "exe", "perch-host", "exe", "perch-keeper"].map(|name| {
                let pids = self.processes(name);
                for (pid, signal) in pids
                    .iter()
                    .flat_map(|pid| [(pid, Signal::TERM), (pid, Signal::CONT)])
                {
                    let _ = rustix::process::kill_process(*pid, signal);
                }
                pids.len()
            });
            stopped == [0; 5] && self.processes("perch-warden").is_empty()
        };
        let started = std::time::Instant::now();
        while !has_gone() {
            if started.elapsed() > super::PATIENCE {
                assert!(
                    std::thread::panicking(),
                    "a process of perch was left behind"
                );
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        // A killed warden's temporary folder goes with the next sweep, and some tools leave read-only folders.
        let _ = self
            .command("sh")
            .current_dir("/")
            .args(["-c", r#""$0" ps; chmod -R u+rwx "$1""#])
            .arg(binary())
            .arg(&self.root)
            .output();
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        Self {
            child: command
                .stdout(files[0].reopen().unwrap())
                .stderr(files[1].reopen().unwrap())
                .spawn()
                .unwrap(),
            files,
        }
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut running = Self::start(command.stdin(Stdio::piped()));
        let _ = running.child.stdin.take().unwrap().write_all(input);
        running
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.files[0]).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let code = eventually("the command's exit", || self.child.try_wait().unwrap())
            .code()
            .unwrap_or(-1);
        Ran {
            code,
            stdout: self.stdout(),
            stderr: String::from_utf8_lossy(&fs::read(&self.files[1]).unwrap()).into_owned(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ran {
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// Its output, once it is known to have passed with no receipt.
    #[track_caller]
    pub fn passed(self) -> String {
        assert!(
            self.code == 0 && !self.stderr.contains("Sandbox "),
            "exit {}\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}
