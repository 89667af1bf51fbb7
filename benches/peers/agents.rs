//! What both agents can be asked to do.

use std::cell::Cell;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use crate::support::world::{Running, binary};
use crate::support::*;
use crate::{median, milliseconds, total};

/// As a real terminal answers, so that neither waits for it.
const REPLIES: &[(&str, &str)] = &[
    ("\x1b[6n", "\x1b[1;1R"),
    ("\x1b]10;?", "\x1b]10;rgb:ffff/ffff/ffff\x1b\\"),
    ("\x1b]11;?", "\x1b]11;rgb:0000/0000/0000\x1b\\"),
    ("\x1b[c", "\x1b[?62c"),
];

/// Not timed. No real model is quicker, and it lets an agent finish what it does between calls.
const THINKING: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Perch,
    Codex,
}

/// A world with one agent set up in it.
pub struct Bench {
    pub world: World,
    agent: Agent,
    calls: Cell<u32>,
}

impl Agent {
    pub fn codex() -> Option<Self> {
        std::env::var_os("CODEX").map(|_| Self::Codex)
    }

    fn program(self) -> PathBuf {
        match self {
            Self::Perch => binary(),
            Self::Codex => std::env::var_os("CODEX").unwrap().into(),
        }
    }
}

impl Bench {
    pub fn new(agent: Agent) -> Self {
        let world = World::confined(Confinement::Namespaces).expect("the sandbox");
        world.set("providers.mock.wire_api = \"responses\"");
        world.make_repository();
        let settings = format!(
            r#"model = "mock-model"
            model_provider = "mock"
            approval_policy = "never"
            sandbox_mode = "workspace-write"
            check_for_update_on_startup = false
            web_search = "disabled"
            analytics.enabled = false
            feedback.enabled = false
            otel = {{ exporter = "none", metrics_exporter = "none", trace_exporter = "none" }}
            features = {{ api_key_model_discovery = false, model_catalog_lookup = false, daemon_updates = false, in_app_updates = false, apps = false, plugins = false, remote_plugin = false }}
            model_providers.mock = {{ name = "mock", base_url = "http://127.0.0.1:{}/v1", wire_api = "responses", env_key = "MOCK_KEY" }}
            projects."{}".trust_level = "trusted""#,
            world.model.port,
            world.root.join("work").display()
        );
        world.write("../home/.codex/config.toml", settings);
        world.write(
            "../home/.codex/app-server-daemon/settings.json",
            r#"{"remoteControlEnabled":false,"updater":{"autoUpdateEnabled":false}}"#,
        );
        world.shell("chmod 700 ~/.codex/app-server-daemon");
        Self {
            world,
            agent,
            calls: Cell::new(0),
        }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.command(self.agent.program());
        command.args(arguments);
        command
    }

    pub fn terminal(&self, arguments: &[&str]) -> Tty {
        Tty::answering(self.command(arguments), 40, 110, REPLIES)
    }

    /// A headless turn, past its first call.
    pub fn turn(&self) -> Running {
        let turn = Running::start(&mut self.command(&["exec", "do the task"]));
        self.call("exec_command", json!({"cmd": "true"}));
        turn
    }

    /// From the model's reply until the next request has arrived; and the result in it.
    pub fn call(&self, tool: &str, mut arguments: Value) -> (f64, String) {
        // A comment makes each call differ, since perch ends a turn that repeats one.
        let number = self.calls.replace(self.calls.get() + 1);
        let (field, end) = if tool == "write_stdin" {
            ("chars", "\n")
        } else {
            ("cmd", "")
        };
        arguments[field] = format!(
            "{} # {number}{end}",
            arguments[field].as_str().unwrap().trim_end()
        )
        .into();
        self.world.model.peek(|_| ());
        std::thread::sleep(THINKING);
        let started = Instant::now();
        self.world.model.start_calls(&[(tool, arguments)]);
        (
            self.world
                .model
                .peek(|request| request.arrived - started)
                .as_secs_f64()
                * 1000.0,
            self.world.model.result(),
        )
    }

    pub fn true_calls(&self) -> f64 {
        median((0..31).map(|_| {
            let (time, result) = self.call("exec_command", json!({"cmd": "true"}));
            assert!(result.contains("exited with code 0"), "{result}");
            time
        }))
    }

    /// The interface after one turn with one call, and all of the agent's processes.
    fn idle(&self) -> (Tty, Vec<Pid>) {
        let tty = self.terminal(&["do the task"]);
        // Codex makes requests of its own beside the turn's.
        loop {
            let request = self.world.model.request();
            if !request.results().is_empty() {
                break request.reply("Finished now.", &[]);
            } else if request.last_message() == "do the task" {
                request.reply(
                    "",
                    &[(
                        "call".to_owned(),
                        "exec_command",
                        json!({"cmd": "true"}).to_string(),
                    )],
                );
            } else {
                request.reply("A task", &[]);
            }
        }
        tty.wait_for("Finished now.");
        std::thread::sleep(Duration::from_secs(3));
        let mut pids = self.world.processes("*");
        // The sandbox's first process names nothing of the world, and is known by its session.
        pids.extend(crate::own::sandbox_inits(&self.world));
        (tty, pids)
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // Codex's daemon outlives its interface.
        if self.agent == Agent::Codex {
            for pid in self.world.processes("*") {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
            }
        }
    }
}

pub fn true_call(agent: Agent) -> f64 {
    let bench = Bench::new(agent);
    let _turn = bench.turn();
    bench.true_calls()
}

pub fn repl_line(agent: Agent) -> f64 {
    let bench = Bench::new(agent);
    let _turn = bench.turn();
    let repl = session_id(
        &bench
            .call(
                "exec_command",
                json!({"cmd": "/usr/bin/python3 -q", "tty": true, "yield_time_ms": 1000}),
            )
            .1,
    );
    median((0..15).map(|_| {
        let (time, result) = bench.call(
            "write_stdin",
            json!({"session_id": repl, "chars": "6 * 7\n"}),
        );
        assert!(result.contains("42"), "{result}");
        time
    }))
}

pub fn repl_start(agent: Agent) -> f64 {
    let bench = Bench::new(agent);
    let _turn = bench.turn();
    median((0..if agent == Agent::Perch { 9 } else { 1 }).map(|_| {
        let (time, result) = bench.call(
            "exec_command",
            json!({"cmd": "/usr/bin/python3 -q", "tty": true}),
        );
        assert!(result.contains(">>>"), "{result}");
        time
    }))
}

pub fn launch(agent: Agent) -> f64 {
    let bench = Bench::new(agent);
    median((0..7).map(|_| {
        let mut tty = None;
        let time = milliseconds(|| _ = tty.insert(bench.terminal(&[])).wait_for("mock-model"));
        std::thread::sleep(Duration::from_millis(300));
        time
    }))
}

pub fn idle_memory(agent: Agent) -> f64 {
    // As after a restart. How much of a cached file is mapped depends on how it was written.
    let program = File::open(agent.program()).unwrap();
    program.sync_all().unwrap();
    rustix::fs::fadvise(program, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    let bench = Bench::new(agent);
    let (_tty, pids) = bench.idle();
    total(&pids, "smaps_rollup", "Pss:") / 1024.0
}

pub fn idle_wake_ups(agent: Agent) -> f64 {
    let bench = Bench::new(agent);
    let (_tty, pids) = bench.idle();
    // Idle threads retire after ten seconds, which happens once.
    std::thread::sleep(Duration::from_secs(8));
    let threads = pids.iter().flat_map(|pid| {
        std::fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten()
    });
    let threads: Vec<Pid> = threads
        .filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?))
        .collect();
    let counts = || {
        threads
            .iter()
            .map(|thread| total(&[*thread], "status", "voluntary_ctxt_switches:"))
            .collect::<Vec<_>>()
    };
    let before = counts();
    std::thread::sleep(Duration::from_secs(10));
    counts()
        .iter()
        .zip(before)
        .map(|(after, before)| (after - before).max(0.0))
        .sum()
}

pub fn first_request(agent: Agent) -> f64 {
    let bench = Bench::new(agent);
    let _turn = Running::start(&mut bench.command(&["exec", "do the task"]));
    bench.world.model.request().bytes as f64 / 1000.0
}
