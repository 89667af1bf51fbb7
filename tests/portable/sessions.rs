use crate::desk::{Desk, is_wine, perch_line};
use crate::has;
use crate::support::{Value, json, output_of, session_id, until};

fn open(desk: &Desk, line: &str, prompt: &str) -> u32 {
    let result = desk
        .model
        .exec_with(line, json!({"tty": true, "wait_for": prompt}));
    has!(result, prompt);
    session_id(&result)
}

#[track_caller]
fn type_in(desk: &Desk, session: u32, chars: &str, answer: &str) {
    has!(
        desk.model
            .write(session, json!({"chars": chars, "wait_for": answer})),
        answer
    );
}

#[test]
fn a_turn_edits_a_file_and_its_program_survives_a_killed_client_and_is_attached_to() {
    let desk = Desk::new();
    desk.write("src/a.txt", "one\r\ntwo\r\n");
    let path = desk.path("src").join("a.txt");

    let client = desk.turn();
    has!(desk.model.call("read_file", json!({"path": path})), "two");
    desk.model.call(
        "edit_file",
        json!({"path": "src/a.txt", "old_string": "one\ntwo", "new_string": "1\n2"}),
    );
    assert_eq!(desk.read("src/a.txt"), "1\r\n2\r\n");
    let program = open(&desk, &perch_line("__probe count"), "ready>");
    type_in(&desk, program, "first\n", "line-1-first");
    drop(client);
    desk.model.say("done");
    assert_eq!(desk.states(), ["running"]);

    // A session of another conversation is the person's terminal.
    let second = desk.start(&["exec", "--keep", "do the task"]);
    let terminal = open(
        &desk,
        &perch_line(&format!("attach {program}")),
        "line-1-first",
    );
    type_in(&desk, terminal, "second\r", "line-2-second");
    type_in(&desk, terminal, "\x1c", "keeps running");
    desk.model.say("done");
    second.finish().passed();

    desk.run(&["kill", &program.to_string()]).passed();
    has!(
        desk.run(&["logs", &program.to_string()]).passed(),
        "line-1-first",
        "line-2-second"
    );
}

#[test]
fn the_interface_takes_a_message_and_shows_the_answer() {
    let (desk, inner) = (Desk::new(), Desk::new());
    let home = inner.root.join("perch");
    desk.set(&format!("env.PERCH_HOME = '{}'", home.display()));
    // Wine's console would type the answer about its colours into the draft.
    inner.set("tui.theme = 'dark'");
    let turn = desk.turn();
    // It also takes escape codes for text, and so may break a line inside any word.
    let window = open(&desk, &perch_line(""), "───");

    desk.model
        .write(window, json!({"chars": "héllo", "yield_time_ms": 200}));
    desk.model
        .write(window, json!({"chars": "\r", "yield_time_ms": 1}));
    has!(inner.model.peek(|request| request.last_message()), "héllo");
    inner.model.say("Unmistakable");
    if !is_wine() {
        type_in(&desk, window, "", "Unmistakable");
    }

    desk.model
        .write(window, json!({"chars": "/quit", "yield_time_ms": 200}));
    desk.model
        .write(window, json!({"chars": "\r", "yield_time_ms": 1}));
    until("its exit", || desk.states() == ["exited"]);
    desk.model.say("done");
    turn.finish().passed();
}

#[test]
fn pipes_carry_input_and_its_end_and_output_of_any_length() {
    let desk = Desk::new();
    desk.set("context_window = 10000000");
    let turn = desk.start(&["exec", "--keep", "do the task"]);
    let started = desk.model.exec_with(
        &perch_line("__probe count"),
        json!({"stdin": true, "wait_for": "ready>"}),
    );
    let lines = "naïve\n".repeat(45_000);
    let program = session_id(&started);
    desk.model
        .write(program, json!({"chars": lines, "close_stdin": true}));
    desk.model.say("done");
    turn.finish().passed();

    let log = desk
        .run(&["logs", "--follow", &program.to_string()])
        .passed();
    assert_eq!(log.matches("-naïve").count(), 45_000);
}

#[test]
fn a_timeout_and_an_interrupt_each_end_the_whole_tree() {
    let desk = Desk::new();
    let turn = desk.turn();
    let waits = perch_line("__probe count");
    desk.model
        .exec_with(&waits, json!({"stdin": true, "timeout_ms": 300}));
    until("the timeout", || desk.states() == ["killed"]);

    let program = open(&desk, &waits, "ready>");
    desk.model.write(program, json!({"chars": "\u{3}"}));
    until("its end", || !desk.states().contains(&"running".to_owned()));
    desk.model.say("done");
    turn.finish().passed();
}

#[test]
fn a_detached_turn_is_waited_for_and_undone() {
    let desk = Desk::new();
    desk.write("deep/kept.txt", "precious");
    let id = desk.run(&["exec", "--detach", "do the task"]).passed();
    let waiting = desk.start(&["wait", id.trim()]);
    let remove = if cfg!(windows) {
        "rmdir /s /q deep"
    } else {
        "rm -r deep"
    };
    assert_eq!(
        output_of(&desk.model.exec(&format!("{remove} && echo new> made.txt"))),
        ""
    );
    desk.model.say("All done.");
    waiting.finish().passed();
    assert!(!desk.path("deep").exists());

    let changes: Value = serde_json::from_str(&desk.run(&["changes", "--json"]).passed()).unwrap();
    has!(changes.to_string(), "kept.txt", "made.txt");
    desk.run(&["undo", "--yes"]).passed();
    assert_eq!(
        (desk.read("deep/kept.txt"), desk.path("made.txt").exists()),
        ("precious".to_owned(), false)
    );
    desk.run(&["redo", "--yes"]).passed();
    has!(desk.read("made.txt"), "new");
}
