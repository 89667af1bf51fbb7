//! What perch knows of a model, where it has that from, and what follows from it.

use super::patch;
use crate::has;
use crate::support::model::{delta, finish};
use crate::support::servers::{THOUGHT, images, tools};
use crate::support::tty::unwrapped;
use crate::support::*;

fn shows_window(tty: &Tty, tokens: u64) -> String {
    tty.enter("/context");
    unwrapped(&tty.wait_for(&format!(" of {tokens} tokens")))
}

#[test]
fn each_model_has_its_own_window_and_one_that_is_too_small_is_said_at_once() {
    let world = World::with_server(Server::Ollama);
    let tty = world.terminal(&[]);
    has!(
        unwrapped(&tty.wait_for("thinker:8b ·")),
        "window of 8192 tokens",
        "OLLAMA_CONTEXT_LENGTH"
    );
    tty.enter("/model");
    has!(tty.wait_for("seer:12b"); not "minilm", "chatter");
    tty.send("seer\r");
    tty.wait_for("seer:12b ·");
    has!(shows_window(&tty, 65_536), "sees images; does not reason");
    tty.enter("/set context_window=50000");
    shows_window(&tty, 50_000);
    let table = [
        (
            "/provider anthropic",
            1_000_000,
            "writes up to 128000 tokens; sees images; reasons; $2 in and $10 out",
        ),
        (
            "/model claude-new-9",
            3_000_000,
            "writes up to 20000 tokens; sees images; reasons; price not known",
        ),
        (
            "/provider deepseek",
            1_048_576,
            "deepseek-flash: writes up to 393216",
        ),
        ("/provider openai", 922_000, "gpt-6.2-sol: "),
        (
            "/set models.\"gpt-6.2-sol\".context_window=272000",
            272_000,
            "tools of perch",
        ),
        ("/provider lmstudio", 24_000, "loaded-model: sees no images"),
        ("/provider llamacpp", 20_480, "model.gguf: sees no images"),
        (
            "/provider openrouter",
            2_000_000,
            "openrouter/auto: does not reason; price not known",
        ),
    ];
    for (command, window, facts) in table {
        tty.enter(command);
        has!(shows_window(&tty, window), facts);
    }
}

#[test]
fn the_settings_window_stays_with_the_model_that_they_name() {
    let world = World::with_server(Server::Anthropic);
    world.set("model = \"claude-haiku-4-5\"\ncontext_window = 40000");
    let tty = world.terminal(&[]);
    tty.wait_for("claude-haiku-4-5 ·");
    shows_window(&tty, 40_000);
    tty.enter("/model claude-sonnet-5-6");
    shows_window(&tty, 1_000_000);
    tty.enter("/provider mock");
    has!(shows_window(&tty, 128_000), "its window is a guess");
}

#[test]
fn thinking_shows_on_every_server_and_stays_out_of_the_answer() {
    for server in Server::PRESETS.into_iter().chain([Server::Mistral]) {
        let world = World::with_server(server);
        let turn = world.start(&["exec", "hello"]);
        world.model.say("Four.");
        assert_eq!(turn.finish().stdout, "Four.\n", "{server:?}");
        assert_eq!(
            world.events("assistant")[0]["reasoning"],
            THOUGHT,
            "{server:?}"
        );
    }
}

#[test]
fn no_part_of_a_chat_reply_is_misread_or_dropped_in_silence() {
    let words = |pieces: &[&str]| {
        pieces
            .iter()
            .map(|piece| delta(json!({"content": piece})))
            .collect::<Vec<_>>()
    };
    let chunks = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "Four."}, {"type": "audio"}]);
    let table = [
        (words(&["<thi", "nk>hm</think>", "Four."]), "Four."),
        (words(&["hm\n</th", "ink>\n\nFour."]), "Four."),
        (
            vec![delta(
                json!({"reasoning_details": [{"type": "reasoning.summary", "summary": "hm"}], "content": "Four."}),
            )],
            "Four.",
        ),
        (
            vec![delta(json!({"content": chunks}))],
            "Four.[a part of the type \"audio\", which perch can't show]",
        ),
    ];
    for (events, answer) in table {
        let world = World::unconfined();
        let turn = world.start(&["exec", "hello"]);
        let usage = json!({"x_groq": {"usage": {"prompt_tokens": 2000, "completion_tokens": 5, "total_tokens": 2030}}});
        world
            .model
            .request()
            .begin(&[events, vec![finish("stop"), usage]].concat());
        assert_eq!(turn.finish().stdout.trim_end(), answer);
        assert_eq!(
            (
                &world.events("assistant")[0]["reasoning"],
                &world.events("usage")[0]["output_tokens"]
            ),
            (&json!("hm"), &json!(30))
        );
    }
}

#[test]
fn a_patch_is_plain_text_for_the_models_that_learned_it_so() {
    let world = World::with_server(Server::OpenAi);
    let form = || {
        world.model.peek(|request| {
            tools(&request.body)
                .iter()
                .find(|tool| tool["name"] == "apply_patch")
                .unwrap()
                .clone()
        })
    };
    let turn = world.turn();
    assert_eq!(
        (&form()["type"], &form()["format"]["syntax"]),
        (&json!("custom"), &json!("lark"))
    );
    has!(
        world.model.call("apply_patch", patch("first")),
        "Created first"
    );
    has!(
        world.model.peek(|request| request.text()),
        "custom_tool_call_output"
    );
    world.model.say("done");
    let arguments = turn.finish().events("assistant")[0]["calls"][0]["arguments"].clone();
    assert_eq!(arguments, patch("first").to_string());
    let _turn = world.go_on(&["-m", "gpt-4.1", "again"]);
    assert_eq!(form()["type"], "function");
    has!(world.model.peek(|request| request.text()), "Add File: first"; not "custom_tool_call");
    assert!(world.read("first") == "text\n" && world.model.refusals().is_empty());
}

#[test]
fn cost_shows_where_the_price_is_known() {
    let world = World::with_server(Server::Anthropic);
    let tty = world.terminal(&["hello"]);
    let usage = json!({"input_tokens": 1000, "cache_creation_input_tokens": 2000, "cache_read_input_tokens": 10_000, "output_tokens": 500});
    world.model.request().begin(&[
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "message_stop"}),
    ]);
    tty.wait_for("· $0.0130");
    let counted = &world.events("usage")[0];
    assert_eq!(
        [
            &counted["cost_usd"],
            &counted["cache_write_tokens"],
            &counted["input_tokens"]
        ],
        [&json!(0.013), &json!(2000), &json!(13_000)]
    );

    // The person's price, else the server's own figure, else none.
    for (setting, told, cost) in [
        ("", json!(null), json!(null)),
        ("", json!(0.25), json!(0.25)),
        (
            "price = { input = 1, output = 2 }",
            json!(0.25),
            json!(0.004),
        ),
    ] {
        let world = World::unconfined();
        world.set(&format!("[models.mock-model]\n{setting}"));
        let turn = world.turn();
        world.model.request().begin(&[
            finish("stop"),
            json!({"usage": {"prompt_tokens": 2000, "completion_tokens": 1000, "cost": told}}),
        ]);
        assert_eq!(turn.finish().events("usage")[0]["cost_usd"], cost);
    }
}

#[test]
fn a_large_image_is_scaled_and_a_model_with_no_vision_gets_a_line_of_text() {
    let world = World::with_server(Server::Anthropic);
    world.draw("wide.png", 9000, 90);
    let turn = world.start(&["exec", "see @wide.png"]);
    world.model.call("read_file", json!({"path": "wide.png"}));
    assert_eq!(
        world.model.peek(|request| images(&request.body)),
        [Some((2000, 20)); 2]
    );
    world.model.say("done");
    turn.finish().passed();
    let turn = world.go_on(&["-c", "provider=deepseek", "-m", "deepseek-v4-pro", "again"]);
    assert_eq!(
        world.model.peek(|request| (
            images(&request.body).len(),
            request.text().matches("An image is left out").count()
        )),
        (0, 2)
    );
    world.model.say("done");
    has!(turn.finish().stderr, "deepseek-v4-pro can't see images");
    assert_eq!(world.model.refusals(), [""; 0]);
}
