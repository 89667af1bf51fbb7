//! perch against tmux, against no sandbox, and against itself.

use std::time::Duration;

use rustix::process::Pid;

use crate::agents::{Agent, Bench};
use crate::floods::FLOOD;
use crate::support::world::binary;
use crate::support::*;
use crate::{in_turns, median, milliseconds, total};

pub fn sandbox_inits(world: &World) -> Vec<Pid> {
    let ours = |pid: &Pid| {
        let session = |pid: &Pid| {
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .ok()?
                .split(' ')
                .nth(5)
                .map(String::from)
        };
        world
            .processes("perch-warden")
            .iter()
            .any(|warden| session(warden) == session(pid))
    };
    all_processes()
        .filter(|pid| {
            std::fs::read_to_string(format!("/proc/{pid}/comm"))
                .is_ok_and(|name| name == "perch-init\n")
        })
        .filter(ours)
        .collect()
}

pub fn reapers(world: &World) -> Vec<Pid> {
    let keepers = world.processes("perch-keeper");
    let is_reaper = |pid: &Pid| {
        let parent = total(&[*pid], "status", "PPid:");
        keepers
            .iter()
            .any(|keeper| parent == f64::from(keeper.as_raw_pid()))
    };
    all_processes().filter(is_reaper).collect()
}

fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").unwrap();
    entries.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?))
}

/// Of the host and the keeper.
pub fn flood_memory() -> [f64; 2] {
    [FLOOD, "echo the-end"].map(|command| {
        let bench = Bench::new(Agent::Perch);
        let _turn = bench.turn();
        bench.call(
            "exec_command",
            json!({"cmd": format!("{command}; read"), "stdin": true}),
        );
        total(
            &[
                bench.world.processes("perch-host"),
                bench.world.processes("perch-keeper"),
            ]
            .concat(),
            "status",
            "VmHWM:",
        ) / 1024.0
    })
}

/// From a key going in until the terminal has been sent its echo.
fn echo(tty: &Tty) -> f64 {
    median((0..101).map(|_| {
        std::thread::sleep(Duration::from_millis(20));
        let seen_before = tty.look(|seen| seen.bytes.len());
        let time = milliseconds(|| {
            tty.send("z");
            tty.wait_for_bytes_after(seen_before, "z");
        });
        tty.send("\x7f");
        time
    }))
}

pub fn attached_echo() -> [f64; 2] {
    let bench = Bench::new(Agent::Perch);
    let _turn = bench.turn();
    let id = session_id(
        &bench
            .call(
                "exec_command",
                json!({"cmd": "echo ready; cat", "tty": true}),
            )
            .1,
    );
    let mut tmux = bench.world.command("tmux");
    tmux.args([
        "-S",
        "socket",
        "-f",
        "/dev/null",
        "new",
        "echo ready; cat",
        ";",
        "set",
        "destroy-unattached",
        ";",
        "set",
        "status",
        "off",
    ]);
    [bench.world.perch(&["attach", &id.to_string()]), tmux].map(|command| {
        let tty = Tty::spawn(command, 40, 120);
        tty.wait_for("ready");
        echo(&tty)
    })
}

fn sandboxed_and_not(world: &World, runs: usize, prepare: &str, work: &str) -> [f64; 2] {
    let launchers = [format!("{} sandbox -- ", binary().display()), String::new()];
    let time = |launcher: &String| {
        world.shell(prepare);
        milliseconds(|| {
            assert!(
                world
                    .command("sh")
                    .args(["-c", &format!("{launcher}{work}")])
                    .status()
                    .unwrap()
                    .success()
            )
        })
    };
    in_turns(runs, || launchers.each_ref().map(time))
}

fn make_files(world: &World, folder: &str, count: usize) {
    for index in 0..count {
        world.write(
            &format!("{folder}/{}/{index}.txt", index / 100),
            format!("file {index}\n").repeat(200),
        );
    }
}

pub fn unpacking() -> [f64; 2] {
    let world = &Bench::new(Agent::Perch).world;
    make_files(world, "files", 10_000);
    world.shell("tar czf files.tgz files");
    sandboxed_and_not(world, 9, "rm -rf files", "tar xf files.tgz --no-same-owner")
}

pub fn removing() -> [f64; 2] {
    let world = &Bench::new(Agent::Perch).world;
    make_files(world, "original", 10_000);
    sandboxed_and_not(world, 9, "cp -r original files; sync", "rm -r files")
}

pub fn cargo_build() -> [f64; 2] {
    let world = &Bench::new(Agent::Perch).world;
    for name in ["PATH", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "CARGO_HOME"] {
        if let Ok(value) = std::env::var(name) {
            world.set_env(name, value);
        }
    }
    // What a person grants at cargo's first card.
    let cache = std::env::var("CARGO_HOME").expect("cargo sets CARGO_HOME");
    world.set(&format!("sandbox.writable_roots = [{cache:?}]"));
    // perch's own dependencies, so their sources are already on this machine.
    world.write(
        "Cargo.toml",
        "[package]\nname = \"small\"\nedition = \"2024\"\n[dependencies]\nregex = \"1\"",
    );
    world.write(
        "src/main.rs",
        "fn main() { regex::Regex::new(\"a\").unwrap(); }",
    );
    sandboxed_and_not(world, 5, "rm -rf target", "cargo build -q --offline")
}

pub fn session_memory() -> f64 {
    let bench = Bench::new(Agent::Perch);
    let _turn = bench.turn();
    let used = || {
        total(
            &["perch-host", "perch-keeper", "perch-warden"]
                .map(|name| bench.world.processes(name))
                .concat(),
            "smaps_rollup",
            "Pss:",
        )
    };
    let before = used();
    for _ in 0..64 {
        _ = bench.call("exec_command", json!({"cmd": "seq 100; cat", "tty": true}));
    }
    let reapers = reapers(&bench.world);
    assert_eq!(reapers.len(), 64);
    (used() + total(&reapers, "smaps_rollup", "Pss:") - before) / 64.0 / 1024.0
}

/// From Enter until the turn has ended, with a model that takes no time.
pub fn turn_among_files(count: usize) -> f64 {
    let bench = Bench::new(Agent::Perch);
    make_files(&bench.world, "files", count);
    let tty = bench.world.tui(&[]);
    median((0..9).map(|turn| {
        std::thread::sleep(Duration::from_millis(500));
        milliseconds(|| {
            tty.send("go\r");
            bench.call("exec_command", json!({"cmd": "echo line >> changed"}));
            bench.world.model.say(&format!("end {turn}"));
            tty.wait_until("the end", |seen| {
                seen.text().contains(&format!("end {turn}")) && !seen.text().contains("Working")
            });
        })
    }))
}

/// A conversation whose history has been compacted, so its requests are as small as a new one's.
fn with_entries(count: usize) -> (Bench, Tty) {
    let bench = Bench::new(Agent::Perch);
    let turn = bench.turn();
    bench.world.model.say("done");
    turn.finish();
    until("the host's exit", || {
        bench.world.processes("perch-host").is_empty()
    });
    let (mut store, conversation) = (
        rusqlite::Connection::open(bench.world.path("../perch/state/perch.db")).unwrap(),
        bench.world.conversation(),
    );
    let call = |index| json!({"type": "assistant", "text": "Some **words**.", "calls": [{"id": format!("old{index}"), "name": "exec_command", "arguments": "{\"cmd\": \"make\"}"}]});
    let events = (0..count / 2).flat_map(|index| {
        [
            call(index),
            json!({"type": "tool_result", "call_id": format!("old{index}"), "text": "output\n".repeat(20)}),
        ]
    });
    let transaction = store.transaction().unwrap();
    for (mut event, seq) in events
        .chain([json!({"type": "compacted", "summary": "Notes.", "keep_from": count + 100})])
        .zip(100..)
    {
        (event["seq"], event["time_ms"]) = (seq.into(), 0.into());
        transaction
            .execute(
                "INSERT INTO events VALUES (?, ?, ?)",
                (&conversation, seq, event.to_string()),
            )
            .unwrap();
    }
    transaction.commit().unwrap();
    let tty = bench.world.tui(&["resume", "--last"]);
    tty.enter("go on");
    (bench, tty)
}

/// While a reply is being streamed.
pub fn composer_echo(count: usize) -> f64 {
    let (bench, tty) = with_entries(count);
    let mut request = bench.world.model.request();
    request.begin(&[]);
    let is_over = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(std::sync::atomic::Ordering::SeqCst) {
                request.go_on(&[
                    json!({"type": "response.output_text.delta", "delta": "more words "}),
                ]);
                std::thread::sleep(Duration::from_millis(30));
            }
        });
        (
            echo(&tty),
            is_over.store(true, std::sync::atomic::Ordering::SeqCst),
        )
            .0
    })
}

pub fn call_overhead(count: usize) -> f64 {
    let (bench, _tty) = with_entries(count);
    bench.true_calls()
}
