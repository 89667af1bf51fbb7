//! What happens past the limits in `docs/settings.md`.

mod boundaries;
mod capped;
mod peers;
mod tenfold;

use crate::support::model::{Request, delta, finish};
use crate::support::world::Running;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn what_is_past_a_limit_is_refused_with_the_limit() {
    needs!("curl");
    let world = world!();
    has!(
        Running::with_input(&mut world.perch(&["exec"]), &vec![b'x'; 9 << 20])
            .finish()
            .stderr,
        "limit of 8 MiB"
    );
    world.shell("truncate -s 4M large.png; truncate -s 1G AGENTS.md");
    has!(
        world.run(&["exec", "see @large.png"]).stderr,
        "limit of 3750 KiB"
    );
    has!(
        world
            .sandboxed("curl -s -H \"x: $(printf %070000d 0)\" http://mock.test/")
            .stdout,
        "limit of 64 KiB"
    );

    let turn = world.start(&["exec", "hello"]);
    world.model.request().begin(&["x".repeat(17 << 20).into()]);
    has!(
        turn.finish().stderr,
        "AGENTS.md is not used: it is larger than the limit of 128 KiB",
        "limit of 16 MiB"
    );
    let tty = world.tui(&[]);
    tty.send(format!("\x1b[200~{}\x1b[201~", "x".repeat(3 << 20)));
    tty.wait_for("limit of 2 MiB");
    world.shell("truncate -s 1G $PERCH_HOME/config.toml");
    has!(world.run(&["doctor"]).stderr, "limit of 1 MiB");
}

#[test]
fn a_reply_past_the_limit_fails_the_turn_and_is_not_stored() {
    let world = World::unconfined();
    let turn = world.start(&["exec", "hello"]);
    let piece = delta(json!({"reasoning_content": "x".repeat(3 << 20)}));
    world
        .model
        .request()
        .begin(&[piece.clone(), piece.clone(), piece, finish("stop")]);
    has!(
        turn.finish().stderr,
        "reply is larger than the limit of 16 MiB"
    );
    assert!(world.events("assistant").is_empty());
}

#[test]
fn file_tools_name_the_limit_that_a_file_is_past() {
    let world = World::unconfined();
    world.shell(
        r"truncate -s 17M huge; printf '\211PNG\r\n\032\n' > large.png; truncate -s 4M large.png",
    );
    world.write("wide", "x".repeat(3000));
    let _turn = world.turn();
    let model = &world.model;
    has!(
        model.call(
            "edit_file",
            json!({"path": "huge", "old_string": "a", "new_string": "b"})
        ),
        "limit of 16 MiB"
    );
    has!(
        model.call("read_file", json!({"path": "large.png"})),
        "limit of 3750 KiB"
    );
    has!(model.call("read_file", json!({"path": "wide"})), "x".repeat(2000), "1000 more bytes"; not "x".repeat(2001));
}

#[test]
fn skills_past_the_limits_are_left_out_with_a_warning() {
    let world = World::unconfined();
    for number in 100..=200 {
        world.write(&format!(".agents/skills/s{number}/SKILL.md"), "A skill.");
    }
    world.shell("truncate -s 129K .agents/skills/s100/SKILL.md");
    let turn = world.start(&["exec", "hello"]);
    has!(world.model.peek(Request::text), "s101", "s199"; not "s100", "s200");
    world.model.say("done");
    has!(
        turn.finish().stderr,
        "limit of 128 KiB",
        "Of 101 skills, those past the limit of 100"
    );
}

#[test]
fn a_skill_whose_front_matter_is_not_valid_yaml_is_still_listed() {
    let world = World::unconfined();
    world.write(
        ".agents/skills/loose/SKILL.md",
        "---\ndescription: Use when: shipping\n---\n",
    );
    world.write(
        ".agents/skills/broken/SKILL.md",
        "---\nname: kept\ndescription:\n  - a list\n---\n",
    );
    let turn = world.start(&["exec", "hello"]);
    has!(
        world.model.peek(Request::text),
        "- loose (",
        "): Use when: shipping",
        "- kept ("
    );
    world.model.say("done");
    has!(turn.finish().stderr, "broken/SKILL.md", "line 4: the description must be text"; not "loose");
}

#[test]
fn a_hooks_verdict_holds_after_a_reason_that_is_too_long_to_pass_on() {
    let world = World::unconfined();
    let answer = json!({"reason": "x".repeat(20_000), "decision": "block"});
    world.write("answer", answer.to_string());
    world.set("hooks.before_tool = [{ command = 'cat answer', format = 'claude' }]");
    let _turn = world.turn();
    has!(world.model.exec("true"), "hook refused", "x".repeat(8192); not "x".repeat(8193));
}

#[test]
fn a_result_takes_no_more_than_a_fifth_of_the_context() {
    let world = World::unconfined();
    world.set("context_window = 20000");
    let _turn = world.turn();
    let result = world
        .model
        .exec_with("seq 100000", json!({"max_output_tokens": 1e30}));
    assert!(
        result.contains("Output cut") && (12_000..17_000).contains(&result.len()),
        "{}",
        result.len()
    );
    has!(
        world.model.write(1, json!({"from_line": 1e30})),
        "Showing output from line"
    );
}

#[test]
fn input_is_said_to_be_queued_or_dropped_only_when_it_is() {
    let world = World::unconfined();
    world.set("context_window = 100000000");
    world.shell("mkfifo go");
    let _turn = world.turn();
    let model = &world.model;
    let start = || {
        model.exec_with(
            "read < go; wc -c",
            json!({"stdin": true, "yield_time_ms": 0}),
        )
    };
    let send =
        |id, bytes: usize| model.write(id, json!({"chars": "x".repeat(bytes), "yield_time_ms": 0}));
    start();
    has!(send(1, 5 << 20), "bytes of input are queued"; not "not sent");
    has!(model.write(1, json!({"close_stdin": true, "yield_time_ms": 0})); not "not sent");
    has!(send(1, 1), "has no open stdin");
    assert!(world.events("notice").is_empty());
    world.shell("echo > go");
    has!(model.type_in(1, ""), "Output:\n5242880\n"; not "bytes of input");

    start();
    send(2, 5 << 20);
    has!(send(2, 7), "\n7 bytes of input were not sent");
    has!(world.events("notice")[0].to_string(), "limit of 4 MiB");
    has!(model.write(2, json!({"signal": "TERM"})), "were never read"; not "not sent", "queued");
    has!(
        world.events("notice")[1].to_string(),
        "before it had read all of it"
    );
}

#[test]
fn what_a_terminal_cuts_from_a_long_line_is_counted() {
    let world = World::unconfined();
    let _turn = world.turn();
    world.model.open_tty("stty -echo; read line; echo ${#line}");
    let result = world.model.type_in(1, &format!("{}\n", "x".repeat(5000)));
    let arrived: usize = output_of(&result).parse().unwrap();
    has!(
        result,
        format!("\n{} bytes of input were dropped", 5000 - arrived)
    );
}

#[test]
fn the_oldest_output_and_unused_checkpoints_are_removed() {
    let world = World::unconfined();
    let turn = world.turn();
    for command in ["echo old", "echo new > f"] {
        world.model.exec(command);
    }
    world.model.say("done");
    turn.finish();
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    let kept = || {
        world.run(&["ps"]).passed();
        world.shell("cd $PERCH_HOME/state; ls sessions; ls checkpoints | grep -o 'db$' || true")
    };
    assert_eq!(kept(), "1\n2\ndb\n");
    let store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
    store
        .execute("UPDATE sessions SET kept_bytes = 600 << 20", [])
        .unwrap();
    world.shell("touch -d '15 days ago' $PERCH_HOME/state/checkpoints/*");
    assert_eq!(kept(), "2\n");
}
