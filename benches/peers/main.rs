//! perch's release binary beside Codex CLI, tmux and no sandbox at all, with one scripted model.
//!
//! `CODEX=/path/to/native/codex cargo bench`; `docs/performance.md` has the method. A word after `--`
//! chooses the rows that hold it.

mod agents;
mod board;
mod floods;
mod own;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use agents::Agent;
use floods::Through::{Pipe, Pty};
use floods::{FLOOD, FLOOD_FROM_FILE, beside_bare_reader, beside_codex};
use rustix::process::Pid;

const ISOLATED: &str = "PERCH_BENCH_ISOLATED";

/// What is measured, its unit, and the two figures: perch's, and the one that it is held against.
type Row = (&'static str, &'static str, Box<dyn Fn() -> [f64; 2]>);

fn main() {
    if std::env::var_os(ISOLATED).is_none() {
        // With only loopback, nothing that is measured can reach or wait on the network.
        let mut again = Command::new("unshare");
        again.args([
            if rustix::process::geteuid().is_root() {
                "-n"
            } else {
                "-rn"
            },
            "sh",
            "-c",
            "ip link set lo up && exec \"$@\"",
            "sh",
        ]);
        std::process::exit(
            again
                .args(std::env::args())
                .env(ISOLATED, "1")
                .status()
                .expect("unshare")
                .code()
                .unwrap_or(1),
        );
    }
    let both = |measure: fn(Agent) -> f64| {
        Box::new(move || {
            [
                measure(Agent::Perch),
                Agent::codex().map_or(f64::NAN, measure),
            ]
        })
    };
    let rows: [Row; _] = [
        (
            "One sandboxed `true` call; Codex",
            "ms",
            both(agents::true_call),
        ),
        (
            "A line to a Python REPL and back; Codex",
            "ms",
            both(agents::repl_line),
        ),
        ("Starting a REPL; Codex", "ms", both(agents::repl_start)),
        (
            "Launch until the model's name shows; Codex",
            "ms",
            both(agents::launch),
        ),
        (
            "Idle memory after a turn; Codex",
            "MiB",
            both(agents::idle_memory),
        ),
        (
            "Wake-ups in ten idle seconds; Codex",
            "",
            both(agents::idle_wake_ups),
        ),
        ("First request; Codex", "kB", both(agents::first_request)),
        (
            "200 MB through a pipe, from cat; Codex",
            "ms",
            Box::new(|| beside_codex(FLOOD_FROM_FILE, Pipe)),
        ),
        (
            "200 MB through a pipe, from cat; a bare reader",
            "ms",
            Box::new(|| beside_bare_reader(FLOOD_FROM_FILE, Pipe)),
        ),
        (
            "200 MB through a pipe, from head; Codex",
            "ms",
            Box::new(|| beside_codex(FLOOD, Pipe)),
        ),
        (
            "200 MB through a pipe, from head; a bare reader",
            "ms",
            Box::new(|| beside_bare_reader(FLOOD, Pipe)),
        ),
        (
            "200 MB through a PTY; Codex",
            "ms",
            Box::new(|| beside_codex(FLOOD, Pty)),
        ),
        (
            "200 MB through a PTY; a bare reader",
            "ms",
            Box::new(|| beside_bare_reader(FLOOD, Pty)),
        ),
        (
            "Peak memory with that pipe; without",
            "MiB",
            Box::new(own::flood_memory),
        ),
        (
            "Key echo while attached; tmux",
            "ms",
            Box::new(own::attached_echo),
        ),
        (
            "Unpacking 10,000 files; unsandboxed",
            "ms",
            Box::new(own::unpacking),
        ),
        (
            "Removing 10,000 files; unsandboxed",
            "ms",
            Box::new(own::removing),
        ),
        (
            "A cargo build; unsandboxed",
            "ms",
            Box::new(own::cargo_build),
        ),
        (
            "Memory for each of 64 idle PTY sessions; the target",
            "MiB",
            Box::new(|| [own::session_memory(), 2.0]),
        ),
        (
            "Opening the board on 50 live conversations; a bare launch",
            "ms",
            Box::new(board::opening),
        ),
        (
            "Wake-ups of that board in 30 idle seconds; the target",
            "",
            Box::new(|| [board::idle_wake_ups(), 0.0]),
        ),
        (
            "Memory for each conversation on that board; the target",
            "MiB",
            Box::new(|| [board::conversation_memory(), 10.0]),
        ),
        (
            "A turn with one call, in 100,000 files; in none",
            "ms",
            Box::new(|| [100_000, 0].map(own::turn_among_files)),
        ),
        (
            "Key echo at 10,000 entries; at 10",
            "ms",
            Box::new(|| [10_000, 10].map(own::composer_echo)),
        ),
        (
            "A call at 10,000 entries; at 10",
            "ms",
            Box::new(|| [10_000, 10].map(own::call_overhead)),
        ),
    ];
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with("--"))
        .collect();
    println!("| Work; against | perch | Other | Other / perch |\n|---|---|---|---|");
    for (work, unit, measure) in rows
        .into_iter()
        .filter(|(work, ..)| wanted.is_empty() || wanted.iter().any(|word| work.contains(word)))
    {
        let [own, other] = measure();
        println!(
            "| {work} | {own:.2} {unit} | {other:.2} {unit} | {:.2} |",
            other / own
        );
    }
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The two sides take turns, so that a change in the machine's pace meets both.
fn in_turns(runs: usize, pair: impl Fn() -> [f64; 2]) -> [f64; 2] {
    let pairs: Vec<[f64; 2]> = (0..runs).map(|_| pair()).collect();
    [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])))
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// The sum of one field of a file in `/proc/PID`, whose sizes are in KiB.
fn total(pids: &[Pid], file: &str, field: &str) -> f64 {
    let value = |pid: &Pid| {
        std::fs::read_to_string(format!("/proc/{pid}/{file}"))
            .ok()?
            .lines()
            .find_map(|line| {
                line.strip_prefix(field)?
                    .split_whitespace()
                    .next()?
                    .parse::<f64>()
                    .ok()
            })
    };
    pids.iter().filter_map(value).sum()
}
