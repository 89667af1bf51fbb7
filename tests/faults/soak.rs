//! Turns, floods, attaches, resizes, cards and Esc, mixed at random with `kill -9` of each process.
//!
//! `PERCH_SOAK_FAULTS=1000` makes it long, and `PERCH_SOAK_SEED` another run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::model::{Item, Request};
use crate::support::tty::{DETACH, EMPTY_COMPOSER};
use crate::support::*;
use crate::{needs, world};

/// The unambiguous form of Esc, which the terminal's reader need not wait on.
const ESC_KEY: &str = "\x1b[27u";
const CLEAR_DRAFT: &str = "\x15";
const MOST_SLEEPERS: usize = 6;
/// A run that has done too little by then is stuck, however slow the machine.
const MOST_EXTRA_FAULTS: usize = 200;

#[test]
fn soak() {
    needs!("flock");
    let faults = setting("PERCH_SOAK_FAULTS", 30);
    let seed = setting("PERCH_SOAK_SEED", 1);

    let mut world = world!();
    world.set("context_window = 6000");
    let model = std::mem::replace(&mut world.model, Model::start());
    let is_over = AtomicBool::new(false);

    std::thread::scope(|scope| {
        scope.spawn(|| play_model(model, &is_over));
        let outcome = catch_unwind(AssertUnwindSafe(|| Soak::start(&world, seed).run(faults)));
        is_over.store(true, Ordering::SeqCst);
        outcome.unwrap();
    });
}

fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}

/// xorshift, so that a seed means the same choices everywhere.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }

    fn size(&mut self, least: u16, spread: usize) -> u16 {
        least + self.below(spread) as u16
    }
}

/// Answers a message that ends in `KIND-NUMBER` with a command of that kind, which notes its run.
fn play_model(model: Model, is_over: &AtomicBool) {
    let mut calls = 0;
    while !is_over.load(Ordering::SeqCst) {
        let Some(request) = model.request_within(Duration::from_millis(20)) else {
            continue;
        };
        let (command, tty) = match kind_asked_for(&request) {
            Some("quick") => ("true", false),
            Some("flood") => ("yes 'a line of a flood' | head -c 3000000", calls % 2 == 0),
            Some("held") => ("touch $OUTSIDE/f", false),
            Some("sleeper") => ("echo up; exec cat", true),
            Some("slow") => ("flock --shared gate true", false),
            _ => {
                request.reply("ok", &[]);
                continue;
            }
        };

        calls += 1;
        let arguments = json!({"cmd": format!("echo {calls} >> ran; {command}"), "tty": tty});
        let call = (format!("c{calls}"), "exec_command", arguments.to_string());
        request.reply("", &[call]);
    }
}

fn kind_asked_for(request: &Request) -> Option<&str> {
    // A request with no tools is for a summary.
    request.body.get("tools")?;
    let Item::User(text) = request.items.last()? else {
        return None;
    };
    text.rsplit([' ', '\n']).next()?.split('-').next()
}

/// Keeps each slow command waiting until it is dropped, so that one is under way at a fault.
struct Gate(File);

impl Gate {
    fn close(world: &World) -> Self {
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

struct Soak<'a> {
    world: &'a World,
    tty: Tty,
    conversation: String,
    random: Random,
    messages_sent: usize,
    /// The messages that the screen showed as taken, none of which may be lost.
    acknowledged: Vec<String>,
    /// Every `$TMPDIR` that was seen, none of which may be left.
    temp_folders: BTreeSet<PathBuf>,
}

impl<'a> Soak<'a> {
    fn start(world: &'a World, seed: usize) -> Self {
        let tty = world.tui(&["quick-0"]);
        tty.wait_for("ok");
        Self {
            world,
            tty,
            conversation: world.conversation(),
            random: Random(seed as u64 * 0x9e37_79b9 + 1),
            messages_sent: 0,
            acknowledged: Vec::new(),
            temp_folders: BTreeSet::new(),
        }
    }

    fn run(mut self, least_faults: usize) {
        // How much gets done between two faults depends on the machine, so a slow one gets more.
        let mut faults = 0;
        while faults < least_faults || !self.has_done_enough(least_faults) {
            assert!(
                faults < least_faults + MOST_EXTRA_FAULTS,
                "too little got done: {:?}",
                self.acknowledged
            );
            let _gate = Gate::close(self.world);
            for _ in 0..=self.random.below(2) {
                self.act();
            }
            self.inject_fault(faults);
            faults += 1;
        }

        self.end_the_turn();
        self.check_nothing_was_lost_or_repeated();
        println!(
            "{faults} faults, {} messages acknowledged, {} commands",
            self.acknowledged.len(),
            self.commands_run()
        );
        self.check_nothing_is_left();
    }

    fn commands_run(&self) -> usize {
        self.world.read("ran").lines().count()
    }

    fn has_done_enough(&self, faults: usize) -> bool {
        self.acknowledged.len() > faults / 3 && self.commands_run() > faults / 4
    }

    /// Does one thing that a person might.
    fn act(&mut self) {
        let sleepers = live_sleepers(self.world);
        match (self.random.below(10), sleepers.first()) {
            (0, _) => self.tty.send(ESC_KEY),
            (1, _) => {
                let rows = self.random.size(20, 30);
                let columns = self.random.size(70, 80);
                self.tty.resize(rows, columns);
            }
            (2, Some(id)) => self.attach_and_type(*id),
            (3, _) if self.tty.screen().contains("Approval") => self.answer_card(),
            _ => self.send_message(sleepers.len()),
        }
    }

    fn attach_and_type(&mut self, session: u64) {
        let attach = self.world.perch(&["attach", &session.to_string()]);
        let rows = self.random.size(5, 40);
        let columns = self.random.size(40, 90);

        let mut viewer = Tty::spawn(attach, rows, columns);
        viewer.wait_for("detaches");
        viewer.send(format!("typed\r{DETACH}"));
        viewer.wait_for_exit();
    }

    fn answer_card(&mut self) {
        // With no draft, Enter makes the key count before whatever is typed next.
        until("no draft", || {
            let is_empty = self.tty.screen().contains(EMPTY_COMPOSER);
            if !is_empty {
                self.tty.send(CLEAR_DRAFT);
            }
            is_empty
        });
        self.tty.wait_for_absence("keys go to the draft");
        self.tty.send(["y\r", "n\r"][self.random.below(2)]);
    }

    fn send_message(&mut self, sleepers: usize) {
        let mut kind = ["quick", "flood", "held", "slow", "sleeper"][self.random.below(5)];
        if kind == "sleeper" && sleepers >= MOST_SLEEPERS {
            kind = "quick";
        }
        self.messages_sent += 1;
        let message = format!("{kind}-{}", self.messages_sent);
        self.tty.send(format!("{CLEAR_DRAFT}{message}\r"));

        let is_taken = |screen: &str| {
            let is_shown = screen.contains(&format!("› {message}"))
                || screen.contains(&format!("queued: {message} "));
            is_shown && screen.contains(EMPTY_COMPOSER)
        };
        let screen = self.tty.wait_until("the message", |seen| {
            let screen = seen.text();
            let is_idle = screen.contains(EMPTY_COMPOSER) && !screen.contains("Working");
            is_taken(&screen) || screen.contains("Approval") || is_idle && screen.contains(&message)
        });
        if is_taken(&screen) {
            self.acknowledged.push(message);
        }
    }

    /// Kills something, and checks that no session dies but those that depend on it.
    fn inject_fault(&mut self, number: usize) {
        let world = self.world;
        let mut must_live = live_sleepers(world);
        self.note_temp_folders();

        match (self.random.below(8), keepers(world).pop_first()) {
            (0..2, Some((id, keeper))) => {
                must_live.remove(&id);
                let _ = kill_process(keeper, Signal::KILL);
                until("the loss", || !live_sleepers(world).contains(&id));
            }
            (2, _) if !world.processes("perch-warden").is_empty() => {
                world.kill("perch-warden");
                until("their loss", || {
                    live_sleepers(world).is_disjoint(&must_live)
                });
                must_live.clear();
            }
            (4, _) => {
                world.kill("perch-host");
                // A message that is typed before the client has noticed is never acknowledged.
                until("a new host", || !world.processes("perch-host").is_empty());
            }
            (0 | 2 | 6, _) => {
                world.kill("perch-host");
                self.replace_client();
            }
            _ => self.replace_client(),
        }

        for id in must_live.difference(&live_sleepers(world)) {
            // One that was being registered as its host died never had a keeper.
            let output = world.run(&["logs", &id.to_string()]).stdout;
            assert!(output.is_empty(), "fault {number} ended session {id}");
        }
    }

    fn replace_client(&mut self) {
        self.tty.kill();
        self.tty = self.world.tui(&["resume", &self.conversation]);
    }

    fn note_temp_folders(&mut self) {
        let run = self.world.path("../perch/state/run");
        for entry in run.read_dir().unwrap().flatten() {
            if let Ok(folder) = entry.path().join("temp").read_link() {
                self.temp_folders.insert(folder);
            }
        }
    }

    fn end_the_turn(&self) {
        let count = |kind| self.world.events(kind).len();
        until("the end of the last turn", || {
            self.tty.send(ESC_KEY);
            count("turn_started") == count("turn_ended") && !self.tty.screen().contains("Approval")
        });
    }

    fn check_nothing_was_lost_or_repeated(&self) {
        let world = self.world;
        until("the ledger to agree with the process table", || {
            let mut running = world.sessions();
            running.retain(|session| session["state"] == "running");
            running.iter().map(id_of).eq(keepers(world).into_keys())
        });

        let stored = [world.events("user_message"), world.events("queued")].concat();
        for message in &self.acknowledged {
            let is_stored = stored.iter().any(|event| event["text"] == *message);
            assert!(is_stored, "{message} was lost");
        }

        let ran = world.read("ran");
        let distinct: BTreeSet<&str> = ran.lines().collect();
        assert_eq!(ran.lines().count(), distinct.len(), "{ran}");
    }

    fn check_nothing_is_left(self) {
        let world = self.world;
        drop(self.tty);
        until("every process to go", || {
            world.run(&["clean"]).code == 0 && world.processes("*").is_empty()
        });

        let store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
        let integrity: String = store
            .query_one("PRAGMA integrity_check", [], |row| row.get(0))
            .unwrap();
        assert_eq!(integrity, "ok");

        let leftovers = "cd $PERCH_HOME/state; find . -type s; ls run | grep -v '.lock$' || true";
        assert_eq!(world.shell(leftovers), "");
        for folder in &self.temp_folders {
            assert!(!folder.exists(), "{} was left", folder.display());
        }
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert!(!mounts.contains(world.root.to_str().unwrap()), "{mounts}");
    }
}

fn id_of(session: &Value) -> u64 {
    session["id"].as_u64().unwrap()
}

fn live_sleepers(world: &World) -> BTreeSet<u64> {
    let running: Vec<Value> = serde_json::from_str(&world.run(&["ps", "--json"]).stdout).unwrap();
    running
        .iter()
        .filter(|session| session["command"].as_str().unwrap().ends_with("exec cat"))
        .map(id_of)
        .collect()
}

/// Each keeper, by the session in whose folder it has its log.
fn keepers(world: &World) -> BTreeMap<u64, Pid> {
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
