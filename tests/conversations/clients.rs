//! People and scripts in one conversation, and resuming it when things have changed.

use rustix::process::Signal;

use crate::support::world::Running;
use crate::support::*;
use crate::{has, world};

const WAITING: &str = "Waiting for the conversation's running turn";

/// Runs a turn with these flags, and gives the conversation's id.
fn first_turn(world: &World, flags: &[&str]) -> String {
    let turn = world.start(&[&["exec", "first"], flags].concat());
    world.model.say("done");
    turn.finish().passed();
    world.conversation()
}

/// The same, with a session left running that keeps the host alive.
fn first_turn_with_a_session(world: &World) -> String {
    let turn = world.start(&["exec", "--keep", "first"]);
    start_session(world);
    world.model.say("done");
    turn.finish().passed();
    world.conversation()
}

fn start_session(world: &World) {
    let arguments = json!({"wait_for": "up"});
    world.model.exec_with("echo up; sleep 300", arguments);
}

fn ask_to_escalate(world: &World) {
    let arguments = json!({
        "cmd": "true",
        "sandbox_permissions": "require_escalated",
        "justification": "It must reach further.",
    });
    world.model.start_calls(&[("exec_command", arguments)]);
}

/// Starts `exec --resume` with these arguments, and returns once it is in line.
fn start_waiting(world: &World, arguments: &[&str]) -> Running {
    let mut command = world.command("bash");
    command.args(["-c", r#"exec "$@" 2> ../outside/progress"#, "bash"]);
    command.arg(world::binary());
    command.args(["exec", "--resume", &world.conversation()]);

    let script = Running::start(command.args(arguments));
    world.wait_for_file("../outside/progress", WAITING);
    script
}

fn close(world: &World, mut tty: Tty) {
    tty.hang_up();
    tty.wait_for_exit();
    // A host that has answered a later client has seen the earlier one go.
    world.run(&["ps"]);
}

#[test]
fn a_setting_that_the_host_refuses_stops_exec_before_anything_runs() {
    let world = World::unconfined();
    let id = first_turn(&world, &[]);

    let flags = ["-c", "sandbox_mode=read-only", "-c", "backend=editor"];
    let ran = world.run(&[&["exec", "--resume", &id, "second"], &flags[..]].concat());
    has!(ran.stderr, "the editor back end has no sandbox");
    assert_eq!(ran.code, 1);
    assert_eq!(world.events("user_message").len(), 1);
    assert!(!world.model.has_request());
}

#[test]
fn a_script_that_resumes_under_a_live_host_gets_the_settings_as_they_are_now() {
    let world = world!();
    let id = first_turn_with_a_session(&world);
    world.set("sandbox_mode = \"read-only\"");

    let _turn = world.start(&["exec", "--resume", &id, "second"]);
    has!(world.model.exec("touch written"), "Read-only file system");
    assert!(!world.path("written").exists());
}

#[test]
fn a_person_who_resumes_under_a_live_host_gets_the_settings_as_they_are_now() {
    let world = world!();
    let id = first_turn_with_a_session(&world);
    world.set("sandbox_mode = \"read-only\"");

    has!(world.tui(&["resume", &id]).screen(), "read-only"; not "workspace-write");
}

#[test]
fn a_script_stops_its_own_sessions_and_leaves_the_person_theirs_and_their_cards() {
    let world = world!();
    let tty = world.chat();
    world.model.say("ready");
    tty.wait_for("ready");

    let script = world.start(&["exec", "--resume", &world.conversation(), "second"]);
    start_session(&world);
    tty.enter("!until [ -e go ]; do sleep 0.1; done; touch $OUTSIDE/held");
    until("the person's session", || {
        world.events("session_started").len() == 2
    });
    world.model.say("done");
    script.finish().passed();
    assert_eq!(world.states(), ["killed", "running"]);

    world.write("go", "");
    tty.answer("y");
    world.wait_for_file("../outside/held", "");
}

#[test]
fn a_scripts_card_goes_to_an_open_window_and_is_refused_when_that_closes() {
    let world = world!();
    let id = first_turn(&world, &[]);
    let tty = world.tui(&["resume", &id]);

    let _script = world.start(&["exec", "--resume", &id, "second"]);
    ask_to_escalate(&world);
    tty.wait_for("It must reach further.");
    assert!(world.events("approval_settled").is_empty());

    close(&world, tty);
    has!(world.model.result(), "nobody is there");
}

#[test]
fn a_persons_card_waits_for_their_return_though_a_script_has_joined_the_turn() {
    let world = world!();
    let tty = world.chat();
    world.model.peek(|_| ());
    let id = world.conversation();
    close(&world, tty);

    let _script = world.start(&["exec", "--resume", &id, "second"]);
    until("its message", || !world.events("queued").is_empty());
    ask_to_escalate(&world);
    until("the card", || {
        !world.events("approval_requested").is_empty()
    });

    world.terminal(&["resume", &id]).answer("y");
    has!(world.model.result(), "exited with code 0");
}

#[test]
fn a_hold_in_a_persons_session_waits_for_them_during_a_scripts_turn() {
    let world = world!();
    let tty = world.tui(&[]);
    tty.enter("!until [ -e go ]; do sleep 0.1; done; touch $OUTSIDE/held");
    until("the session", || world.states() == ["running"]);
    until("its title", || {
        world.run(&["conversations"]).stdout.contains("!until")
    });
    let id = world.conversation();
    close(&world, tty);

    let _script = world.start(&["exec", "--resume", &id, "second"]);
    world.model.peek(|_| ());
    world.write("go", "");
    until("the card", || {
        !world.events("approval_requested").is_empty()
    });

    let tty = world.terminal(&["resume", &id]);
    tty.answer("y");
    world.wait_for_file("../outside/held", "");
}

#[test]
fn a_scripts_interrupt_ends_neither_the_persons_turn_nor_its_sessions() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.peek(|_| ());
    let script = world.start(&["exec", "--resume", &world.conversation(), "second"]);
    tty.wait_for("queued: second");
    start_session(&world);

    script.signal(Signal::INT);
    assert_eq!(script.finish().code, 130);
    world.model.say("the turn went on");
    tty.wait_for("the turn went on");
    assert_eq!(world.states(), ["running"]);
}

#[test]
fn a_scripts_limit_waits_for_a_turn_of_its_own() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.peek(|_| ());
    let script = start_waiting(&world, &["--max-steps", "1", "second"]);

    world.model.exec("echo one");
    world.model.exec("echo two");
    world.model.say("for the person");
    tty.wait_for("for the person");
    world.model.say("for the script");
    assert_eq!(script.finish().passed(), "for the script\n");
}

#[test]
fn interrupting_a_script_that_waits_with_a_limit_leaves_the_persons_turn_alone() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.peek(|_| ());
    let script = start_waiting(&world, &["--max-steps", "1", "second"]);

    script.signal(Signal::INT);
    assert_eq!(script.finish().code, 130);
    world.model.exec("echo one");
    world.model.say("for the person");
    tty.wait_for("for the person");
}

#[test]
fn a_persons_message_is_not_bound_by_the_limit_of_a_script_that_is_running() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.say("the first answer");
    tty.wait_for("the first answer");
    let id = world.conversation();
    let script = world.start(&["exec", "--resume", &id, "--max-steps", "2", "second"]);
    world.model.peek(|_| ());
    tty.enter("from the person");
    until("the message to wait", || world.events("queued").len() == 1);

    world.model.exec("echo one");
    world.model.say("for the script");
    assert_eq!(script.finish().passed(), "for the script\n");
    has!(
        world.model.peek(|request| request.last_message()),
        "from the person"
    );
    world.model.exec("echo two");
    world.model.exec("echo three");
    world.model.say("for the person");
    tty.wait_for("for the person");
}

#[test]
fn two_scripts_with_one_prompt_each_get_their_own_answer() {
    let world = World::unconfined();
    let first = world.start(&["exec", "the same words"]);
    world.model.peek(|_| ());
    let second = start_waiting(&world, &["the same words"]);

    world.model.say("for the first");
    assert_eq!(first.finish().passed(), "for the first\n");
    world.model.say("for the second");
    assert_eq!(second.finish().passed(), "for the second\n");
}

#[test]
fn a_script_that_is_interrupted_in_line_leaves_nothing_behind() {
    let world = World::unconfined();
    let first = world.start(&["exec", "first"]);
    world.model.peek(|_| ());
    let second = start_waiting(&world, &["second"]);

    second.signal(Signal::INT);
    assert_eq!(second.finish().code, 130);
    world.model.say("done");
    first.finish().passed();
    assert_eq!(world.events("user_message").len(), 1);
}

#[test]
fn a_conversation_goes_on_where_its_folder_has_moved_to() {
    let world = world!();
    world.write("old/file", "");
    let id = first_turn(&world, &["-C", "old"]);
    world.shell("mv old new");

    let lost = world.run(&["exec", "--resume", &id, "second"]);
    has!(lost.stderr, "is gone", "-C");
    assert_eq!(lost.code, 1);

    let turn = world.start(&["exec", "-C", "new", "--resume", &id, "second"]);
    let note = format!("The workspace is now {}.", world.name("new"));
    has!(world.model.peek(|request| request.text()), note);
    has!(world.model.exec("touch made"), "exited with code 0");
    world.model.say("done");
    turn.finish().passed();
    assert!(world.path("new/made").exists());
    has!(world.run(&["conversations"]).stdout, world.name("new"));
}

#[test]
fn a_conversation_is_not_moved_from_under_its_sessions() {
    let world = World::unconfined();
    let id = first_turn_with_a_session(&world);

    let ran = world.run(&["exec", "-C", "../outside", "--resume", &id, "second"]);
    has!(ran.stderr, "is still open in", "stop its sessions");
    assert_eq!(ran.code, 1);
    has!(world.run(&["conversations"]).stdout; not "outside");
}

#[test]
fn a_person_is_shown_the_model_that_the_server_chooses_without_sending_a_message() {
    let world = World::unconfined();
    world.set("model = \"\"");
    // The host is a script's, and has not been asked about the model that the file names next.
    let id = first_turn_with_a_session(&world);
    let port = world.model.port;
    world.set(&format!(
        "provider = \"other\"\n[providers.other]\nbase_url = \"http://127.0.0.1:{port}/v1\""
    ));

    let tty = world.terminal(&["resume", &id]);
    tty.wait_for("listed-first ·");
    tty.enter("/model chosen");
    tty.wait_for("chosen ·");
    tty.enter("/set model=\"\"");
    tty.wait_for("listed-first ·");
    assert!(!world.model.has_request());
}

#[test]
fn a_provider_is_not_shown_in_place_of_a_model_that_is_not_known_yet() {
    let world = World::unconfined();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    world.set(&format!(
        "provider = \"silent\"\nmodel = \"\"\n[providers.silent]\nbase_url = \"http://{address}/v1\""
    ));

    let screen = world.terminal(&[]).wait_for("danger-full-access");
    has!(screen; not "silent ·");
}

#[test]
fn a_long_conversation_shows_its_end_and_takes_keys_before_its_host_has_answered() {
    let world = World::unconfined();
    let id = first_turn(&world, &[]);
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    let store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
    let notices = "WITH numbers(seq) AS (SELECT 100 UNION SELECT seq + 1 FROM numbers LIMIT 1000)
        INSERT INTO events SELECT ?, seq, json_object('seq', seq, 'time_ms', 0, 'type', 'notice',
            'level', 'info', 'text', 'notice ' || seq) FROM numbers";
    store.execute(notices, [&id]).unwrap();
    let turn = world.start(&["exec", "--keep", "--resume", &id, "second"]);
    start_session(&world);
    world.model.say("the last words");
    turn.finish().passed();

    let host = world.processes("perch-host")[0];
    rustix::process::kill_process(host, Signal::STOP).unwrap();
    let tty = world.terminal(&["resume", &id]);
    tty.wait_for("the last words");
    tty.send("go on");
    has!(tty.wait_for("› go on"); not "mock-model ·");
    tty.send("\r");

    rustix::process::kill_process(host, Signal::CONT).unwrap();
    assert_eq!(world.model.request().last_message(), "go on");
    tty.send("\x1b<");
    tty.wait_for("› first");
}
