//! Turns that change many files, taken back and brought back by undos and redos that get killed.

use super::Scenario;
use super::conversation::Conversation;
use super::leaks::keepers;
use super::model::order_command;
use super::stage::Stage;
use super::tally::{Fault, Work};
use crate::has;
use crate::undo::{Snapshot, assert_same, snapshot};

pub const SCENARIO: Scenario = Scenario {
    name: "undo",
    play,
    usual_faults: 5,
    percent: 20,
    faults_per_world: 40,
};

const FILES: usize = 60;
const MOST_KILLS_IN_A_ROW: usize = 3;

/// `$N` is a number that no other turn has.
const CHANGES: [&str; 7] = [
    "sed -i \"s/^/$N /\" f*",
    "for f in f*; do echo $N >> $f; done",
    "for f in f*[0-4]; do rm $f; echo $N $f > $f; done",
    "mkdir d$N; mv f*[5-9] d$N; for f in d$N/*; do echo $N $f > ${f#*/}; done",
    "for f in f*[1-3]; do cp $f copy$N$f; done",
    "rm -rf d* copy* link*",
    "chmod 6$((N % 8))0 f*7; ln -s f11 link$N",
];

#[derive(Clone, Copy)]
enum Direction {
    Undo,
    Redo,
}

struct Story<'a> {
    stage: &'a Stage,
    conversation: Conversation<'a>,
    /// The files before each turn that stands, the latest last.
    earlier: Vec<Snapshot>,
    /// The files before each undo that can be redone.
    later: Vec<Snapshot>,
}

fn play(stage: &Stage) {
    let start = format!("mkdir p; for n in $(seq {FILES}); do seq $n > p/f$n; done");
    stage.world.shell(&start);
    let mut story = Story {
        stage,
        conversation: Conversation::open(stage, &[]),
        earlier: Vec::new(),
        later: Vec::new(),
    };

    while stage.wants_faults() {
        match stage.random.below(5) {
            0 | 1 if !story.later.is_empty() => story.reverse(Direction::Redo),
            1.. if !story.earlier.is_empty() => story.reverse(Direction::Undo),
            _ => story.change_files(),
        }
    }
    while !story.earlier.is_empty() {
        story.reverse(Direction::Undo);
    }
    has!(stage.world.run(&["undo", "--yes"]).stderr, "no change left");
    stage.check_nothing_is_left();
    story.conversation.check_nothing_was_lost();
}

impl Story<'_> {
    fn files(&self) -> Snapshot {
        snapshot(&self.stage.world.path("p"))
    }

    fn change_files(&mut self) {
        let (stage, world) = (self.stage, &self.stage.world);
        self.earlier.push(self.files());
        self.later.clear();

        let number = stage.new_number();
        let changes = [(); 2].map(|()| stage.random.pick(&CHANGES)).join("; ");
        let command = format!("cd p; N={number}; echo $N > turn; {changes}");
        let turn = self.conversation.send(&order_command(&command));
        if stage.random.one_in(3) {
            world.wait_for_file("p/turn", &format!("{number}\n"));
            stage.random.pause();
            stage.kill(keepers(world).into_values(), Fault::KeeperKilled);
        }
        self.conversation.complete(turn);
        // The command of a keeper that was killed takes a moment more to go.
        crate::support::until("the command's end", || {
            ["perch-init", "perch-reaper", "bash"]
                .iter()
                .all(|name| world.processes(name).is_empty())
        });
        stage.count(Work::CommandsRun, 1);
    }

    fn reverse(&mut self, direction: Direction) {
        let (stage, world) = (self.stage, &self.stage.world);
        let start = self.files();
        let (verb, fault, work, from, to) = match direction {
            Direction::Undo => {
                let (from, to) = (&mut self.earlier, &mut self.later);
                ("undo", Fault::UndoKilled, Work::Undos, from, to)
            }
            Direction::Redo => {
                let (from, to) = (&mut self.later, &mut self.earlier);
                ("redo", Fault::RedoKilled, Work::Redos, from, to)
            }
        };
        let goal = from.pop().unwrap();
        to.push(start.clone());

        let arguments = [verb, "--yes"];
        let mut kills_left = 1 + stage.random.below(MOST_KILLS_IN_A_ROW);
        loop {
            let finished = match kills_left {
                0 => Some(world.run(&arguments)),
                _ => stage.cut_short(&arguments, &world.path("p"), FILES, fault),
            };
            if let Some(ran) = finished {
                ran.passed();
                break;
            }
            kills_left -= 1;

            let found = self.files();
            check_each_file_is_whole(&found, [&start, &goal]);
            if found != goal {
                stage.count(Work::TreesLeftHalfWay, 1);
            } else if !world.run(&[verb]).stdout.contains("cut short") {
                // It had finished, so asking again would mean another turn.
                break;
            }
        }
        assert_same(&self.files(), &goal, verb);
        stage.count(work, 1);
    }
}

/// A file that is there at both ends is there in between, as it is at one of them.
fn check_each_file_is_whole(found: &Snapshot, ends: [&Snapshot; 2]) {
    for path in ends[0].keys().filter(|path| ends[1].contains_key(*path)) {
        // Less its mode and its other names, which take steps of their own.
        let content = |files: &Snapshot| {
            let described = files.get(path)?;
            Some(described.splitn(3, ' ').last()?.to_owned())
        };
        let (found, ends) = (content(found), ends.map(content));
        assert!(ends.contains(&found), "{path:?} is {found:?}, not {ends:?}");
    }
}
