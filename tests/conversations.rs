//! What the model is told, how long conversations last, and what can be done with them.

mod clients;
mod versions;

use crate::support::model::{Item, Request};
use crate::support::*;
use crate::{has, needs, world};

fn is_for_summary(request: &Request) -> bool {
    request.body["tools"].is_null()
}

/// Plays a server with a context of 8,000 tokens, up to the next request that the agent itself makes.
fn within_limit(model: &Model) -> Request {
    loop {
        let request = model.request();
        if request.text().len() > 32_000 {
            let message = format!(
                "This model's maximum context length is 8000 tokens. You requested {}, with 1024 for the reply.",
                request.text().len() / 4
            );
            request.refuse(400, "", &json!({"error": {"message": message}}));
        } else if is_for_summary(&request) {
            request.reply("THE NOTES", &[]);
        } else {
            return request;
        }
    }
}

#[test]
fn instructions_come_from_the_user_and_from_the_repository_root_down() {
    needs!("git");
    let world = world!();
    world.make_repository();
    let files = [
        ("../AGENTS.md", "ABOVE"),
        ("../perch/AGENTS.md", "USER"),
        ("AGENTS.md", "\u{feff}ROOT\r\n"),
        ("CLAUDE.md", "SHADOWED"),
        ("sub/CLAUDE.md", "NEAREST"),
        ("sub/below/AGENTS.md", "BELOW"),
    ];
    for (name, text) in files {
        world.write(name, text);
    }
    world.write(
        "../perch/skills/deploy/SKILL.md",
        "---\r\nname: deploy\r\ndescription: >\r\n  Ships the\r\n  site.\r\n---\r\nTHE STEPS\r\n",
    );
    let _turn = world.start(&["exec", "-C", "sub", "hello"]);
    let system = world.model.peek(|request| request.system.clone());
    let skill = world.name("../perch/skills/deploy/SKILL.md");
    has!(system, ":\nROOT\n", format!("- deploy ({skill}): Ships the site.\n"); not "ABOVE", "SHADOWED", "BELOW", "THE STEPS");
    assert!(
        ["USER", "ROOT", "NEAREST"]
            .map(|word| system.find(word).unwrap())
            .is_sorted()
    );
    has!(
        world.model.call("read_file", json!({"path": skill})),
        "THE STEPS"
    );
}

#[test]
fn an_overflow_is_recovered_from_with_the_task_recent_calls_and_live_sessions() {
    let world = World::unconfined();
    let turn = world.turn();
    let model = &world.model;
    model.exec_with("echo up; sleep 300", json!({"wait_for": "up"}));
    model.call(
        "update_plan",
        json!({"plan": [{"step": "A STEP", "status": "in_progress"}]}),
    );
    for step in 0..12 {
        within_limit(model).reply(
            "",
            &[(
                format!("c{step}"),
                "exec_command",
                json!({"cmd": format!("seq 700; echo step {step}")}).to_string(),
            )],
        );
    }
    let request = within_limit(model);
    let Item::User(summary) = &request.items[0] else {
        panic!()
    };
    has!(
        summary,
        "do the task",
        "THE NOTES",
        "Session 1 (pipes, running): echo up; sleep 300",
        "A STEP"
    );
    has!(request.results().pop().unwrap(), "step 11");
    request.reply("done", &[]);
    assert!(!turn.finish().events("compacted").is_empty());
}

#[test]
fn what_can_never_fit_stops_with_a_clear_message_and_does_not_poison_the_conversation() {
    let world = World::unconfined();
    let refuse = || {
        world.model.request().refuse(
            400,
            "",
            &json!({"error": {"code": "context_length_exceeded", "message": "Too long."}}),
        )
    };
    let turn = world.start(&["exec", &"word ".repeat(9000)]);
    refuse();
    let ran = turn.finish();
    assert!(ran.code == 1 && !world.model.has_request());
    has!(
        ran.stderr,
        "does not fit the model's context",
        "Shorten AGENTS.md or the message"
    );
    let _turn = world.start(&[
        "exec",
        "--resume",
        &world.conversation(),
        "something shorter",
    ]);
    has!(
        within_limit(&world.model).last_message(),
        "something shorter"
    );
}

#[test]
fn five_hundred_turns_survive_compactions_a_change_of_api_a_crash_and_a_resume() {
    let world = World::unconfined();
    world.set("context_window = 8000");
    world.write("../home/.bash_profile", "");
    let mut tty = world.tui(&[]);
    let model = &world.model;
    for turn in 1..=500 {
        match turn {
            150 | 300 => tty.enter(&format!(
                "/set providers.mock.wire_api={}",
                if turn == 150 { "responses" } else { "messages" }
            )),
            400 => {
                tty.enter("crash now");
                within_limit(model).reply(
                    "",
                    &[(
                        "crash".into(),
                        "exec_command",
                        json!({"cmd": "echo up$((1+1)); sleep 300"}).to_string(),
                    )],
                );
                tty.wait_for("up2");
                drop(tty);
                world.kill("perch-host");
                tty = world.tui(&["resume", "--last"]);
            }
            _ => {}
        }
        tty.send(format!("message {turn}\r"));
        let mut request = within_limit(model);
        has!(request.last_message(), format!("message {turn}"));
        if turn % 5 == 0 {
            request.reply(
                "",
                &[(
                    format!("c{turn}"),
                    "exec_command",
                    json!({"cmd": "seq 200"}).to_string(),
                )],
            );
            request = within_limit(model);
        }
        has!(
            request.text(),
            "message 1\\n".repeat(usize::from(turn > 100)),
            "sleep 300".repeat(usize::from(turn >= 400))
        );
        request.reply(&format!("answer {turn}."), &[]);
        tty.wait_until("the turn's end", |seen| {
            seen.text().contains(&format!("answer {turn}.")) && !seen.text().contains("Working")
        });
    }
    assert!(world.events("user_message").len() == 501 && world.events("compacted").len() > 5);
}

#[test]
fn compact_keeps_the_last_turn() {
    let world = World::unconfined();
    let tty = world.chat();
    let model = &world.model;
    for (answer, next) in [("OLD ANSWER", "second message"), ("NEW ANSWER", "/compact")] {
        model.say(answer);
        tty.wait_until("the turn's end", |seen| {
            seen.text().contains(answer) && !seen.text().contains("Working")
        });
        tty.enter(next);
    }
    has!(model.peek(Request::text), "OLD ANSWER"; not "NEW ANSWER");
    model.say("THE NOTES");
    tty.wait_for("Compacted");
    tty.enter("third");
    has!(model.request().text(), "do the task", "THE NOTES", "second message", "NEW ANSWER"; not "OLD ANSWER");
}

#[test]
fn conversations_can_be_forked_searched_exported_and_deleted() {
    let world = World::unconfined();
    let tty = world.tui(&["about apples"]);
    let model = &world.model;
    let answer = |text: &str| {
        model.say(text);
        tty.wait_until("the turn's end", |seen| {
            seen.text().contains(text) && !seen.text().contains("Working")
        });
    };
    model.exec("echo '```'");
    answer("First answer.");
    let original = world.conversation();
    tty.enter("second question");
    answer("Second answer.");
    has!(
        world.run(&["delete", ""]).stderr,
        "there is no conversation"
    );
    tty.enter("/export");
    has!(
        eventually("the export", || Some(
            world.read(&format!("perch-{original}.md"))
        )
        .filter(|text| text.contains("Second"))),
        "## You\n\nabout apples",
        "````text\n"
    );
    world.shell("rm perch-*.md");

    tty.enter("/fork 2");
    has!(
        tty.wait_for_absence("Second answer."),
        "First answer.",
        "› second question"
    );
    tty.send(", changed\r");
    has!(model.peek(Request::text), "First answer.", "second question, changed"; not "Second answer.");
    answer("Forked answer.");
    tty.enter("/new");
    tty.wait_for_absence("First answer.");
    tty.enter("/resume");
    tty.wait_for("Fork: about apples");
    tty.send(format!("{original}\r"));
    tty.wait_for("Second answer.");
    has!(world.run(&["delete", &original]).stderr, "is open");

    drop(tty);
    until("the hosts' exit", || {
        world.processes("perch-host").is_empty()
    });
    world.run(&["delete", &original]).passed();
    has!(world.run(&["conversations"]).stdout, "Fork: about"; not original);
    assert!(world.sessions().is_empty() && !world.path("../perch/state/sessions/1").exists());
    has!(world.all_state(); not "Second answer.");
}

#[test]
fn a_fork_from_before_a_steering_message_does_not_send_it() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.peek(|_| ());
    tty.enter("a wrong turn");
    tty.wait_for("queued: a wrong turn");
    world.model.say("First answer.");
    world.model.say("Second answer.");
    tty.wait_until("the end", |seen| {
        seen.text().contains("Second answer.") && !seen.text().contains("Working")
    });
    tty.enter("/fork 2");
    tty.wait_for_absence("Second answer.");
    tty.send("\x15a better one\r");
    has!(world.model.peek(Request::text), "a better one"; not "a wrong turn");
}

#[test]
fn json_output_has_no_control_that_a_terminal_could_act_on() {
    let world = World::unconfined();
    let turn = world.turn();
    world.model.say("\u{9b}2J");
    has!(turn.finish().stdout, r"\u009b2J"; not "\u{9b}");
    assert_eq!(world.events("assistant")[0]["text"], "\u{9b}2J");
}

#[test]
fn sub_agents_work_at_once_in_fresh_contexts_behind_the_same_cards() {
    let world = world!();
    let tty = world.chat();
    let model = &world.model;
    model.start_calls(&["TASK A", "TASK B"].map(|task| ("spawn_agent", json!({"task": task}))));
    let mut requests = [model.request(), model.request()];
    requests.sort_by_key(Request::last_message);
    let [first, second] = requests;
    assert_eq!(first.items, [Item::User("TASK A".into())]);
    has!(first.body["tools"].to_string(), "exec_command"; not "spawn_agent");
    first.reply(
        "",
        &[(
            "a".into(),
            "exec_command",
            json!({"cmd": "touch $OUTSIDE/f; echo up; sleep 300", "wait_for": "up"}).to_string(),
        )],
    );
    has!(tty.answer("n"), "Let touch write");
    has!(model.result(), "Sandbox denied");
    model.say("ANSWER A");
    second.reply("ANSWER B", &[]);
    let request = model.request();
    assert_eq!(
        request.results(),
        [
            "ANSWER A\nIt left session 1 (touch $OUTSIDE/f; echo up; sleep 300) running.",
            "ANSWER B"
        ]
    );
    has!(tty.wait_for("1 session"), "┊ ● $ touch");
    assert!(!world.path("../outside/f").exists());
}

#[test]
fn the_json_events_are_the_documented_ones() {
    let world = world!();
    let turn = world.turn();
    let model = &world.model;
    model.exec("touch $OUTSIDE/f");
    model.call(
        "edit_file",
        json!({"path": "f", "old_string": "", "new_string": "x"}),
    );
    model.call("update_plan", json!({"plan": []}));
    model.exec_with("true", json!({"sandbox_permissions": "require_escalated"}));
    model.say("done");
    let manual = include_str!("../docs/scripting.md");
    for event in turn
        .finish()
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let row = manual
            .lines()
            .find(|line| line.starts_with(&format!("| `{}` |", event["type"].as_str().unwrap())))
            .unwrap_or_else(|| panic!("{event}"));
        for field in event.as_object().unwrap().keys() {
            if !["type", "seq", "time_ms"].contains(&field.as_str()) {
                has!(row, format!("`{field}`"));
            }
        }
    }
}
