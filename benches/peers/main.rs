//! The binary that a release ships, beside Codex CLI, tmux and no sandbox at all, with one scripted model.
//!
//! `CODEX=/path/to/native/codex cargo bench`; `docs/performance.md` has the method. A word after `--`
//! chooses the rows that hold it.

mod agents;
mod board;
mod files;
mod floods;
mod history;
mod own;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::process::{Command, Stdio};
use std::time::Instant;

use agents::Agent;
use floods::Through::{Pipe, Pty};
use floods::{COLOURED_FLOOD, FLOOD, FLOOD_FROM_FILE};
use rustix::process::Pid;

const ISOLATED: &str = "PERCH_BENCH_ISOLATED";
const BINARY: &str = "PERCH_TEST_BINARY";
const AGAINST_READERS: &[&str] = &["Codex", "a bare reader", "one that stores"];
const AGAINST_NO_SANDBOX: &[&str] = &["unsandboxed", "a bare supervisor"];

fn main() {
    if std::env::var_os(ISOLATED).is_none() {
        start_again_with_only_loopback();
    }
    println!("| Work | perch | Against, with that over perch's |\n|---|---|---|");
    against_codex();
    floods();
    files();
    own();
}

/// So nothing that is measured can reach or wait on the network.
fn start_again_with_only_loopback() -> ! {
    let is_root = rustix::process::geteuid().is_root();
    let script = "ip link set lo up && exec \"$@\"";
    let status = Command::new("unshare")
        .args([if is_root { "-n" } else { "-rn" }, "sh", "-c", script, "sh"])
        .args(std::env::args())
        .env(ISOLATED, "1")
        .env(
            BINARY,
            std::env::var(BINARY).unwrap_or_else(|_| build_as_shipped()),
        )
        .status();
    std::process::exit(status.expect("unshare").code().unwrap_or(1))
}

/// Gives its path.
fn build_as_shipped() -> String {
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let built = Command::new("bash")
        .args(["-c", ". tools/targets.sh && build dist $0", &target])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .expect("bash");
    assert!(built.status.success(), "the build failed");
    String::from_utf8(built.stdout).unwrap().trim().to_owned()
}

fn against_codex() {
    let each = |work, unit, rounds, measure: fn(Agent) -> f64| {
        let round = || {
            [
                measure(Agent::Perch),
                Agent::codex().map_or(f64::NAN, measure),
            ]
        };
        row(work, unit, &["Codex"], || in_turns(rounds, round))
    };
    each("One sandboxed `true` call", "ms", 3, agents::true_call);
    each(
        "A line to a Python REPL and back",
        "ms",
        1,
        agents::repl_line,
    );
    each("Starting a REPL", "ms", 1, agents::repl_start);
    each(
        "Launch until the model's name shows",
        "ms",
        3,
        agents::launch,
    );
    each("Idle memory after a turn", "MiB", 1, agents::idle_memory);
    each("Wake-ups in ten idle seconds", "", 1, agents::idle_wake_ups);
    each("First request", "kB", 1, agents::first_request);
}

fn floods() {
    for (work, command, through) in [
        ("200 MB through a pipe, from `cat`", FLOOD_FROM_FILE, Pipe),
        ("200 MB through a pipe, from `head`", FLOOD, Pipe),
        ("200 MB through a PTY, plain", FLOOD, Pty),
        ("200 MB through a PTY, coloured", COLOURED_FLOOD, Pty),
    ] {
        row(work, "ms", AGAINST_READERS, || {
            floods::four_ways(command, through)
        });
    }
    row(
        "Peak memory with that pipe",
        "MiB",
        &["no flood"],
        own::flood_memory,
    );
}

fn files() {
    let each = |work, measure: fn() -> [f64; 3]| row(work, "ms", AGAINST_NO_SANDBOX, measure);
    let with_recorder = [AGAINST_NO_SANDBOX, &["a bare recorder"]].concat();
    row(
        "Unpacking 10,000 files",
        "ms",
        &with_recorder,
        files::unpacking,
    );
    each("Removing 10,000 files", files::removing);
    each("`npm install` of 10,000 files", files::npm_install);
    each("`git checkout` across 10,000 files", files::git_checkout);
    each("A cargo build", files::cargo_build);
    row("A turn among 100,000 files", "ms", &["among none"], || {
        [100_000, 0].map(files::turn_among_files)
    });
}

fn own() {
    row(
        "Resuming 10,000 entries, to the first key",
        "ms",
        &[
            "a launch",
            "until its host is ready",
            "the same for a launch",
        ],
        history::resuming,
    );
    row("Key echo at 10,000 entries", "ms", &["at 10"], || {
        [10_000, 10].map(history::composer_echo)
    });
    row("A call at 10,000 entries", "ms", &["at 10"], || {
        [10_000, 10].map(history::call_overhead)
    });
    row(
        "Key echo while attached",
        "ms",
        &["tmux"],
        own::attached_echo,
    );
    row("Each of 64 idle PTY sessions", "MiB", &[], || {
        [own::session_memory()]
    });
    row(
        "Opening the board on 50 live conversations",
        "ms",
        &["a launch"],
        board::opening,
    );
    row("Wake-ups of that board in 30 idle seconds", "", &[], || {
        [board::idle_wake_ups()]
    });
    row("Each conversation on that board", "MiB", &[], || {
        [board::conversation_memory()]
    });
}

/// `measure` gives perch's figure, and then one for each of `others`.
fn row<const N: usize>(work: &str, unit: &str, others: &[&str], measure: impl Fn() -> [f64; N]) {
    let words = std::env::args().skip(1);
    let wanted = Vec::from_iter(words.filter(|word| !word.starts_with("--")));
    if !wanted.is_empty() && !wanted.iter().any(|word| work.contains(word)) {
        return;
    }
    let figures = measure();
    let own = figures[0];
    let against = others.iter().zip(&figures[1..]);
    let against = against.filter(|(_, figure)| !figure.is_nan());
    let against =
        against.map(|(name, other)| format!("{name} {other:.2} {unit}, {:.2}", other / own));
    println!(
        "| {work} | {own:.2} {unit} | {} |",
        Vec::from_iter(against).join("; ")
    );
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The sides take turns, so that a change in the machine's pace meets them all.
fn in_turns<const N: usize>(runs: usize, round: impl Fn() -> [f64; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..runs).map(|_| round()).collect();
    std::array::from_fn(|side| median(rounds.iter().map(|round| round[side])))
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
