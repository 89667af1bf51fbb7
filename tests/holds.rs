//! Calls that the sandbox pauses, and the grants that let them carry on.

use crate::support::Confinement::*;
use crate::support::tty::ESC;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_yes_lets_the_held_command_carry_on_and_lasts_until_it_ends() {
    for confinement in [Namespaces, Landlock] {
        let world = world!(confinement);
        let (tty, model) = (world.chat(), &world.model);
        model.start_exec("echo once >> log; sleep 1; echo x > $OUTSIDE/f");
        has!(
            tty.answer("y"),
            format!("Let it write {}?", world.name("../outside/f")),
            "echo once >> log",
            "nothing runs twice"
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

#[test]
fn the_time_that_a_command_is_held_does_not_count_against_its_timeout() {
    const TIMEOUT_MS: u64 = 5000;
    for confinement in [Namespaces, Landlock] {
        let world = world!(confinement);
        let (tty, model) = (world.chat(), &world.model);
        model.exec("true");
        model.start_calls(&[(
            "exec_command",
            json!({"cmd": "echo x > $OUTSIDE/f", "timeout_ms": TIMEOUT_MS}),
        )]);
        tty.wait_for("Approval");
        std::thread::sleep(std::time::Duration::from_millis(TIMEOUT_MS));
        tty.answer("y");
        has!(model.result(), "exited with code 0"; not "Timed out");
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
    for confinement in [Namespaces, Landlock] {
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
    let (tty, model) = (world.chat(), &world.model);
    for key in ["a", "p"] {
        model.start_exec(&format!("touch $OUTSIDE/{key}/1"));
        tty.answer(key);
        has!(model.exec(&format!("touch $OUTSIDE/{key}/2")), "exited with code 0"; not "Sandbox");
    }
    model.say("done");
    let other = world.turn();
    has!(model.exec("touch $OUTSIDE/p/3 $OUTSIDE/a/3"), "a/3 (by touch"; not "p/3");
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
    let (tty, model) = (world.chat(), &world.model);
    model.start_exec("echo x >> ~/.bashrc; touch ~/.ssh/authorized_keys");
    has!(
        tty.answer("y"),
        "can run outside the sandbox",
        format!("allow writing the file {}", world.name("../home/.bashrc"))
    );
    has!(tty.answer("n"), "holds credentials");
    has!(model.exec("touch $PERCH_HOME/state/x $PERCH_HOME/new; chmod 777 ~"), "Sandbox denied"; not "Narrowest");
    assert_eq!(world.read("../home/.bashrc"), "x\n");
}

#[test]
fn esc_fails_a_held_call_and_a_refusal_can_carry_a_message() {
    let world = world!();
    let (tty, model) = (world.chat(), &world.model);
    model.start_exec("touch $OUTSIDE/f");
    tty.wait_for("ready for your answer");
    tty.send("m");
    tty.wait_for("Tell the model why");
    tty.send("use the build folder\r");
    has!(model.result(), "The person said: use the build folder");
    tty.wait_for_absence("Approval");
    model.start_exec("touch $OUTSIDE/f; touch after");
    tty.wait_for("Approval");
    tty.send(ESC);
    tty.wait_for("Interrupted.");
    world.wait_for_file("after", "");
    tty.wait_for_absence("Approval");
    assert!(!world.path("../outside/f").exists());
}

#[test]
fn a_background_session_is_held_between_turns_and_the_card_outlives_client_and_host() {
    let world = world!();
    world.shell("mkfifo go");
    let (tty, model) = (world.chat(), &world.model);
    model.exec_with(
        "echo up; read < go; touch $OUTSIDE/f; sleep 300",
        json!({"wait_for": "up"}),
    );
    model.say("started");
    tty.wait_for("started");
    drop(tty);
    world.shell("echo > go");
    until("the card", || {
        !world.events("approval_requested").is_empty()
    });
    world.tui(&["resume", "--last"]).wait_for("Let it write");
    world.kill("perch-host");
    let tty = world.tui(&["resume", "--last"]);
    tty.answer("n");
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
fn one_grant_of_the_real_git_folder_lets_a_commit_through() {
    needs!("git");
    let world = world!();
    world.make_repository();
    world.shell("git worktree add -q ../linked");
    for folder in [".", "../linked"] {
        let (tty, model) = (world.tui(&["-C", folder, "do the task"]), &world.model);
        model.start_exec("echo new > f && git add f && git commit -qm added");
        has!(
            tty.answer("a"),
            format!("allow writing in {} ", world.name(".git")),
            "hooks and config"
        );
        has!(model.result(), "exited with code 0");
        has!(tty.screen(); not "can make git run");
        model.exec("git config core.pager less");
        tty.wait_for(".git/config, which can make git run a program");
        model.say("done");
    }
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
        "mkdir ~/.cache; tar czf library.tgz library; python3 -c \"{wheel}\""
    ));
    let (tty, model) = (world.chat(), &world.model);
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
        cache.into_iter().for_each(|cache| {
            has!(
                tty.answer("y"),
                format!("allow writing in {}/{cache} ", world.name("../home"))
            )
        });
        has!(model.result(), "exited with code 0"; not "Sandbox denied");
    }
    assert_eq!(world.events("approval_requested").len(), 3);
    assert_eq!(world.shell("ls -A ~"), ".cache\n.npm\n");
}
