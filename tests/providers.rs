//! Model servers as they really behave, over each of the three APIs.

use crate::has;
use crate::support::model::{Api, Item, delta, finish};
use crate::support::world::{KEY, Running};
use crate::support::*;

const APIS: [&str; 3] = ["chat", "responses", "messages"];

fn speaking(api: &str) -> World {
    let world = World::unconfined();
    world.set(&format!("providers.mock.wire_api = \"{api}\""));
    world
}

fn call(id: &str, index: Value, name: &str, arguments: &str) -> Value {
    delta(
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
    )
}

#[test]
fn a_turn_with_calls_and_an_image_passes_over_each_api() {
    for api in APIS {
        let world = speaking(api);
        world.set("reasoning_effort = \"high\"\n[providers.mock]\nheaders = { X-Team = \"tools\" }\nbody = { temperature = 0.5 }");
        world.write("picture.png", b"\x89PNG\r\n\x1a\npixels");
        let (turn, model) = (world.turn(), &world.model);
        let first = model.peek(|request| (request.system.clone(), request.body["tools"].clone()));
        assert!(first.0.len() + first.1.to_string().len() < 9000);
        model.start_calls(&[
            ("exec_command", json!({"cmd": "echo hé"})),
            ("read_file", json!({"path": "picture.png"})),
        ]);
        let request = model.request();
        assert_eq!(
            (request.system.clone(), request.body["tools"].clone()),
            first
        );
        has!(request.results().join(""), "hé", "image/png");
        has!(
            request.text(),
            "iVBORw0KGgpwaXhlbHM=",
            "effort\":\"high\"",
            "\"temperature\":0.5"
        );
        has!(
            request.head,
            "x-team: tools",
            if request.api == Api::Messages {
                format!("x-api-key: {KEY}")
            } else {
                format!("Bearer {KEY}")
            }
        );
        has!(
            request.text(),
            ["include_usage", "prompt_cache_key", "cache_control"][request.api as usize]
        );
        request.reply("Ünïcode answer", &[]);
        let ran = turn.finish();
        assert_eq!(
            (
                ran.code,
                &ran.events("assistant")[1]["text"],
                ran.events("usage").len()
            ),
            (0, &json!("Ünïcode answer"), 2)
        );
    }
}

#[test]
fn calls_with_odd_ids_and_a_wrong_finish_reason_still_run() {
    let world = World::unconfined();
    let _turn = world.turn();
    for _ in 0..2 {
        let fragments = [
            call("", Value::Null, "exec_command", "{\"cmd\":"),
            call("", Value::Null, "", "\"echo a\"}"),
            call("same", json!(0), "exec_command", ""),
            call("", json!(0), "", "{\"cmd\":\"echo b\"}"),
        ];
        world
            .model
            .request()
            .begin(&[&fragments[..], &[finish("stop")]].concat());
    }
    assert_eq!(
        world
            .model
            .request()
            .results()
            .iter()
            .map(|result| output_of(result))
            .collect::<Vec<_>>(),
        ["a", "b", "a", "b"]
    );
}

#[test]
fn reasoning_and_signatures_go_back_unchanged_and_only_to_their_origin() {
    let arguments = r#"{"cmd":"true"}"#;
    let signed = json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "exec_command", "arguments": arguments}, "extra_content": {"google": {"thought_signature": "SIG"}}}]});
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "THOUGHT"}], "encrypted_content": "SIG"});
    let block = |kind: &str, field: &str, value: &str| json!({"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: value}});
    let table = [
        (
            "chat",
            vec![
                delta(json!({"reasoning_content": "THOU"})),
                delta(json!({"reasoning_content": "GHT"})),
                delta(signed),
                finish("tool_calls"),
            ],
            "/messages/2",
            None,
        ),
        (
            "responses",
            vec![
                json!({"type": "response.output_item.done", "item": reasoning}),
                json!({"type": "response.output_item.done", "item": {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "exec_command", "arguments": arguments}}),
                json!({"type": "response.completed", "response": {}}),
            ],
            "/input/1",
            Some(reasoning.clone()),
        ),
        (
            "messages",
            vec![
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
                block("thinking_delta", "thinking", "THOUGHT"),
                block("signature_delta", "signature", "SIG"),
                json!({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "c", "name": "exec_command", "input": {"cmd": "true"}}}),
                json!({"type": "message_stop"}),
            ],
            "/messages/1/content/0",
            Some(json!({"type": "thinking", "thinking": "THOUGHT", "signature": "SIG"})),
        ),
    ];
    for (api, events, place, expected) in table {
        let world = speaking(api);
        let mut turn = world.turn();
        world.model.request().begin(&events);
        let replayed = world
            .model
            .peek(|request| request.body.pointer(place).cloned());
        has!(json!(replayed).to_string(), "THOUGHT", "SIG");
        assert!(expected.is_none() || expected == replayed, "{replayed:?}");
        for model in ["mock-model", "another-model"] {
            world.model.say("done");
            turn.finish().passed();
            until("the host's exit", || {
                world.processes("perch-host").is_empty()
            });
            turn = world.start(&[
                "exec",
                "-m",
                model,
                "--resume",
                &world.conversation(),
                "again",
            ]);
            let (sent, text) = world
                .model
                .peek(|request| (request.body.pointer(place).cloned(), request.text()));
            assert!(
                if model == "mock-model" {
                    sent == replayed
                } else {
                    !text.contains("THOUGHT") && !text.contains("SIG\"")
                },
                "{text}"
            );
        }
    }
}

#[test]
fn rate_limits_and_server_errors_are_retried_visibly() {
    let world = World::unconfined();
    let turn = world.start(&["exec", "hello"]);
    world.model.request().refuse(
        429,
        "retry-after: 1\r\n",
        &json!({"error": {"message": "Slow down", "see": "billing"}}),
    );
    world.model.request().refuse(
        429,
        "date: Sun, 06 Nov 1994 08:49:37 GMT\r\nretry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\n",
        &json!({"error": {"message": "By the clock"}}),
    );
    world.model.request().refuse(
        503,
        "retry-after-ms: 5\r\n",
        &json!([{"error": {"code": 503, "message": "Overloaded"}}]),
    );
    world.model.request().begin(&[
        delta(json!({"content": "void"})),
        json!({"error": {"message": "Broke midway"}}),
    ]);
    world.model.say("whole");
    let ran = turn.finish();
    has!(
        ran.stderr,
        "429: Slow down. Trying again in 1s (1 of 4)",
        "By the clock. Trying again in 0ms",
        "503: Overloaded. Trying again in 5ms",
        "Broke midway"
    );
    assert_eq!(ran.stdout, "whole\n");
}

#[test]
fn a_cut_or_silent_stream_never_runs_half_a_call() {
    for (setting, stays_open, reason) in [
        ("", false, "closed before the reply was complete"),
        (
            "stall_timeout_ms = 1000",
            true,
            "the server was silent for 1s",
        ),
    ] {
        let world = World::unconfined();
        world.set(&format!("[providers.mock]\nmax_retries = 1\n{setting}"));
        let turn = world.start(&["exec", "hello"]);
        let _open = ["{\"cmd\": \"touch ran\"}", "{\"cmd\": \"touch ran"].map(|arguments| {
            let mut request = world.model.request();
            request.begin(&[call("a", json!(0), "exec_command", arguments)]);
            stays_open.then_some(request)
        });
        let ran = turn.finish();
        has!(ran.stderr, "(1 of 1)");
        has!(ran.stderr.lines().last().unwrap(), "perch: ", reason);
        assert!(ran.code == 1 && !world.path("ran").exists() && !world.model.has_request());
    }
}

#[test]
fn an_unreachable_server_is_one_clear_line() {
    let world = World::unconfined();
    // Bound and not listening, so that nothing else can be there.
    let closed = rustix::net::socket(
        rustix::net::AddressFamily::INET,
        rustix::net::SocketType::STREAM,
        None,
    )
    .unwrap();
    rustix::net::bind(&closed, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let address =
        std::net::SocketAddr::try_from(rustix::net::getsockname(&closed).unwrap()).unwrap();
    let ran = world.run(&[
        "exec",
        "-c",
        &format!("providers.mock.base_url=http://{address}/v1"),
        "my message",
    ]);
    assert!(
        ran.code == 1
            && ran.stderr.lines().count() == 1
            && ran
                .stderr
                .contains(&format!("can't reach http://{address}")),
        "{}",
        ran.stderr
    );
    assert_eq!(world.events("user_message")[0]["text"], "my message");
}

#[test]
fn the_persons_proxy_is_used_for_a_server_that_is_not_local() {
    let world = World::unconfined();
    world.set_env(
        "http_proxy",
        format!("http://127.0.0.1:{}", world.model.port),
    );
    world.set("providers.mock.base_url = \"http://model.test/v1\"");
    let _turn = world.turn();
    has!(
        world.model.request().head,
        "POST http://model.test/v1/chat/completions"
    );
}

#[test]
fn a_cut_prompt_and_a_call_written_as_prose_are_pointed_out() {
    let world = World::unconfined();
    let turn = Running::with_input(
        &mut world.perch(&["exec"]),
        "many words ".repeat(3700).as_bytes(),
    );
    let prose =
        delta(json!({"content": r#"{"name": "exec_command", "arguments": {"cmd": "touch ran"}}"#}));
    world.model.request().begin(&[
        prose,
        finish("stop"),
        json!({"usage": {"prompt_tokens": 4096, "completion_tokens": 9}}),
    ]);
    has!(
        turn.finish().stderr,
        "counted 4096",
        "probably cut the prompt",
        "num_ctx",
        "nothing was run"
    );
    assert!(world.sessions().is_empty());
}

#[test]
fn an_interrupted_thought_and_malformed_arguments_leave_a_sound_history() {
    for api in APIS {
        let world = World::unconfined();
        let turn = world.turn();
        let mut thinking = world.model.request();
        thinking.begin(&[delta(json!({"reasoning_content": "hmm"}))]);
        turn.signal(rustix::process::Signal::INT);
        let ran = turn.finish();
        assert_eq!(
            (ran.code, &ran.events("turn_ended")[0]["outcome"]["status"]),
            (130, &json!("interrupted"))
        );
        let _turn = world.start(&[
            "exec",
            "-c",
            &format!("providers.mock.wire_api={api}"),
            "--resume",
            &world.conversation(),
            "again",
        ]);
        let request = world.model.request();
        assert_eq!(request.items, [Item::User("do the task\n\nagain".into())]);
        request.reply(
            "",
            &[("a:1".into(), "exec_command", "{\"cmd\": \"true".into())],
        );
        has!(world.model.result(), "not valid JSON", "line 1");
    }
}

#[test]
fn model_lists_and_switches_in_the_middle_of_a_conversation_and_across_apis() {
    let world = World::unconfined();
    world.set(&format!(
        "[providers.other]\nwire_api = \"messages\"\nbase_url = \"http://127.0.0.1:{}/v1\"",
        world.model.port
    ));
    let (tty, model) = (world.chat(), &world.model);
    model.exec("echo before");
    model.say("done");
    tty.wait_for("done");
    tty.enter("/provider other");
    tty.wait_for("Using other");
    tty.enter("/model");
    tty.wait_for("listed-second");
    tty.send("second\r");
    tty.wait_for("listed-second ·");
    tty.enter("/effort low");
    tty.enter("next");
    let request = model.request();
    assert_eq!(
        (
            request.api,
            &request.body["model"],
            &request.body["output_config"]["effort"]
        ),
        (Api::Messages, &json!("listed-second"), &json!("low"))
    );
    has!(request.results()[0], "before");
    has!(world.read("../perch/config.toml"), "provider = \"mock\"");
}

#[test]
fn a_bad_setting_names_its_file_its_line_and_the_choices() {
    let world = World::unconfined();
    world.write(
        "../perch/config.toml",
        "\u{feff}model = \"m\"\r\nsandbox_mode = \"safe\"\r\n",
    );
    has!(
        world.run(&["exec", "hello"]).stderr,
        format!("{}:2:", world.name("../perch/config.toml")),
        "`read-only`, `workspace-write`, `danger-full-access`"
    );
    world.write("../perch/config.toml", "[keys]\npane = \"ctrl+banana\"\n");
    has!(
        world.run(&["doctor"]).stderr,
        "config.toml:2:",
        "is not a key"
    );
}
