//! The flags of `perch exec` that serve scripts.

use crate::has;
use crate::support::model::{Request, finish};
use crate::support::world::Running;
use crate::support::*;

const SCHEMA: &str =
    r#"{"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}"#;

#[test]
fn max_steps_ends_that_turn_alone_and_counts_sub_agents() {
    let world = World::unconfined();
    let turn = world.start(&["exec", "--max-steps", "2", "hello"]);
    let model = &world.model;
    model.start_calls(&[("spawn_agent", json!({"task": "a task"}))]);
    model.start_exec("touch ran");
    let ran = turn.finish();
    has!(ran.stderr, "limit of 2 steps");
    assert!(ran.code == 1 && world.path("ran").exists() && !model.has_request());

    world.set("max_steps = 3");
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    let turn = world.start(&["exec", "--json", "--resume", &world.conversation(), "again"]);
    for step in 0..3 {
        model.start_exec(&format!("echo {step}"));
    }
    assert_eq!(
        turn.finish().events("turn_ended")[0]["outcome"]["cause"],
        "max_steps"
    );
    assert_eq!(world.run(&["exec", "--max-steps", "0", "hello"]).code, 2);
}

#[test]
fn max_cost_ends_the_turn_and_is_never_passed_over_for_want_of_a_price() {
    let call = json!({"choices": [{"delta": {"tool_calls": [{"function": {"name": "exec_command", "arguments": "{\"cmd\": \"date +%N\"}"}}]}}]});
    let step = [
        call,
        finish("tool_calls"),
        json!({"usage": {"prompt_tokens": 2000, "completion_tokens": 1000}}),
    ];
    let priced = "models.mock-model.price = { input = 100, output = 200 }";
    let table = [
        (
            priced.to_owned(),
            &["--max-cost", "1"][..],
            3,
            "has cost $1.20, which reaches its limit of $1.00",
        ),
        (
            format!("max_cost = 0.5\n{priced}"),
            &[],
            2,
            "has cost $0.80",
        ),
        (
            String::new(),
            &["--max-cost", "1"],
            1,
            "the cost is not known",
        ),
    ];
    for (settings, flags, steps, reason) in table {
        let world = World::unconfined();
        world.set(&settings);
        let turn = world.start(&[&["exec", "hello"], flags].concat());
        for _ in 0..steps {
            world.model.request().begin(&step);
        }
        let ran = turn.finish();
        has!(ran.stderr, reason);
        assert!(ran.code == 1 && !world.model.has_request());
    }
}

#[test]
fn an_answer_that_does_not_fit_the_schema_is_sent_back_and_one_that_fits_comes_bare() {
    for (api, field) in [
        ("chat", "/response_format"),
        ("responses", "/text/format"),
        ("messages", "/output_config/format"),
    ] {
        let world = World::unconfined();
        world.set(&format!("providers.mock.wire_api = \"{api}\""));
        world.write("schema.json", format!("\u{feff}{SCHEMA}\r\n"));
        let turn = world.start(&[
            "exec",
            "--output-schema",
            "schema.json",
            "--output-last-message",
            "answer.json",
            "count",
        ]);
        has!(
            world.model.peek(Request::last_message),
            "\"required\":[\"count\"]"
        );
        world.model.say(r#"{"count": "three"}"#);
        has!(world.model.peek(Request::last_message), "/count", "integer");
        assert!(
            world
                .model
                .peek(|request| request.body.pointer(field).is_some())
        );
        world.model.say("```json\n{\"count\": 3}\n```");
        assert_eq!(
            [turn.finish().passed(), world.read("answer.json")],
            ["{\"count\": 3}\n"; 2]
        );
    }
}

#[test]
fn a_schema_that_is_never_met_fails_and_leaves_no_old_answer() {
    let world = World::unconfined();
    world.write("schema.json", SCHEMA);
    world.write("answer", "an old answer");
    let turn = world.start(&[
        "exec",
        "--output-schema",
        "schema.json",
        "-o",
        "answer",
        "count",
    ]);
    for _ in 0..3 {
        world.model.say("Three.");
    }
    let ran = turn.finish();
    has!(ran.stderr, "does not fit the output schema: it is not JSON");
    assert_eq!(
        (ran.code, ran.stdout, world.read("answer")),
        (1, String::new(), String::new())
    );
}

#[test]
fn files_that_cant_be_used_are_named_before_anything_is_sent() {
    let world = World::unconfined();
    world.write("broken.json", "{\"type\": ");
    world.write("wrong.json", r#"{"type": "thing"}"#);
    let table = [
        ("--output-schema", "missing.json", "can't read missing.json"),
        ("--output-schema", "broken.json", "broken.json is not JSON"),
        ("--output-schema", "wrong.json", "not a JSON Schema"),
        (
            "--output-last-message",
            "missing/answer",
            "can't write missing/answer",
        ),
    ];
    for (flag, file, reason) in table {
        let ran = world.run(&["exec", flag, file, "hello"]);
        assert!(
            ran.code == 1 && ran.stderr.contains(reason) && !world.model.has_request(),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn stdin_goes_with_the_prompt_when_asked_for_and_is_otherwise_left_unread() {
    let world = World::unconfined();
    let turn = Running::with_input(
        &mut world.perch(&["exec", "--stdin", "review this"]),
        b"+THE DIFF\n",
    );
    has!(
        world.model.peek(Request::last_message),
        "review this",
        "+THE DIFF"
    );
    world.model.say("done");
    has!(turn.finish().stderr; not "--stdin");

    let mut script = world.command("sh");
    script
        .args(["-c", r#""$0" exec "review this"; cat"#])
        .arg(world::binary());
    let turn = Running::with_input(&mut script, b"+THE DIFF\n");
    assert_eq!(world.model.peek(Request::last_message), "review this");
    world.model.say("done");
    let ran = turn.finish();
    has!(ran.stderr, "--stdin");
    assert_eq!(ran.stdout, "done\n+THE DIFF\n");
}
