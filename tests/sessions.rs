//! What the model can do with `exec_command` and `write_stdin`.

mod output;
mod prompts;
mod shells;

use crate::support::world::KEY;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_result_has_the_time_the_exit_code_and_the_output() {
    let world = world!();
    let turn = world.start(&["exec", "do the task"]);
    let model = &world.model;
    let result = model.exec("echo out; echo err >&2; exit 3");
    assert!(
        regex::Regex::new(
            r"^Wall time: \d+\.\d{3} seconds\nProcess exited with code 3\nOutput:\nout\nerr\n$"
        )
        .unwrap()
        .is_match(&result),
        "{result}"
    );
    model.say("All done.");
    let ran = turn.finish();
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "All done.\n"));
    has!(ran.stderr, "$ echo out", "exit 3");
}

#[test]
fn the_environment_is_pinned_and_has_no_key() {
    let world = world!();
    world.set_env("GITHUB_TOKEN", "dummy-token");
    world.set("env = { PAGER = \"more\", MINE = \"set\" }");
    let _turn = world.turn();
    let model = &world.model;
    has!(model.exec("env; cat /proc/*/environ"), "\nTERM=dumb", "NO_COLOR=1", "GIT_PAGER=cat", "\nPAGER=more", "MINE=set", "PERCH_SESSION_ID=1", "PERCH_SANDBOX_MODE=workspace-write"; not KEY, "dummy-token");
    has!(model.open_tty("env"), "TERM=xterm-256color"; not "NO_COLOR");
    has!(
        model.peek(|request| request.head.clone()),
        format!("authorization: Bearer {KEY}")
    );
    has!(world.all_state(); not KEY);
}

#[test]
fn stdin_signals_and_closing_reach_one_session_each() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let cat = model.exec_with("cat", json!({"stdin": true}));
    has!(cat, "Waiting for input.");
    let [sleeper, bystander] = [(); 2]
        .map(|()| session_id(&model.exec_with("echo up; sleep 300", json!({"wait_for": "up"}))));
    assert_eq!(
        output_of(&model.type_in(session_id(&cat), "a line\n")),
        "a line"
    );
    has!(
        model.write(session_id(&cat), json!({"close_stdin": true})),
        "exited with code 0"
    );
    has!(model.type_in(sleeper, "text\n"), "has no open stdin");
    has!(
        model.type_in(sleeper, "\u{3}"),
        "exited with code 130",
        "SIGINT"
    );
    has!(model.call("write_stdin", json!({})), format!("Session {bystander} (pipes, running)"); not format!("Session {sleeper}"));
    has!(
        model.write(bystander, json!({"signal": "term"})),
        "exited with code 143",
        "killed"
    );
    has!(model.type_in(99, ""), "there is no session 99");
}

#[test]
fn loosely_typed_arguments_are_understood() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    has!(
        model.call(
            "exec_command",
            json!({"command": ["bash", "-lc", "echo a b"], "workdir": "", "shell": "false", "wait_for": "^", "timeout_ms": null})
        ),
        "\na b\n"
    );
    has!(
        model.call("exec_command", json!({"cmd": ["echo", "$HOME; x"]})),
        "\n$HOME; x\n"
    );
    let cat = model.call(
        "exec_command",
        json!({"cmd": "cat", "tty": "True", "yield_time_ms": "200000.0"})
            .to_string()
            .into(),
    );
    has!(
        model.call(
            "write_stdin",
            json!({"session_id": session_id(&cat).to_string(), "chars": "(hi\\n", "wait_for": "(hi"})
        ),
        "(hi\n(hi"
    );
    has!(
        model.call("exec_command", json!({"cmd": "true", "tty": "perhaps"})),
        "tty must be true or false"
    );
    has!(
        model.call("bash", json!({})),
        "there is no tool",
        "exec_command"
    );
}

#[test]
fn what_can_not_start_leaves_no_session() {
    let world = world!();
    world.write_program("script", "#!/no/such/interpreter\n");
    let _turn = world.turn();
    let model = &world.model;
    has!(model.exec_with("true", json!({"shell": "./script"})), "could not start", "interpreter"; not "Sandbox");
    has!(
        model.exec_with("touch marker", json!({"workdir": "mistyped"})),
        world.name("mistyped"),
        "nothing was run"
    );
    has!(model.exec(&"x".repeat(200_000)), "limit of 127 KiB");
    assert!(
        world.sessions().is_empty()
            && !world.path("marker").exists()
            && !world.path("../home/marker").exists()
    );
    let direct = world.run(&["sandbox", "--", "./script"]);
    assert_eq!(direct.code, 127);
    has!(direct.stderr, "could not start", "interpreter"; not "Sandbox");
}

#[test]
fn a_timeout_kills_and_says_so() {
    let world = world!();
    let _turn = world.turn();
    world.model.exec("true");
    has!(
        world
            .model
            .exec_with("echo begun; sleep 300", json!({"timeout_ms": 4000})),
        "exited with code 143",
        "Timed out after",
        "SIGTERM",
        "begun"
    );
    assert_eq!(world.states(), ["exited", "killed"]);
}

#[test]
fn one_call_waits_for_a_slow_command_and_a_cap_is_reported() {
    let world = world!();
    let _turn = world.turn();
    has!(
        world
            .model
            .exec_with("sleep 1; echo ok", json!({"yield_time_ms": 9_000_000})),
        "exited with code 0",
        "ok",
        "at most 600000 ms"
    );
}

#[test]
fn a_sandboxed_command_outlives_idle_threads() {
    let world = world!();
    let _turn = world.turn();
    // The runtime retires an idle thread after ten seconds.
    has!(
        world.model.exec("sleep 12; echo lived"),
        "exited with code 0",
        "lived"
    );
}

#[test]
fn the_sixty_fifth_session_is_refused_and_none_is_evicted() {
    let world = world!();
    let _turn = world.turn();
    world.model.start_calls(&vec![
        (
            "exec_command",
            json!({"cmd": "exec sleep 300", "yield_time_ms": 0})
        );
        64
    ]);
    has!(world.model.exec("true"), "64 sessions are running");
    assert_eq!(world.states(), ["running"; 64]);
}

#[test]
fn what_a_command_leaves_running_stays_listed_and_can_be_killed() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let leftovers = [
        "sleep 300 &",
        "setsid sleep 300 &",
        "nohup sleep 300 >/dev/null 2>&1 &",
        "while :; do echo more; sleep 0.01; done &",
    ];
    for (leftover, tty) in leftovers
        .iter()
        .flat_map(|leftover| [(leftover, false), (leftover, true)])
    {
        let result = model.exec_with(&format!("{leftover} echo hi"), json!({"tty": tty}));
        has!(
            result,
            "exited with code 0",
            "Left running with session ID",
            "hi"
        );
        assert_eq!(world.states().pop().unwrap(), "running");
        world
            .run(&["kill", &session_id(&result).to_string()])
            .passed();
        assert!(world.processes("sleep").is_empty());
    }
}

#[test]
fn killing_ends_a_tree_that_ignores_signals() {
    for world in [World::unconfined(), world!()] {
        let _turn = world.turn();
        let stubborn = "trap '' HUP TERM; (setsid sleep 301 &); echo up; sleep 302";
        let [first, _] = [false, true].map(|tty| {
            session_id(
                &world
                    .model
                    .exec_with(stubborn, json!({"wait_for": "up", "tty": tty})),
            )
        });
        until("four sleepers", || world.processes("sleep").len() == 4);
        has!(
            world.run(&["kill", &first.to_string()]).passed(),
            "Stopped session 1"
        );
        assert_eq!(
            (world.processes("sleep").len(), world.states()),
            (2, vec!["killed".to_owned(), "running".to_owned()])
        );
        world.kill("perch-keeper");
        until("the end of the second tree", || {
            world.processes("sleep").is_empty()
        });
        assert_eq!(world.states(), ["killed", "lost"]);
    }
}

#[test]
fn a_half_typed_line_is_never_run() {
    let world = world!();
    let turn = world.turn();
    let shell = session_id(&world.model.open_tty("bash --norc"));
    has!(world.model.type_in(shell, "touch marker"), "touch marker");
    world.model.say("done");
    turn.finish().passed();
    assert_eq!(world.states(), ["killed"]);
    assert!(!world.path("marker").exists());
}

#[test]
fn exec_keeps_its_sessions_only_when_asked() {
    let world = world!();
    let turn = world.start(&["exec", "--keep", "start it"]);
    world
        .model
        .exec_with("echo up; sleep 300", json!({"wait_for": "up"}));
    world.model.say("started");
    turn.finish().passed();
    let listed = &serde_json::from_str::<Value>(&world.run(&["ps", "--json"]).stdout).unwrap()[0];
    let fields =
        ["id", "command", "state", "tty", "conversation"].map(|field| listed[field].clone());
    assert_eq!(
        json!(fields),
        json!([
            1,
            "echo up; sleep 300",
            "running",
            false,
            world.conversation()
        ])
    );
    has!(world.run(&["clean"]).passed(), "Stopped session 1");
    assert_eq!(world.run(&["ps", "--json"]).stdout, "[]\n");
}

#[test]
fn a_new_host_does_not_record_an_end_a_second_time() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    tty.enter("!echo got-$((6 * 7))");
    tty.wait_for("got-42");
    until("the end", || world.events("session_report").len() == 1);
    drop(tty);
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });

    let _turn = world.start(&["exec", "--resume", &world.conversation(), "go on"]);
    has!(
        world.model.request().last_message(),
        "which the person ran",
        "42"
    );
    assert_eq!(world.events("session_report").len(), 1);
}

#[test]
fn a_spare_keeper_waits_only_during_a_turn_and_its_death_costs_no_command() {
    let world = world!();
    let tty = world.chat();
    let spare = || eventually("a spare", || world.processes("perch-spare").pop());
    spare();
    world.kill("perch-spare");
    has!(
        world.model.exec("echo first"),
        "exited with code 0",
        "first"
    );

    // One that is seen may not have been handed to the host yet.
    let mut count = 0;
    until("a command to take the spare", || {
        let waiting = spare();
        count += 1;
        world
            .model
            .exec_with(&format!("echo up {count}; cat"), json!({"tty": true}));
        world.processes("perch-keeper").contains(&waiting)
    });
    world.model.say("done");
    tty.wait_for("done");
    until("no spare", || world.processes("perch-spare").is_empty());
    until("no lock", || {
        !world.shell("ls $PERCH_HOME/state/run").contains(".spare")
    });
    assert_eq!(world.states().last().unwrap(), "running");
}
