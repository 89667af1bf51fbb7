//! `perch approvals`, `approve`, `deny`, `exec --detach` and `wait`.

use rustix::process::{Signal, kill_process};

use super::held_task;
use crate::support::world::binary;
use crate::support::*;
use crate::{has, world};

pub fn cards(world: &World) -> Vec<Value> {
    serde_json::from_str(&world.run(&["approvals", "--json"]).stdout).unwrap()
}

pub fn card_of(world: &World, conversation: &str) -> Value {
    let is_its = |card: &Value| card["conversation"] == conversation;
    eventually("its card", || cards(world).into_iter().find(is_its))
}

pub fn id_of(card: &Value) -> &str {
    card["id"].as_str().unwrap()
}

#[test]
fn a_detached_turns_card_waits_and_takes_one_answer() {
    let world = world!();
    assert!(cards(&world).is_empty());
    let id = held_task(&world, "Save it", "saved");
    let waiting = world.start(&["wait", &id]);
    let card = card_of(&world, &id);
    has!(card["title"].to_string(), "Let bash write");
    assert_eq!(card["subject"], "echo yes > $OUTSIDE/saved");
    has!(
        world.run(&["approvals"]).stdout,
        id_of(&card),
        "│ echo yes",
        "approve --for project"
    );

    let too_wide = world.run(&["approve", "--for", "all-projects", id_of(&card)]);
    has!(
        too_wide.stderr,
        "takes only: approve, approve --for conversation"
    );
    world.run(&["approve", id_of(&card)]).passed();
    has!(world.model.result(), "exited with code 0");
    let again = world.run(&["deny", id_of(&card)]);
    assert_eq!(again.code, 1);
    has!(again.stderr, "no longer waits");

    world.model.say("It is saved.");
    assert_eq!(waiting.finish().passed(), "It is saved.\n");
    assert_eq!(world.run(&["wait", &id]).passed(), "It is saved.\n");
    assert_eq!(world.read("../outside/saved"), "yes\n");
    for wrong in ["7", "cffff-7", &format!("{id}-1")] {
        let ran = world.run(&["approve", wrong]);
        assert_ne!(ran.code, 0);
        has!(ran.stderr, "lists them");
    }
}

#[test]
fn a_late_answer_is_refused_as_late_though_the_host_is_silent() {
    let world = world!();
    let id = held_task(&world, "Save it", "saved");
    let card = card_of(&world, &id);
    world.run(&["approve", id_of(&card)]).passed();
    world.model.result();

    // Like one that is leaving, it takes the connection and does not answer.
    let host = world.processes("perch-host")[0];
    kill_process(host, Signal::STOP).unwrap();
    let late = world.run(&["deny", id_of(&card)]);
    kill_process(host, Signal::CONT).unwrap();
    has!(late.stderr, "no longer waits");
}

#[test]
fn a_no_and_an_answer_to_a_question_reach_the_model() {
    let world = world!();
    let id = held_task(&world, "Save it", "saved");
    let card = card_of(&world, &id);
    world
        .run(&["deny", id_of(&card), "--message", "keep it here"])
        .passed();
    has!(world.model.result(), "The person said: keep it here");

    world
        .model
        .start_calls(&[("ask_user", json!({"question": "Where?"}))]);
    let card = card_of(&world, &id);
    has!(world.run(&["approve", id_of(&card)]).stderr, "--message");
    world
        .run(&["approve", id_of(&card), "--message", "in notes"])
        .passed();
    has!(world.model.result(), "in notes");
}

#[test]
fn wait_ends_with_the_code_that_exec_would_have() {
    let world = World::unconfined();
    let id = world.detach(&["--max-steps", "1", "go"]);
    world.model.start_exec("true");
    let failed = world.run(&["wait", &id]);
    assert_eq!(failed.code, 1);
    has!(failed.stderr, "max_steps");

    world.detach(&["--resume", &id, "again"]);
    let _unanswered = world.model.request();
    let waiting = world.start(&["wait", &id]);
    world.run(&["kill", &id]).passed();
    assert_eq!(waiting.finish().code, 130);

    world.detach(&["--resume", &id, "once more"]);
    let _unanswered = world.model.request();
    let waiting = world.start(&["wait", &id]);
    world.kill("perch-host");
    has!(waiting.finish().stderr, "host stopped during the turn");
}

#[test]
fn a_sandboxed_command_can_neither_read_nor_answer_a_card() {
    use Confinement::*;
    for confinement in Confinement::among([
        Namespaces,
        Landlock,
        NamespacesUnwitnessed,
        LandlockUnwitnessed,
    ]) {
        let world = world!(confinement);
        let id = world.detach(&["Leave the sandbox"]);
        let escalation =
            json!({"cmd": "touch $OUTSIDE/marker", "sandbox_permissions": "require_escalated"});
        world.model.start_calls(&[("exec_command", escalation)]);
        let card = card_of(&world, &id);

        let (perch, card_id) = (binary(), id_of(&card));
        for command in [
            "approvals",
            &format!("approve {card_id}"),
            &format!("deny {card_id}"),
        ] {
            let ran = world.sandboxed(&format!("{} {command}", perch.display()));
            assert_ne!(ran.code, 0, "{confinement:?} {command}");
            has!(ran.stdout; not "marker");
        }
        assert_eq!(cards(&world), [card]);
    }
}
