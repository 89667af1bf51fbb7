//! Undo in a repository, which must stay whole.

use super::assert_same;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn rm_rf_of_a_whole_repository_is_undone() {
    needs!("git");
    for confinement in Confinement::among([Confinement::Namespaces, Confinement::Landlock]) {
        let world = world!(confinement);
        world.shell(
            "echo .env > .gitignore; echo KEY=1 > .env; mkdir src; seq 20 | split -l1 - src/",
        );
        world.make_repository();
        world.shell(
            "git gc -q; echo two >> tracked; git commit -qam second; echo unsaved >> tracked",
        );
        let before = world.tree();

        let tty = world.chat();
        world.model.start_exec("rm -rf ./* ./.[!.]*");
        let cards = tty.answer_all_until("y", "Files: deleted .env, .git/ (");
        has!(cards[0], "Let rm remove .git/");
        has!(
            world.model.result(),
            "exited with code 0",
            "Files: deleted .env, .git/ (";
            not "can make git run a program"
        );
        assert_eq!(world.shell("ls -A"), "");
        world.model.say("Gone.");
        until("the turn's end", || !world.events("turn_ended").is_empty());

        let listed = |arguments: &[&str]| world.run(arguments).passed();
        has!(listed(&["changes"]), "deleted   .git/ (", "deleted   .env"; not ".git/HEAD");
        has!(listed(&["changes", ".git"]), "deleted   .git/HEAD");

        tty.enter("/undo");
        has!(
            tty.answer("y"),
            "Bring back .git/ (",
            "Bring back src/ (20 files)"
        );
        tty.wait_for("Restored ");
        assert_same(&world.tree(), &before, "undone");
        assert_eq!(
            world.shell("git fsck 2>&1; git status --short"),
            " M tracked\n"
        );
    }
}

/// One that is nested in the workspace, in which committing needs no card.
fn with_repository(world: &World) {
    world.make_repository();
    world.shell("mkdir ../r; mv .git tracked ../r; mv ../r .");
}

#[test]
fn a_commit_goes_even_after_git_status_has_rewritten_the_index() {
    needs!("git");
    let world = world!();
    with_repository(&world);
    world.shell("cd r; echo afternoon >> tracked; echo db > local.db");
    world.agent("cd r; git reset -q --hard; git clean -qfdx; echo agent > new; git add .; git commit -qm agent");
    let index = world.shell("cksum r/.git/index");
    assert_ne!(
        world.shell("cd r; touch -d yesterday new; git status -s; cd ..; cksum r/.git/index"),
        index
    );

    has!(world.undo(&[]); not "left as they are");
    let state = "cd r; git fsck 2>&1; git log --format=%s; git status -s; cat local.db";
    assert_eq!(world.shell(state), "first\n M tracked\n?? local.db\ndb\n");
}

#[test]
fn what_the_person_has_built_on_a_commit_is_never_broken() {
    needs!("git");
    let cases = [
        (
            "git commit -qm person --allow-empty",
            "left as they are: r/.git.",
            "HEAD",
            "person\nagent\nfirst\n",
        ),
        ("git branch kept", "Restored", "kept", "agent\nfirst\n"),
    ];
    for (later, said, branch, log) in cases {
        let world = world!();
        with_repository(&world);
        world.agent("cd r; echo agent > tracked; git commit -qam agent");
        world.shell(&format!("cd r; {later}"));

        has!(world.undo(&[]), said);
        let state = format!("cd r; git fsck 2>&1; cat tracked; git log --format=%s {branch}");
        assert_eq!(world.shell(&state), format!("one\n{log}"));
    }
}
