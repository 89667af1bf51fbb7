//! What a session survives: Esc, quitting and a crash.

mod exits;
mod sharing;

use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::tty::{DETACH, ESC};
use crate::support::world::{Running, binary};
use crate::support::*;
use crate::{has, needs, world};

const TICKER: &str = "i=0; while :; do i=$((i+1)); echo tick $i; \
    echo $i > ticks.new; mv ticks.new ticks; sleep 0.05; done";

fn assert_ticking(world: &World) {
    let ticks = || world.read("ticks").trim().parse::<u32>().unwrap_or(0);
    let before = ticks();
    until("another tick", || ticks() > before + 1);
}

#[test]
fn vim_survives_esc_and_quitting_and_the_person_takes_it_over() {
    needs!("vim");
    let world = world!();
    let mut tty = world.terminal_of_session_size(&["do the task"]);
    let model = &world.model;
    let vim = session_id(&model.open_tty("vim -u NONE -N notes.txt"));
    model.type_in(vim, "iby the model\x1b");
    model.start_exec(TICKER);
    tty.wait_for("tick 3");
    tty.send(ESC);
    has!(
        tty.wait_for("Still running: 1 (vim"),
        "Interrupted.",
        "/clean"
    );
    assert_ticking(&world);

    tty.enter("/attach 1");
    tty.wait_for("Ctrl+\\ detaches");
    tty.send("oby the person\x1b:w\r");
    world.wait_for_file("notes.txt", "by the model\nby the person\n");
    tty.send("ounsaved\x1b");
    tty.wait_for("unsaved");
    tty.send(DETACH);
    tty.wait_for("mock-model ·");
    tty.enter("go on");
    let interrupted = model.result();
    let note = model.peek(|request| request.last_message());
    has!(
        interrupted,
        "Process running with session ID 2",
        "interrupted the wait",
        "tick 1\ntick 2\n"
    );
    has!(
        note,
        "The person typed in this session.",
        "by the person\nunsaved"
    );
    model.say("Seen.");
    tty.wait_for("Seen.");

    tty.enter("/quit");
    assert!(tty.wait_for_exit().success());
    has!(
        tty.wait_for(&format!("perch resume {}", world.conversation())),
        "Still running",
        "vim -u NONE",
        "perch attach 1"
    );
    tty.assert_restored();
    let mut again = world.terminal(&["attach", "1"]);
    has!(again.wait_for("unsaved"), "by the model");
    let mut follower = world.terminal(&["attach", "2"]);
    assert_ticking(&world);
    follower.wait_for(&format!("tick {}", world.read("ticks").trim()));
    follower.send(DETACH);
    assert!(follower.wait_for_exit().success());
    follower.assert_restored();

    world.run(&["clean"]).passed();
    assert!(again.wait_for_exit().success());
    again.assert_restored();
    assert!(world.states() == ["killed"; 2] && world.processes("vim").is_empty());
}

#[test]
fn esc_at_any_instant_leaves_each_call_one_result_and_loses_no_process() {
    let world = world!();
    let tty = world.chat();
    let model = &world.model;
    for round in 0..12 {
        let call = |id: &str, command: &str| {
            let arguments = json!({"cmd": command, "yield_time_ms": 200_000});
            (
                format!("{id}{round}"),
                "exec_command",
                arguments.to_string(),
            )
        };
        let calls = [
            call("a", "true"),
            call("b", "exec sleep 300"),
            call("c", "exec sleep 300"),
        ];
        model.request().reply("", &calls);

        // The first round makes sure of a process to lose. The others may land anywhere.
        if round == 0 {
            until("a sleeper", || !world.processes("sleep").is_empty());
        }
        std::thread::sleep(Duration::from_micros(round * round * 150));

        // The unambiguous form of Esc, which the terminal's reader need not wait on.
        tty.send("\x1b[27u");
        until("the end of the turn", || {
            world.events("turn_ended").len() > round as usize
        });
        tty.enter(&format!("message {round}"));
    }

    let results = model.request().results();
    let named: Vec<u32> = results
        .iter()
        .filter(|result| result.contains("session ID"))
        .map(|result| session_id(result))
        .collect();
    let mut sleepers = world.sessions();
    sleepers.retain(|session| session["command"] != "true");

    assert!(!sleepers.is_empty(), "the ledger has lost the sleepers");
    for sleeper in &sleepers {
        let id = sleeper["id"].as_u64().unwrap() as u32;
        assert_eq!(sleeper["state"], "running", "{sleeper}");
        assert!(named.contains(&id), "no result names {sleeper}");
    }
    until("as many sleepers as sessions", || {
        world.processes("sleep").len() == sleepers.len()
    });
}

#[test]
fn kill_and_clean_stop_sessions_and_wake_nobody() {
    let world = world!();
    let tty = world.chat();
    let model = &world.model;
    for _ in 0..3 {
        model.exec_with("echo up; sleep 300", json!({"wait_for": "up"}));
    }
    model.say("started");
    tty.wait_for("3 sessions");
    tty.enter("/kill 2");
    tty.wait_for("Stopped session 2");
    assert_eq!(world.states(), ["running", "killed", "running"]);
    tty.enter("/kill 2");
    tty.wait_for("Session 2 is not running");
    tty.enter("/clean");
    tty.wait_for("Stopped 2 sessions");
    tty.enter("next");
    let message = model.request().last_message();
    assert!(
        message.matches("The person stopped it.").count() == 3 && message.contains("next"),
        "{message}"
    );
}

#[test]
fn a_repl_keeps_its_variables_through_a_killed_client_and_host_and_a_replaced_binary() {
    needs!("python3");
    let world = world!();
    let model = &world.model;
    let install = format!("cp {} ../new; mv ../new ../installed", binary().display());
    let installed = |arguments: &[&str]| {
        world.shell(&install);
        let mut command = world.command(world.path("../installed"));
        command.args(arguments);
        Tty::spawn(command, 40, 110)
    };
    let tty = installed(&["do the task"]);
    let repl = session_id(&model.open_tty("python3 -q"));
    world.shell(&install);
    model.type_in(repl, "kept = 6 * 7\n");
    model.start_calls(&[
        ("exec_command", json!({"cmd": "echo quick"})),
        (
            "exec_command",
            json!({"cmd": TICKER, "yield_time_ms": 200_000}),
        ),
    ]);
    tty.wait_for("tick 2");
    drop(tty);
    world.kill("perch-host");
    assert_ticking(&world);

    let tty = installed(&["resume", "--last"]);
    tty.wait_for("Interrupted.");
    tty.enter("go on");
    let cut_off = model.result();
    has!(cut_off, "Interrupted", "It started session");
    has!(model.type_in(repl, "kept\n"), "\n42\n"; not "6 * 7");
    let ticker: u32 = cut_off
        .split("session ")
        .nth(1)
        .unwrap()
        .split(';')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    has!(
        model.write(ticker, json!({"yield_time_ms": 0})),
        "Output:\ntick 1\ntick 2\n"
    );

    model.say("done");
    tty.wait_for("done");
    world.kill("perch-host");
    tty.wait_for("a new one has taken over");
    tty.enter("once more");
    has!(model.type_in(repl, "kept + 1\n"), "\n43\n");
}

#[test]
fn a_turn_goes_on_with_no_client() {
    let world = world!();
    let tty = world.chat();
    world.model.exec("true");
    drop(tty);
    has!(world.model.exec("echo alone"), "alone");
    world.model.say("Finished meanwhile.");
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    world
        .tui(&["resume", "--last"])
        .wait_for("Finished meanwhile.");
}

#[test]
fn the_ledger_learns_of_ends_with_no_host_and_one_bad_row_hides_nothing() {
    let world = world!();
    world.shell("mkfifo go");
    let turn = world.start(&["exec", "--keep", "start them"]);
    for command in ["read < go; exit 5", "sleep 301", "sleep 302"] {
        world
            .model
            .exec_with(&format!("echo up; {command}"), json!({"wait_for": "up"}));
    }
    world.model.say("started");
    turn.finish().passed();
    world.kill("perch-host");
    let ledger = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
    ledger
        .execute(
            "UPDATE sessions SET started_ms = 'damaged' WHERE id = 2",
            [],
        )
        .unwrap();
    world.shell("echo > go");
    until("the exit", || {
        world.sessions()[0]["exit"] == json!({"code": 5})
    });
    assert_eq!(world.states(), ["exited", "running"]);
    world.kill("perch-warden");
    until("the loss", || world.states() == ["exited", "lost"]);
    assert!(world.processes("sleep").is_empty() && world.run(&["logs", "3"]).stdout == "up\n");
}

#[test]
fn a_write_that_the_store_refuses_is_shown() {
    let world = world!();
    let tty = world.chat();
    world.model.peek(|_| ());
    let store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
    let refuse_writes = "CREATE TRIGGER full BEFORE INSERT ON events
        BEGIN SELECT raise(FAIL, 'the disk is full'); END";
    store.execute_batch(refuse_writes).unwrap();
    world.model.say("An answer.");
    tty.wait_for("Could not save the conversation: the disk is full");
    store.execute_batch("DROP TRIGGER full").unwrap();
    tty.enter("next");
    until("the answer to be saved after all", || {
        world.events("assistant").len() == 1
    });
}

#[test]
fn a_state_folder_that_can_not_be_used_is_an_error() {
    let world = World::unconfined();
    world.write("file", "");
    let ran = Running::start(world.perch(&["ps"]).env("PERCH_HOME", world.path("file"))).finish();
    assert!(
        ran.code == 1
            && ran.stderr.contains(&world.name("file"))
            && world.shell("ls -A ~").is_empty(),
        "{}",
        ran.stderr
    );
    world.run(&["ps"]).passed();
    for (blocks, advice) in [(0, "has room"), (1, "the disk is full")] {
        let perch = binary().display().to_string();
        let with_no_room = format!("(trap '' XFSZ; ulimit -f {blocks}; '{perch}' ps 2>&1) | cat");
        has!(world.shell(&with_no_room), advice; not "moving it away");
    }
    world.write(
        "../perch/state/perch.db",
        "not a database, and worth keeping",
    );
    has!(world.run(&["ps"]).stderr, "perch.db", "left as it is");
    assert_eq!(
        world.read("../perch/state/perch.db"),
        "not a database, and worth keeping"
    );
}
