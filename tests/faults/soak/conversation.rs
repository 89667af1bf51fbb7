//! A conversation that is driven by `perch exec`, and all that perch has told its scripts.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustix::process::Pid;

use super::model::order;
use super::stage::Stage;
use super::tally::{Fault, Work};
use crate::support::tty::DETACH;
use crate::support::*;

/// About as many as a turn with one command prints.
const EVENTS_OF_A_TURN: usize = 9;

pub struct Conversation<'a> {
    stage: &'a Stage,
    pub id: String,
    /// The events that a script has printed, none of which may be lost.
    acknowledged: RefCell<Vec<Value>>,
}

impl<'a> Conversation<'a> {
    pub fn open(stage: &'a Stage, flags: &[&str]) -> Self {
        let arguments = [&["exec", "--json"], flags, &["hello"]].concat();
        let ran = stage.world.run(&arguments);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        let opened = &ran.events("conversation")[0];
        Self {
            stage,
            id: opened["id"].as_str().unwrap().to_owned(),
            acknowledged: RefCell::default(),
        }
    }

    pub fn send(&self, message: &str) -> Running {
        self.send_with(&[], message)
    }

    pub fn send_with(&self, flags: &[&str], message: &str) -> Running {
        let usual = ["exec", "--json", "--keep", "--resume", &self.id, message];
        self.stage.world.start(&[&usual, flags].concat())
    }

    /// However it ends.
    #[track_caller]
    pub fn finish(&self, turn: Running) -> Ran {
        let ran = turn.finish();
        let events = numbered_events(&ran.stdout).into_values();
        self.acknowledged.borrow_mut().extend(events);
        ran
    }

    /// Gives what its calls told the model.
    #[track_caller]
    pub fn complete(&self, turn: Running) -> String {
        let ran = self.finish(turn);
        assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
        results_in(&ran)
    }

    /// Starts a command that prints `up` and stays. Gives its session.
    #[track_caller]
    pub fn start_session(&self, command: &str, mut arguments: Value) -> u32 {
        arguments["cmd"] = format!("echo up; {command}").into();
        arguments["wait_for"] = "up".into();
        session_id(&self.complete(self.send(&order("exec_command", arguments))))
    }

    pub fn kill_host(&self) {
        let names_this = |host: &Pid| {
            let arguments = std::fs::read_to_string(format!("/proc/{host}/cmdline"));
            arguments.is_ok_and(|arguments| arguments.contains(&self.id))
        };
        let hosts = self.stage.world.processes("perch-host").into_iter();
        self.stage.kill(hosts.filter(names_this), Fault::HostKilled);
    }

    pub fn export(&self) -> Ran {
        let world = &self.stage.world;
        world.run(&["export", "--format", "jsonl", &self.id])
    }

    /// Lets the turn get to any one of its events, or a little past it.
    pub fn let_it_get_anywhere(&self, turn: &mut Running) {
        let events = self.stage.random.below(EVENTS_OF_A_TURN);
        until("the turn to get on", || {
            turn.stdout().lines().count() >= events || turn.child.try_wait().unwrap().is_some()
        });
        if self.stage.random.one_in(2) {
            self.stage.random.pause();
        }
    }

    pub fn wait_until_saved(&self) {
        let acknowledged = self.acknowledged.borrow();
        let last = acknowledged.last().and_then(|event| event["seq"].as_u64());
        until("the events to be saved", || {
            numbered_events(&self.export().stdout).keys().last() >= last.as_ref()
        });
    }

    /// Once no host has anything left to save.
    pub fn check_nothing_was_lost(&self) {
        let stored = numbered_events(&self.export().passed());
        assert!(stored.keys().copied().eq(1..=stored.len() as u64), "a gap");

        let acknowledged = self.acknowledged.take();
        for event in &acknowledged {
            assert_eq!(stored.get(&event["seq"].as_u64().unwrap()), Some(event));
        }
        let messages = acknowledged
            .iter()
            .filter(|it| it["type"] == "user_message");
        self.stage
            .count(Work::MessagesAcknowledged, messages.count());
        self.stage
            .count(Work::EventsAcknowledged, acknowledged.len());
    }
}

pub fn results_in(turn: &Ran) -> String {
    let results = turn.events("tool_result");
    results
        .iter()
        .filter_map(|it| it["text"].as_str())
        .collect()
}

/// A script that was killed may have left half a line.
fn numbered_events(lines: &str) -> BTreeMap<u64, Value> {
    let events = lines.lines().flat_map(serde_json::from_str::<Value>);
    let numbered = events.filter_map(|event| Some((event["seq"].as_u64()?, event)));
    numbered.collect()
}

/// Proves that a session which runs `cat` on a PTY is alive, and can be attached to.
#[track_caller]
pub fn check_cat_answers(stage: &Stage, session: u32) {
    let line = format!("line {}.", stage.new_number());
    let mut viewer = stage.world.terminal(&["attach", &session.to_string()]);
    viewer.wait_for("detaches");
    viewer.send(format!("{line}\r"));
    viewer.wait_until("the echo and the answer", |seen| {
        seen.text().matches(&line).count() == 2
    });
    viewer.send(DETACH);
    viewer.wait_for_exit();
}
