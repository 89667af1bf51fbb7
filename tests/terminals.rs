//! Sessions and the person: Esc, attaching, sharing the keyboard, and what survives a crash.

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
fn every_key_but_the_detach_key_reaches_the_program() {
    for (setting, detach, other) in [
        ("", DETACH, "\x1d"),
        ("keys.detach = \"ctrl+]\"", "\x1d", DETACH),
    ] {
        let world = world!();
        world.set(setting);
        let tty = world.tui(&[]);
        tty.enter(
            r"!stty raw -echo; printf '\033[?1000h\033[?1006h\033[?2004h\033[31mready'; cat > keys",
        );
        tty.wait_for(" detaches");
        let wants = |screen: &vt100::Screen| {
            screen.bracketed_paste()
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::PressRelease
        };
        tty.wait_until("the program's modes and colour", |seen| {
            wants(seen.parser.screen())
                && seen.parser.screen().cell(0, 0).unwrap().fgcolor() == vt100::Color::Idx(1)
        });
        let keys = format!(
            "\x1b\t\x1b[Z\x03\x06\x1a\x1b[A\x1bOB\x1b[<0;3;4M\x1b[200~é\r\x1b[201~{other}."
        );
        tty.send(&keys);
        world.wait_for_file("keys", ".");
        tty.send(detach);
        tty.wait_for("mock-model ·");
        assert_eq!(world.read("keys"), keys);
        world
            .terminal(&["attach", "1"])
            .wait_until("the modes, restored", |seen| wants(seen.parser.screen()));
    }
}

#[test]
fn a_session_follows_the_size_of_its_smallest_viewer() {
    let world = world!();
    let _turn = world.turn();
    world.model.open_tty("PS1='$ ' bash --norc");
    let first = world.terminal(&["attach", "1"]);
    first.wait_for("detaches");
    let shows_size = |tty: &Tty, size: &str| {
        until(size, || {
            tty.send("clear; stty size\r");
            tty.screen().starts_with(size)
        });
    };
    for (rows, cols) in [(30, 120), (10, 40), (30, 120)] {
        first.resize(rows, cols);
        shows_size(&first, &format!("{rows} {cols}"));
    }
    let second = Tty::spawn(world.perch(&["attach", "1"]), 20, 130);
    second.wait_for("detaches");
    shows_size(&second, "20 120");
    first.wait_for("20 120");
}

#[test]
fn a_resize_fails_no_call_that_waits_for_the_witness() {
    // Like vim, it handles the signal and does not try a call again.
    const WRITERS: &str = r#"import ctypes, os, signal
libc = ctypes.CDLL(None, use_errno=True)
def write(name: str) -> None:
    open("gate" + name).read()
    print("errno", ctypes.get_errno() if libc.creat(name.encode(), 0o600) < 0 else 0, flush=True)
    os._exit(0)
signal.signal(signal.SIGWINCH, lambda *_: None)
for name in "abc":
    os.fork() or write(name)
for _ in "abc":
    os.wait()
"#;
    needs!("python3");
    let world = world!();
    world.write("writers.py", WRITERS);
    world.shell("mkfifo gatea gateb gatec");
    let _turn = world.turn();
    world.model.exec_with(
        "echo up; exec python3 writers.py",
        json!({"tty": true, "wait_for": "up"}),
    );
    let viewer = world.terminal(&["attach", "1"]);
    viewer.wait_for("detaches");
    let gates =
        ["gatea", "gateb", "gatec"].map(|gate| std::fs::File::create(world.path(gate)).unwrap());
    // The keeper is to find the three calls and the viewer's leaving all at once.
    let keepers = world.processes("perch-keeper");
    let signal_keepers = |signal| {
        for pid in &keepers {
            let _ = kill_process(*pid, signal);
        }
    };
    let read = |pid: &Pid, file: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
    };
    signal_keepers(Signal::STOP);
    until("the stop", || {
        keepers
            .iter()
            .all(|pid| !read(pid, "stat").contains(") R ") && !read(pid, "stat").contains(") S "))
    });
    drop((gates, viewer));
    until("three waiting calls", || {
        world
            .processes("python3")
            .iter()
            .filter(|pid| read(pid, "wchan").contains("seccomp"))
            .count()
            == 3
    });
    signal_keepers(Signal::CONT);
    assert_eq!(world.model.type_in(1, "").matches("errno 0").count(), 3);
}

#[test]
fn a_stopped_client_does_not_stall_a_session() {
    let world = world!();
    let _turn = world.turn();
    let session = session_id(&world.model.open_tty(
        r"read; for i in $(seq 300); do head -c 30000 /dev/urandom | base64; done; echo finished; read",
    ));
    let viewer = world.terminal(&["attach", "1"]);
    viewer.wait_for("detaches");
    viewer.signal(Signal::STOP);
    has!(
        world
            .model
            .write(session, json!({"chars": "\n", "wait_for": "^finished"})),
        "finished"
    );
    viewer.signal(Signal::CONT);
    viewer.wait_for("finished");
}

#[test]
fn the_first_line_of_long_output_can_be_reached() {
    let world = world!();
    let tty = world.chat();
    world.model.exec("seq 5000");
    world.model.say("done");
    tty.wait_for("done");
    tty.enter("/attach 1");
    tty.wait_for("Session 1 (seq 5000)");
    tty.send("g");
    tty.wait_until("line 1", |seen| seen.text().starts_with("1\n2\n3\n"));
    tty.send("/2718");
    tty.wait_for("2717\n2718\n2719");
}

#[test]
fn a_password_needs_the_person_and_reaches_nothing_else() {
    let world = world!();
    let tty = world.chat();
    let model = &world.model;
    let asked = model.open_tty(
        "printf 'Secret: '; stty -echo; read word < /dev/tty; stty echo; echo; echo ${#word} letters",
    );
    has!(asked, "Waiting for a password");
    model.start_calls(&[(
        "write_stdin",
        json!({"session_id": 1, "yield_time_ms": 200_000}),
    )]);
    tty.wait_for("needs a password: /attach 1");
    tty.enter("/attach 1");
    tty.wait_for("detaches");
    tty.send("dummy-password\r");
    has!(
        model.result(),
        "exited with code 0",
        "14 letters",
        "The person typed"
    );
    let everything = model.request().text() + &tty.wait_for("mock-model ·") + &world.all_state();
    has!(everything; not "dummy-password");
}

#[test]
fn the_agents_input_waits_while_the_person_types() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    model.open_tty("cat > lines");
    let person = world.terminal(&["attach", "1"]);
    person.wait_for("detaches");
    person.send("the person ");
    person.wait_for("the person");
    // The person keeps typing, however long the call takes to arrive.
    let (typing, stop) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let person = &person;
        scope.spawn(move || {
            while stop.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                person.send("x\x7f");
            }
        });
        model.start_calls(&[(
            "write_stdin",
            json!({"session_id": 1, "chars": "the agent\n"}),
        )]);
        until("the call", || world.events("assistant").len() == 2);
        drop(typing);
    });
    person.send(format!("ends a line\r{DETACH}"));
    has!(
        model.result(),
        "The person typed",
        "the person ends a line\nthe agent"
    );
    assert_eq!(world.read("lines"), "the person ends a line\nthe agent\n");
}

#[test]
fn a_pipe_session_can_not_reach_the_persons_terminal() {
    for world in [World::unconfined(), world!()] {
        let tty = world.chat();
        let script = "echo drawn$((1+1)) > /dev/tty; read x < /dev/tty; \
            echo drawn$((1+1)) > \"$GPG_TTY\"";
        has!(world.model.exec(script), "exited with code 1");
        world.model.start_exec("sleep 300");
        tty.wait_for("sleep 300");
        tty.send(ESC);
        has!(tty.wait_for("Interrupted."); not "drawn2");
    }
}

#[test]
fn an_unseen_exit_reaches_the_model_exactly_once() {
    let world = world!();
    world.shell("mkfifo idle busy read");
    let tty = world.chat();
    let model = &world.model;
    let start = |gate: &str| {
        session_id(&model.exec_with(
            &format!("echo up; read < {gate}; seq 9000; exit 7"),
            json!({"wait_for": "up"}),
        ))
    };
    let exits = || model.peek(|request| request.text().matches("exited with code 7").count());
    let read = start("read");
    start("busy");
    start("idle");

    world.shell("echo > read");
    has!(model.type_in(read, ""), "exited with code 7");
    world.shell("echo > busy");
    until("its end", || world.states()[1] == "exited");
    model.exec("true");
    assert_eq!(exits(), 2);
    model.say("idle now");
    tty.wait_for("idle now");

    world.shell("echo > idle");
    let note = model.peek(|request| request.last_message());
    assert!(exits() == 3 && note.len() < 4000, "{note}");
    has!(note, "Session 3", "\n9000\n");
    model.say("woken");
    tty.wait_for("woken");
    tty.enter("next");
    assert_eq!(
        (exits(), model.request().last_message().as_str()),
        (3, "next")
    );
}

#[test]
fn exits_wake_the_agent_at_most_three_times_between_messages() {
    let world = world!();
    world.shell("mkfifo 1 2 3 4");
    let tty = world.chat();
    let model = &world.model;
    for gate in 1..=4 {
        let command = format!("echo up; read < {gate}");
        model.exec_with(&command, json!({"wait_for": "up"}));
    }
    for gate in 1..=4 {
        model.say("waiting");
        until("the end of the turn", || {
            world.events("turn_ended").len() == gate
        });
        world.shell(&format!("echo > {gate}"));
    }
    tty.wait_for("Session 4 (echo up; read < 4) has ended");
    tty.enter("anything new?");
    has!(model.request().last_message(), "anything new?", "Session 4");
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
