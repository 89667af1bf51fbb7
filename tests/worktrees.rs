//! A worktree for each conversation: making it, applying it and removing it.

mod applying;
mod sub_agents;

use crate::support::*;
use crate::{has, needs, world};

/// Runs `command` as a whole turn of a new conversation in the worktree `name`. Gives its id.
fn work_in(world: &World, name: &str, command: &str) -> String {
    let id = world.detach(&["--worktree", name, "do the task"]);
    finish(world, &id, command);
    id
}

fn finish(world: &World, id: &str, command: &str) {
    has!(world.model.exec(command), "exited with code 0");
    world.model.say("Done.");
    world.run(&["wait", id]).passed();
}

/// As [`World::read`] takes it.
fn in_worktree(world: &World, name: &str, file: &str) -> String {
    let folder = world.shell(&format!("ls -d ../perch/worktrees/*/{name}"));
    format!("{}/{file}", folder.trim())
}

#[test]
fn a_worktree_has_its_own_branch_and_the_ignored_files_that_are_named() {
    needs!("git");
    let world = world!();
    world.make_repository();
    world.set("sandbox.deny_read = ['private.env']");
    world.write(".gitignore", "*.env\nbuild/\n");
    world.write(".worktreeinclude", "\u{feff}*.env \r\n  notes\r\n");
    for name in [
        "app.env",
        "deep/db.env",
        "private.env",
        "build/big",
        "notes",
    ] {
        world.write(name, "secret");
    }
    world.write_program(
        ".git/hooks/post-checkout",
        "#!/bin/sh\ntouch $OUTSIDE/hooked\n",
    );

    world.detach(&["--worktree", "Fix the total, please"]);
    let model = &world.model;
    let seen = model.exec("git branch --show-current; find . -type f; echo changed > tracked");
    has!(seen, "perch/fix-the-total-please", "./app.env", "./deep/db.env", "./tracked"; not "build", "notes", "private");
    has!(model.exec(&format!("cat {}", world.name("private.env"))); not "secret");
    let own = in_worktree(&world, "fix-the-total-please", "private.env");
    world.write(&own, "secret");
    has!(world.sandboxed(&format!("cat {own}")).stdout; not "secret");
    assert_eq!(world.read("tracked"), "one\n");
    assert!(!world.path("../outside/hooked").exists());
    has!(
        world.run(&["worktrees"]).stdout,
        "fix-the-total-please",
        "Fix the total, please"
    );
}

#[test]
fn a_worktree_has_the_repositorys_trust_and_answers_and_commits_on_one_card() {
    needs!("git");
    let world = world!();
    let model = &world.model;
    world.make_repository();
    world.write(
        ".perch/config.toml",
        "env.TRUSTED = 'yes-it-is'\nrules.forbid = ['make deploy']\n",
    );
    world.run(&["trust", "--yes"]).passed();

    let tty = world.tui(&["--worktree", "one", "commit it"]);
    tty.wait_for("worktree one");
    has!(model.exec("echo $TRUSTED"), "yes-it-is");
    has!(model.exec("make deploy"), "rules forbid");
    model.start_exec("echo two > tracked && git commit -qam second");
    has!(tty.answer("p"), "commit in this project");
    has!(model.result(), "exited with code 0");
    model.say("Done.");

    for arguments in [&["exec", "go"][..], &["exec", "--worktree=two", "go"]] {
        let turn = world.start(arguments);
        has!(
            model.exec("git commit -q --allow-empty -m more"),
            "exited with code 0"
        );
        model.say("Done.");
        turn.finish().passed();
    }
}

#[test]
fn what_can_have_no_worktree_is_refused_with_the_reason() {
    needs!("git");
    let world = World::unconfined();
    let refusal = |arguments: &[&str]| {
        let ran = world.run(arguments);
        assert_eq!(ran.code, 1, "{arguments:?}");
        ran.stderr
    };
    has!(
        refusal(&["exec", "--worktree", "a", "go"]),
        "needs a git repository"
    );
    world.shell("git init -q");
    has!(
        refusal(&["exec", "--worktree", "a", "go"]),
        "make one first"
    );
    world.make_repository();
    has!(
        refusal(&["exec", "--worktree", "../a", "go"]),
        "can't name a worktree"
    );
    world.shell("git branch perch/taken");
    has!(
        refusal(&["exec", "--worktree", "taken", "go"]),
        "is there already"
    );
    has!(refusal(&["ps", "--worktree"]), "for a new conversation");
    has!(
        refusal(&["apply", "nothing"]),
        "`perch worktrees` lists them"
    );
    has!(world.run(&["worktrees"]).stdout, "There is no worktree");
}

#[test]
fn a_worktree_is_removed_without_asking_only_if_nothing_is_lost() {
    needs!("git");
    let world = World::unconfined();
    world.make_repository();
    let id = work_in(&world, "kept", "echo work > new");
    let file = in_worktree(&world, "kept", "new");

    let refused = world.run(&["worktrees", "remove", &id]);
    has!(refused.stdout, "not applied: changes to new");
    has!(
        world.run(&["delete", &id]).passed(),
        "The worktree kept stays"
    );
    assert_eq!(world.read(&file), "work\n");
    world.run(&["apply", "--yes", "kept"]).passed();
    has!(world.run(&["worktrees", "remove", "kept"]).passed(), "Removed"; not "branch");
    assert!(!world.path(&file).exists());

    let id = work_in(
        &world,
        "nested",
        "git commit -q --allow-empty -m own; git init -q inner",
    );
    has!(
        world.run(&["worktrees", "remove", "nested"]).stdout,
        "inner repositories: inner"
    );
    let removed = world
        .run(&["worktrees", "remove", "--yes", "nested"])
        .passed();
    has!(removed, "stay on the branch perch/nested");
    world.detach(&["--resume", &id, "go on"]);
    has!(
        world.model.exec("pwd"),
        format!("{}\n", world.root.join("work").display())
    );

    let mut tty = world.tui(&["--worktree"]);
    tty.enter("/quit");
    tty.wait_for("Removed the worktree task");
    tty.wait_for_exit();
    let refs = world.shell("git for-each-ref --format='%(refname)'; git worktree list | wc -l");
    assert_eq!(refs, "refs/heads/main\nrefs/heads/perch/nested\n1\n");
}
