//! A server can cache only what begins as the request before it did.

use super::patch;
use crate::has;
use crate::support::model::Request;
use crate::support::*;

/// Moving the marks for the cache changes nothing for the server.
fn bytes(request: &Request) -> String {
    request
        .text()
        .replace(r#","cache_control":{"type":"ephemeral"}}"#, "}")
}

#[test]
fn each_request_begins_with_the_bytes_of_the_one_before_it() {
    for server in Server::PRESETS {
        let world = World::with_server(server);
        world.set(&format!(
            "models.\"{}\".context_window = 100000",
            server.models()[0]
        ));
        world.draw("picture.png", 8, 8);
        let (model, mut last) = (&world.model, String::new());
        let mut check = || {
            let next = model.peek(bytes);
            assert!(
                next.starts_with(last.trim_end_matches(['"', ']', '}'])),
                "{server:?}:\n{last}\n{next}"
            );
            last = next;
        };
        let turn = world.turn();
        for call in [
            ("apply_patch", patch("new")),
            ("read_file", json!({"path": "picture.png"})),
        ] {
            check();
            model.start_calls(&[call]);
        }
        check();
        model.say("");
        turn.finish().passed();
        for message in ["after an empty reply", "after an interrupt"] {
            let turn = world.go_on(&["--keep", message]);
            check();
            let _unanswered = model.request();
            turn.signal(rustix::process::Signal::INT);
            assert_eq!(turn.finish().code, 130);
        }
        let turn = world.go_on(&["once more"]);
        check();
        model.start_exec("ls");
        check();
        model.say("done");
        turn.finish().passed();
        assert_eq!(model.refusals(), [""; 0]);
    }
}

#[test]
fn servers_that_cache_only_when_asked_are_asked() {
    let marks = |value: &Value| value.to_string().matches("cache_control").count();
    let first_request = |server, model| {
        let world = World::with_server(server);
        let _turn = world.start(&["exec", "-m", model, "hello"]);
        (world.model.request().body, world.conversation())
    };
    let (body, _) = first_request(Server::Anthropic, "claude-sonnet-5-6");
    assert_eq!((marks(&body["system"]), marks(&body["messages"])), (1, 1));
    let (body, conversation) = first_request(Server::OpenRouter, "anthropic/claude-sonnet-5.6");
    assert_eq!(
        (&body["cache_control"]["type"], &body["session_id"]),
        (&json!("ephemeral"), &json!(conversation))
    );
    has!(first_request(Server::OpenRouter, "qwen/text-only").0.to_string(); not "cache_control");
    let (body, conversation) = first_request(Server::OpenAi, "gpt-6.2-sol");
    assert_eq!(body["prompt_cache_key"], conversation);
}
