//! Commands on another machine, over a real SSH link that gets cut.

use crate::support::ssh::{Link, Ssh};
use crate::support::tty::{DETACH, ESC};
use crate::support::world::KEY;
use crate::support::*;
use crate::{has, needs, world};

macro_rules! far {
    ($world:ident, $ssh:ident $(, $confinement:expr)?) => {
        let $world = world!($($confinement)?);
        let Some($ssh) = Ssh::start(&$world) else {
            return;
        };
        $world.set("environment = \"box\"");
    };
}

mod copying;
mod ports;

/// Makes the environment `box` one whose command passes its arguments as they are, like `docker exec`.
fn use_container(world: &World) {
    world.write("../far/project/README", "");
    world.set(&format!(
        r#"environment = "box"
        [environments.box]
        command = ["env", "-i", "HOME={}", "PATH=/usr/bin:/bin"]
        workspace = "~/project""#,
        world.name("../far")
    ));
}

#[test]
fn commands_files_the_shell_and_receipts_are_those_of_the_far_machine() {
    far!(world, _ssh);
    world.set("environment = \"\"\nbackend = \"local-persistent\"");
    world.write(
        "../far/.bash_profile",
        "greet() { echo hello from $SIDE; }\n",
    );
    world.write("../far/project/AGENTS.md", "FAR RULES");
    world.write("../far/project/.claude/commands/go.md", "FAR COMMAND");
    world.write("../far/project/api/AGENTS.md", "FAR FOLDER");
    let turn = world.start(&["exec", "--env", "box", "/go"]);
    let model = &world.model;
    has!(model.peek(|request| request.text()), "FAR COMMAND");
    model.call("read_file", json!({"path": "api/none"}));
    has!(model.peek(|request| request.text()), "FAR FOLDER");
    has!(
        model.peek(|request| request.system.clone()),
        "FAR RULES",
        format!("Workspace: {}", world.name("../far/project"))
    );
    let surroundings = model.exec("greet; pwd; env; mkdir sub; cd sub");
    has!(surroundings, "hello from far", world.name("../far/project"); not KEY);
    model.call(
        "edit_file",
        json!({"path": "f", "old_string": "", "new_string": "written\n"}),
    );
    assert_eq!(
        (
            world.read("../far/project/sub/f").as_str(),
            model
                .call("read_file", json!({"path": "~/project/sub/f"}))
                .as_str()
        ),
        ("written\n", "1\twritten\n")
    );
    has!(
        model.exec("touch ~/f"),
        format!("Sandbox denied: write {} (by touch", world.name("../far/f"))
    );
    has!(
        model.exec_with("true", json!({"workdir": "mistyped"})),
        "nothing was run"
    );
    has!(model.exec("seq 6000000"), "Output:\n1\n2\n", "\n6000000\n");
    until("the far side to forget them", || {
        world
            .shell("ls ../far/.local/state/perch/served")
            .is_empty()
    });
    model.say("done");
    assert_eq!(turn.finish().code, 0);
    assert_eq!(world.states(), ["exited"; 3]);
    let log = world.run(&["logs", "3"]).stdout;
    assert!(log.starts_with("1\n2\n") && log.ends_with("\n6000000\n") && log.len() < 35 << 20);
    assert!(
        !world.path("../far/.local/state/perch/perch.db").exists() && world.shell("ls").is_empty()
    );
}

#[test]
fn vim_esc_attach_and_a_hold_all_survive_a_cut_link() {
    needs!("vim");
    far!(world, ssh);
    let tty = world.terminal_of_session_size(&["do the task"]);
    let model = &world.model;
    let vim = session_id(&model.open_tty("vim -u NONE -N notes.txt"));
    model.type_in(vim, "iby the model\x1b");
    model.start_exec("for i in $(seq 99999); do echo tick $i; echo $i > ticks; sleep 0.02; done");
    tty.wait_for("tick 3");
    ssh.set(Link::Down);
    tty.wait_for("unreachable");
    tty.send(ESC);
    tty.wait_for("Interrupted.");
    let ticks = || {
        eventually("a tick", || {
            world
                .read("../far/project/ticks")
                .trim()
                .parse::<usize>()
                .ok()
        })
    };
    let at_the_cut = ticks();
    until("ticks with no link", || ticks() > at_the_cut + 10);
    assert_eq!(world.states(), ["running"; 2]);
    ssh.set(Link::Up);
    tty.wait_for_absence("unreachable");

    tty.enter("/attach 1");
    tty.wait_for("by the model");
    tty.wait_for("detaches");
    ssh.set(Link::Down);
    tty.wait_for("keys are sent when the link is back");
    tty.send("oby the person\x1b:w\r");
    ssh.set(Link::Up);
    world.wait_for_file("../far/project/notes.txt", "by the model\nby the person\n");
    tty.wait_for("by the person");
    tty.send(DETACH);
    tty.wait_for("mock-model ·");

    tty.enter("go on");
    model.start_exec("echo once >> log; echo x > $OUTSIDE/f");
    tty.wait_for("Let bash write");
    ssh.set(Link::Down);
    tty.wait_for("unreachable");
    tty.answer("y");
    ssh.set(Link::Up);
    has!(
        model.result(),
        "exited with code 0",
        "the same process carried on"
    );
    assert_eq!(
        (
            world.read("../far/project/log").as_str(),
            world.read("../outside/f").as_str()
        ),
        ("once\n", "x\n")
    );

    assert_eq!(world.events("approval_requested").len(), 1);
    drop(tty);
    world.kill("perch-host");
    world.terminal(&["attach", "1"]).wait_for("by the person");
    world.run(&["clean"]).passed();
    let log = world.run(&["logs", "2"]).stdout;
    assert!(
        log.lines().count() > at_the_cut + 10
            && log
                .lines()
                .zip(1..)
                .all(|(line, number)| line == format!("tick {number}")),
        "{log}"
    );
    assert!(world.states() == ["killed", "killed", "exited"] && world.processes("vim").is_empty());
}

#[test]
fn input_and_commands_whose_answers_were_lost_are_not_repeated() {
    far!(world, ssh);
    world.set("sandbox_mode = \"danger-full-access\"");
    // Input waits for a checkpoint, so it would never be sent over a link that gives no answers.
    world.set("checkpoints = false");
    let _turn = world.turn();
    let model = &world.model;
    let cat = session_id(&model.exec_with("cat > lines", json!({"stdin": true})));
    ssh.set(Link::Deaf);
    model.start_calls(&[(
        "write_stdin",
        json!({"session_id": cat, "chars": "one\n", "yield_time_ms": 0}),
    )]);
    world.wait_for_file("../far/project/lines", "one\n");
    // Only the missing heartbeats can end this call.
    has!(model.result(), "can't be reached");
    ssh.set(Link::Up);
    model.write(cat, json!({"chars": "two\n", "close_stdin": true}));
    assert_eq!(world.read("../far/project/lines"), "one\ntwo\n");

    // The command starts, and the news of that is lost, so the host must ask for it again. Its
    // length lets the link tell it from the questions that the host asks first.
    let runs = || world.read("../far/project/runs");
    ssh.set(Link::DeafAfter(30_000));
    model.start_exec(&format!("echo unheard >> runs #{}", "x".repeat(60_000)));
    world.wait_for_file("../far/project/runs", "unheard");
    ssh.set(Link::Up);
    has!(model.result(), "exited with code 0");
    assert_eq!(runs(), "unheard\n");

    // These cuts race with the start, so a command may be refused. None may run twice.
    let mut results = Vec::new();
    for attempt in 0..4 {
        model.start_exec(&format!("echo attempt-{attempt} >> runs"));
        ssh.set(Link::Up);
        results.push(model.result());
    }
    until("their ends", || !world.states().contains(&"running".into()));
    for (attempt, result) in results.iter().enumerate() {
        let count = runs().matches(&format!("attempt-{attempt}")).count();
        let least = usize::from(result.contains("exited with code 0"));
        assert!((least..=1).contains(&count), "{count} runs of:\n{result}");
    }
}

#[test]
fn a_missing_or_mismatched_binary_gets_a_clear_message() {
    far!(world, _ssh);
    let later_release = r#"#!/bin/sh
        echo 'a banner'
        echo '{"type":"hello","version":99,"release":"9.0.0"}'
        cat >/dev/null"#;
    world.write_program("../later", later_release);
    let table = [
        ("binary", "/no/such/perch", "must be installed there"),
        ("binary", &world.name("../later"), "it has perch 9.0.0"),
        (
            "workspace",
            "/no/such/folder",
            "can't work in /no/such/folder",
        ),
    ];
    for (key, value, reason) in table {
        let ran = world.run(&[
            "exec",
            "-c",
            &format!("environments.box.{key}={value}"),
            "hello",
        ]);
        assert!(ran.code == 1 && !world.model.has_request());
        has!(ran.stderr, "can't reach the environment box", reason);
    }
    has!(
        world.run(&["exec", "--env", "other", "hello"]).stderr,
        "no [environments.other]; they have: box"
    );
}

#[test]
fn a_session_whose_machine_stays_away_can_be_given_up() {
    far!(world, ssh);
    let turn = world.start(&["exec", "--keep", "start it"]);
    world
        .model
        .exec_with("echo up; sleep 300", json!({"wait_for": "up"}));
    world.model.say("started");
    turn.finish().passed();
    ssh.set(Link::Down);
    has!(
        world.run(&["kill", "1"]).stderr,
        "can't be reached",
        "--abandon 1"
    );
    world.run(&["kill", "--abandon", "1"]).passed();
    assert_eq!(world.states(), ["lost"]);
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
}
