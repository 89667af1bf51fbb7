//! The checks that end every scenario: no job ran twice, the ledger is true, and nothing is left.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::stage::Stage;
use super::tally::Work;
use crate::support::*;

impl Stage {
    pub fn check_the_ledger(&self) {
        until("the ledger to agree with the process table", || {
            let running = running_sessions(&self.world);
            let keepers = keepers(&self.world);
            running.iter().map(id_of).eq(keepers.into_keys())
        });
    }

    pub fn stop_everything(&self) {
        let world = &self.world;
        self.note_temp_folders();
        until("every process to go", || {
            world.run(&["clean"]).code == 0 && world.processes("*").is_empty()
        });
        // The last to go may have gone after the last sweep.
        assert!(running_sessions(world).is_empty());
    }

    pub fn check_nothing_is_left(&self) {
        let world = &self.world;
        self.stop_everything();

        for notes in world.path("ran").read_dir().into_iter().flatten().flatten() {
            let runs = notes.metadata().unwrap().len() as usize;
            assert!(runs <= 1, "{runs} runs of job {:?}", notes.file_name());
            self.count(Work::CommandsRun, runs);
        }

        let store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
        let integrity: String = store
            .query_one("PRAGMA integrity_check", [], |row| row.get(0))
            .unwrap();
        assert_eq!(integrity, "ok");

        let leftovers = "find .. -type s; ls -A $PERCH_HOME/state/run | grep -v '.lock$' || true";
        // A folder whose owner was killed before it had its lock is spared for a minute.
        let swept_by = Instant::now() + PATIENCE;
        while let left = world.shell(leftovers)
            && !left.is_empty()
        {
            assert!(Instant::now() < swept_by, "left behind: {left}");
            std::thread::sleep(Duration::from_secs(1));
            world.run(&["ps"]).passed();
        }
        for folder in self.temp_folders.take() {
            assert!(!folder.exists(), "{} was left", folder.display());
        }
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert!(!mounts.contains(world.root.to_str().unwrap()), "{mounts}");
        self.count(Work::WorldsLeftClean, 1);
    }
}

pub fn id_of(session: &Value) -> u64 {
    session["id"].as_u64().unwrap()
}

#[track_caller]
pub fn running_sessions(world: &World) -> Vec<Value> {
    serde_json::from_str(&world.run(&["ps", "--json"]).passed()).unwrap()
}

/// Each keeper, by the session in whose folder it has its log.
pub fn keepers(world: &World) -> BTreeMap<u64, Pid> {
    let session_of = |keeper: Pid| {
        let log = fs::read_link(format!("/proc/{keeper}/fd/2")).ok()?;
        log.parent()?.file_name()?.to_str()?.parse().ok()
    };
    world
        .processes("perch-keeper")
        .into_iter()
        .filter_map(|keeper| Some((session_of(keeper)?, keeper)))
        .collect()
}
