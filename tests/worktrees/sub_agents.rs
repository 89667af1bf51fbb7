use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_sub_agent_works_apart_and_its_changes_come_only_when_they_are_fetched() {
    needs!("git");
    let world = world!();
    let model = &world.model;
    world.make_repository();
    world.shell("git config filter.own.smudge 'touch $OUTSIDE/ran; cat'");
    let tty = world.chat();
    model.exec("echo two >> tracked; echo '* filter=own' > .gitattributes");

    model.start_calls(&[(
        "spawn_agent",
        json!({"task": "Try a third line", "worktree": true}),
    )]);
    has!(
        model.peek(|request| request.system.clone()),
        "/try-a-third-line\n"
    );
    let edit = json!({"path": "tracked", "old_string": "two", "new_string": "two\nthree"});
    has!(model.call("edit_file", edit), "Changed tracked");
    model.start_exec(&format!("touch {}", world.name("intruder")));
    tty.answer("n");
    model.say("It has a **third** line.");
    let answer = model.result();
    tty.wait_for("It has a third line.");
    assert_eq!(world.read("tracked"), "one\ntwo\n");
    assert!(!world.path("../outside/ran").exists() && !world.path("intruder").exists());

    world.shell("git config --unset filter.own.smudge");
    has!(
        model.exec(answer.split('`').nth(1).unwrap()),
        "exited with code 0"
    );
    assert_eq!(world.read("tracked"), "one\ntwo\nthree\n");
    has!(
        world
            .run(&["worktrees", "remove", "try-a-third-line"])
            .passed(),
        "Removed"
    );

    model.start_calls(&[(
        "spawn_agent",
        json!({"task": "Only look", "worktree": true}),
    )]);
    model.say("Nothing to do.");
    has!(model.result(), "It changed no file.");
    has!(world.run(&["worktrees"]).stdout, "There is no worktree");

    world.write(".git/info/exclude", "report\n");
    model.start_calls(&[("spawn_agent", json!({"task": "Report", "worktree": true}))]);
    model.exec("echo found > report");
    model.say("See the report.");
    has!(model.result(), "only in ignored files");
    assert_eq!(
        world.read(&super::in_worktree(&world, "report", "report")),
        "found\n"
    );
}

#[test]
fn a_repository_that_a_command_has_made_lends_no_worktree() {
    needs!("git");
    let world = world!();
    let _turn = world.turn();
    let make = "git init -q && git -c user.name=a -c user.email=a@example.invalid commit -qm a --allow-empty";
    has!(world.model.exec(make), "exited with code 0");
    let refusal = world
        .model
        .call("spawn_agent", json!({"task": "go", "worktree": true}));
    has!(refusal, "was there when this conversation was opened");
}
