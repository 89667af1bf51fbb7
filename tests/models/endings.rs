//! Replies that are refused, cut off or broken, and servers that ask for time.

use crate::has;
use crate::support::model::{Item, Request, delta};
use crate::support::replies::Ending;
use crate::support::*;

const ONE_OF_EACH_API: [Server; 3] = [Server::DeepSeek, Server::OpenAi, Server::Anthropic];

fn end_with_whole_call(world: &World, ending: Ending) {
    world.model.request().reply_and_end(
        "Let me",
        &[(
            "c".into(),
            "exec_command",
            json!({"cmd": "touch ran"}).to_string(),
        )],
        ending,
    );
}

#[test]
fn no_call_of_a_reply_that_was_cut_off_is_run_and_the_model_is_told() {
    for server in ONE_OF_EACH_API {
        let world = World::with_server(server);
        let turn = world.turn();
        for _ in 0..2 {
            end_with_whole_call(&world, Ending::CutOff);
            has!(
                world.model.peek(Request::last_message),
                "cut off",
                "no call in it was run"
            );
        }
        end_with_whole_call(&world, Ending::CutOff);
        let ran = turn.finish();
        assert_eq!(
            (ran.code, &ran.events("turn_ended")[0]["outcome"]["cause"]),
            (1, &json!("output_limit"))
        );
        assert!(world.sessions().is_empty() && world.model.refusals().is_empty());
    }
}

#[test]
fn a_refusal_runs_nothing_exits_1_and_does_not_follow_the_conversation() {
    for server in ONE_OF_EACH_API {
        let world = World::with_server(server);
        let turn = world.start(&["exec", "first"]);
        world.model.say("Fine.");
        turn.finish().passed();
        let turn = world.go_on(&["something objectionable"]);
        end_with_whole_call(&world, Ending::Refused);
        let ran = turn.finish();
        has!(ran.stderr, "the model refused", "none of its calls was run");
        assert!(ran.code == 1 && ran.stdout.is_empty() && world.sessions().is_empty());
        assert_eq!(world.events("turn_ended")[1]["outcome"]["cause"], "refusal");
        let _turn = world.go_on(&["third"]);
        assert_eq!(
            world.model.request().items,
            [
                Item::User("first".into()),
                Item::Assistant("Fine.".into()),
                Item::User("third".into())
            ]
        );
    }
}

#[test]
fn what_was_refused_can_be_tried_again_with_another_model() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.exec("echo THE OUTPUT");
    world.model.request().begin(&[
        delta(json!({"refusal": "I can't help with that."})),
        model::finish("stop"),
    ]);
    has!(tty.wait_for("/retry"), "I can't help with that.");
    tty.enter("/model another");
    tty.enter("/retry");
    has!(world.model.result(), "THE OUTPUT");
}

#[test]
fn a_permanent_error_in_a_stream_is_not_retried_and_the_text_before_it_is_kept() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.request().begin(&[
        delta(json!({"content": "Half an answer"})),
        json!({"error": {"code": 402, "message": "No credit"}}),
    ]);
    has!(tty.wait_for("/retry"), "Half an answer", "No credit"; not "Trying again");
    has!(
        world.run(&["export", &world.conversation()]).stdout,
        "Half an answer"
    );
    tty.enter("/retry");
    has!(world.model.request().text(), "Half an answer", "broke off");
}

#[test]
fn a_wait_that_the_server_asks_for_is_counted_down_and_can_be_interrupted() {
    let world = World::unconfined();
    let tty = world.chat();
    let limit = |delay: &str| json!([{"error": {"code": 429, "message": "Quota", "details": [{"@type": "RetryInfo", "retryDelay": delay}]}}]);
    world.model.request().refuse(429, "", &limit("0.25s"));
    world.model.request().refuse(429, "", &limit("590s"));
    has!(
        tty.wait_for("(2 of 4)"),
        "Trying again in 250ms",
        "Trying again in 9m"
    );
    let countdown = regex::Regex::new(r"Trying again in (\d+)s ·").unwrap();
    let seconds = |screen: &str| countdown.captures(screen).map(|found| found[1].to_owned());
    let first = seconds(&tty.wait_until("a countdown", |seen| seconds(&seen.text()).is_some()));
    tty.wait_until("a lower count", |seen| {
        seconds(&seen.text()).is_some_and(|left| Some(left) < first)
    });
    tty.send(tty::ESC);
    tty.wait_for("Interrupted");
    tty.enter("/retry");
    world
        .model
        .request()
        .refuse(429, "retry-after: 7200\r\n", &json!({"error": "Later"}));
    tty.wait_for("it asks for a wait of 2h");
    assert!(!world.model.has_request());
}

#[test]
fn keep_alives_do_not_hold_a_stream_open_for_ever() {
    let world = World::unconfined();
    world.set("[providers.mock]\nmax_retries = 0\nstall_timeout_ms = 500");
    let mut turn = world.start(&["exec", "hello"]);
    let mut request = world.model.request();
    request.begin(&[]);
    until("the turn's end", || {
        let _ = std::io::Write::write_all(&mut request.stream, b": keep-alive\n\n");
        request.go_on(&[
            json!({"type": "ping"}),
            delta(json!({"role": "assistant", "content": ""})),
        ]);
        turn.child.try_wait().unwrap().is_some()
    });
    has!(turn.finish().stderr, "the server was silent");
}

#[test]
fn a_compaction_brings_back_nothing_that_was_refused_and_goes_on_without_notes() {
    let world = World::unconfined();
    let (tty, model) = (world.tui(&["something objectionable"]), &world.model);
    model.request().reply_and_end("", &[], Ending::Refused);
    tty.wait_for("/retry");
    for (message, answer) in [("second", "ANSWER 2"), ("third", "ANSWER 3")] {
        tty.enter(message);
        model.say(answer);
        tty.wait_until("the turn's end", |seen| {
            seen.text().contains(answer) && !seen.text().contains("Working")
        });
    }
    tty.enter("/compact");
    for _ in 0..3 {
        model.say("");
    }
    has!(tty.wait_for("Compacted"), "wrote no notes");
    tty.enter("fourth");
    has!(model.request().text(), "second", "ANSWER 3"; not "objectionable", "ANSWER 2");
}

#[test]
fn a_server_that_refuses_for_what_an_earlier_turn_holds_is_not_sent_that_for_ever() {
    let world = World::unconfined();
    let mut turn = world.start(&["exec", "an innocent message"]);
    world.model.say("Fine.");
    for message in ["something objectionable", "second"] {
        turn.finish();
        turn = world.go_on(&[message]);
        world.model.exec("true");
        has!(world.model.peek(Request::text), "objectionable");
        world.model.request().refuse(
            403,
            "",
            &json!({"error": {"message": "This model requires moderation"}}),
        );
    }
    has!(turn.finish().stderr, "the model refused"; not "key");
    let _turn = world.go_on(&["third"]);
    has!(world.model.request().text(), "an innocent message", "may have changed files", "third"; not "objectionable");
}
