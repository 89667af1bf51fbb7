//! How the model hears of a session that ends between its calls.

use super::*;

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
