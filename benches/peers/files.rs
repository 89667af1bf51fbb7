//! Work on many files: in the sandbox, under a bare supervisor, and with neither.

use std::time::Duration;

use crate::agents::{Agent, Bench};
use crate::support::world::binary;
use crate::support::*;
use crate::{in_turns, median, milliseconds};

const FILES: usize = 10_000;
const PACKAGES: usize = 200;

/// The times in the sandbox, with none, and under `supervisor.c`.
fn three_ways(world: &World, runs: usize, prepare: &str, work: &str) -> [f64; 3] {
    under_each(
        world,
        runs,
        prepare,
        work,
        ["$SANDBOX", "", "$OUTSIDE/supervisor"],
    )
}

fn under_each<const N: usize>(
    world: &World,
    runs: usize,
    prepare: &str,
    work: &str,
    launchers: [&str; N],
) -> [f64; N] {
    world.write("../outside/supervisor.c", include_str!("supervisor.c"));
    world.shell("cd $OUTSIDE; cc -O2 supervisor.c -o supervisor");
    world.shell("cd $OUTSIDE; cc -O2 -DRECORD supervisor.c -o recorder");
    let sandbox = format!("{} sandbox --", binary().display());
    let time = |launcher: &str| {
        world.shell(&format!("{prepare}; sync -f ."));
        let mut command = world.command("sh");
        command.env("SANDBOX", &sandbox);
        command.args(["-c", &format!("{launcher} {work}")]);
        milliseconds(|| assert!(command.status().unwrap().success()))
    };
    in_turns(runs, || launchers.map(time))
}

fn make_files(world: &World, folder: &str, count: usize, word: &str) {
    for index in 0..count {
        world.write(
            &format!("{folder}/{}/{index}.txt", index / 100),
            format!("{word} {index}\n").repeat(200),
        );
    }
}

/// The fourth time is under the supervisor that keeps a record.
pub fn unpacking() -> [f64; 4] {
    let world = &Bench::new(Agent::Perch).world;
    make_files(world, "files", FILES, "file");
    world.shell("tar czf files.tgz files");
    let unpack = "tar xf files.tgz --no-same-owner";
    let launchers = ["$SANDBOX", "", "$OUTSIDE/supervisor", "$OUTSIDE/recorder"];
    under_each(world, 15, "rm -rf files", unpack, launchers)
}

pub fn removing() -> [f64; 3] {
    let world = &Bench::new(Agent::Perch).world;
    make_files(world, "original", FILES, "file");
    three_ways(world, 9, "cp -r original files", "rm -r files")
}

pub fn npm_install() -> [f64; 3] {
    let world = &Bench::new(Agent::Perch).world;
    // What a person grants at npm's first card.
    world.set("sandbox.writable_roots = [\"~/.npm\"]");
    for number in 0..PACKAGES {
        let name = format!("part-{number}");
        let manifest = json!({"name": name, "version": "1.0.0"});
        make_files(world, "../outside/package", FILES / PACKAGES - 1, &name);
        world.write("../outside/package/package.json", manifest.to_string());
        world.shell(&format!("cd $OUTSIDE; tar czf {name}.tgz package"));
    }
    world.write("package.json", "{}");
    let install = "npm install --offline --no-audit --no-fund --silent";
    // With the archives gone, all comes from the cache.
    world.shell(&format!("{install} $OUTSIDE/*.tgz; rm $OUTSIDE/*.tgz"));
    let times = three_ways(world, 5, "rm -r node_modules", install);
    assert!(world.path("node_modules/part-199/0/48.txt").exists());
    times
}

/// Between two branches in which every file differs.
pub fn git_checkout() -> [f64; 3] {
    let world = &Bench::new(Agent::Perch).world;
    for branch in ["one", "another"] {
        make_files(world, "files", FILES, branch);
        world.shell(&format!(
            "git config gc.auto 0; git switch -qc {branch}; git add .; git commit -qm {branch}"
        ));
    }
    world.shell("git gc -q");

    let tty = world.chat();
    world.model.start_exec("git branch granted");
    tty.answer("p");
    world.model.say("done");
    tty.wait_for("done");
    three_ways(world, 9, "git checkout -q one", "git checkout -q another")
}

pub fn cargo_build() -> [f64; 3] {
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
    three_ways(world, 5, "rm -rf target", "cargo build -q --offline")
}

/// From Enter until the turn has ended, with a model that takes no time.
pub fn turn_among_files(count: usize) -> f64 {
    let bench = Bench::new(Agent::Perch);
    make_files(&bench.world, "files", count, "file");
    let tty = bench.world.tui(&[]);
    median((0..9).map(|turn| {
        std::thread::sleep(Duration::from_millis(500));
        milliseconds(|| {
            tty.send("go\r");
            bench.world.model.exec("echo line >> changed");
            bench.world.model.say(&format!("end {turn}"));
            tty.wait_until("the end", |seen| {
                seen.text().contains(&format!("end {turn}")) && !seen.text().contains("Working")
            });
        })
    }))
}
