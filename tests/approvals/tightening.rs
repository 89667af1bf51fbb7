//! A sandbox that the person has tightened, and the sessions that started before.

use crate::support::*;
use crate::{has, world};

const OLDER: &str = "started before you tightened the sandbox";

fn open_shell(world: &World) -> u32 {
    session_id(&world.model.open_tty("sh"))
}

fn start_typing(world: &World, shell: u32, line: &str) {
    let arguments =
        json!({"session_id": shell, "chars": format!("{line}\n"), "yield_time_ms": 200_000});
    world.model.start_calls(&[("write_stdin", arguments)]);
}

/// Returns once the host has the setting, since it takes a client's operations in order.
fn set(tty: &Tty, setting: &str, marker: u32) {
    tty.enter(&format!("/set {setting}"));
    tty.enter(&format!("/permissions revoke {marker}"));
    tty.wait_for(&format!("no permission {marker}"));
}

#[test]
fn input_to_an_older_session_is_asked_about_whatever_was_tightened() {
    let table = [
        ("sandbox_mode=read-only", "can still write the workspace"),
        ("sandbox.deny_read=[\"secret\"]", "can still read secret"),
        ("sandbox.writable_roots=[]", "can still write in ../outside"),
        (
            "sandbox.allow_hosts=[]",
            "can still connect to example.invalid",
        ),
    ];
    for (setting, excess) in table {
        let world = world!();
        world.set("sandbox.writable_roots = ['../outside']");
        world.set("sandbox.allow_hosts = ['example.invalid']");
        let tty = world.chat();
        let shell = open_shell(&world);

        tty.enter(&format!("/set {setting}"));
        tty.wait_for("Started before the sandbox was tightened");
        start_typing(&world, shell, "touch typed");
        has!(tty.answer("n"), "touch typed", OLDER, excess);
        has!(world.model.result(), "the person refused", excess);
        assert!(!world.path("typed").exists());

        // Neither Ctrl+C nor a new session is asked about.
        has!(world.model.type_in(shell, "\u{3}"), "Process running");
        let newer = open_shell(&world);
        has!(world.model.type_in(newer, "echo $((6 * 7))\n"), "42");
    }
}

#[test]
fn loosening_the_sandbox_raises_no_question() {
    let world = world!();
    let tty = world.chat();
    let shell = open_shell(&world);

    set(&tty, "sandbox.allow_hosts=[\"example.invalid\"]", 901);
    has!(world.model.type_in(shell, "echo $((6 * 7))\n"), "42");
}

#[test]
fn a_yes_to_all_input_lasts_until_the_sandbox_is_tightened_again() {
    let world = world!();
    let tty = world.chat();
    let shell = open_shell(&world);

    set(&tty, "sandbox_mode=read-only", 901);
    start_typing(&world, shell, "true");
    tty.answer("a");
    has!(world.model.type_in(shell, "echo $((6 * 7))\n"), "42");

    set(&tty, "sandbox.deny_read=[\"secret\"]", 902);
    start_typing(&world, shell, "touch typed");
    has!(tty.answer("n"), OLDER);
    assert!(!world.path("typed").exists());
}

#[test]
fn a_new_host_knows_the_older_sandbox_and_refuses_input_where_nobody_can_be_asked() {
    for (policy, refusal) in [
        ("on-request", "nobody is there"),
        ("never", "policy is never"),
    ] {
        let world = world!();
        world.set("sandbox.writable_roots = ['../outside']");
        let tty = world.chat();
        let shell = open_shell(&world);
        world.model.say("It is open.");
        tty.wait_for("It is open.");
        drop(tty);
        until("the client's exit", || world.processes("perch").is_empty());
        world.kill("perch-host");

        world.set(&format!(
            "sandbox.writable_roots = []\napproval_policy = '{policy}'"
        ));
        let _turn = world.start(&["exec", "--resume", &world.conversation(), "go on"]);
        start_typing(&world, shell, "touch $OUTSIDE/typed");
        has!(
            world.model.result(),
            refusal,
            "can still write in ../outside"
        );
        assert!(!world.path("../outside/typed").exists());
    }
}

#[test]
fn a_command_that_waited_on_a_card_does_not_start_in_the_earlier_sandbox() {
    let world = world!();
    world.set("approval_policy = 'untrusted'");
    let tty = world.chat();
    world.model.start_exec("touch made");
    tty.wait_for("Run this command?");

    let conversation = world.conversation();
    let _second = world.tui(&["resume", &conversation, "-c", "sandbox_mode=read-only"]);
    tty.wait_for("· read-only");
    tty.answer("y");
    has!(
        world.model.result(),
        "tightened the sandbox",
        "nothing was run"
    );
    assert!(!world.path("made").exists());
}

#[test]
fn a_server_in_an_older_session_is_out_of_a_new_commands_reach() {
    let world = world!();
    let tty = world.chat();
    let server = r#"mkfifo "$TMPDIR/orders"; echo up; while read file < "$TMPDIR/orders"
        do touch "$file"; done"#;
    world.model.exec_with(server, json!({"wait_for": "up"}));
    let order = |file| format!(r#"test -p "$TMPDIR/orders" && echo {file} > "$TMPDIR/orders""#);
    has!(world.model.exec(&order("before")), "code 0");
    until("the first file", || world.path("before").exists());

    set(&tty, "sandbox_mode=read-only", 901);
    has!(world.model.exec(&order("after")), "code 1");

    world.kill("perch-host");
    tty.wait_for("Interrupted");
    world.model.request();
    tty.enter("go on");
    has!(world.model.exec(&order("after")), "code 1");
    assert!(!world.path("after").exists());
}
