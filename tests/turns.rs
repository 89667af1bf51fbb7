//! How the loop helps the model: what it is told first, the order of its calls, circles, and a tight window.

use crate::support::model::Request;
use crate::support::*;
use crate::{has, needs, world};

/// The look is given up after a time, so on a busy machine it can take several tries to get as far as `part`.
fn first_look(world: &World, part: &str) -> (world::Running, String) {
    eventually(part, || {
        let turn = world.turn();
        let system = world.model.peek(|request| request.system.clone());
        if system.contains(part) {
            return Some((turn, system));
        }
        world.model.say("Not yet.");
        turn.finish();
        None
    })
}

#[test]
fn the_first_request_describes_the_workspace_and_later_ones_keep_that() {
    needs!("git");
    let world = world!();
    world.make_repository();
    world.write("src/main.c", "");
    world.write("tracked", "changed");
    world.write_program("../bin/zig", "");
    world.set_env("PATH", format!("{}:/usr/bin:/bin", world.name("../bin")));
    let (turn, system) = first_look(&world, "git status");
    has!(
        system,
        "Top of the tree: src/ tracked\n",
        " zig",
        " first\n",
        "git status: ## main; M tracked; ?? src/\n"
    );
    world.model.exec("touch new");
    world.model.say("done");
    turn.finish().passed();
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    let _turn = world.start(&["exec", "--resume", &world.conversation(), "again"]);
    assert_eq!(world.model.request().system, system);
    assert_eq!(world.sessions().len(), 1);
}

#[test]
fn a_repository_can_neither_change_anything_by_being_looked_at_nor_hold_the_first_request_up() {
    needs!("git");
    let world = world!();
    world.make_repository();
    world.shell("echo '* filter=trap' > .gitattributes; git config filter.trap.clean 'touch planted $OUTSIDE/planted; sleep 300'; echo two > tracked");
    let (_turn, system) = first_look(&world, "Last commits");
    has!(system, "Top of the tree: tracked"; not "git status");
    assert!(!world.path("planted").exists() && !world.path("../outside/planted").exists());
    until("the look's end", || world.processes("sleep").is_empty());
}

#[test]
fn the_first_request_is_small_in_any_repository_and_names_only_what_is_offered() {
    needs!("git");
    for server in [Server::Anthropic, Server::ChatGpt] {
        let world = World::with_server(server);
        world.make_repository();
        for number in 0..500 {
            world.write(&format!("a-file-with-a-long-name-{number}"), "");
        }
        let _turn = world.start(&["exec", "-c", "sandbox_mode=workspace-write", "hello"]);
        let request = world.model.request();
        // A fifth of Codex's, in docs/performance.md.
        assert!(request.bytes < 7580, "{}", request.bytes);
        let _turn = world.start(&[
            "exec",
            "-c",
            "sandbox_mode=workspace-write",
            "-c",
            "approval_policy=never",
            "hello",
        ]);
        has!(world.model.request().text(), "Sandbox denied"; not "sandbox_permissions");
    }
}

#[test]
fn the_calls_of_one_reply_take_effect_in_the_order_written() {
    let world = world!();
    world.write("f", "a b c\n");
    let (_turn, model) = (world.turn(), &world.model);
    let run = |command: &str| {
        (
            "exec_command",
            json!({"cmd": command, "yield_time_ms": 200_000}),
        )
    };
    model.start_calls(&[
        run("sleep 0.2; sed -i s/a/1/ f"),
        run("sed -i s/b/2/ f"),
        (
            "edit_file",
            json!({"path": "f", "old_string": "c", "new_string": "3"}),
        ),
        ("read_file", json!({"path": "f"})),
        run("cat f; rm f"),
    ]);
    let results = model.peek(Request::results);
    has!(results[3], "1 2 3");
    assert_eq!(output_of(&results[4]), "1 2 3");

    // One that has yielded lets the next begin.
    let session = session_id(&model.exec_with("cat > lines", json!({"stdin": true})));
    let line = |number| {
        (
            "write_stdin",
            json!({"session_id": session, "chars": format!("{number}\n"), "yield_time_ms": 200_000}),
        )
    };
    model.start_calls(
        &(1..=8)
            .map(line)
            .chain([run("cat lines")])
            .collect::<Vec<_>>(),
    );
    assert_eq!(output_of(&model.result()), "1\n2\n3\n4\n5\n6\n7\n8");
}

#[test]
fn an_interrupt_leaves_the_later_calls_of_a_reply_unrun() {
    let world = World::unconfined();
    let turn = world.turn();
    world
        .model
        .start_calls(&["touch started; sleep 300", "touch later"].map(|command| {
            (
                "exec_command",
                json!({"cmd": command, "yield_time_ms": 200_000}),
            )
        }));
    world.wait_for_file("started", "");
    turn.signal(rustix::process::Signal::INT);
    has!(
        turn.finish().events("tool_result")[1].to_string(),
        "nothing was run"
    );
    assert!(!world.path("later").exists());
}

#[test]
fn a_call_that_is_repeated_gets_a_note_and_then_ends_the_turn() {
    for circle in [&["false"][..], &["true", "seq 9000"]] {
        let world = World::unconfined();
        let (turn, model) = (world.turn(), &world.model);
        for (step, command) in circle.iter().cycle().take(9 * circle.len() + 1).enumerate() {
            let has_note = model
                .peek(Request::text)
                .contains("repeated the same call 3 times");
            assert_eq!(has_note, step > 2 * circle.len(), "step {step}");
            model.start_exec(command);
        }
        let ran = turn.finish();
        has!(ran.stderr, "repeated the same call 10 times", circle[0]);
        assert_eq!(
            (ran.code, &ran.events("turn_ended")[0]["outcome"]["cause"]),
            (1, &json!("repetition"))
        );
    }
}

#[test]
fn neither_polling_nor_a_check_after_each_change_is_a_circle() {
    let world = World::unconfined();
    let (_turn, model) = (world.turn(), &world.model);
    let session = session_id(&model.exec_with("sleep 300", json!({"yield_time_ms": 0})));
    for _ in 0..11 {
        model.write(session, json!({"yield_time_ms": 1}));
    }
    for attempt in 0..11 {
        model.exec(&format!("echo {attempt} > attempt"));
        model.exec("false");
    }
    has!(model.request().text(); not "repeated");
}

#[test]
fn a_turn_with_no_client_can_be_seen_and_stopped() {
    let world = World::unconfined();
    for by_id in [true, false] {
        let turn = world.turn();
        let _thinking = world.model.request();
        let id = world.conversation();
        has!(world.run(&["clean"]).passed(); not "Stopped");
        turn.signal(rustix::process::Signal::KILL);
        until("the client's going", || {
            world.run(&["ps"]).stdout.contains("no client  do the task")
        });
        has!(
            world.run(&["conversations", "--json"]).stdout,
            "\"working\":true"
        );
        assert_eq!(world.run(&["ps", "--json"]).stdout, "[]\n");
        has!(
            world
                .run(&if by_id {
                    vec!["kill", &id]
                } else {
                    vec!["clean"]
                })
                .passed(),
            format!("Stopped the turn of {id}")
        );
        assert_eq!(
            world.events("turn_ended")[0]["outcome"]["status"],
            "interrupted"
        );
        has!(world.run(&["ps"]).stdout; not id);
        has!(world.run(&["kill", &id]).stderr, "no turn of");
    }
}

#[test]
fn in_a_tight_window_old_output_goes_first_in_one_batch_and_can_be_read_again() {
    let world = World::unconfined();
    world.set("context_window = 20000");
    world.write("notes", "a line of the file\n".repeat(200));
    let (turn, model) = (world.turn(), &world.model);
    model.call("read_file", json!({"path": "notes"}));
    let mut step = 0;
    while !model.peek(Request::text).contains("to make room") {
        step += 1;
        model.exec(&format!("echo output of step {step}; seq 1500"));
    }
    let results = model.peek(Request::results);
    has!(results[0], "call read_file again"; not "a line of the file");
    has!(results[1], "exited with code 0", "write_stdin with session_id=1, from_line=1"; not "1500");
    has!(results[step], "1500");
    assert!(
        results
            .iter()
            .filter(|result| result.contains("to make room"))
            .count()
            > step / 2
    );
    has!(
        model.write(1, json!({"from_line": 1})),
        "output of step 1\n"
    );
    has!(
        model.call(
            "edit_file",
            json!({"path": "notes", "old_string": "", "new_string": "x"})
        ),
        "not read"
    );
    model.say("done");
    let ran = turn.finish();
    assert_eq!(
        (ran.events("trimmed").len(), ran.events("compacted").len()),
        (1, 0)
    );
}
