//! Flags, commands and keys that people know from other agents.

use crate::support::*;
use crate::{has, world};

#[test]
fn familiar_commands_and_flags_work() {
    let world = World::unconfined();
    has!(
        world.run(&["--continue"]).stderr,
        "there is no conversation"
    );
    world.write("../home/.codex/config.toml", "");
    world.first_request("the first words");

    has!(world.run(&["-p", "clean"]).stderr, "put -- before it");
    let tty = world.tui(&["--continue"]);
    tty.wait_for("the first words");
    tty.enter("/rename A better title");
    tty.wait_for("now called A better title");
    tty.enter("/status");
    has!(
        tty.wait_for("MCP servers"),
        "mock-model at mock",
        "So far 1 request"
    );
    has!(world.run(&["conversations"]).stdout, "A better title");

    tty.send("/set appr\t");
    tty.wait_for("approval_policy=untrusted");
    tty.send("ne\t\r");
    tty.wait_for("mock-model · never");
    tty.enter("/clear");
    tty.wait_for("`perch import` brings");
    tty.wait_for_absence("the first words");
    tty.enter("/cost");
    tty.wait_for("No request has been counted");
    let replies = world.run(&["exec", "--json", "/cost"]).events("reply");
    has!(
        replies[0]["text"].to_string(),
        "No request has been counted"
    );
}

#[test]
fn an_image_from_the_clipboard_goes_with_the_message_that_has_its_mark() {
    let world = World::unconfined();
    world.write_program(
        "../bin/xclip",
        "#!/bin/sh\n[ \"$4\" = image/png ] && cat ../clipboard",
    );
    world.set_env("PATH", world.name("../bin") + ":/usr/bin:/bin");
    world.write("../clipboard", "words");
    let tty = world.tui(&[]);
    tty.send("\x16");
    tty.wait_for("The clipboard holds no image");

    world.write("../clipboard", b"\x89PNG\r\n\x1a\npixels");
    tty.send("\x16");
    tty.wait_for("› [Image 1]");
    tty.enter("what is it?");
    has!(
        world.model.peek(|request| request.text()),
        "data:image/png;base64,iVBORw0KGgpwaXhlbHM="
    );
}

#[test]
fn the_models_question_is_answered_with_a_choice_or_in_words() {
    let world = World::unconfined();
    let (tty, model) = (world.chat(), &world.model);
    let options = json!(["SQLite", {"label": "Postgres", "description": "needs a server"}]);
    let ask = |question: &str| {
        model.start_calls(&[(
            "ask_user",
            json!({"question": question, "options": options}),
        )]);
        tty.wait_for(&format!("│ {question}"));
    };

    ask("Which database?");
    has!(tty.answer("2"), "1 SQLite", "2 Postgres: needs a server");
    assert_eq!(
        model.result(),
        "The person answered: Postgres: needs a server"
    );

    tty.wait_for("› Postgres");
    ask("And for tests?");
    tty.enter("whatever is there");
    assert_eq!(model.result(), "The person answered: whatever is there");

    ask("Are you sure?");
    tty.answer("n");
    has!(model.result(), "gave no answer");
}

#[test]
fn a_request_carries_only_tools_that_can_be_of_use_and_stays_small() {
    // A fifth of the first request of the Codex that docs/performance.md measures.
    const LIMIT_BYTES: usize = 37_900 / 5;
    let world = world!();
    let _turn = world.turn();
    has!(world.model.request().tools(); not "ask_user", "fetch_url", "propose_plan", "find_tools", "read_resource");

    let world = world!();
    let _tty = world.chat();
    let request = world.model.request();
    has!(request.tools(), "ask_user", "fetch_url"; not "propose_plan", "find_tools", "read_resource");
    assert!(request.bytes < LIMIT_BYTES, "{}", request.bytes);
}
