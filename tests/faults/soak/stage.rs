//! What every scenario plays on: a world, its model, the seeded choices and the counts.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use super::model::Player;
use super::random::Random;
use super::tally::{Fault, Tally, Work};
use crate::support::*;

/// A scenario that needs more rounds than this for each of its faults is stuck.
const MOST_ROUNDS_PER_FAULT: usize = 30;

pub struct Stage {
    pub world: World,
    pub model: Player,
    pub random: Random,
    pub tally: RefCell<Tally>,
    pub least_faults: usize,
    /// Every `$TMPDIR` that was seen, none of which may be left.
    pub temp_folders: RefCell<BTreeSet<PathBuf>>,
    rounds: Cell<usize>,
    jobs: Cell<usize>,
}

/// A command that notes each of its runs.
pub struct Job {
    pub number: usize,
    pub command: String,
}

impl Job {
    /// Each has a file of its own, since two conversations that wrote one would get a card.
    pub fn new(number: usize, command: &str) -> Self {
        let command = format!("echo >> ran/{number}; {command}");
        Self { number, command }
    }
}

impl Stage {
    pub fn new(mut world: World, seed: usize, least_faults: usize) -> Self {
        // A summary would repeat an order to the model.
        world.set("context_window = 10000000");
        fs::create_dir(world.path("ran")).unwrap();
        let model = std::mem::replace(&mut world.model, Model::start());
        Self {
            world,
            model: Player::start(model),
            random: Random::new(seed),
            tally: RefCell::default(),
            least_faults,
            temp_folders: RefCell::default(),
            rounds: Cell::new(0),
            jobs: Cell::new(0),
        }
    }

    /// Begins a round, if so.
    pub fn wants_faults(&self) -> bool {
        let rounds = self.rounds.replace(self.rounds.get() + 1);
        assert!(
            rounds <= self.least_faults * MOST_ROUNDS_PER_FAULT,
            "the faults keep coming too late"
        );
        self.tally.borrow().all_faults() < self.least_faults
    }

    pub fn count_fault(&self, fault: Fault) {
        *self.tally.borrow_mut().faults.entry(fault).or_default() += 1;
        self.note_temp_folders();
    }

    pub fn count(&self, work: Work, count: usize) {
        *self.tally.borrow_mut().work.entry(work).or_default() += count;
    }

    pub fn note_temp_folders(&self) {
        let run = self.world.path("../perch/state/run").read_dir();
        let entries = run.into_iter().flatten().flatten();
        let folders = entries.filter_map(|entry| entry.path().join("temp").read_link().ok());
        self.temp_folders.borrow_mut().extend(folders);
    }

    /// One that this stage has not given before.
    pub fn new_number(&self) -> usize {
        self.jobs.replace(self.jobs.get() + 1) + 1
    }

    pub fn job(&self, command: &str) -> Job {
        Job::new(self.new_number(), command)
    }

    pub fn runs_of(&self, job: &Job) -> usize {
        self.world.read(&format!("ran/{}", job.number)).len()
    }

    #[track_caller]
    pub fn check_runs(&self, job: &Job, allowed: RangeInclusive<usize>) {
        let runs = self.runs_of(job);
        assert!(allowed.contains(&runs), "{runs} runs of {}", job.command);
    }

    /// Counts the fault only if one of the processes was still there.
    pub fn kill(&self, processes: impl IntoIterator<Item = Pid>, fault: Fault) {
        let mut killed = Vec::from_iter(processes);
        killed.retain(|process| kill_process(*process, Signal::KILL).is_ok());
        if !killed.is_empty() {
            self.count_fault(fault);
        }
        // The last of its threads to go takes the locks with it.
        let has_gone = |process: &Pid| {
            let status = fs::read_to_string(format!("/proc/{process}/status"));
            status.map_or(true, |it| {
                it.contains("zombie") && it.contains("Threads:\t1\n")
            })
        };
        until("their end", || killed.iter().all(has_gone));
    }
}

/// Keeps each command that begins with [`Gate::WAIT`] waiting until it is dropped, so that one is
/// under way at a fault.
pub struct Gate(File);

impl Gate {
    pub const WAIT: &str = "flock --shared gate true";

    pub fn close(world: &World) -> Self {
        // A new file, so that those who waited on the last one are not caught again.
        let _ = fs::remove_file(world.path("gate"));
        let file = File::create(world.path("gate")).unwrap();
        file.lock().unwrap();
        Self(file)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // Another test's child may hold a copy of the file for a moment.
        let _ = self.0.unlock();
    }
}
