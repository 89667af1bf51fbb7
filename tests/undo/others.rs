//! Changes that are not the command's: the person's, and those of other turns and conversations.

use crate::support::*;
use crate::{has, world};

#[test]
fn what_the_person_or_another_conversation_changed_stays() {
    let world = world!();
    world
        .shell("seq 9 > shared; seq 3 > clash; echo old > mine; echo old > moved; echo old > gone");
    world.play(|model| {
        model.exec("sed -i 2cagent shared clash; echo agent > made; mkdir new; mv moved new; echo agent >> gone");
        world.shell("echo edited > mine; echo made > own; sed -i 3cperson shared; echo own > new/own");
        model.exec("echo agent >> shared");
    });
    let first = world.conversation();
    let other = world.turn();
    world.model.exec("echo other > other");
    world.model.say("done");
    other.finish();
    world.shell("echo person >> shared; sed -i 2cperson clash; echo person >> made; echo person >> new/moved; rm gone");

    let tty = world.tui(&["resume", &first]);
    tty.enter("/undo");
    has!(tty.answer("y"), "left as they are: clash, gone, made");
    has!(
        tty.answer("n"),
        "Give up what was changed since",
        "2 - person"
    );
    tty.wait_for("Restored 3 files");
    let expected = "clash:1 person 3\nmade:agent person\nmine:edited\nmoved:old person\nnew/own:own\n\
        other:other\nown:made\nshared:1 2 person 4 5 6 7 8 9 person\n";
    let all = "for f in $(find * -type f | sort); do echo $f:$(cat $f); done";
    assert_eq!(world.shell(all), expected);

    tty.enter("/undo clash");
    tty.answer("y");
    tty.answer("y");
    tty.wait_for("Restored 1 file: clash");
    assert_eq!(world.read("clash"), "1\n2\n3\n");
    tty.enter("/redo");
    tty.answer("y");
    world.wait_for_file("clash", "person");
}

#[test]
fn a_long_lived_session_changes_files_under_the_turn_that_uses_it() {
    let world = world!();
    world.shell("seq 5 > f; echo old > g");
    let shell = world.play(|model| {
        let shell = session_id(&model.open_tty("sh"));
        has!(
            model.type_in(shell, "echo first >> f\n"),
            "Files: modified f."
        );
        world.shell("sed -i 1cperson f");
        model.type_in(shell, "echo second >> f\n");
        shell
    });
    world.play(|model| {
        model.type_in(shell, "echo third >> f\n");
        model.call(
            "edit_file",
            json!({"path": "h", "old_string": "", "new_string": "tool\n"}),
        );
        model.type_in(shell, "rm g h\n");
    });

    world.undo(&[]);
    assert_eq!(
        world.shell("echo $(ls; cat f)"),
        "f g person 2 3 4 5 first second\n"
    );
    world.undo(&[]);
    assert_eq!(world.shell("echo $(cat f)"), "person 2 3 4 5\n");
}

#[test]
fn an_edit_made_while_a_command_still_runs_is_the_persons() {
    let world = world!();
    world.shell("seq 5 > f");
    world.play(|model| {
        model.start_exec("echo agent >> f; until [ -e go ]; do sleep 0.01; done");
        until("the keeper's look at the file", || {
            world
                .shell("cat $PERCH_HOME/state/record/*/*/log || true")
                .contains("\"after\"")
        });
        world.shell("sed -i 1cperson f; touch go");
        model.result();
    });
    world.undo(&[]);
    assert_eq!(world.shell("echo $(ls; cat f)"), "f go person 2 3 4 5\n");
}
