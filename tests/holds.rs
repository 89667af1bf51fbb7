//! Calls that the sandbox pauses, and the grants that let them carry on.

mod cards;
mod git;

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crate::support::Confinement::*;
use crate::support::tty::ESC;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_yes_lets_the_held_command_carry_on_and_lasts_until_it_ends() {
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        // A hold does not depend on how long the command has run.
        world.set("sandbox.retry_window_ms = 0");
        let tty = world.chat();
        let model = &world.model;
        model.start_exec("echo once >> log; echo x > $OUTSIDE/f");
        has!(
            tty.answer("y"),
            format!("Let bash write {}?", world.name("../outside/f")),
            "echo once >> log",
            "session 1 is paused"
        );
        has!(
            model.result(),
            "exited with code 0",
            "Sandbox held: write",
            "the same process carried on"
        );
        assert_eq!(
            (
                world.read("log").as_str(),
                world.read("../outside/f").as_str()
            ),
            ("once\n", "x\n")
        );

        model.start_exec("echo y > $OUTSIDE/f; echo went on");
        tty.answer("n");
        has!(
            model.result(),
            "Sandbox denied: write",
            "the answer was no",
            "went on"
        );
        assert_eq!(
            (world.read("../outside/f").as_str(), world.sessions().len()),
            ("x\n", 2)
        );
    }
}

/// Keeps a command held for longer than its timeout. Gives its result, and the most that it can
/// have run for.
fn hold_past_timeout(world: &World, tty: &Tty, timeout: Duration) -> (String, Duration) {
    let timeout_ms = timeout.as_millis() as u64;
    let call =
        json!({"cmd": "echo x > $OUTSIDE/f", "timeout_ms": timeout_ms, "yield_time_ms": 200_000});
    let started = Instant::now();
    world.model.start_calls(&[("exec_command", call)]);

    let mut held = Duration::ZERO;
    until("the card, or the result", || {
        world.model.has_request() || tty.screen().contains("ready for your answer")
    });
    if !world.model.has_request() {
        std::thread::sleep(timeout);
        held = timeout;
    }
    if !world.model.has_request() {
        tty.answer("y");
    }
    let result = world.model.result();
    (result, started.elapsed() - held)
}

#[test]
fn the_time_that_a_command_is_held_does_not_count_against_its_timeout() {
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        let tty = world.chat();
        world.model.exec("true");

        // On a busy machine the command can time out fairly, and is then given longer.
        let mut timeout = Duration::from_secs(1);
        loop {
            let (result, unheld) = hold_past_timeout(&world, &tty, timeout);
            if !result.to_lowercase().contains("timed out") {
                has!(result, "exited with code 0", "Sandbox held");
                break;
            }
            assert!(unheld >= timeout, "{unheld:?}\n{result}");
            tty.wait_for_absence("Approval");
            timeout *= 2;
        }
    }
}

#[test]
fn one_grant_covers_every_kind_of_change() {
    let table = [
        (
            "echo more >> $OUTSIDE/old; sed -i s/old/new/ $OUTSIDE/old; cat $OUTSIDE/old",
            "new\nmore",
        ),
        ("rm $OUTSIDE/old; ls $OUTSIDE; echo gone", "gone"),
        ("mv $OUTSIDE/old $OUTSIDE/new; ls $OUTSIDE", "new"),
        ("echo mine > f; mv f $OUTSIDE/f; cat $OUTSIDE/f", "mine"),
        (
            "mkdir -p $OUTSIDE/a/b/c; echo deep > $OUTSIDE/a/b/c/f; chmod 600 $OUTSIDE/a/b/c/f; cat $OUTSIDE/a/b/c/f",
            "deep",
        ),
        (
            "cd $OUTSIDE; touch new; mkdir sub; ln -s new link; rm old; ls",
            "link\nnew\nsub",
        ),
    ];
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        let tty = world.chat();
        for (script, output) in table {
            world.shell("rm -rf $OUTSIDE/*; echo old > $OUTSIDE/old");
            world.model.start_exec(&format!("set -e; {script}"));
            tty.answer("y");
            assert_eq!(
                output_of(&world.model.result()),
                output,
                "{confinement:?}: {script}"
            );
        }
    }
}

#[test]
fn answers_are_remembered_for_as_long_as_they_say_and_can_be_revoked() {
    let world = world!();
    world.shell("mkdir $OUTSIDE/a $OUTSIDE/p");
    let tty = world.chat();
    let model = &world.model;
    for key in ["a", "p"] {
        model.start_exec(&format!("touch $OUTSIDE/{key}/1"));
        tty.answer(key);
        has!(model.exec(&format!("touch $OUTSIDE/{key}/2")), "exited with code 0"; not "Sandbox");
    }
    model.say("done");
    let other = world.turn();
    has!(model.exec("touch $OUTSIDE/p/3 $OUTSIDE/a/3"), "a/3 (by touch"; not "p/3 (by");
    model.say("done");
    other.finish();
    assert_eq!(world.shell("ls -A"), "");
    tty.enter("/permissions");
    has!(
        tty.wait_for("(this project)"),
        format!("2  writing in {}", world.name("../outside/p")),
        "(this conversation)"
    );
    tty.enter("/permissions revoke 2");
    tty.wait_for("Revoked");
    assert_eq!(world.sandboxed("touch $OUTSIDE/p/4").code, 1);
}

#[test]
fn a_card_says_what_is_at_stake_and_never_offers_the_home_folder() {
    let world = world!();
    world.shell("mkdir ~/.ssh; touch ~/.bashrc");
    let tty = world.chat();
    let model = &world.model;
    model.start_exec("echo x >> ~/.bashrc; touch ~/.ssh/authorized_keys");
    has!(
        tty.answer("y"),
        "can run outside the sandbox",
        "Let bash write ~/.bashrc?"
    );
    has!(tty.answer("n"), "holds credentials");
    has!(model.exec("touch $PERCH_HOME/state/x $PERCH_HOME/new; chmod 777 ~"), "Sandbox denied"; not "Narrowest");
    assert_eq!(world.read("../home/.bashrc"), "x\n");
}

#[test]
fn a_refusal_can_carry_a_message() {
    let world = world!();
    let tty = world.chat();
    world.model.start_exec("touch $OUTSIDE/f");
    tty.wait_for("ready for your answer");
    tty.send("m");
    tty.wait_for("Tell the model why");
    tty.send("use the build folder\r");
    has!(
        world.model.result(),
        "The person said: use the build folder"
    );
    tty.wait_for_absence("Approval");
}

#[test]
fn esc_on_a_card_ends_the_turn_and_grants_nothing() {
    let world = world!();
    let tty = world.chat();
    world.model.start_exec("touch $OUTSIDE/f");
    tty.wait_for("Approval");
    tty.send(ESC);
    tty.wait_for("Interrupted.");
    assert!(!world.path("../outside/f").exists());
}

/// From a second client, which sends nothing else. Returns when the turn has ended.
fn interrupt_turn(world: &World) {
    let socket = world.path(&format!("../perch/state/run/{}.host", world.conversation()));
    let mut client = UnixStream::connect(socket).unwrap();
    let hello = json!({"type": "hello", "version": 1, "after": null, "attended": true});
    let interrupt = json!({"type": "interrupt"});
    writeln!(client, "{hello}\n{interrupt}").unwrap();
    until("the end of the turn", || {
        !world.events("turn_ended").is_empty()
    });
}

#[test]
fn an_interrupt_leaves_a_command_held_and_its_card_open() {
    let world = world!();
    let tty = world.chat();
    world.model.start_exec("touch $OUTSIDE/f && touch after");
    tty.wait_for("Approval");
    interrupt_turn(&world);

    assert_eq!(world.states(), ["running"]);
    assert!(world.events("approval_settled").is_empty());
    assert!(world.events("receipt").is_empty());

    has!(tty.answer("y"), "Let touch write");
    world.wait_for_file("after", "");
    assert!(world.path("../outside/f").exists());
}

#[test]
fn a_no_after_an_interrupt_is_told_as_it_happened() {
    let world = world!();
    world.set(super::retries::ENDLESS_WINDOW);
    let tty = world.chat();
    world.model.start_exec("touch $OUTSIDE/f");
    tty.wait_for("Approval");
    interrupt_turn(&world);
    tty.answer("n");
    tty.wait_for("has ended");

    tty.enter("go on");
    let request = world.model.request();
    has!(request.results()[0], "Held for approval."; not "Sandbox denied");
    has!(request.last_message(), "the answer was no", "already answered"; not "for a while");
}

#[test]
fn an_interrupt_fails_a_held_edit_and_makes_up_no_answer() {
    let world = world!();
    let tty = world.chat();
    let patch = "*** Begin Patch\n*** Add File: ../outside/f\n+x\n*** End Patch";
    world
        .model
        .start_calls(&[("apply_patch", json!({"patch": patch}))]);
    tty.wait_for("Approval");
    interrupt_turn(&world);
    tty.wait_for_absence("Approval");

    tty.enter("go on");
    has!(world.model.result(), "Sandbox denied"; not "the answer was no");
    assert!(!world.path("../outside/f").exists());
}

#[test]
fn a_background_session_is_held_between_turns_and_the_card_outlives_client_and_host() {
    let world = world!();
    world.shell("mkfifo go");
    let tty = world.chat();
    let model = &world.model;
    model.exec_with(
        "echo up; read < go; touch ~/.bashrc; sleep 300",
        json!({"wait_for": "up"}),
    );
    model.say("started");
    tty.wait_for("started");
    drop(tty);
    world.shell("echo > go");
    until("the card", || {
        !world.events("approval_requested").is_empty()
    });
    world.tui(&["resume", "--last"]).wait_for("Let touch write");
    world.kill("perch-host");
    let tty = world.tui(&["resume", "--last"]);
    has!(
        tty.answer("n"),
        "Let touch write ~/.bashrc?",
        "can run outside the sandbox later"
    );
    tty.wait_for("Sandbox denied: write");
    tty.enter("and now?");
    has!(
        model.request().last_message(),
        "Session 1",
        "Sandbox denied: write",
        "and now?"
    );
}

#[test]
fn a_build_tools_cache_is_at_most_one_card() {
    needs!("npm", "go", "python3", "uv");
    let world = world!();
    world.write("go.mod", "module small\ngo 1.18\n");
    world.write("main.go", "package main\nfunc main() {}\n");
    world.write("package.json", r#"{"name": "small", "version": "1.0.0"}"#);
    world.write(
        "library/package.json",
        r#"{"name": "library", "version": "1.0.0"}"#,
    );
    let wheel = "import zipfile; z = zipfile.ZipFile('tiny-1-py3-none-any.whl', 'w'); z.writestr('tiny.py', ''); z.writestr('tiny-1.dist-info/RECORD', '')
z.writestr('tiny-1.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n'); z.writestr('tiny-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n'); z.close()";
    world.shell(&format!(
        "tar czf library.tgz library; python3 -c \"{wheel}\""
    ));
    let tty = world.chat();
    let model = &world.model;
    let table = [
        (
            "npm install --offline --no-audit --no-update-notifier ./library.tgz",
            Some(".npm"),
        ),
        (
            "GOPROXY=off GOTOOLCHAIN=local go build",
            Some(".cache/go-build"),
        ),
        (
            "uv pip install --offline --no-index --python python3 --target by-uv tiny-1-py3-none-any.whl",
            Some(".cache/uv"),
        ),
        (
            "PATH=/usr/bin:/bin python3 -m pip install --no-index --disable-pip-version-check --target by-pip tiny-1-py3-none-any.whl",
            None,
        ),
    ];
    for (build, cache) in table {
        model.start_exec(build);
        if let Some(cache) = cache {
            has!(tty.answer("y"), format!("A yes opens ~/{cache}"));
        }
        has!(model.result(), "exited with code 0"; not "Sandbox denied");
    }
    assert_eq!(world.events("approval_requested").len(), 3);
    assert_eq!(world.shell("ls -A ~"), ".cache\n.npm\n");
}
