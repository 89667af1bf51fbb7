//! The agent's work in a worktree, brought in beside the person's own by applies that get killed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Scenario;
use super::conversation::Conversation;
use super::leaks::running_sessions;
use super::model::order_command;
use super::stage::Stage;
use super::tally::{Fault, Work};
use crate::support::*;
use crate::{has, needs};

pub const SCENARIO: Scenario = Scenario {
    name: "worktrees",
    play,
    usual_faults: 2,
    percent: 3,
    faults_per_world: 20,
};

const FILES: usize = 40;
const NAME: &str = "apart";
const APPLY: [&str; 3] = ["apply", "--yes", NAME];

/// The content of each file in the folder `p`.
type Files = BTreeMap<String, String>;

struct Project<'a> {
    stage: &'a Stage,
    conversation: Conversation<'a>,
    /// The checkout, once all the agent's work is in it.
    expected: Files,
}

fn play(stage: &Stage) {
    needs!("git");
    let world = &stage.world;
    world.shell(&format!(
        "mkdir p; for n in $(seq {FILES}); do seq 9 > p/f$n; done"
    ));
    world.make_repository();
    let mut project = Project {
        stage,
        conversation: Conversation::open(stage, &["--worktree", NAME]),
        expected: files(world),
    };

    while stage.wants_faults() {
        project.let_the_agent_work();
        project.edit_as_the_person();
        if stage.random.one_in(4) {
            let refused = world.run(&["worktrees", "remove", NAME]);
            has!(refused.stdout, "work that is not applied");
        }
        project.apply();
    }
    project.remove();
    stage.check_nothing_is_left();
    project.conversation.check_nothing_was_lost();
}

fn files(world: &World) -> Files {
    let entries = world.path("p").read_dir().unwrap().flatten();
    let names = entries.map(|entry| format!("p/{}", entry.file_name().display()));
    names
        .map(|name| (name.clone(), world.read(&name)))
        .collect()
}

impl Project<'_> {
    /// The worktree's `p`.
    fn folder(&self) -> PathBuf {
        let find = format!("ls -d $PERCH_HOME/worktrees/*/{NAME}/p");
        self.stage.world.shell(&find).trim().into()
    }

    /// It adds lines, so work that is done or applied twice shows. They are like no others, since
    /// git can't tell at which end of a file a repeat of it was added.
    fn let_the_agent_work(&mut self) {
        let stage = self.stage;
        let number = stage.new_number();
        let line = format!("turn {number}\n");
        let command = format!("for f in p/f* p/new{number}; do echo turn {number} >> $f; done");
        let turn = self.conversation.send(&order_command(&command));
        if stage.random.one_in(3) {
            let first = self.folder().join("f1").display().to_string();
            until("the command's start", || {
                stage.world.read(&first).ends_with(&line)
            });
            self.conversation.kill_host();
            self.conversation.finish(turn);
            self.conversation.complete(self.conversation.send("go on"));
            until("the command's end", || {
                running_sessions(&stage.world).is_empty()
            });
        } else {
            self.conversation.complete(turn);
        }

        for number in 1..=FILES {
            *self.expected.get_mut(&format!("p/f{number}")).unwrap() += &line;
        }
        self.expected.insert(format!("p/new{number}"), line);
        stage.count(Work::CommandsRun, 1);
    }

    fn edit_as_the_person(&mut self) {
        let (world, random) = (&self.stage.world, &self.stage.random);
        let name = format!("p/f{}", 1 + random.below(FILES));
        world.write(&name, format!("mine\n{}", world.read(&name)));
        self.expected
            .get_mut(&name)
            .unwrap()
            .insert_str(0, "mine\n");
        if random.one_in(3) {
            world.shell("git add p; git commit -qm mine");
        }
    }

    fn apply(&self) {
        let (stage, world) = (self.stage, &self.stage.world);
        let before = files(world);
        // Git removes each file and makes it again.
        let finished = stage.cut_short(&APPLY, &world.path("p"), 2 * FILES, Fault::ApplyKilled);
        let ran = finished.unwrap_or_else(|| {
            clear_locks_of_git(world);
            let found = files(world);
            if found != self.expected {
                stage.count(Work::TreesLeftHalfWay, 1);
                world.run(&["undo", "--yes"]).passed();
                assert_eq!(files(world), before, "a killed apply was not undone");
            }
            world.run(&APPLY)
        });
        ran.passed();
        assert_eq!(files(world), self.expected);
        stage.count(Work::Applies, 1);
    }

    fn remove(&self) {
        let (stage, world) = (self.stage, &self.stage.world);
        has!(world.run(&APPLY).passed(), "Nothing is left");
        let remove = ["worktrees", "remove", NAME];
        match stage.cut_short(&remove, &self.folder(), FILES, Fault::RemovalKilled) {
            Some(ran) => _ = ran.passed(),
            None if world.run(&["worktrees"]).stdout.contains(NAME) => {
                world.run(&["worktrees", "remove", "--yes", NAME]).passed();
            }
            None => {}
        }
        assert_eq!(world.shell("find $PERCH_HOME/worktrees -mindepth 2"), "");
        assert_eq!(files(world), self.expected);
    }
}

/// As git tells the person to, after it was killed.
fn clear_locks_of_git(world: &World) {
    world.shell("find .git -name '*.lock' -delete");
}
