//! One card for one intent, and how it is read and answered.

use crate::network::behind_mock_proxy;
use crate::support::Confinement::*;
use crate::support::tty::ESC;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_usual_card_fits_in_ten_rows_takes_arrows_and_folds_to_one_line() {
    needs!("git");
    let world = world!();
    world.make_repository();
    let tty = Tty::spawn(world.perch(&["do the task"]), 24, 80);
    for (command, title) in [
        (
            "git commit -q --allow-empty -m x",
            "Let git commit in this project?",
        ),
        ("echo x >> ~/.bashrc", "Let bash write ~/.bashrc?"),
    ] {
        world.model.start_exec(command);
        let screen = tty.wait_for("ready for your answer");
        let card = &screen[screen.find('╭').unwrap()..screen.find("ready for your").unwrap()];
        assert!(card.lines().count() <= 10, "{card}");
        has!(card, title, "▸ y"; not world.root.to_str().unwrap());

        tty.send(format!("{ESC}[B"));
        tty.wait_for("▸ a");
        tty.send("\r");
        has!(world.model.result(), "exited with code 0");
        has!(tty.wait_for(&format!("✓ {title} Allowed for this conversation")); not "Sandbox held");
    }
}

#[test]
fn a_tools_cache_and_host_are_one_card_which_can_hold_for_all_projects() {
    needs!("python3", "curl");
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        behind_mock_proxy(&world);
        world.set_env("PATH", "/usr/bin:/bin");
        world.write(
            "../home/.config/pip/pip.conf",
            "[global]\nindex-url = http://registry.test/simple\ntrusted-host = registry.test\n",
        );
        let tty = world.chat();
        let model = &world.model;
        // The mock has no package. What counts is that pip gets as far as learning that.
        let download = "python3 -m pip download --disable-pip-version-check --retries 0 tiny; \
            mkdir -p ~/.cache/pip && echo cached > ~/.cache/pip/f && cat ~/.cache/pip/f";
        model.start_exec(download);
        has!(
            tty.answer("g"),
            "Let pip download packages?",
            "A yes opens ",
            "~/.cache/pip",
            "registry.test"
        );
        has!(model.result(), "No matching distribution", "cached"; not "Sandbox denied", "sudo");
        model.say("done");

        let elsewhere = world.run(&[
            "sandbox",
            "-C",
            "../outside",
            "--",
            "sh",
            "-c",
            "touch ~/.cache/pip/g && curl -s registry.test",
        ]);
        has!(elsewhere.passed(), "mock saw");
        tty.enter("/permissions");
        tty.wait_for("connecting to registry.test (all projects)");
    }
}

#[test]
fn the_persons_own_command_is_not_asked_about_git_or_caches_and_two_marks_leave_the_sandbox() {
    needs!("git");
    let world = world!();
    world.make_repository();
    let tty = world.tui(&[]);
    tty.enter("!git checkout -qb fix && mkdir -p ~/.npm/a && echo one > log");
    world.wait_for_file("log", "one");
    tty.enter("!git config core.pager less");
    world.wait_for_file(".git/config", "pager");
    tty.enter("!!echo two > $OUTSIDE/f");
    world.wait_for_file("../outside/f", "two");
    tty.wait_for("no sandbox");
    assert!(world.events("approval_requested").is_empty());

    // What the command runs may be the agent's work.
    tty.enter("!sh -c 'echo x > .git/hooks/pre-commit'");
    has!(tty.answer("n"), "write .git/hooks/pre-commit?");

    world.set("sandbox.deny_read = ['secret']");
    let tty = world.tui(&[]);
    tty.enter("!!echo three > $OUTSIDE/f");
    tty.wait_for("nothing leaves the sandbox");
    assert_eq!(world.read("../outside/f"), "two\n");
}
