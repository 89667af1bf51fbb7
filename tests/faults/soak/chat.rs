//! Turns, floods, attaches, resizes, cards and Esc in the interface, with `kill -9` of each process.

use std::collections::BTreeSet;

use rustix::process::{Signal, kill_process};

use super::Scenario;
use super::leaks::{id_of, keepers, running_sessions};
use super::stage::{Gate, Job, Stage};
use super::tally::{Fault, Work};
use crate::needs;
use crate::support::model::{Item, Request};
use crate::support::tty::{DETACH, EMPTY_COMPOSER};
use crate::support::*;

pub const SCENARIO: Scenario = Scenario {
    name: "chat",
    play,
    usual_faults: 30,
    percent: 28,
    faults_per_world: 100,
};

/// The unambiguous form of Esc, which the terminal's reader need not wait on.
const ESC_KEY: &str = "\x1b[27u";
const CLEAR_DRAFT: &str = "\x15";
const MOST_SLEEPERS: usize = 6;
/// A run that has done too little by then is stuck, however slow the machine.
const MOST_EXTRA_FAULTS: usize = 200;

fn play(stage: &Stage) {
    needs!("flock");
    stage.world.set("context_window = 6000");
    Chat::start(stage).run();
}

/// Answers a message that ends in `KIND-NUMBER` with a command of that kind, which notes its run.
pub fn call_for(request: &Request, number: usize) -> Option<(String, Value)> {
    let (command, tty) = match kind_asked_for(request)? {
        "quick" => ("true", false),
        "flood" => (
            "yes 'a line of a flood' | head -c 3000000",
            number.is_multiple_of(2),
        ),
        "held" => ("touch $OUTSIDE/f", false),
        "sleeper" => ("echo up; exec cat", true),
        "slow" => (Gate::WAIT, false),
        _ => return None,
    };
    let arguments = json!({"cmd": Job::new(number, command).command, "tty": tty});
    Some(("exec_command".to_owned(), arguments))
}

fn kind_asked_for(request: &Request) -> Option<&str> {
    // A request with no tools is for a summary.
    request.body.get("tools")?;
    let Item::User(text) = request.items.last()? else {
        return None;
    };
    text.rsplit([' ', '\n']).next()?.split('-').next()
}

struct Chat<'a> {
    stage: &'a Stage,
    world: &'a World,
    tty: Tty,
    conversation: String,
    messages_sent: usize,
    /// The messages that the screen showed as taken, none of which may be lost.
    acknowledged: Vec<String>,
}

impl<'a> Chat<'a> {
    fn start(stage: &'a Stage) -> Self {
        let world = &stage.world;
        let tty = world.tui(&["quick-0"]);
        tty.wait_for("ok");
        Self {
            stage,
            world,
            tty,
            conversation: world.conversation(),
            messages_sent: 0,
            acknowledged: Vec::new(),
        }
    }

    fn run(mut self) {
        let least_faults = self.stage.least_faults;
        // How much gets done between two faults depends on the machine, so a slow one gets more.
        let mut faults = 0;
        while faults < least_faults || !self.has_done_enough(least_faults) {
            assert!(
                faults < least_faults + MOST_EXTRA_FAULTS,
                "too little got done: {:?}",
                self.acknowledged
            );
            let _gate = Gate::close(self.world);
            for _ in 0..=self.stage.random.below(2) {
                self.act();
            }
            self.inject_fault(faults);
            faults += 1;
        }

        self.end_the_turn();
        self.stage.check_the_ledger();
        self.check_nothing_was_lost();
        drop(self.tty);
        self.stage.check_nothing_is_left();
    }

    fn commands_run(&self) -> usize {
        self.world.path("ran").read_dir().unwrap().count()
    }

    fn has_done_enough(&self, faults: usize) -> bool {
        self.acknowledged.len() > faults / 3 && self.commands_run() > faults / 4
    }

    /// Does one thing that a person might.
    fn act(&mut self) {
        let sleepers = live_sleepers(self.world);
        match (self.stage.random.below(10), sleepers.first()) {
            (0, _) => self.tty.send(ESC_KEY),
            (1, _) => {
                let rows = self.stage.random.size(20, 30);
                let columns = self.stage.random.size(70, 80);
                self.tty.resize(rows, columns);
            }
            (2, Some(id)) => self.attach_and_type(*id),
            (3, _) if self.tty.screen().contains("Approval") => self.answer_card(),
            _ => self.send_message(sleepers.len()),
        }
    }

    fn attach_and_type(&mut self, session: u64) {
        let attach = self.world.perch(&["attach", &session.to_string()]);
        let rows = self.stage.random.size(5, 40);
        let columns = self.stage.random.size(40, 90);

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
        self.tty.send(["y\r", "n\r"][self.stage.random.below(2)]);
    }

    fn send_message(&mut self, sleepers: usize) {
        let mut kind = ["quick", "flood", "held", "slow", "sleeper"][self.stage.random.below(5)];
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
        self.stage.note_temp_folders();

        let fault = match (self.stage.random.below(8), keepers(world).pop_first()) {
            (0..2, Some((id, keeper))) => {
                must_live.remove(&id);
                let _ = kill_process(keeper, Signal::KILL);
                until("the loss", || !live_sleepers(world).contains(&id));
                Fault::KeeperKilled
            }
            (2, _) if !world.processes("perch-warden").is_empty() => {
                world.kill("perch-warden");
                until("their loss", || {
                    live_sleepers(world).is_disjoint(&must_live)
                });
                must_live.clear();
                Fault::WardenKilled
            }
            (4, _) => {
                world.kill("perch-host");
                // A message that is typed before the client has noticed is never acknowledged.
                until("a new host", || !world.processes("perch-host").is_empty());
                Fault::HostKilled
            }
            (0 | 2 | 6, _) => {
                world.kill("perch-host");
                self.replace_client();
                Fault::HostAndClientKilled
            }
            _ => {
                self.replace_client();
                Fault::ClientKilled
            }
        };
        self.stage.count_fault(fault);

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

    fn end_the_turn(&self) {
        let count = |kind| self.world.events(kind).len();
        until("the end of the last turn", || {
            self.tty.send(ESC_KEY);
            count("turn_started") == count("turn_ended") && !self.tty.screen().contains("Approval")
        });
    }

    fn check_nothing_was_lost(&self) {
        let world = self.world;
        let stored = [world.events("user_message"), world.events("queued")].concat();
        for message in &self.acknowledged {
            let is_stored = stored.iter().any(|event| event["text"] == *message);
            assert!(is_stored, "{message} was lost");
        }
        self.stage
            .count(Work::MessagesAcknowledged, self.acknowledged.len());
    }
}

fn live_sleepers(world: &World) -> BTreeSet<u64> {
    running_sessions(world)
        .iter()
        .filter(|session| session["command"].as_str().unwrap().ends_with("exec cat"))
        .map(id_of)
        .collect()
}
