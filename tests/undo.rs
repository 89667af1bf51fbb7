//! The record of changes: who changed what, and taking it back.

mod checkpoints;
mod copies;
mod git;
mod hardship;
mod interface;
mod others;
mod random;
mod rebuilt;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::*;
use crate::{has, world};

/// For each path: its mode, its content or target, and the first name of the same file.
pub type Snapshot = BTreeMap<PathBuf, String>;

pub fn snapshot(top: &Path) -> Snapshot {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.standard_filters(false).sort_by_file_path(Path::cmp);
    let mut first_names = BTreeMap::new();
    let mut snapshot = Snapshot::new();
    for path in walk.build().map(|entry| entry.unwrap().into_path()) {
        let metadata = path.symlink_metadata().unwrap();
        let name = path.strip_prefix(top).unwrap().to_owned();
        let content = if metadata.is_file() {
            let bytes = std::fs::read(&path).unwrap();
            let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
            format!(
                "{} {digest:?}",
                bytes[..bytes.len().min(200)].escape_ascii()
            )
        } else {
            format!("{:?}", path.read_link().ok())
        };
        let first = first_names.entry(metadata.ino()).or_insert(name.clone());
        let first = metadata.is_file().then_some(first);
        snapshot.insert(name, format!("{:o} {first:?} {content}", metadata.mode()));
    }
    snapshot
}

#[track_caller]
pub fn assert_same(found: &Snapshot, expected: &Snapshot, story: &str) {
    let paths = found.keys().chain(expected.keys());
    let differing = paths.filter(|path| found.get(*path) != expected.get(*path));
    let describe = |path: &PathBuf| {
        let (found, expected) = (found.get(path), expected.get(path));
        format!("{path:?}\n  found    {found:?}\n  expected {expected:?}\n")
    };
    let differences: String = differing.take(10).map(describe).collect();
    assert!(differences.is_empty(), "{story}\n{differences}");
}

impl World {
    fn tree(&self) -> Snapshot {
        snapshot(&self.path(""))
    }

    /// One more turn of the latest conversation, or its first.
    fn play<T>(&self, work: impl FnOnce(&Model) -> T) -> T {
        let listed = self.run(&["conversations", "--json"]).stdout;
        let turn = match listed.trim() {
            "[]" => self.turn(),
            _ => self.start(&["exec", "--resume", &self.conversation(), "go on"]),
        };
        let value = work(&self.model);
        self.model.say("done");
        assert_eq!(turn.finish().code, 0);
        value
    }

    /// Gives the model's result.
    fn agent(&self, command: &str) -> String {
        self.play(|model| model.exec(command))
    }

    #[track_caller]
    fn undo(&self, arguments: &[&str]) -> String {
        self.run(&[&["undo", "--yes"], arguments].concat()).passed()
    }

    fn changes(&self, arguments: &[&str]) -> Vec<Value> {
        let ran = self.run(&[&["changes", "--json"], arguments].concat());
        serde_json::from_str(&ran.passed()).unwrap()
    }

    fn kept_bytes(&self) -> u64 {
        let counted = self.shell("du -sB1 $PERCH_HOME/state/record | cut -f1");
        counted.trim().parse().unwrap()
    }
}

#[test]
fn all_kinds_of_things_come_back_exactly() {
    for confinement in Confinement::among([Confinement::Namespaces, Confinement::Landlock]) {
        let world = world!(confinement);
        world.set(&format!(
            "sandbox.writable_roots = [{:?}]",
            world.name("../outside")
        ));
        world.shell(
            r#"echo .env > .gitignore; echo secret > .env; chmod 600 .env; mkdir -p empty deep/er fixed
            head -c 9000000 /dev/urandom > large; cp large deep/er/large; ln -s nowhere dangling
            echo x > $'odd\n\xff name'; mkfifo pipe; echo run > tool; chmod 755 tool; echo ro > fixed/ro
            chmod 444 fixed/ro; chmod 555 fixed; echo one > twin; ln twin deep/twin; echo far > $OUTSIDE/f"#,
        );
        let (before, outside) = (world.tree(), snapshot(&world.path("../outside")));

        let result = world.agent(
            "echo more >> twin; : > large; chmod 644 tool; chmod -R u+w .; rm -rf .env [d-p]*; \
             mkdir pipe; echo new > empty; rm $OUTSIDE/f; mkdir $OUTSIDE/made",
        );
        has!(result, "exited with code 0", "\nFiles: deleted ", ".env"; not "beyond undo");
        let after = world.tree();

        has!(world.undo(&[]), "Restored ");
        assert_same(&world.tree(), &before, "undone");
        assert_same(&snapshot(&world.path("../outside")), &outside, "outside");
        world.run(&["redo", "--yes"]).passed();
        assert_same(&world.tree(), &after, "redone");
        world.undo(&[]);
        assert_same(&world.tree(), &before, "undone again");
        has!(
            world.run(&["undo", "--yes"]).stderr,
            "no change left to take back"
        );
        assert!(!world.path("../perch/state/checkpoints").exists());
    }
}

#[test]
fn every_change_is_listed_with_its_author_and_the_model_is_told() {
    let world = world!();
    world.shell("mkdir -p folder/inner; for f in a b c folder/inner/f; do echo old > $f; done");
    has!(
        world.agent(
            "rm a; echo new > b; mv c d; touch e; cat d > /tmp/$$; rm /tmp/$$; touch $TMPDIR/t"
        ),
        "\nFiles: deleted a; modified b; renamed c → d; created e.\n"
    );
    world.play(|model| {
        has!(model.exec("cat b; touch b; cp b same; mv same b"); not "Files:");
        has!(
            model.exec("mv folder moved"),
            "Files: renamed folder/ → moved/."
        );
        model.call(
            "edit_file",
            json!({"path": "made", "old_string": "", "new_string": "x"}),
        );
    });

    let conversation = world.conversation();
    let rows = world.changes(&[]);
    assert!(rows.iter().all(|row| row["conversation"] == conversation));
    let brief = |row: &Value| json!([row["path"], row["kind"], row["turn"], row["session"]]);
    let expected = json!([
        ["made", "created", 2, null],
        ["moved", "renamed", 2, 3],
        ["a", "deleted", 1, 1],
        ["b", "modified", 1, 1],
        ["d", "renamed", 1, 1],
        ["e", "created", 1, 1],
    ]);
    assert_eq!(Value::from_iter(rows.iter().map(brief)), expected);
    assert_eq!(
        [&rows[0]["command"], &rows[1]["command"]],
        ["edit_file", "mv folder moved"]
    );
    assert_eq!(
        world.changes(&["folder/inner/f"])[0]["path"],
        "moved/inner/f"
    );
    has!(world.run(&["changes", "c"]).passed(), "renamed   c → d", "turn 1, session 1"; not "made");

    let many = world.agent("for n in $(seq 300); do echo > file-$n-$(printf %0200d 0); done");
    let line = many
        .lines()
        .find(|line| line.starts_with("Files:"))
        .unwrap();
    assert!(
        line.len() < 300 && line.ends_with("and 297 more."),
        "{line}"
    );

    world.undo(&["-C", "moved", "../b"]);
    assert_eq!(
        (world.read("b"), world.path("a").exists()),
        ("old\n".into(), false)
    );
    assert_eq!(world.changes(&["b"])[0]["undone"], true);
    world.undo(&["--session", "3"]);
    assert_eq!(world.read("folder/inner/f"), "old\n");
    let told = world.play(|model| model.peek(|request| request.text()));
    has!(
        told,
        "took back the file changes of turn 1. Restored 1 file: b.",
        "session 3 (mv folder moved)"
    );
}

#[test]
fn the_plan_comes_first_and_nothing_happens_without_a_yes() {
    let world = world!();
    world.shell("echo old > f");
    world.sandboxed("echo new > f").passed();
    let unasked = world.run(&["undo"]);
    has!(unasked.stdout, "-new", "+old");
    has!(unasked.stderr, "pass --yes");
    has!(
        world.run(&["undo", "--yes", "other"]).stderr,
        "no change to other"
    );
    has!(
        world.run(&["undo", "--session", "9"]).stderr,
        "by session 9"
    );
    has!(world.run(&["redo", "--yes"]).stderr, "there is no undo");

    for (answer, content) in [("n", "new\n"), ("y", "old\n")] {
        let mut tty = world.terminal(&["undo"]);
        tty.wait_for("[y/N]");
        tty.send(format!("{answer}\r"));
        assert_eq!(tty.wait_for_exit().success(), answer == "y");
        assert_eq!(world.read("f"), content);
    }

    world.play(|model| {
        model.exec("rm f");
        has!(
            world.run(&["undo", "--yes"]).stderr,
            "is running; wait for it"
        );
    });
    world.set("checkpoints = false");
    has!(world.run(&["undo", "--yes"]).stderr, "checkpoints = false");
}
