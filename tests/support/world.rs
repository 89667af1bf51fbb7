//! One user's machine in a temporary folder: a home, a workspace, perch's state and a model.

mod confinement;
mod serving;

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub use super::{Ran, Running, binary};
pub use confinement::Confinement;

use super::{Model, Tty, eventually, until};

pub const KEY: &str = "dummy-model-key-1234";

pub struct World {
    pub root: PathBuf,
    pub model: Model,
    pub env: RefCell<Vec<(String, String)>>,
    /// What [`Self::perch`] runs.
    pub program: RefCell<PathBuf>,
    /// In bytes, for each process of perch.
    pub memory_cap: Option<usize>,
    settings: RefCell<toml::Table>,
    _folder: tempfile::TempDir,
}

/// A world with the best sandbox here, or the end of the test on a machine that has none.
#[macro_export]
macro_rules! world {
    () => {
        $crate::world!($crate::support::Confinement::best())
    };
    ($confinement:expr) => {
        match $crate::support::World::confined($confinement) {
            Some(world) => world,
            None => return,
        }
    };
}

impl World {
    pub fn unconfined() -> Self {
        // Not in /tmp, all of which a sandboxed command may write.
        let folder = tempfile::Builder::new()
            .prefix("pt")
            .tempdir_in("/var/tmp")
            .unwrap();
        let world = Self {
            root: folder.path().canonicalize().unwrap(),
            model: Model::start(),
            env: RefCell::default(),
            program: RefCell::new(binary()),
            memory_cap: None,
            settings: RefCell::default(),
            _folder: folder,
        };
        for name in ["home", "work", "outside", "perch"] {
            fs::create_dir(world.root.join(name)).unwrap();
        }

        let path = std::env::var("PATH").unwrap_or_default();
        world.set_env("PATH", format!("/usr/bin:/bin:{path}"));
        world.set_env("SHELL", "/bin/bash");
        world.set_env("TERM", "xterm-256color");
        world.set_env("LANG", "C.UTF-8");
        world.set_env("MOCK_KEY", KEY);
        world.set_env("HOME", world.name("../home"));
        world.set_env("PERCH_HOME", world.name("../perch"));
        world.set_env("OUTSIDE", world.name("../outside"));

        world.set(&format!(
            r#"provider = "mock"
            model = "mock-model"
            sandbox_mode = "danger-full-access"
            [providers.mock]
            base_url = "http://127.0.0.1:{}/v1"
            env_key = "MOCK_KEY""#,
            world.model.port
        ));
        world
    }

    pub fn confined(confinement: Confinement) -> Option<Self> {
        if !confinement.can_be_tested() {
            return None;
        }

        let world = Self::unconfined();
        world.set("sandbox_mode = \"workspace-write\"");
        world.set(&confinement.settings());
        Some(world)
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
        let program = &*self.program.borrow();
        let mut command = self.command(program);
        if let Some(bytes) = self.memory_cap {
            command = self.command("prlimit");
            command.arg(format!("--data={bytes}")).arg(program);
        }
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
        let config = "[user]\nname = Test\nemail = test@example.invalid\n\
            [init]\ndefaultBranch = main\n\
            [maintenance]\nauto = false\n";
        self.write("../home/.gitconfig", config);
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

    /// Runs a headless turn of one request. Gives its system prompt and its message too.
    #[track_caller]
    pub fn first_request(&self, message: &str) -> (String, String, Ran) {
        let turn = self.start(&["exec", message]);
        let request = self.model.request();
        let (system, message) = (request.system.clone(), request.last_message());
        request.reply("done", &[]);
        (system, message, turn.finish())
    }

    /// A headless turn, for the test to play the model's part in.
    pub fn turn(&self) -> Running {
        self.start(&["exec", "--json", "do the task"])
    }

    /// Starts a turn that nobody stays for. Gives its conversation.
    #[track_caller]
    pub fn detach(&self, arguments: &[&str]) -> String {
        let arguments = [&["exec", "--detach"], arguments].concat();
        self.run(&arguments).passed().trim().to_owned()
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
        let listed = self.run(&["conversations", "--json"]).stdout;
        let listed: Value = serde_json::from_str(&listed).unwrap();
        listed[0]["id"].as_str().unwrap().to_owned()
    }

    /// The latest conversation's stored events of one type.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.run(&["export", "--format", "jsonl", &self.conversation()])
            .events(kind)
    }

    /// This world's processes with that name, or with any for `*`.
    pub fn processes(&self, name: &str) -> Vec<Pid> {
        let mut found = Vec::new();
        for entry in fs::read_dir("/proc").unwrap().flatten() {
            let Ok(number) = entry.file_name().to_string_lossy().parse() else {
                continue;
            };
            let folder = entry.path();
            let Ok(comm) = fs::read_to_string(folder.join("comm")) else {
                continue;
            };
            if (name == "*" || comm.trim_end() == name) && self.owns(&folder) {
                found.extend(Pid::from_raw(number));
            }
        }
        found
    }

    /// Tells whether a process names this world's folder in its environment or its open files.
    fn owns(&self, process: &Path) -> bool {
        let root = format!("{}/", self.root.display());
        let names_root = |bytes: &[u8]| memchr::memmem::find(bytes, root.as_bytes()).is_some();
        if fs::read(process.join("environ")).is_ok_and(|bytes| names_root(&bytes)) {
            return true;
        }

        let Ok(files) = process.join("fd").read_dir() else {
            return false;
        };
        files
            .flatten()
            .filter_map(|entry| entry.path().read_link().ok())
            .any(|file| names_root(file.as_os_str().as_encoded_bytes()))
    }

    /// Asks perch's processes to stop, and tells whether there were none.
    fn stop_processes(&self) -> bool {
        // A client that outlives its terminal for a moment, as under tmux, starts a new host when
        // one goes. So each kind is looked for before those that it can start. "exe" is one that
        // has not named itself yet.
        let mut were_none = true;
        for name in ["perch", "exe", "perch-host", "exe", "perch-keeper"] {
            for pid in self.processes(name) {
                let _ = kill_process(pid, Signal::TERM);
                let _ = kill_process(pid, Signal::CONT);
                were_none = false;
            }
        }
        were_none && self.processes("perch-warden").is_empty()
    }

    #[track_caller]
    pub fn kill(&self, name: &str) {
        let pids = eventually(name, || {
            Some(self.processes(name)).filter(|pids| !pids.is_empty())
        });
        for pid in &pids {
            let _ = kill_process(*pid, Signal::KILL);
        }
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
        let started = std::time::Instant::now();
        while !self.stop_processes() {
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
