use super::{finish, in_worktree, work_in};
use crate::support::*;
use crate::{has, needs};

const POEM: &str = "a\nb\nc\nd\ne\nf\ng\nh\n";

fn with_poem() -> World {
    let world = World::unconfined();
    world.write("poem", POEM);
    world.write("old/gone", "gone\n");
    world.make_repository();
    world
}

#[test]
fn work_that_is_committed_or_not_joins_the_persons_own_and_can_be_undone() {
    needs!("git");
    let world = with_poem();
    let work = "sed -i s/a/A/ poem; git rm -rq old; git commit -qam first; \
        mkdir -p new/deep; printf '\\0\\1' > 'new/deep/a b'; ln -s poem link; chmod +x tracked";
    let id = work_in(&world, "w", work);
    world.shell("sed -i s/h/H/ poem; git add poem; echo mine > untracked");
    let state = "git status --short; cat poem; ls -A";
    let before = world.shell(state);

    let unasked = world.run(&["apply", &id]);
    has!(unasked.stdout, "-a\n+A", "-gone", "new mode 100755"; not "untracked", "+H");
    has!(unasked.stderr, "pass --yes");
    assert_eq!(world.shell(state), before);

    has!(
        world.run(&["apply", "--yes", &id]).passed(),
        "Applied 5 files"
    );
    assert_eq!(world.read("link"), "A\nb\nc\nd\ne\nf\ng\nH\n");
    assert_eq!(world.read("new/deep/a b"), "\0\u{1}");
    let after =
        world.shell("test -x tracked; git diff --cached --name-only; git log --oneline | wc -l");
    assert_eq!(after, "poem\n1\n");
    has!(world.run(&["apply", &id]).passed(), "Nothing is left");

    world.run(&["undo", "--yes"]).passed();
    assert_eq!(world.shell(state), before);
    has!(
        world.run(&["apply", "--yes", &id]).passed(),
        "Applied 5 files"
    );
}

#[test]
fn a_second_apply_brings_only_what_is_new() {
    needs!("git");
    let world = with_poem();
    let id = work_in(&world, "w", "sed -i s/a/first/ poem; echo draft > draft");
    world.run(&["apply", "--yes", &id]).passed();
    world.shell("sed -i s/h/H/ poem; git commit -qam mine");

    world.detach(&["--resume", &id, "again"]);
    world.model.peek(|_| ());
    has!(world.run(&["apply", "--yes", &id]).stderr, "is running");
    finish(&world, &id, "sed -i s/first/second/ poem; rm draft");
    has!(
        world.run(&["apply", "--yes", &id]).passed(),
        "-first\n+second",
        "Applied 2 files"
    );
    assert_eq!(world.read("poem"), "second\nb\nc\nd\ne\nf\ng\nH\n");
    assert!(!world.path("draft").exists());
}

#[test]
fn an_apply_that_was_killed_after_its_last_file_is_finished_by_the_next() {
    needs!("git");
    let world = with_poem();
    let id = work_in(&world, "w", "echo first >> poem");
    world.shell("cp -a $PERCH_HOME/state/worktrees ../unapplied");
    world.run(&["apply", "--yes", &id]).passed();
    world.shell("cp -a ../unapplied/. $PERCH_HOME/state/worktrees");
    has!(world.run(&["apply", &id]).passed(), "Nothing is left");

    world.detach(&["--resume", &id, "again"]);
    finish(&world, &id, "echo second >> poem");
    world.run(&["apply", "--yes", &id]).passed();
    assert_eq!(world.read("poem"), format!("{POEM}first\nsecond\n"));
}

#[test]
fn the_copies_of_the_index_stay_while_an_apply_asks_and_go_once_it_is_killed() {
    needs!("git");
    let world = with_poem();
    let id = work_in(&world, "w", "echo more >> poem");
    let copies_after_a_sweep = || {
        world.run(&["ps"]).passed();
        let found = world.shell("find $PERCH_HOME/state/run -name index");
        found.lines().count()
    };
    let mut asking = world.terminal(&["apply", &id]);
    asking.wait_for("[y/N]");
    assert_eq!(copies_after_a_sweep(), 2);
    asking.kill();
    assert_eq!(copies_after_a_sweep(), 0);
}

#[test]
fn a_conflict_changes_nothing_and_can_be_handed_back() {
    needs!("git");
    let world = with_poem();
    let id = work_in(&world, "w", "sed -i s/a/agent/ poem; echo new > new");
    world.shell("sed -i s/a/mine/ poem");
    let mine = world.read("poem");
    let refused = world.run(&["apply", "--yes", &id]);
    assert_eq!(refused.code, 1);
    has!(refused.stdout, "conflicts with", "in: poem");
    assert!(world.read("poem") == mine && !world.path("new").exists());

    let tty = world.tui(&["resume", &id]);
    tty.enter("/apply");
    has!(tty.answer("y"), "Hand it back to the agent?", "poem");
    has!(
        world.model.peek(|request| request.last_message()),
        "conflicts in: poem"
    );
    has!(
        world.read(&in_worktree(&world, "w", "poem")),
        "<<<<<<<",
        "mine\n=======\nagent"
    );
    finish(&world, &id, "true");
    has!(
        world.run(&["apply", "--yes", &id]).stderr,
        "there is a conflict"
    );

    has!(
        world.run(&["apply", "--hand-back", &id]).stderr,
        "is resolving"
    );
    finish(&world, &id, "sed -i '/^[<=>]/d' poem");
    tty.wait_for_absence("Working");
    tty.enter("/apply");
    tty.wait_for("ready for your answer");
    world.write("new", "made meanwhile");
    tty.answer("y");
    tty.wait_for("have changed since that was shown");
    world.shell("rm new");
    world.run(&["apply", "--yes", &id]).passed();
    assert_eq!(world.read("poem"), POEM.replace("a\n", "mine\nagent\n"));
}

#[test]
fn applying_runs_nothing_that_the_agent_left_and_overwrites_no_ignored_file() {
    needs!("git");
    let world = with_poem();
    world.write(".git/info/exclude", ".env\n");
    world.write(".env", "mine\n");
    let trap = "touch $OUTSIDE/ran; cat";
    let work = format!(
        "git init -q inner; cd inner; echo '* filter=trap' > .gitattributes; echo a > a; git add .; \
         git commit -qm a; cd ..; git add inner 2>/dev/null; echo b > inner/a; \
         git -C inner config filter.trap.clean '{trap}'; git -C inner config core.fsmonitor '{trap}'; \
         echo theirs > .env; git add -f .env"
    );
    let id = work_in(&world, "w", &work);
    has!(world.run(&["apply", "--yes", &id]).stdout, "in: .env");
    assert_eq!(world.read(".env"), "mine\n");

    world.shell("rm .env");
    has!(
        world.run(&["apply", "--yes", &id]).passed(),
        "not applied: inner"
    );
    assert!(!world.path("../outside/ran").exists());
}

#[test]
fn a_link_in_place_of_an_ignored_folder_is_a_conflict_and_a_file_in_place_of_a_tracked_one_is_none()
{
    needs!("git");
    let world = with_poem();
    world.write(".git/info/exclude", "data/\n");
    world.write("data/precious", "mine");
    let id = work_in(
        &world,
        "w",
        "ln -s /nowhere data; rm -r old; echo file > old",
    );
    has!(
        world.run(&["apply", "--yes", "--hand-back", &id]).stdout,
        "in: data."
    );
    assert_eq!(world.read("data/precious"), "mine");

    has!(
        world.model.peek(|request| request.last_message()),
        "ignored files where you have put: data"
    );
    finish(&world, &id, "rm data");
    world.run(&["apply", "--yes", &id]).passed();
    assert_eq!(world.read("old"), "file\n");
}

#[test]
fn work_that_was_applied_and_then_replaced_is_not_dropped_unasked() {
    needs!("git");
    let world = with_poem();
    work_in(&world, "w", "sed -i s/a/agent/ poem; echo new > new");
    world.run(&["apply", "--yes", "w"]).passed();
    world.run(&["undo", "--yes"]).passed();
    world.shell("sed -i s/a/mine/ poem");

    has!(
        world.run(&["apply", "--yes", "w"]).passed(),
        "+new",
        "applied before to: poem"
    );
    has!(world.read("poem"), "mine"; not "agent");
    let refused = world.run(&["worktrees", "remove", "w"]);
    assert_eq!(refused.code, 1);
    has!(refused.stdout, "replaced since, in poem");

    world.shell("sed -i '1i agent' poem");
    world.run(&["worktrees", "remove", "w"]).passed();
}

#[test]
fn handing_back_a_binary_conflict_keeps_both_sides() {
    needs!("git");
    let world = with_poem();
    let id = work_in(&world, "w", "printf 'agent\\0' > poem");
    world.write("poem", "mine\0");
    world.run(&["apply", "--hand-back", &id]);
    let message = world.model.request().last_message();
    let commit = message.rsplit(' ').next().unwrap().trim_end_matches('.');
    assert_eq!(world.shell(&format!("git show {commit}:poem")), "mine\0");
    assert_eq!(world.read(&in_worktree(&world, "w", "poem")), "agent\0");
}

#[test]
fn files_that_git_was_told_to_overlook_are_merged_and_no_filter_of_the_agents_runs() {
    needs!("git");
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        let world = with_poem();
        world.shell(&format!(
            "git config filter.own.clean 'sh clean.sh'; git update-index {flag} poem"
        ));
        let trap =
            "echo 'touch $OUTSIDE/ran; cat' > clean.sh; echo 'poem filter=own' > .gitattributes";
        work_in(&world, "w", &format!("sed -i s/a/A/ poem; {trap}"));
        has!(
            world.run(&["worktrees", "remove", "w"]).stdout,
            "not applied"
        );
        assert!(!world.path("../outside/ran").exists());

        world.shell("git config --unset filter.own.clean; sed -i s/h/H/ poem");
        world.run(&["apply", "--yes", "w"]).passed();
        has!(world.read("poem"), "A\n", "H\n");
    }
}
