//! When a refused command runs a second time.

use crate::support::Confinement::*;
use crate::support::*;
use crate::{has, world};

/// Every command then fails "at once", however busy the machine is.
pub const ENDLESS_WINDOW: &str = "sandbox.retry_window_ms = 86_400_000";
const UNTRUSTED: &str = "approval_policy = \"untrusted\"";
const NO_HOLDS: &str = "sandbox.on_denial = \"refuse\"";
const WRITE_OUTSIDE: &str = "echo x > $OUTSIDE/f";

fn which_were_sandboxed(world: &World) -> Vec<bool> {
    let sessions = world.sessions();
    sessions
        .iter()
        .map(|session| session["sandboxed"] == true)
        .collect()
}

#[test]
fn under_untrusted_an_approved_command_refused_at_once_runs_again_unasked() {
    let world = world!();
    world.set(&[UNTRUSTED, NO_HOLDS, ENDLESS_WINDOW].join("\n"));
    let tty = world.chat();

    world.model.start_exec(WRITE_OUTSIDE);
    has!(
        tty.answer("y"),
        "also lets it run once more outside the sandbox"
    );
    has!(
        world.model.result(),
        "exited with code 0",
        "Sandbox denied: write",
        "Retried once without the sandbox."
    );

    assert_eq!(which_were_sandboxed(&world), [true, false]);
    has!(
        tty.wait_for("second attempt · no sandbox"),
        "exit 1",
        "Retried once without the sandbox."
    );
    assert_eq!(world.read("../outside/f"), "x\n");
    assert_eq!(world.events("approval_requested").len(), 1);
}

#[test]
fn a_command_that_outran_the_window_does_not_run_again() {
    let world = world!();
    world.set(&[UNTRUSTED, NO_HOLDS].join("\n"));
    let tty = world.chat();

    // A busy machine only makes it later.
    world.model.start_exec("sleep 0.5; echo x > $OUTSIDE/late");
    tty.answer("y");
    has!(
        world.model.result(),
        "exited with code 1",
        "Not retried: the command had been running for a while.";
        not "session ID"
    );
}

#[test]
fn a_command_that_is_still_running_is_not_said_to_be_late() {
    let world = world!();
    world.set(&[NO_HOLDS, ENDLESS_WINDOW].join("\n"));
    let _turn = world.turn();

    let result = world
        .model
        .exec_with("echo x > $OUTSIDE/f; read", json!({"stdin": true}));
    has!(result, "Not retried: the command had not ended"; not "for a while");
}

#[test]
fn each_closed_gate_is_named_and_nothing_runs_twice() {
    let table = [
        (
            "approval_policy = \"never\"",
            "the approval policy is never",
        ),
        (
            "approval_policy = \"on-request\"",
            "the approval policy is on-request. Ask with sandbox_permissions",
        ),
        (
            "approval_policy = \"untrusted\"\nsandbox.deny_read = [\"secret\"]",
            "deny_read is set",
        ),
    ];
    for (settings, gate) in table {
        let world = world!();
        world.set(&[settings, NO_HOLDS, ENDLESS_WINDOW].join("\n"));
        let tty = world.chat();

        world.model.start_exec(WRITE_OUTSIDE);
        if settings.contains("untrusted") {
            tty.answer("y");
        }
        has!(
            world.model.result(),
            format!("Not retried: {gate}"),
            "Read-only file system"
        );
        assert!(!world.path("../outside/f").exists());
        assert_eq!(which_were_sandboxed(&world), [true]);
    }
}

#[test]
fn a_first_attempt_that_changed_files_is_not_repeated_unannounced() {
    let world = world!();
    world.set(&[UNTRUSTED, NO_HOLDS, ENDLESS_WINDOW].join("\n"));
    let tty = world.chat();

    world
        .model
        .start_exec("echo once > log; echo x > $OUTSIDE/f");
    tty.answer("y");
    tty.wait_for("Run it again");
    has!(
        tty.answer("n"),
        format!("The first attempt already changed {}", world.name("log"))
    );
    has!(
        world.model.result(),
        "Not retried: no approval covers a second run."
    );
    assert!(!world.path("../outside/f").exists());
}

#[test]
fn with_no_witness_a_second_run_with_the_grant_is_offered() {
    for confinement in Confinement::among([NamespacesUnwitnessed, LandlockUnwitnessed]) {
        let world = world!(confinement);
        world.set(ENDLESS_WINDOW);
        let tty = world.chat();

        world.model.start_exec(WRITE_OUTSIDE);
        has!(
            tty.answer("y"),
            "could not be paused",
            "only inferred",
            "may happen twice"
        );
        has!(
            world.model.result(),
            "exited with code 0",
            "inferred",
            "Run again with the grant."
        );
        assert!(world.path("../outside/f").exists());
        assert_eq!(which_were_sandboxed(&world), [true, true]);
    }
}

#[test]
fn a_strict_review_is_made_afresh_for_the_retry() {
    for (review, expected_reviews) in [("on", 1), ("strict", 2)] {
        let world = world!();
        world.set(&[UNTRUSTED, NO_HOLDS, ENDLESS_WINDOW].join("\n"));
        world.set(&format!("review = \"{review}\""));
        let _turn = world.turn();
        let model = &world.model;

        model.start_exec(WRITE_OUTSIDE);
        let mut reviews = 0;
        while model.peek(|request| request.system.contains("approval request")) {
            model.say(r#"{"allow": true}"#);
            reviews += 1;
        }
        has!(model.result(), "Retried once");
        assert_eq!(reviews, expected_reviews);
    }
}
