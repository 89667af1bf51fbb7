//! Commands get the environment of the person's terminal, without its interactive habits.

use crate::support::*;
use crate::{has, needs, world};

/// A world for each shell, with these start-up commands.
fn shells(start_up: &str) -> impl Iterator<Item = World> {
    [("bash", ".bash_profile"), ("zsh", ".zshenv")]
        .into_iter()
        .map(move |(shell, file)| {
            let world = World::unconfined();
            world.set_env("SHELL", find_program(shell).unwrap().display());
            world.write(&format!("../home/{file}"), start_up);
            world
        })
}

#[test]
fn the_launching_terminal_wins_and_the_login_shell_fills_gaps() {
    needs!("zsh");
    let launches = [
        ("xterm", "~/new:/usr/bin:/bin", "new"),
        ("xterm", "~/other:/usr/bin:/bin", "system"),
        ("xterm", "/usr/bin:/bin", "old"),
        ("dumb", "~/other:/usr/bin:/bin", "old"),
        ("dumb", "~/new:/usr/bin:/bin", "new"),
    ];
    for (term, path, expected) in launches {
        for world in shells("export PATH=~/old:$PATH TOOL_BIN=old ONLY_LOGIN=filled") {
            for version in ["old", "new"] {
                world.write_program(
                    &format!("../home/{version}/basename"),
                    &format!("#!/bin/sh\necho {version}"),
                );
            }
            world.set_env("TERM", term);
            world.set_env("PATH", path.replace('~', &world.name("../home")));
            world.set_env("TOOL_BIN", "new");
            let _turn = world.turn();
            let result = world
                .model
                .exec("basename system; echo $TOOL_BIN $ONLY_LOGIN");
            assert_eq!(
                output_of(&result),
                format!("{expected}\nnew filled"),
                "{term} {path}"
            );
        }
    }
}

#[test]
fn a_function_has_its_helpers_and_variables() {
    needs!("zsh");
    let start_up = r#"greeting=hello MY_TOKEN=dummy-token unused=1
        _inner() { echo "$greeting $1$MY_TOKEN"; }; _do_greet() { _inner "$1"; }; _complete() { :; }
        about() { echo $UID $EUID $PPID $SHELLOPTS $BASHOPTS $BASH_VERSINFO $RANDOM $status $path; }
        _wrapper() { _do_$1 "$2"; }; alias git=_wrapper"#;
    for world in shells(start_up) {
        let _turn = world.turn();
        let result = world
            .model
            .exec("git greet you; echo \"[$unused]\"; command -v _complete");
        assert_eq!(output_of(&result), "hello you\n[]");
    }
}

#[test]
fn a_standard_command_means_what_it_says() {
    needs!("zsh");
    let start_up = r#"alias cp='cp -i' cat='cat -n' show='command cat'; rm() { command rm -i "$@"; }
        [ -z "$ZSH_VERSION" ] || alias -g G='| grep'"#;
    for world in shells(start_up) {
        world.shell("echo a > a; echo b > b; echo c > c");
        let _turn = world.turn();
        assert_eq!(
            output_of(
                &world
                    .model
                    .exec("cp a b && rm c; cat b; show b; ls; echo G")
            ),
            "a\na\na\nb\nG"
        );
    }
}

#[test]
fn zsh_takes_commands_that_are_written_for_bash() {
    needs!("zsh");
    let script = r#"grep -r x --include=*.py .; echo a[1] === 'a\nb'
        words='a b'; for word in $words; do echo $word; done
        list=(one two); echo ${list[0]} ${list[1]} $word:src
        for path in a.py; do cat $path; done; status=3; echo $status $#
        text='f(b) ~'; pattern='*.py'; echo $text $pattern"#;
    for world in shells("first() { local list=(one two); echo $list[1]; }") {
        world.write("a.py", "x\n");
        let _turn = world.turn();
        for login in [true, false] {
            let result = world.model.exec_with(script, json!({"login": login}));
            assert_eq!(
                output_of(&result),
                "./a.py:x\na[1] === a\\nb\na\nb\none two b:src\nx\n3 0\nf(b) ~ a.py"
            );
        }
        // The person's own functions are written for their shell.
        has!(
            world
                .model
                .exec("[ -z \"$ZSH_VERSION\" ] && echo one || first"),
            "Output:\none\n"
        );
    }
}

#[test]
fn the_persons_own_command_is_plain_zsh() {
    needs!("zsh");
    let world = World::unconfined();
    world.set_env("SHELL", find_program("zsh").unwrap().display());
    let tty = world.tui(&[]);
    tty.enter("!list=(one two); echo got-$list[2]");
    tty.wait_for("got-two");
}

#[test]
fn no_editor_waits_on_pipes_and_none_pretends_to_have_edited() {
    needs!("git");
    let world = World::unconfined();
    world.make_repository();
    world.shell(
        "git checkout -qb side; echo side > tracked; git commit -qam side
        git checkout -q main; echo main > tracked; git commit -qam main; git checkout -q side
        git config --global core.editor 'sleep 300;'; git config --global sequence.editor 'sleep 300;'",
    );
    world.set_env("EDITOR", "vim");
    let _turn = world.turn();
    let model = &world.model;
    has!(
        model.exec("git rebase main; echo both > tracked; git add tracked; git rebase --continue"),
        "exited with code 0",
        "the message was not edited"
    );
    assert_eq!(world.shell("git log --format=%s"), "side\nmain\nfirst\n");
    for command in [
        "git rebase -i HEAD~2",
        "git commit --allow-empty",
        "git tag -a v1",
        "sh -c \"$VISUAL tracked\"",
        "GIT_SEQUENCE_EDITOR='sed -i.bak s/^pick/reword/' git rebase -i HEAD~1",
    ] {
        has!(model.exec(command), "No editor without tty"; not "exited with code 0");
    }
    assert_eq!(
        output_of(&model.open_tty("echo $EDITOR $GIT_EDITOR")),
        "vim"
    );
}

#[test]
fn the_persistent_shell_carries_an_editor_only_if_a_command_chose_it() {
    let world = World::unconfined();
    world.set("backend = \"local-persistent\"");
    world.set_env("EDITOR", "vim");
    let _turn = world.turn();
    let model = &world.model;
    has!(model.open_tty("echo $EDITOR"), "vim");
    has!(
        model.exec("echo $EDITOR; export GIT_EDITOR=true"),
        "No editor without tty"
    );
    has!(model.open_tty("echo $EDITOR $GIT_EDITOR"), "vim true");
    assert_eq!(output_of(&model.exec("echo $GIT_EDITOR")), "true");
}

#[test]
fn a_function_does_not_bring_the_providers_key_along() {
    needs!("zsh");
    for world in shells(&format!(
        "copy={}; ask() {{ echo \"[$copy]\"; }}",
        world::KEY
    )) {
        let _turn = world.turn();
        assert_eq!(output_of(&world.model.exec("ask")), "[]");
    }
}

#[test]
fn the_persistent_shell_keeps_its_folder_exports_and_temporary_files_through_a_change_of_settings()
{
    let world = world!();
    world.set("backend = \"local-persistent\"");
    world.shell("mkdir sub");
    let tty = world.chat();
    let model = &world.model;
    model.exec("cd sub; export CARRIED=yes; echo kept > $TMPDIR/f");

    tty.enter("/set sandbox.allow_hosts=[\"example.invalid\"]");
    tty.enter("/set sandbox_mode=read-only");
    tty.wait_for("· read-only");
    let result = model.exec("pwd; echo $CARRIED; cat $TMPDIR/f");
    assert_eq!(
        output_of(&result),
        format!("{}\nyes\nkept", world.name("sub"))
    );

    // What a sandboxed command left must not steer one that has no sandbox.
    tty.enter("/set sandbox_mode=danger-full-access");
    tty.wait_for_absence("· read-only");
    assert_eq!(output_of(&model.exec("echo \"[$CARRIED]\"")), "[]");
}
