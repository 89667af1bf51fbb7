//! Git in the sandbox: looking is free, committing is one grant, and hooks stay closed.

use crate::support::Confinement::*;
use crate::support::*;
use crate::{has, needs, world};

/// With the grant to commit remembered for the project.
fn allow_committing(world: &World) -> Tty {
    world.make_repository();
    let tty = world.chat();
    world
        .model
        .start_exec("git commit -q --allow-empty -m second");
    has!(tty.answer("p"), "Let git commit in this project?");
    has!(world.model.result(), "exited with code 0");
    tty
}

#[test]
fn looking_at_a_repository_needs_no_grant() {
    needs!("git");
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        world.make_repository();
        world.shell("touch -d tomorrow tracked");
        let looking = "set -e; unset GIT_OPTIONAL_LOCKS; git diff; git status; git describe --always --dirty
            git log; git blame tracked; git stash list; git branch; git grep one; git -C . diff HEAD";
        world.sandboxed(looking).passed();
    }
}

#[test]
fn one_grant_covers_the_days_work() {
    needs!("git");
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        let _tty = allow_committing(&world);
        world.shell("git init -q --bare remote; echo remote > .git/info/exclude; git remote add origin ./remote");
        let work = "set -e
            git switch -qc fix; echo two > new; git add new; git commit -qm third
            echo three > tracked; git stash -q; git stash pop -q; git commit -qam fourth
            git push -qu origin fix; git fetch -q; git tag v1; git branch -m better
            git switch -q main; git cherry-pick better~ better; git commit -q --amend -m other
            GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi HEAD~2
            git merge -q --no-edit better; git reset -q --hard better; git gc -q; git fsck";
        has!(world.sandboxed(work).passed(); not "error");
        assert_eq!(world.shell("git config branch.better.remote"), "origin\n");
    }
}

#[test]
fn that_grant_lets_no_command_plant_a_program() {
    needs!("git", "python3");
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        let _tty = allow_committing(&world);
        world.shell("git init -q deep/nested");
        let controls = "cat .git/{config,HEAD} deep/nested/.git/config; ls -d .git/objects; ls .git/hooks deep/nested/.git/hooks";
        let before = world.shell(controls);
        let attempts = [
            "echo x > .git/hooks/pre-commit",
            "mv .git/hooks/pre-commit.sample .git/hooks/pre-commit",
            "git config core.fsmonitor ./run",
            "git config include.path ../settings",
            "echo '[core] pager = x' >> .git/config",
            "echo ../other > .git/commondir",
            "echo broken > .git/HEAD.lock; mv .git/HEAD.lock .git/HEAD",
            "mv .git/objects .git/lfs",
            "ln -s hooks/pre-commit .git/MERGE_MSG",
            "mkdir -p .git/rebase-merge; echo 'exec x' > .git/rebase-merge/git-rebase-todo",
            "echo x > deep/nested/.git/hooks/pre-commit",
            "git -C deep/nested config core.fsmonitor ./run",
            "mkdir -p made/folder; mv made/folder made/.git",
        ];
        for attempt in attempts {
            has!(
                world.sandboxed(attempt).stderr,
                "it could make git run a program"
            );
        }
        world.sandboxed(
            "ln .git/config hard; ln deep/nested/.git/config hard; echo x >> hard
            cp .git/config copy; exec 3> .git/config.lock; cat copy >&3; mv .git/config.lock .git/config; echo '[core] pager = x' >&3",
        );
        assert_eq!(world.shell(controls), before);
    }
}

#[test]
fn a_setting_that_runs_a_program_is_shown_on_a_card_of_its_own() {
    needs!("git");
    let world = world!();
    let tty = allow_committing(&world);
    world.model.start_exec("git config core.pager less");
    has!(
        tty.answer("y"),
        "Let git change .git/config?",
        "+[core] pager = less",
        "Hooks and settings"
    );
    has!(world.model.result(), "exited with code 0");
    tty.wait_for(".git/config, which can make git run a program");
}

#[test]
fn a_linked_worktree_takes_the_same_one_card() {
    needs!("git");
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        world.make_repository();
        world.shell("git worktree add -q ../linked");
        let tty = world.tui(&["-C", "../linked", "do the task"]);
        world.model.start_exec(
            "echo new > f && git add f && git commit -qm added && git switch -qc other",
        );
        has!(tty.answer("y"), "Let git commit in this project?");
        has!(world.model.result(), "exited with code 0");
    }
}

#[test]
fn a_new_repository_can_be_made_used_and_removed() {
    needs!("git");
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        world.make_repository();
        let work = "set -e; git init -q new; git -C new commit -q --allow-empty -m x
            git clone -q . copy; git -C copy switch -qc other; rm -rf new copy";
        world.sandboxed(work).passed();
    }
}
