//! Plan mode.

use crate::support::*;
use crate::{has, world};

const SHIFT_TAB: &str = "\x1b[Z";

#[test]
fn nothing_that_the_model_starts_can_change_the_workspace() {
    let all = [
        Confinement::Namespaces,
        Confinement::Landlock,
        Confinement::LandlockUnwitnessed,
    ];
    for confinement in Confinement::among(all) {
        let world = world!(confinement);
        let port = mock_host();
        // Plan mode holds even for a person who has turned the sandbox off.
        world.set(&format!(
            "sandbox_mode = 'danger-full-access'\nsandbox.allow_hosts = ['localhost:{port}']"
        ));
        world.write("f", "kept");
        let (turn, model) = (world.start(&["exec", "--plan", "plan it"]), &world.model);
        model.peek(|request| {
            has!(request.system, "Plan mode is on");
            has!(request.tools(); not "edit_file", "apply_patch", "propose_plan");
            has!(request.text(); not "sandbox_permissions");
        });

        let tried =
            model.exec("echo x > f; rm f; mv f g; mkdir d; echo ok > $TMPDIR/t; cat f $TMPDIR/t");
        has!(tried, "keptok"; not "the answer was no");
        let escalated = json!({"sandbox_permissions": "require_escalated"});
        has!(model.exec_with("rm f", escalated), "plan mode is on");
        has!(
            model.exec("apply_patch '*** Begin Patch\n*** Delete File: f\n*** End Patch'"),
            "plan mode is on"
        );
        has!(model.call("fetch_url", json!({"url": format!("http://127.0.0.1:{port}/")})); not "mock saw");
        model.say("The plan.");

        let ran = turn.finish();
        assert_eq!(
            (ran.stdout, world.shell("ls; cat f")),
            ("The plan.\n".into(), "f\nkept".into())
        );
        has!(ran.stderr, "-c plan=false");
    }
}

#[test]
fn earlier_sessions_are_closed_to_it_and_an_accepted_plan_goes_on_where_it_was() {
    let world = world!();
    world.set("backend = 'local-persistent'");
    world.write_program("../editor", "#!/bin/sh\necho '3. Also test it.' >> \"$1\"");
    world.set_env("EDITOR", world.name("../editor"));
    let (tty, model) = (world.chat(), &world.model);
    model.exec("mkdir sub; cd sub; export KEPT=yes; echo early > $TMPDIR/t; mkfifo pipe");
    let shell = session_id(&model.open_tty("bash --norc"));
    model.exec_with("echo up; sh < pipe", json!({"wait_for": "up"}));
    model.start_exec("touch $OUTSIDE/granted");
    tty.answer("p");
    model.result();

    tty.send(SHIFT_TAB);
    has!(
        tty.wait_for("on-request · plan mode"),
        "Started before plan mode"
    );
    has!(model.type_in(shell, "touch typed\n"), "plan mode is on");
    has!(
        model.write(shell, json!({"signal": "HUP"})),
        "plan mode is on"
    );
    let tried =
        model.exec("echo touch piped > pipe; touch f $OUTSIDE/g; echo $KEPT; export MORE=too");
    has!(tried, "Plan mode gave that no", "yes");
    let planners = session_id(&model.open_tty("bash --norc"));
    has!(model.type_in(planners, "echo typed$?\n"), "typed0");

    let propose = |plan: &str| {
        model.start_calls(&[("propose_plan", json!({"plan": plan}))]);
        tty.wait_for(&format!("│ {plan}"));
        tty.wait_for("ready for your answer");
    };
    propose("1. Guess.");
    tty.send("m");
    tty.wait_for("Tell the model what to change");
    tty.send("look first\r");
    has!(model.result(), "sent the plan back", "look first");

    propose("1. Look.");
    tty.send("e");
    tty.wait_for("Plan, with your edits");
    tty.answer("y");
    has!(
        model.result(),
        "edited the plan and accepted it",
        "Also test it."
    );
    tty.wait_for("on-request · workspace-write");
    assert_eq!(
        world.shell("ls sub ../outside"),
        "../outside:\ngranted\n\nsub:\npipe\n"
    );

    has!(
        model.exec("touch f; echo $KEPT $MORE; cat $TMPDIR/t"),
        "yes too\nearly"
    );
    model.type_in(shell, "touch typed\n");
    world.wait_for_file("sub/typed", "");
    assert!(world.path("sub/f").exists());

    tty.send(SHIFT_TAB);
    tty.wait_for("on-request · plan mode");
    has!(model.type_in(planners, "true\n"), "plan mode is on");
}

#[test]
fn a_task_after_the_command_is_planned() {
    let world = world!();
    let tty = world.tui(&[]);
    tty.enter("/plan the move");
    tty.wait_for("· plan mode");
    let request = world.model.request();
    assert_eq!(request.last_message(), "the move");
    has!(request.tools(), "propose_plan");
}
