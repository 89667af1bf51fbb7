//! Many conversations at once: the board, the inbox, and what keeps them apart.

pub mod inbox;
mod neighbours;

use rustix::process::{Signal, kill_process};

use crate::support::tty::ESC;
use crate::support::*;
use crate::{has, needs, world};

const F2: &str = "\x1bOQ";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";

fn board(world: &World, rows: u16, cols: u16) -> Tty {
    let tty = Tty::spawn(world.perch(&["board"]), rows, cols);
    tty.wait_for("New task in");
    tty
}

/// Gives its id, once its card is in the inbox.
fn held_task(world: &World, title: &str, file: &str) -> String {
    let id = world.detach(&[title]);
    world
        .model
        .start_exec(&format!("echo yes > $OUTSIDE/{file}"));
    inbox::card_of(world, &id);
    id
}

#[track_caller]
fn wait_for_row(tty: &Tty, parts: &[&str]) -> String {
    tty.wait_until(&format!("a row with {parts:?}"), |seen| {
        let has_all = |row: &str| parts.iter().all(|part| row.contains(part));
        seen.text().lines().any(has_all)
    })
}

#[test]
fn the_board_follows_every_conversation_and_puts_first_who_needs_the_person() {
    needs!("git");
    let world = world!();
    let model = &world.model;
    world.make_repository();
    let finished = world.detach(&["Count the stock"]);
    model.exec("printf 'one\\ntwo\\n' > stock; echo changed > tracked");
    model.say("It is counted.");
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });

    let tty = board(&world, 24, 80);
    wait_for_row(&tty, &["❯", "unread", "Count the stock", "+3 -1"]);
    wait_for_row(&tty, &["work (main)", "It is counted."]);

    held_task(&world, "Write the report", "report");
    world.detach(&["Run the tests"]);
    model.start_exec("echo started; sleep 1000");
    wait_for_row(&tty, &["working", "Run the tests", "1 session"]);
    let screen = wait_for_row(&tty, &["$ echo started; sleep 1000"]);
    let order = ["Write the report", "Run the tests", "Count the stock"];
    assert!(
        order.map(|title| screen.find(title)).is_sorted(),
        "{screen}"
    );
    tty.wait_for_bytes("\x1b]2;(1 needs you) perch board\x1b\\");

    tty.send(UP);
    tty.wait_for("│ started");
    tty.send(DOWN);
    tty.wait_for(&format!("Count the stock · {finished}"));
    tty.send("\r");
    tty.wait_for("1 needs you: F2");
    tty.enter("/ps");
    tty.wait_for("Other conversations have 2");
    tty.send(F2);
    wait_for_row(&tty, &["done", "Count the stock"]);
}

#[test]
fn cards_are_answered_from_the_board_one_after_the_other() {
    let world = world!();
    held_task(&world, "The first", "first");
    held_task(&world, "The second", "second");
    let tty = board(&world, 24, 80);

    has!(tty.answer("y"), "$OUTSIDE/second");
    has!(world.model.result(), "exited with code 0");
    world.model.say("Saved.");
    tty.wait_for("$OUTSIDE/first");
    tty.answer("m");
    tty.send("not there\r");
    has!(world.model.result(), "The person said: not there");
    assert_eq!(
        [
            world.read("../outside/first"),
            world.read("../outside/second")
        ],
        ["", "yes\n"]
    );
}

#[test]
fn a_key_does_not_land_on_a_card_that_has_only_just_been_selected() {
    let world = world!();
    held_task(&world, "The first", "first");
    held_task(&world, "The second", "second");
    let tty = board(&world, 24, 80);
    tty.wait_for("ready for your answer");

    tty.send(format!("{DOWN}y"));
    tty.wait_for("› y");
    has!(tty.wait_for("ready for your answer"), "$OUTSIDE/first");
    assert_eq!(inbox::cards(&world).len(), 2);
}

#[test]
fn a_task_starts_on_the_board_and_a_conversation_keeps_its_draft_and_its_place() {
    let world = world!();
    let tty = world.tui(&["The long one"]);
    let lines = Vec::from_iter((1..=99).map(|number| format!("- line {number}")));
    world.model.say(&lines.join("\n"));
    tty.wait_for_absence("Working");
    tty.wait_for("line 99");
    tty.send("\x1b[1;5Hhalf a thought");
    tty.wait_for("half a thought");

    tty.send(F2);
    tty.wait_for("New task in");
    tty.enter("Another task");
    assert_eq!(
        world.model.peek(|request| request.last_message()),
        "Another task"
    );
    world.model.say("Done with that.");
    wait_for_row(&tty, &["unread", "Another task"]);
    tty.send(format!("{UP}\r"));
    has!(tty.wait_for("mock-model ·"), "Done with that."; not "half a thought");

    tty.enter("/board");
    wait_for_row(&tty, &["❯", "done", "Another task"]);
    tty.send(format!("{DOWN}\r"));
    has!(tty.wait_for("mock-model ·"), "› half a thought", "line 1\n"; not "line 99");
    tty.send(F2);
    tty.wait_for("New task in");
    tty.send(ESC);
    tty.wait_for("› half a thought");
}

#[test]
fn a_dead_or_stuck_host_shows_as_such_and_delays_no_other() {
    let world = world!();
    world.detach(&["The dead one"]);
    let _unanswered = world.model.request();
    world.kill("perch-host");
    world.detach(&["The stuck one"]);
    let _unanswered = world.model.request();
    kill_process(world.processes("perch-host")[0], Signal::STOP).unwrap();
    held_task(&world, "The sound one", "sound");

    let tty = board(&world, 50, 200);
    wait_for_row(&tty, &["host died", "The dead one"]);
    wait_for_row(&tty, &["stuck", "The stuck one"]);
    let listed = world.run(&["approvals"]);
    has!(listed.stdout, "$OUTSIDE/sound");
    has!(listed.stderr, "does not answer");

    tty.send(format!("\x1b[H{DOWN}\r"));
    tty.wait_for("look for its perch-host process");
    tty.send(UP);
    tty.answer("y");
    world.wait_for_file("../outside/sound", "yes");
}

#[test]
fn the_board_starts_no_host_and_keeps_none_alive() {
    let world = world!();
    let mut tty = board(&world, 24, 80);
    tty.wait_for("There is no conversation yet");
    assert_eq!(world.processes("perch-host"), []);

    world.detach(&["A short one"]);
    wait_for_row(&tty, &["working", "A short one"]);
    world.model.say("Over.");
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    wait_for_row(&tty, &["unread", "A short one"]);

    tty.enter("/delete");
    tty.wait_for("Delete it");
    tty.send(format!("{DOWN}\r"));
    tty.wait_for("There is no conversation yet");
    tty.send(ESC);
    assert!(tty.wait_for_exit().success());
    tty.assert_restored();
}

#[test]
fn three_tasks_in_three_worktrees_serve_on_one_port_and_are_applied() {
    needs!("git", "python3", "curl");
    let world = world!(Confinement::Namespaces);
    let model = &world.model;
    world.make_repository();
    let port = free_port();
    let mut tty = board(&world, 24, 80);
    tty.send("\t");
    tty.wait_for("New task in a worktree of");

    for name in ["red", "green", "blue"] {
        tty.enter(&format!("Paint it {name}"));
        let serve = format!("echo {name} > {name}; ln -s {name} page; echo page >> .gitignore");
        let serve = format!("{serve}; python3 -u -m http.server -b 127.0.0.1 {port}");
        let told = model.exec_with(&serve, json!({"wait_for": "Serving HTTP"}));
        let (_, outside) = told.split_once("published at localhost:").unwrap();
        let outside = outside.split(['.', '\n']).next().unwrap();
        let page = world.shell(&format!("curl -sf http://127.0.0.1:{outside}/page"));
        assert_eq!(page.trim(), name);
        model.start_exec(&format!("git add {name} && git commit -qm {name}"));
        wait_for_row(&tty, &["needs you", name, outside]);
    }
    tty.hang_up();
    tty.kill();

    let tty = board(&world, 50, 200);
    tty.wait_for("3 need you");
    for name in ["blue", "green", "red"] {
        tty.wait_for(&format!("git add {name}"));
        has!(tty.answer("y"), "commit in this project");
        has!(model.result(), "exited with code 0");
        model.say("Painted.");
        wait_for_row(&tty, &["unread", name]);
    }
    for name in ["red", "green", "blue"] {
        wait_for_row(&tty, &["❯", name]);
        tty.enter("/apply");
        has!(tty.answer("y"), format!("+ {name}"));
        tty.wait_for("as changes that are not committed");
        assert_eq!(world.read(name).trim(), name);
        tty.send(F2);
        wait_for_row(&tty, &["❯", "done", name, "applied"]);
        tty.send(UP);
    }
    assert_eq!(world.read(".gitignore"), "page\n");
}
