//! Stored state opens whole: store format 1, checkpoints 1, session folders and takes 1.
//!
//! Most files in `released/` come from one turn of release 0.1.0, in its interface, with a
//! scripted model. The turn calls every tool. Its first card was answered with `p`, and its second
//! with `a`. Each database was then written out with `sqlite3 FILE .dump`, followed by the two
//! pragmas that a dump leaves out, and its blobs were spelled as text. `$ROOT` stands for the
//! folder that held the workspace.
//!
//! Never edit or regenerate them: people have state like this on their disks. A new format gets
//! files of its own.

use rusqlite::Connection;

use crate::support::model::Item;
use crate::support::tty::unwrapped;
use crate::support::*;
use crate::{has, needs, world};

const CONVERSATION: &str = "cf6519fa7f";
const ANSWER: &str = "The notes are **edited**.";

const STORE: &str = include_str!("released/store-1.sql");
const CHECKPOINTS: &str = include_str!("released/checkpoints-1.sql");

macro_rules! session_file {
    ($name:literal) => {
        ($name, include_str!(concat!("released/sessions/", $name)))
    };
}

const SESSION_FILES: [(&str, &str); 6] = [
    session_file!("1/ended.json"),
    session_file!("1/out.0.0"),
    session_file!("2/ended.json"),
    session_file!("2/out.0.0"),
    session_file!("3/ended.json"),
    session_file!("4/ended.json"),
];

/// Gives the world the state and the workspace that the release left.
fn install(world: &World) {
    world.write("notes.txt", "after\n");
    world.write("new.txt", "fresh\n");

    for (name, text) in SESSION_FILES {
        let path = format!("../perch/state/sessions/{name}");
        world.write(&path, placed(world, text));
    }
    world.shell("mkdir $PERCH_HOME/state/checkpoints; chmod -R go= $PERCH_HOME/state");

    load(world, "perch.db", STORE);

    // Checkpoints expire, so these are made a minute old whenever the test runs.
    let checkpoints = load(world, &checkpoints_file(world), CHECKPOINTS);
    let make_recent = "UPDATE turns SET started_ms = (unixepoch() - 60) * 1000;
        UPDATE versions SET time_ms = (unixepoch() - 60) * 1000";
    checkpoints.execute_batch(make_recent).unwrap();
}

fn placed(world: &World, text: &str) -> String {
    text.replace("$ROOT", world.root.to_str().unwrap())
}

fn load(world: &World, name: &str, dump: &str) -> Connection {
    let database = Connection::open(world.path(&format!("../perch/state/{name}"))).unwrap();
    database.execute_batch(&placed(world, dump)).unwrap();
    database
}

/// The name is part of the format: the FNV-1a hash of the workspace's path.
fn checkpoints_file(world: &World) -> String {
    let mut hash = 0xcbf29ce484222325_u64;
    for byte in placed(world, "$ROOT/work").bytes() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100000001b3);
    }
    format!("checkpoints/{hash:016x}.db")
}

fn released_world() -> World {
    let world = World::unconfined();
    install(&world);
    world
}

/// The events as the release stored them, read with none of perch's code.
fn stored_events(world: &World) -> Vec<Value> {
    let database = Connection::open_in_memory().unwrap();
    database.execute_batch(&placed(world, STORE)).unwrap();

    let mut query = database
        .prepare("SELECT record FROM events ORDER BY seq")
        .unwrap();
    let records = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    records
        .map(|record| serde_json::from_str(&record.unwrap()).unwrap())
        .collect()
}

/// Later releases may add fields, and may drop or change none.
fn includes(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| found.get(key).is_some_and(|found| includes(found, wanted))),
        (Value::Array(found), Value::Array(wanted)) => {
            let mut pairs = found.iter().zip(wanted);
            found.len() == wanted.len() && pairs.all(|(found, wanted)| includes(found, wanted))
        }
        _ => found == wanted,
    }
}

#[track_caller]
fn assert_includes(found: &Value, wanted: &Value) {
    assert!(includes(found, wanted), "{found}\nlacks some of\n{wanted}");
}

#[test]
fn the_conversation_is_listed_and_exported() {
    let world = released_world();

    let listed = world.run(&["conversations", "--json"]).passed();
    assert_includes(
        &serde_json::from_str(&listed).unwrap(),
        &json!([{
            "id": CONVERSATION,
            "workspace": placed(&world, "$ROOT/work"),
            "title": "Edit the notes",
            "updated_ms": 1798280486802_u64,
        }]),
    );

    let exported = world.run(&["export", "--format", "jsonl", CONVERSATION]);
    let exported = exported.passed();
    let stored = stored_events(&world);
    assert_eq!([exported.lines().count(), stored.len()], [62; 2]);
    for (line, event) in exported.lines().zip(&stored) {
        assert_includes(&serde_json::from_str(line).unwrap(), event);
    }

    has!(
        world.run(&["export", CONVERSATION]).passed(),
        "## You\n\nEdit the notes",
        "-before\n+after",
        "seq 3; echo 日本語; exit 3",
        "hello world",
        "Allowed for this project",
        "Sandbox held: write",
        "Count the notes",
        ANSWER
    );
}

#[test]
fn the_model_gets_the_whole_history() {
    let world = released_world();
    let turn = world.start(&["exec", "--resume", CONVERSATION, "go on"]);
    let request = world.model.request();

    let mut history = vec![Item::User("Edit the notes".into())];
    let mut calls = Vec::new();
    for event in stored_events(&world) {
        if event["type"] == "tool_result" {
            let id = event["call_id"].as_str().unwrap();
            let text = event["text"].as_str().unwrap();
            history.push(Item::Call(id.into()));
            history.push(Item::Result(id.into(), text.into()));
        }
        for call in event["calls"].as_array().into_iter().flatten() {
            calls.push(json!({"name": call["name"], "arguments": call["arguments"]}));
        }
    }
    history.push(Item::Assistant(ANSWER.into()));
    history.push(Item::User("go on".into()));
    assert_eq!(request.items, history);

    let messages = request.body["messages"].as_array().unwrap();
    let sent_calls: Vec<Value> = messages
        .iter()
        .filter_map(|message| message["tool_calls"][0].get("function").cloned())
        .collect();
    assert_eq!(sent_calls, calls);
    has!(request.system, "Top of the tree: notes.txt old.txt");

    request.reply("Going on.", &[]);
    assert_eq!(turn.finish().passed().trim(), "Going on.");
    assert_eq!(world.events("turn_ended").len(), 2);
}

#[test]
fn the_transcript_shows_each_old_call() {
    let world = released_world();
    let tty = Tty::spawn(world.perch(&["resume", CONVERSATION]), 80, 110);
    let screen = unwrapped(&tty.wait_for("The notes are edited."));

    has!(
        screen,
        "› Edit the notes",
        "Plan ▸ Edit the notes",
        "✓ Read notes.txt",
        "Changed notes.txt +1 -1 1 - before 1 + after",
        "Created new.txt +1 -0 1 + fresh",
        "Deleted old.txt +0 -1 1 - obsolete",
        "✗ Read missing.txt Cannot read",
        "✗ $ seq 3; echo 日本語; exit 3 exit 3 · 16ms · session 1 1 2 3 日本語",
        "✓ $ read name; echo hello $name",
        "✓ Type world⏎ exit 0 · session 2 world hello world",
        "✓ $ git add notes.txt 25ms · session 3 ✓ Let it write",
        "✓ Sub-agent Count the notes";
        not "{\"", "Wall time", "*** Begin Patch"
    );
}

#[test]
fn the_ledger_and_the_logs_are_read_and_go_on() {
    let world = released_world();

    let row = |id: u32, command: &str, tty: bool, code: i32| {
        json!({
            "id": id,
            "command": command,
            "state": "exited",
            "tty": tty,
            "conversation": CONVERSATION,
            "cwd": placed(&world, "$ROOT/work"),
            "sandboxed": true,
            "exit": {"code": code},
        })
    };
    assert_includes(
        &world.sessions().into(),
        &json!([
            row(1, "seq 3; echo 日本語; exit 3", false, 3),
            row(2, "read name; echo hello $name", true, 0),
            row(3, "git add notes.txt", false, 0),
            row(4, "touch ../outside/f", false, 0),
        ]),
    );
    assert_eq!(world.run(&["logs", "1"]).passed(), "1\n2\n3\n日本語\n");
    assert_eq!(world.run(&["logs", "2"]).passed(), "world\nhello world\n");
    assert_eq!(world.run(&["logs", "3"]).passed(), "");

    // The exit code is that of `ended.json`.
    let _turn = world.start(&["exec", "--resume", CONVERSATION, "go on"]);
    has!(
        world.model.write(1, json!({"from_line": 3})),
        "exited with code 3",
        "3\n日本語"
    );
    assert_eq!(session_id(&world.model.open_tty("cat")), 5);
}

#[test]
fn remembered_answers_hold_as_far_as_they_did() {
    needs!("git");
    let world = world!();
    world.make_repository();
    install(&world);
    let model = &world.model;

    let turn = world.start(&["exec", "--resume", CONVERSATION, "go on"]);
    has!(model.exec("git add notes.txt && touch ../outside/g"), "exited with code 0"; not "Sandbox");
    model.say("done");
    turn.finish().passed();

    let _another_conversation = world.turn();
    has!(model.exec("git add new.txt"), "exited with code 0"; not "Sandbox");
    has!(model.exec("touch ../outside/h"), "Sandbox denied");
}

#[test]
fn a_stored_checkpoint_is_shown_and_undone() {
    let world = released_world();
    let tty = world.tui(&["resume", CONVERSATION]);

    tty.enter("/undo");
    has!(tty.answer("y"), "- after", "+ before", "+ obsolete");
    tty.wait_for("Restored 3 files");

    assert_eq!(world.read("notes.txt"), "before\n");
    assert_eq!(world.read("old.txt"), "obsolete\n");
    assert!(!world.path("new.txt").exists());
}

/// `take-1/` is what `perch sandbox -- rm -r d link` left in the record.
#[test]
fn a_stored_take_is_undone() {
    const COPY: &str = "65024_2171096_5_1798559594026308387";
    let world = world!();
    // Takes expire, so this one takes the place of a new one.
    world.sandboxed("touch new").passed();
    let take = world.shell("rm new; printf %s $PERCH_HOME/state/record/*/*-*");
    let log = placed(&world, include_str!("released/take-1/log"));
    world.write(&format!("{take}/log"), log);
    let copy = include_str!("released/take-1/65024_2171096_5_1798559594026308387");
    world.write(&format!("{take}/{COPY}"), copy);

    world.run(&["undo", "--yes"]).passed();
    assert_eq!(world.shell("cat link; stat -c %a d/f"), "kept\n640\n");
}
