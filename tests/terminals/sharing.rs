//! One terminal with the person and the agent at it: keys, sizes and whose turn it is.

use super::*;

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
