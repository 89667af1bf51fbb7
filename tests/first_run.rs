//! What a newcomer meets: choosing a model, a refused key, and the tour.

use crate::support::tty::{DETACH, ESC};
use crate::support::world::KEY;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn first_run_offers_a_choice_contacts_nothing_and_saves_it() {
    let world = world!();
    std::fs::remove_file(world.path("../perch/config.toml")).unwrap();
    let tty = world.terminal(&[]);
    has!(
        tty.wait_for("Choose a model server"),
        "Anthropic",
        "Ollama",
        "Take the tour",
        "no model"
    );
    tty.enter("!echo works$((1+1)); touch $PERCH_HOME/config.toml");
    tty.wait_for("works2");
    tty.wait_for("Sandbox denied");
    tty.enter("/model");
    tty.wait_for("Choose a model server");
    tty.send("another\r");
    tty.wait_for("address");
    tty.send(format!("http://127.0.0.1:{}/v1\r", world.model.port));
    tty.wait_for("The key for");
    tty.send("dummy-typed-key");
    has!(tty.wait_for("•••••••••••••••"); not "dummy-typed");
    tty.send("\r");
    tty.wait_for("Using custom");
    assert!(!world.model.has_request());
    drop(tty);
    assert_eq!(
        world
            .shell("stat -c %a $PERCH_HOME/state/keys/custom; grep -c dummy $PERCH_HOME/config.toml || true"),
        "600\n0\n"
    );

    let tty = world.terminal(&["hello"]);
    let request = world.model.request();
    has!(request.head, "Bearer dummy-typed-key");
    assert_eq!(request.body["model"], "listed-first");
    request.reply("Hi.", &[]);
    tty.wait_for("listed-first ·");
}

#[test]
fn a_well_known_key_is_all_the_set_up_that_is_needed() {
    let world = World::unconfined();
    // Only the address is redirected, by a second table that leaves the choice to the key.
    world.write("../perch/config.toml", format!("providers.anthropic.base_url = \"http://127.0.0.1:{0}/v1\"\nproviders.openai.base_url = \"http://127.0.0.1:{0}/v1\"", world.model.port));
    world.set_env("OPENAI_API_KEY", KEY);
    let tty = world.terminal(&["hello"]);
    has!(world.model.request().head, "POST /v1/responses", KEY);
    has!(tty.wait_for("gpt-"); not "Choose");
}

#[test]
fn a_refused_key_is_one_clear_line_and_the_message_is_kept() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.request().refuse(
        401,
        "",
        &json!({"error": {"message": format!("Incorrect key {KEY}")}}),
    );
    has!(tty.wait_for("/retry"), "refused the key: check MOCK_KEY"; not KEY);
    tty.enter("/retry");
    assert_eq!(world.model.request().last_message(), "do the task");
    has!(world.all_state(), "refused the key"; not KEY);
}

#[test]
fn a_tour_that_is_hung_up_on_with_a_message_queued_leaves_nothing() {
    needs!("vim");
    let world = world!();
    let mut tty = Tty::spawn(world.perch(&["tour"]), 45, 110);
    tty.wait_for("Send me any message to go on.");
    tty.enter("go on");
    tty.wait_for("tick 1");
    tty.enter("and on");
    let screen = tty.wait_for("queued: and on");
    let scratch = &screen[screen.find("/var/tmp/perch-tour-").unwrap()..];
    let scratch = std::path::Path::new(scratch.trim_end()).parent().unwrap();
    assert!(scratch.exists());
    tty.signal(rustix::process::Signal::HUP);
    tty.wait_for_exit();
    assert!(!scratch.exists());
}

#[test]
fn the_tour_walks_through_the_real_product_and_leaves_nothing() {
    needs!("vim", "git");
    let world = world!();
    world.set("sandbox_mode = \"read-only\"");
    let mut tty = world.terminal_of_session_size(&["tour"]);
    has!(
        tty.wait_for("Send me any message to go on."),
        "scripted-tour",
        "I am a script"
    );
    tty.send("\x18");
    tty.wait_for("detaches");
    tty.send(format!("my words{DETACH}"));
    tty.wait_for("scripted-tour");
    tty.enter("go on");
    tty.wait_for("tick 1");
    tty.send(ESC);
    tty.wait_for("Interrupted.");
    tty.enter("go on");
    tty.wait_for("listed in deny_read");
    let card = tty.answer("y");
    tty.wait_for("not started over");
    tty.enter("go on");
    tty.answer_all_until("y", "No file is left");
    has!(
        tty.wait_for_absence("Working"),
        "│ 0 ",
        "deleted .env, .git/"
    );
    tty.enter("/undo");
    tty.answer("y");
    tty.wait_for("Restored ");
    tty.enter("go on");
    has!(tty.wait_for("leave with /quit"), "A month of work");
    tty.enter("/quit");
    tty.wait_for("Press Enter to come back");
    tty.send("\r");
    tty.wait_for("2 sessions");
    tty.enter("/attach 1");
    tty.wait_for("my words");
    tty.send(DETACH);
    tty.wait_for("scripted-tour");
    tty.enter("/quit");
    assert!(tty.wait_for_exit().success());
    let scratch = card
        .split(" write ")
        .nth(1)
        .unwrap()
        .split("/outside")
        .next()
        .unwrap();
    assert!(
        scratch.starts_with("/var/tmp/perch-tour-")
            && !std::path::Path::new(scratch).exists()
            && world.sessions().is_empty()
    );
}
