//! Ordinary work, mixed at random with faults, after which nothing may be lost, run twice or leaked.
//!
//! `docs/architecture.md` has the variables that make it long, or keep it to a part.

mod chat;
mod conversation;
mod cut;
mod disk;
mod inbox;
mod leaks;
mod model;
mod random;
mod remote;
mod stage;
mod stall;
mod tally;
mod undo;
mod upgrade;
mod worktrees;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use crate::support::{Confinement, World};
use stage::Stage;
use tally::Tally;

/// More than there are cores, since a scenario often waits out one of perch's pauses.
const SIDE_BY_SIDE: usize = 6;
/// A long run goes on after a failure, so that one run can find several.
const MOST_FAILURES: usize = 5;

struct Scenario {
    name: &'static str,
    play: fn(&Stage),
    /// In a plain `cargo test`.
    usual_faults: usize,
    /// Its share of the faults of a long run.
    percent: usize,
    /// A fault costs more as a world grows, so each world gets only so many.
    faults_per_world: usize,
}

const SCENARIOS: [Scenario; 8] = [
    chat::SCENARIO,
    remote::SCENARIO,
    stall::SCENARIO,
    worktrees::SCENARIO,
    undo::SCENARIO,
    inbox::SCENARIO,
    disk::SCENARIO,
    upgrade::SCENARIO,
];

/// One scenario in one world.
#[derive(Clone, Copy)]
struct Stretch {
    scenario: &'static Scenario,
    seed: usize,
    faults: usize,
}

#[derive(Default)]
struct Results {
    tallies: BTreeMap<&'static str, Tally>,
    /// For each, the variables that make the same choices again.
    failures: Vec<String>,
}

#[test]
fn soak() {
    if !Confinement::best().can_be_tested() {
        return;
    }
    let started = Instant::now();
    let stretches = Mutex::new(stretches().into_iter());
    let results = Mutex::<Results>::default();

    let next = || {
        let can_go_on = results.lock().unwrap().failures.len() < MOST_FAILURES;
        stretches.lock().unwrap().next().filter(|_| can_go_on)
    };
    std::thread::scope(|scope| {
        for _ in 0..SIDE_BY_SIDE {
            scope.spawn(|| {
                while let Some(stretch) = next() {
                    let outcome = stretch.play();
                    results.lock().unwrap().add(stretch, outcome);
                }
            });
        }
    });

    let results = results.into_inner().unwrap();
    results.print();
    println!("in {} seconds", started.elapsed().as_secs());
    let failures = results.failures.join("\n");
    assert!(failures.is_empty(), "these failed:\n{failures}");
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// In an order that spreads each scenario over the whole run.
fn stretches() -> Vec<Stretch> {
    let all_faults = setting("PERCH_SOAK_FAULTS");
    let first_seed = setting("PERCH_SOAK_SEED").unwrap_or(1);
    let only = std::env::var("PERCH_SOAK_ONLY").ok();

    let mut placed = Vec::new();
    for scenario in &SCENARIOS {
        let faults = match (&only, all_faults) {
            (Some(name), _) if name != scenario.name => continue,
            (_, None) => scenario.usual_faults,
            (Some(_), Some(all)) => all,
            (None, Some(all)) => (all * scenario.percent).div_ceil(100),
        };
        let starts = (0..faults).step_by(scenario.faults_per_world);
        for (done, seed) in starts.zip(first_seed..) {
            let stretch = Stretch {
                scenario,
                seed,
                faults: scenario.faults_per_world.min(faults - done),
            };
            placed.push((done * 1000 / faults, stretch));
        }
    }
    assert!(!placed.is_empty(), "no scenario is called {only:?}");
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, stretch)| stretch).collect()
}

impl Stretch {
    /// `None` if a check failed. The thread's name tells whose failure, or whose skip, is printed.
    fn play(self) -> Option<Tally> {
        let name = format!("soak of {}, seed {}", self.scenario.name, self.seed);
        let thread = std::thread::Builder::new().name(name).spawn(move || {
            let world = World::confined(Confinement::best()).unwrap();
            let stage = Stage::new(world, self.seed, self.faults);
            (self.scenario.play)(&stage);
            stage.tally.take()
        });
        thread.unwrap().join().ok()
    }
}

impl Results {
    fn add(&mut self, stretch: Stretch, outcome: Option<Tally>) {
        let name = stretch.scenario.name;
        match outcome {
            Some(tally) => self.tallies.entry(name).or_default().add(&tally),
            None => self.failures.push(format!(
                "PERCH_SOAK_ONLY={name} PERCH_SOAK_SEED={} PERCH_SOAK_FAULTS={}",
                stretch.seed, stretch.faults
            )),
        }
    }

    fn print(&self) {
        let mut total = Tally::default();
        for (name, tally) in &self.tallies {
            println!("{name}: {tally}");
            total.add(tally);
        }
        println!("all: {total}");
    }
}
