//! What a server refuses is left out, said once, and not sent again.

use super::awkward_tools;
use crate::has;
use crate::support::model::Request;
use crate::support::servers::{THOUGHT, images, tools};
use crate::support::*;

fn error(message: &str) -> Value {
    json!({"error": {"type": "invalid_request_error", "message": message}})
}

fn mcp_tools(request: &Request) -> Vec<String> {
    let names = tools(&request.body)
        .iter()
        .filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()));
    names
        .filter_map(|name| name.strip_prefix("mcp__s__"))
        .map(String::from)
        .collect()
}

#[test]
fn claudes_thinking_goes_back_until_what_came_before_it_changes() {
    for (server, model) in [
        (Server::Anthropic, "claude-sonnet-5-6"),
        (Server::OpenRouter, "openrouter/auto"),
    ] {
        let world = World::with_server(server);
        let blocks = || {
            world
                .model
                .peek(|request| request.text().matches("\"signature\"").count())
        };
        let mut turn = world.start(&["exec", "-m", model, "hello"]);
        for (instructions, expected) in [("", 0), ("", 2), ("New rules.", 0), ("New rules.", 2)] {
            if expected > 0 || !instructions.is_empty() {
                world.write("AGENTS.md", instructions);
                turn = world.go_on(&["again"]);
            }
            assert_eq!(blocks(), expected);
            world.model.exec("true");
            assert_eq!(blocks(), expected + 1);
            world.model.say("done");
            until("the turn's end", || {
                turn.child.try_wait().unwrap().is_some()
            });
        }
        assert_eq!(world.model.refusals(), [""; 0]);
    }
}

#[test]
fn reasoning_that_is_refused_all_the_same_is_left_out_for_good() {
    let refusals = [
        (
            Server::Anthropic,
            "messages.1.content.0: Invalid `signature` in `thinking` block",
            "\"signature\"",
        ),
        (
            Server::OpenAi,
            "The encrypted content for item rs_1 could not be verified.",
            "\"rs_1\"",
        ),
        (
            Server::Gemini,
            "Corrupted thought signature.",
            "thought_signature\":\"s",
        ),
    ];
    for (server, refusal, mark) in refusals {
        let world = World::with_server(server);
        // Gemini's is there once its own signature has given way to the one for foreign calls.
        let has_old = || {
            world
                .model
                .peek(|request| request.text().contains(mark) != (server == Server::Gemini))
        };
        let turn = world.start(&["exec", "hello"]);
        world.model.exec("true");
        assert!(has_old());
        world.model.request().refuse(400, "", &error(refusal));
        assert!(!has_old());
        world.model.say("");
        let ran = turn.finish();
        assert_eq!(
            (
                ran.code,
                ran.stderr.matches("without its earlier reasoning").count()
            ),
            (0, 1),
            "{}",
            ran.stderr
        );
        let turn = world.go_on(&["again"]);
        assert!(!has_old());
        world.model.say("done");
        has!(turn.finish().stderr; not "reasoning");
        assert_eq!(world.events("assistant")[2]["reasoning"], THOUGHT);
    }
}

#[test]
fn an_image_that_is_refused_becomes_a_line_of_text_and_the_others_stay() {
    for server in [
        Server::Anthropic,
        Server::OpenAi,
        Server::Gemini,
        Server::OpenRouter,
    ] {
        let world = World::with_server(server);
        world.draw("good.png", 4, 4);
        world.write("broken.png", b"\x89PNG\r\n\x1a\nnot really");
        let turn = world.start(&["exec", "see @good.png"]);
        has!(
            world.model.call("read_file", json!({"path": "broken.png"})),
            "An image is left out"
        );
        world.model.call("read_file", json!({"path": "good.png"}));
        world.model.say("done");
        assert_eq!(
            turn.finish()
                .stderr
                .matches("without the latest image")
                .count(),
            1,
            "{server:?}"
        );
        let _turn = world.go_on(&["again"]);
        assert_eq!(
            world.model.peek(|request| images(&request.body)),
            [Some((4, 4)); 2]
        );
        assert_eq!(world.model.refusals().len(), 1);
    }
}

#[test]
fn a_model_that_turns_out_to_have_no_vision_is_sent_no_more_images_but_another_is() {
    let world = World::unconfined();
    world.draw("picture.png", 4, 4);
    let turn = world.start(&["exec", "see @picture.png"]);
    world.model.request().refuse(
        500,
        "",
        &json!({"error": {"message": "image input is not supported - hint: mmproj"}}),
    );
    has!(
        world
            .model
            .call("read_file", json!({"path": "picture.png"})),
        "An image is left out"
    );
    assert!(world.model.peek(|request| images(&request.body).is_empty()));
    world.model.say("done");
    has!(turn.finish().stderr, "goes on without images"; not "Trying again");
    let _turn = world.go_on(&["-m", "another-model", "again"]);
    assert_eq!(world.model.peek(|request| images(&request.body).len()), 2);
}

#[test]
fn a_tools_schema_is_made_acceptable_or_that_one_tool_is_left_out_and_named() {
    let invalid = json!({"type": "object", "properties": {"n": {"type": "number", "exclusiveMinimum": true}}});
    for server in [Server::Anthropic, Server::Gemini, Server::OpenRouter] {
        let world = World::with_server(server);
        world.set(&world.mcp_server(
            "s",
            &[&[("invalid", invalid.clone())], &awkward_tools()[..]].concat(),
        ));
        let turn = world.start(&["exec", "hello"]);
        // A server that is slow to start is offered from a later step on.
        while world.model.peek(mcp_tools).is_empty() {
            world.model.exec("date +%N");
        }
        assert_eq!(
            world.model.peek(mcp_tools),
            ["bare", "either", "list_of_things"]
        );
        has!(world.model.peek(Request::text), "\"url\"", "\"path\"");
        world.model.exec("true");
        world.model.say("done");
        let said = turn.finish().stderr;
        has!(said, "mcp__s__word is left out");
        assert_eq!(
            (
                said.matches("without the tool mcp__s__invalid").count(),
                world.model.refusals().len()
            ),
            (1, 1),
            "{said}"
        );
    }
}

#[test]
fn a_tool_that_the_refusal_does_not_name_is_found_by_trial() {
    let world = World::unconfined();
    world.set(&world.mcp_server("s", &["a", "guilty", "c"].map(|name| (name, json!({})))));
    let turn = world.start(&["exec", "hello"]);
    let mut offered = Vec::new();
    while offered.last().is_none_or(|last| last != "a c") {
        let request = world.model.request();
        offered.push(mcp_tools(&request).join(" "));
        match request.text().contains("__guilty") {
            true => request.refuse(
                400,
                "",
                &error(&format!(
                    "JSON schema conversion failed (ref {})",
                    offered.len()
                )),
            ),
            false => request.reply(
                "",
                &[(
                    String::new(),
                    "exec_command",
                    json!({"cmd": "date +%N"}).to_string(),
                )],
            ),
        }
    }
    offered.retain(|names| !names.is_empty());
    assert_eq!(offered, ["a guilty c", "a guilty", "a", "a c"]);
    world.model.say("done");
    has!(turn.finish().stderr, "without the tool mcp__s__guilty,"; not "mcp__s__c");
}

#[test]
fn a_server_that_wants_strict_turns_and_its_own_kind_of_ids_gets_them() {
    let world = World::with_server(Server::Mistral);
    let turn = world.turn();
    world.model.start_exec("touch started; sleep 300");
    world.wait_for_file("started", "");
    turn.signal(rustix::process::Signal::INT);
    assert_eq!(turn.finish().code, 130);
    let turn = world.go_on(&["go on"]);
    has!(world.model.peek(Request::last_message), "go on");
    has!(world.model.exec("echo still here"), "still here");
    world.model.say("done");
    assert_eq!(
        (
            turn.finish().passed().as_str(),
            world.model.refusals().len()
        ),
        ("done\n", 2)
    );
    let _turn = world.go_on(&["once more"]);
    world.model.request();
    assert_eq!(world.model.refusals().len(), 2);
}

#[test]
fn a_field_that_perch_can_do_without_is_given_up() {
    let table = [
        (
            Server::OpenAi,
            "Your organization must be verified to generate reasoning summaries.",
            "/reasoning",
        ),
        (
            Server::Anthropic,
            "adaptive thinking is not supported on this model",
            "/thinking",
        ),
        (
            Server::LlamaCpp,
            "Unrecognized request argument supplied: stream_options",
            "/stream_options",
        ),
        (
            Server::OpenAi,
            "Invalid value: 'custom'.",
            "/tools/4/format",
        ),
    ];
    for (server, refusal, field) in table {
        let world = World::with_server(server);
        let is_sent = || {
            world
                .model
                .peek(|request| request.body.pointer(field).is_some())
        };
        let turn = world.start(&["exec", "hello"]);
        assert!(is_sent());
        world.model.request().refuse(400, "", &error(refusal));
        assert!(!is_sent());
        world.model.exec("true");
        assert!(!is_sent());
        world.model.say("done");
        turn.finish().passed();
    }
}

#[test]
fn an_effort_that_was_refused_does_not_cost_the_next_one() {
    let world = World::unconfined();
    let turn = world.start(&["exec", "-c", "reasoning_effort=hgih", "hello"]);
    world
        .model
        .request()
        .refuse(400, "", &error("Invalid value for reasoning_effort"));
    world.model.say("done");
    has!(turn.finish().stderr, "without `reasoning_effort`");
    let _turn = world.go_on(&["-c", "reasoning_effort=high", "again"]);
    assert_eq!(world.model.request().body["reasoning_effort"], "high");
}

#[test]
fn an_output_limit_that_is_too_high_is_lowered_to_the_one_that_the_server_names() {
    let world = World::with_server(Server::Anthropic);
    world.set("models.claude-sonnet-5-6.max_output_tokens = 200000");
    let _turn = world.turn();
    assert_eq!(
        (
            world.model.request().body["max_tokens"].as_u64(),
            world.model.refusals().len()
        ),
        (Some(128_000), 1)
    );
}

#[test]
fn a_refusal_that_nothing_explains_fails_at_once_and_leaves_the_history_whole() {
    let world = World::with_server(Server::Anthropic);
    world.draw("picture.png", 4, 4);
    let turn = world.start(&["exec", "see @picture.png"]);
    world.model.exec("true");
    world
        .model
        .request()
        .refuse(400, "", &error("Your credit balance is too low."));
    let ran = turn.finish();
    assert!(ran.code == 1 && ran.stderr.contains("credit balance") && !world.model.has_request());
    // A vague one is tried without each piece, and none is blamed when that does not help.
    let turn = world.go_on(&["again"]);
    for _ in 0..3 {
        world
            .model
            .request()
            .refuse(400, "", &error("Request contains an invalid argument."));
    }
    assert!(
        turn.finish().code == 1
            && world.events("left_out").is_empty()
            && !world.model.has_request()
    );
}

#[test]
fn a_request_with_too_many_bytes_goes_without_its_image() {
    let world = World::unconfined();
    world.draw("picture.png", 4, 4);
    let turn = world.start(&["exec", "see @picture.png"]);
    world
        .model
        .request()
        .refuse(413, "", &json!("Request Entity Too Large"));
    has!(
        world.model.peek(Request::last_message),
        "An image is left out"
    );
    world.model.say("done");
    turn.finish().passed();
}
