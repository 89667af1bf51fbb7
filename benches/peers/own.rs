//! perch against tmux, and the memory of its processes.

use std::time::Duration;

use rustix::process::Pid;

use crate::agents::{Agent, Bench};
use crate::floods::FLOOD;
use crate::support::*;
use crate::{median, milliseconds, total};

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
pub fn echo(tty: &Tty) -> f64 {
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
