//! The board, with fifty conversations that each have a host and a live session.

use std::time::Duration;

use rustix::process::Pid;

use crate::agents::{self, Agent, Bench};
use crate::own::{reapers, sandbox_inits};
use crate::support::*;
use crate::{median, milliseconds, total};

const CONVERSATIONS: usize = 50;

fn with_conversations() -> Bench {
    let bench = Bench::new(Agent::Perch);
    for number in 0..CONVERSATIONS {
        let id = bench.world.detach(&[&format!("Task {number}")]);
        bench.call("exec_command", json!({"cmd": "seq 100; cat", "tty": true}));
        bench.world.model.say("It is running.");
        bench.world.run(&["wait", &id]).passed();
    }
    assert_eq!(bench.world.processes("perch-host").len(), CONVERSATIONS);
    std::thread::sleep(Duration::from_secs(3));
    bench
}

/// Returns once the list is whole and the preview shows.
fn open(world: &World) -> Tty {
    let tty = world.terminal(&["board"]);
    tty.wait_for(&format!("1 of {CONVERSATIONS}"));
    tty.wait_for("running as session");
    tty
}

/// Beside a launch with no other conversation.
pub fn opening() -> [f64; 2] {
    let bare = agents::launch(Agent::Perch);
    let bench = with_conversations();
    let times = (0..21).map(|_| {
        std::thread::sleep(Duration::from_millis(100));
        let mut tty = None;
        milliseconds(|| tty = Some(open(&bench.world)))
    });
    [median(times), bare]
}

pub fn idle_wake_ups() -> f64 {
    let bench = with_conversations();
    let tty = open(&bench.world);
    let switches = || {
        total(
            &[Pid::from_child(&tty.child)],
            "status",
            "voluntary_ctxt_switches:",
        )
    };
    std::thread::sleep(Duration::from_secs(1));
    let before = switches();
    std::thread::sleep(Duration::from_secs(30));
    switches() - before
}

pub fn conversation_memory() -> f64 {
    let world = &with_conversations().world;
    let own = ["perch-host", "perch-warden", "perch-keeper"].map(|name| world.processes(name));
    let all = [own.concat(), sandbox_inits(world), reapers(world)].concat();
    total(&all, "smaps_rollup", "Pss:") / CONVERSATIONS as f64 / 1024.0
}
