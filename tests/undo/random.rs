//! Random commands with a person's edits between them, against a tree that got only those edits.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{assert_same, snapshot};
use crate::support::*;
use crate::{needs, world};

/// The project is a folder in the workspace, so that git needs no card. `notes` are ignored, and
/// move about. `shared` is tracked.
const START: &str = "mkdir -p p/d/e p/empty p/notes; cd p
    for f in a b c d/x d/y d/e/z shared notes/kept; do seq -f \"$f %g\" 40 > $f; done
    echo 'notes*' > .gitignore; ln -s a link; ln d/y twin; chmod 755 b; head -c 9000 /dev/urandom > bin
    git init -q; git add .; git commit -qm first; echo unsaved >> c; echo untracked > u
    cp -a . ../../mirror";

const NAMES: [&str; 16] = [
    "a", "b", "c", "u", "bin", "link", "twin", "new", "d", "d/x", "d/y", "d/e", "d/e/z", "empty",
    "empty/f", "other",
];

/// `$A` and `$B` are any names, and `$N` a number. Many will fail, which is as good a test.
const COMMANDS: [&str; 25] = [
    "rm -rf $A",
    "rmdir $A",
    "mkdir -p $A/sub$N",
    "mv -T $A $B",
    "mv $A $B",
    "mv $A swap; mv $B $A; mv swap $B",
    // The record can't see a write through a hard link in `$TMPDIR`.
    "O=$TMPDIR/out$N; mv $A $O && [ $(stat -c %h $O) = 1 ] && echo $N >> $O; mv $O $B",
    "cp -a $A $B",
    "ln -f $A $B",
    "ln -sfn $A $B",
    "chmod 7$((N % 8))$((N % 5)) $A",
    "truncate -s $N $A",
    "echo $N > $A",
    "touch -c $A",
    "[ -f $A ] && python3 -c \"import os; f = os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o644); \
     os.write(f, b'$N'); os.link(f'/proc/self/fd/{f}', 't', src_dir_fd=f); os.rename('t', '$A')\"",
    "sed -i.bak \"$((22 + N % 9))d\" shared $A",
    "mv notes* notes$N",
    "git add -A; git commit -qm $N",
    "git reset -q --hard",
    "git clean -qfdx -e 'notes*'",
    "git stash -q",
    "git checkout -qb branch$N",
    "git gc -q --prune=now",
    "rm -rf d $A; git checkout -q .",
    "find d -type f -exec sed -i s/1/$N/ {} +",
];

/// Ways to save `$A`. None touches its first twenty lines, so they suit what the person edits too.
const SAVES: [&str; 6] = [
    "echo $N >> $A",
    "sed -i \"$((22 + N % 9))s/$/ $N/\" $A",
    "mv $A $A~ && { cat $A~; echo $N; } > $A && rm $A~",
    "{ cat $A; echo $N; } > $A.tmp && mv $A.tmp $A",
    "cp $A $A.swp && cat $A.swp > $A && echo $N >> $A; rm -f $A.swp",
    "python3 -c \"import mmap; f = open('$A', 'r+b'); mmap.mmap(f.fileno(), 0)[-2] = 48 + $N % 10\"",
];

const SHARED: [&str; 2] = ["shared", "$(echo notes*/kept)"];

/// `$N` is a line that has not been edited yet.
const PERSONS_EDITS: [&str; 3] = [
    "sed -i \"${N}s/$/ person/\" $A",
    "text=$(sed \"${N}s/^/person /\" $A); echo \"$text\" > $A",
    "echo mine > mine$N",
];

struct Story {
    world: World,
    random: TestRng,
    told: String,
    edits: usize,
}

impl Story {
    fn pick(&mut self, among: &[&'static str]) -> &'static str {
        among[self.random.random_range(0..among.len())]
    }

    fn command(&mut self) -> String {
        let (name, script) = match self.random.random_range(0..6) {
            0 => (self.pick(&SHARED), self.pick(&SAVES)),
            1 => (self.pick(&NAMES), self.pick(&SAVES)),
            _ => (self.pick(&NAMES), self.pick(&COMMANDS)),
        };
        let (other, number) = (self.pick(&NAMES), self.random.random_range(0..1000));
        format!("A={name} B={other} N={number}; {script}\n")
    }

    fn step(&mut self) {
        let count = self.random.random_range(1..4);
        let script: String = (0..count).map(|_| self.command()).collect();
        self.told += &format!("agent:\n{script}");
        self.world.model.exec(&format!("cd p\n{script}"));

        if self.edits < 20 && self.random.random_bool(0.5) {
            self.edits += 1;
            let (name, script) = (self.pick(&SHARED), self.pick(&PERSONS_EDITS));
            let edit = format!("A={name} N={}; {script}", self.edits);
            self.told += &format!("person: {edit}\n");
            for project in ["p", "../mirror"] {
                self.world.shell(&format!("cd {project}; {edit}"));
            }
        }
    }

    #[track_caller]
    fn undo_all(&mut self) -> usize {
        let mut count = 0;
        loop {
            let ran = self.world.run(&["undo", "--yes"]);
            let said = ran
                .stdout
                .lines()
                .filter(|line| line.starts_with(['!', 'R']));
            self.told.extend(said.map(|line| format!("undo: {line}\n")));
            if ran.stderr.contains("no change left") {
                break;
            }
            assert!(ran.code == 0 && count < 3, "{}{}", self.told, ran.stderr);
            count += 1;
        }
        let [found, expected] = ["p", "../mirror"].map(|it| snapshot(&self.world.path(it)));
        assert_same(&found, &expected, &self.told);
        count
    }
}

#[test]
fn undo_gives_back_the_exact_tree_with_the_persons_edits() {
    needs!("git", "python3");
    let seeds = std::env::var("PERCH_UNDO_SEEDS").unwrap_or("1-4".to_owned());
    let (first, last) = seeds.split_once('-').unwrap();
    for seed in first.parse::<u64>().unwrap()..=last.parse().unwrap() {
        let world = match seed % 2 {
            0 => world!(Confinement::Landlock),
            _ => world!(),
        };
        world.make_repository();
        world.shell(&format!("rm -rf .git tracked; {START}"));
        let mut story = Story {
            world,
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
            told: format!("seed {seed}\n"),
            edits: 0,
        };

        for turn in 0..3 {
            let running = match turn {
                0 => story.world.turn(),
                _ => story
                    .world
                    .start(&["exec", "--resume", &story.world.conversation(), "go"]),
            };
            story.told += "turn\n";
            (0..5).for_each(|_| story.step());
            story.world.model.say("done");
            running.finish();
        }

        let end = story.world.tree();
        let count = story.undo_all();
        assert!(count > 0);
        for _ in 0..count {
            story.world.run(&["redo", "--yes"]).passed();
        }
        assert_same(&story.world.tree(), &end, &format!("{}redone", story.told));
        story.undo_all();
    }
}
