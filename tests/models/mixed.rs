//! Whatever happens in a conversation, in whatever order, every server takes every request.
//!
//! `PERCH_MIX_SEEDS=N` tries N seeds in place of the usual few.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{awkward_tools, patch};
use crate::support::model::Request;
use crate::support::replies::Ending;
use crate::support::*;

const ACTS: usize = 60;

struct Mix {
    world: World,
    tty: Tty,
    random: TestRng,
    turns: usize,
    calls: usize,
    /// The servers that have been asked.
    reached: Vec<Server>,
}

impl Mix {
    fn below(&mut self, count: usize) -> usize {
        self.random.next_u32() as usize % count
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn act(&mut self, number: usize) {
        match self.below(16) {
            0..=3 => {
                let server = self.one_of(&Server::PRESETS);
                let model = self.one_of(server.models());
                self.tty.enter(&format!("/provider {}", server.name()));
                self.tty.enter(&format!("/model {model}"));
            }
            4 => self.turn("/compact"),
            5 if number > 0 => {
                let turn = 1 + self.below(2);
                self.tty.enter(&format!("/fork {turn}"));
                self.tty.send("\x15");
            }
            6 => {
                let (rules, policy) = (self.below(2), self.one_of(&["never", "on-request"]));
                self.world.write("AGENTS.md", format!("Rule {rules}."));
                self.tty.enter(&format!("/set approval_policy={policy}"));
            }
            7 => self.tty.enter(&format!(
                "/set {}",
                self.world
                    .mcp_server(&format!("late{}", number % 2), &awkward_tools())
            )),
            8 => {
                let effort = self.one_of(&["high", "default"]);
                self.tty.enter(&format!("/effort {effort}"));
            }
            9 => {
                let window = self.one_of(&[6000, 12_000]);
                self.tty.enter(&format!("/set context_window={window}"));
            }
            10 => return self.turn(&format!("see @wide.png in act {number}")),
            _ => {}
        }
        self.turn(&format!("message {number}"));
    }

    /// Answers for the model until the turn has ended.
    fn turn(&mut self, line: &str) {
        self.tty.enter(line);
        self.turns += 1;
        let mut unanswered = None;
        loop {
            let has_ended = || self.world.read("../turns").len() == self.turns;
            until("a request, or the turn's end", || {
                self.world.model.has_request() || has_ended()
            });
            assert_eq!(self.world.model.refusals(), [""; 0]);
            if !self.world.model.has_request() {
                return drop(unanswered);
            }
            let request = self.world.model.request();
            self.reached.extend(
                request
                    .server
                    .filter(|server| !self.reached.contains(server)),
            );
            unanswered = self.answer(request);
        }
    }

    /// Gives the request back if it is to stay open.
    fn answer(&mut self, mut request: Request) -> Option<Request> {
        if request.body["tools"].is_null() {
            request.reply("The notes.", &[]);
            return None;
        }
        match self.below(14) {
            0 => request.reply("", &[]),
            1 => request.reply(" \n", &[]),
            2 => {
                let mut events =
                    replies::events(&request, "Interrupted words", &[], Ending::Complete);
                events.truncate(self.below(events.len() - 1));
                request.begin(&events);
                self.tty.send(tty::ESC);
                return Some(request);
            }
            3 => {
                let (calls, ending) = (
                    self.calls(),
                    self.one_of(&[Ending::CutOff, Ending::Refused]),
                );
                request.reply_and_end("Words", &calls, ending);
            }
            4..=9 => {
                let (text, calls) = (self.one_of(&["", "Next:"]), self.calls());
                request.reply(text, &calls);
            }
            _ => request.reply("Done.", &[]),
        }
        None
    }

    fn calls(&mut self) -> Vec<(String, &'static str, String)> {
        let call = |_| {
            self.calls += 1;
            let number = self.calls;
            let id = self.one_of(&[
                String::new(),
                "same".to_owned(),
                format!("functions.f:{number}"),
                format!("{number}").repeat(70),
                format!("call_{number}"),
            ]);
            let (name, arguments) = self.one_of(&[
                ("exec_command", json!({"cmd": "seq 2000"}).to_string()),
                ("exec_command", "{\"cmd\": \"unfinished".to_owned()),
                ("read_file", json!({"path": "wide.png"}).to_string()),
                ("apply_patch", patch(&format!("file{number}")).to_string()),
                ("made up: tool", "{}".to_owned()),
            ]);
            (id, name, arguments)
        };
        [(); 2]
            .map(call)
            .into_iter()
            .take(1 + self.calls % 3)
            .collect()
    }
}

#[test]
fn every_request_of_a_mixed_conversation_is_accepted() {
    let seeds: u8 = std::env::var("PERCH_MIX_SEEDS").map_or(2, |count| count.parse().unwrap());
    let mut reached = Vec::new();
    for seed in 1..=seeds {
        println!("seed {seed}");
        let world = World::with_server(Server::Anthropic);
        world.set("checkpoints = false\n[[hooks.turn_end]]\ncommand = 'printf x >> ../turns'");
        world.write("../home/.bash_profile", "");
        world.draw("wide.png", 8100, 4);
        let tty = world.terminal(&[]);
        tty.wait_for("claude-sonnet-5-6 ·");
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut mix = Mix {
            world,
            tty,
            random,
            turns: 0,
            calls: 0,
            reached,
        };
        for number in 0..ACTS {
            mix.act(number);
        }
        reached = mix.reached;
    }
    assert_eq!(reached.len(), Server::PRESETS.len(), "{reached:?}");
}
