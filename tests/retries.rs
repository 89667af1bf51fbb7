//! When a refused command runs a second time.

use crate::support::Confinement::*;
use crate::support::*;
use crate::{has, world};

/// A busy machine can push even this past the early window, so that is tried again.
fn refused_at_once(world: &World, command: &str, mut approve: impl FnMut()) -> String {
    eventually("an early denial", || {
        world.model.start_exec(command);
        approve();
        Some(world.model.result()).filter(|result| !result.contains("had been running for a while"))
    })
}

/// Waits for that card, or for the result if none comes.
fn offers_a_second_run(world: &World, tty: &Tty) -> bool {
    eventually("a card, or the result", || {
        world
            .model
            .has_request()
            .then_some(false)
            .or(tty.screen().contains("Run it again").then_some(true))
    })
}

#[test]
fn under_untrusted_an_approved_command_refused_at_once_runs_again_unasked() {
    let world = world!();
    world.set("approval_policy = \"untrusted\"\nsandbox.on_denial = \"refuse\"");
    let tty = world.chat();
    let result = refused_at_once(&world, "echo x > $OUTSIDE/f", || {
        has!(
            tty.answer("y"),
            "also lets it run once more outside the sandbox"
        )
    });
    has!(
        result,
        "exited with code 0",
        "Sandbox denied: write",
        "Retried once without the sandbox."
    );
    let sessions = world.sessions();
    assert_eq!(
        json!(
            sessions
                .last_chunk::<2>()
                .unwrap()
                .each_ref()
                .map(|session| &session["sandboxed"])
        ),
        json!([true, false])
    );
    has!(
        tty.wait_for("second attempt · no sandbox"),
        "exit 1",
        "Retried once without the sandbox."
    );
    assert_eq!(
        (
            world.read("../outside/f").as_str(),
            world.events("approval_requested").len()
        ),
        ("x\n", sessions.len() - 1)
    );

    world.model.start_exec("sleep 2; echo x > $OUTSIDE/late");
    tty.answer("y");
    has!(world.model.result(), "exited with code 1", "Not retried: the command had been running for a while."; not "session ID");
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
        world.set("sandbox.on_denial = \"refuse\"");
        world.set(settings);
        let tty = world.chat();
        let result = refused_at_once(&world, "echo x > $OUTSIDE/f", || {
            settings
                .contains("untrusted")
                .then(|| tty.answer("y"))
                .map_or((), drop)
        });
        has!(
            result,
            format!("Not retried: {gate}"),
            "Read-only file system"
        );
        assert!(
            !world.path("../outside/f").exists()
                && world
                    .sessions()
                    .iter()
                    .all(|session| session["sandboxed"] == true)
        );
    }
}

#[test]
fn a_first_attempt_that_changed_files_is_not_repeated_unannounced() {
    let world = world!();
    world.set("approval_policy = \"untrusted\"\nsandbox.on_denial = \"refuse\"");
    let tty = world.chat();
    let result = refused_at_once(&world, "echo once > log; echo x > $OUTSIDE/f", || {
        tty.answer("y");
        if offers_a_second_run(&world, &tty) {
            has!(
                tty.answer("n"),
                format!("The first attempt already changed {}", world.name("log"))
            );
        }
    });
    has!(result, "Not retried: no approval covers a second run.");
    assert!(!world.path("../outside/f").exists());
}

#[test]
fn with_no_witness_a_second_run_with_the_grant_is_offered() {
    for confinement in [NamespacesUnwitnessed, LandlockUnwitnessed] {
        let world = world!(confinement);
        let tty = world.chat();
        let result = refused_at_once(&world, "echo x > $OUTSIDE/f", || {
            if offers_a_second_run(&world, &tty) {
                has!(
                    tty.answer("y"),
                    "can't reach a command that is already running",
                    "only inferred",
                    "may happen twice"
                );
            }
        });
        has!(
            result,
            "exited with code 0",
            "inferred",
            "Run again with the grant."
        );
        assert!(
            world.path("../outside/f").exists()
                && world
                    .sessions()
                    .iter()
                    .all(|session| session["sandboxed"] == true)
        );
    }
}

#[test]
fn a_strict_review_is_made_afresh_for_the_retry() {
    for (review, reviews) in [("on", 1), ("strict", 2)] {
        let world = world!();
        world.set(&format!(
            "approval_policy = \"untrusted\"\nreview = \"{review}\"\nsandbox.on_denial = \"refuse\""
        ));
        let (_turn, mut asked) = (world.turn(), 0);
        let result = refused_at_once(&world, "echo x > $OUTSIDE/f", || {
            asked = 0;
            while world
                .model
                .peek(|request| request.system.contains("approval request"))
            {
                world.model.say(r#"{"allow": true}"#);
                asked += 1;
            }
        });
        assert!(
            result.contains("Retried once") && asked == reviews,
            "{asked}\n{result}"
        );
    }
}
