//! `/diff`, `/undo` and `/rewind` on the screen, here and for another machine.

use crate::support::ssh::Ssh;
use crate::support::tty::DETACH;
use crate::support::*;
use crate::{has, world};

/// Plays the turn that has been begun.
pub fn finish_turn(world: &World, tty: &Tty, command: &str, answer: &str) {
    world.model.exec(command);
    world.model.say(answer);
    tty.wait_until("the turn's end", |seen| {
        seen.text().contains(answer) && !seen.text().contains("Working")
    });
}

pub fn diff(tty: &Tty, arguments: &str) -> String {
    tty.enter(format!("/diff {arguments}").trim_end());
    let screen = tty.wait_for("What the agent changed");
    tty.send("q");
    tty.wait_for("mock-model ·");
    screen
}

fn three_turns(world: &World) -> Tty {
    world.write("f", "start\n");
    let tty = world.tui(&["first"]);
    finish_turn(world, &tty, "echo one >> f", "One.");
    tty.enter("second");
    world.model.exec("echo made > g");
    finish_turn(world, &tty, "echo two >> f", "Two.");
    tty.enter("third");
    finish_turn(world, &tty, "rm g; echo three >> f", "Three.");
    tty
}

#[test]
fn the_transcript_and_the_diff_go_by_turn_and_by_command() {
    let world = world!();
    let tty = three_turns(&world);
    has!(
        tty.screen(),
        "Files: modified f.",
        "Files: deleted g; modified f."
    );

    has!(diff(&tty, ""), "f  +3 -0"; not "made");
    tty.enter("/diff");
    tty.wait_for("t by turn");
    tty.send("t");
    let all = tty.wait_for("t by file");
    tty.send("q");
    let order = [
        "Turn 3",
        "g (deleted)",
        "Turn 2",
        "Session 2: echo made > g",
        "1 + made",
        "3 + two",
        "Turn 1",
    ];
    assert!(
        order.map(|part| all.rfind(part).expect(part)).is_sorted(),
        "{all}"
    );
    has!(diff(&tty, "--turn 2 f"), "+ two"; not "made", "three");
    has!(diff(&tty, "--session 1"), "+ one"; not "two");

    tty.enter("/undo --session 3");
    has!(
        tty.answer("y"),
        "Take back the changes of session 3 (echo two >> f)?"
    );
    tty.wait_for("Restored 1 file: f");
    assert_eq!(world.read("f"), "start\none\nthree\n");
    has!(diff(&tty, ""); not "+ two");
    tty.send("/undo --sesion 3\r");
    tty.wait_for("with --session ID");
}

#[test]
fn rewind_takes_back_the_files_the_chat_or_both() {
    let world = world!();
    let tty = three_turns(&world);
    let rewind = |message: &str, what: &str| {
        tty.enter("/rewind");
        tty.wait_for("before which message?");
        tty.send(format!("{message}\r"));
        tty.wait_for("Take back what");
        tty.send(format!("{what}\r"));
    };

    rewind("third", "told");
    tty.answer("y");
    tty.wait_for("Restored 2 files");
    assert_eq!(world.shell("echo $(cat f g)"), "start one two made\n");

    rewind("second", "chat and");
    tty.answer("n");
    has!(tty.wait_for("Nothing was taken back"), "Three.");
    rewind("second", "chat and");
    has!(tty.answer("y"), "turn 2 and later");
    has!(tty.wait_for("This is the fork"), "One.", "second"; not "Two.");
    assert_eq!(world.shell("echo $(ls; cat f)"), "f start one\n");
    tty.send("\r");
    has!(world.model.peek(|request| request.text()), "One.", "second"; not "Two.", "took back");
    finish_turn(&world, &tty, "echo again >> f", "Again.");
    has!(diff(&tty, ""), "+ one", "+ again"; not "two");

    rewind("second", "stay");
    tty.wait_for_absence("Again.");
    assert_eq!(world.read("f"), "start\none\nagain\n");
    tty.send("\x15");
    tty.enter("/undo");
    has!(tty.answer("y"), "turn 1");
    tty.wait_for("Restored 1 file");
    assert_eq!(world.read("f"), "start\nagain\n");
}

#[test]
fn what_the_person_runs_or_types_is_theirs() {
    let world = world!();
    let tty = world.chat();
    world.model.open_tty("sh");
    finish_turn(&world, &tty, "touch agent", "Done.");
    tty.enter("/attach 1");
    tty.wait_for("detaches");
    tty.send("touch typed\r");
    world.wait_for_file("typed", "");
    tty.send(DETACH);
    tty.wait_for("mock-model ·");
    tty.enter("!touch ran");
    tty.wait_for("Files: created ran.");

    tty.enter("/undo");
    has!(tty.answer("y"), "What you changed in session 3 stays");
    tty.wait_for("Restored 1 file: agent");
    tty.enter("/undo --session 3");
    tty.answer("y");
    tty.wait_for("Restored 1 file: ran");
    assert_eq!(world.shell("ls"), "typed\n");
}

#[test]
fn on_another_machine_the_record_is_kept_there() {
    let world = world!();
    let Some(_ssh) = Ssh::start(&world) else {
        return;
    };
    world.set("environment = \"box\"");
    world.write("../far/project/faraway.txt", "old\n");
    world.draw("../far/project/picture.png", 8, 8);
    let tty = world.tui(&["look at @picture.png"]);
    has!(
        world.model.peek(|request| request.body.to_string()),
        "data:image/png"
    );
    finish_turn(&world, &tty, "echo new > faraway.txt", "Done.");

    has!(diff(&tty, ""), "1 - old", "1 + new");
    tty.enter("/undo");
    tty.answer("y");
    tty.wait_for("Restored 1 file: faraway.txt");
    assert_eq!(world.read("../far/project/faraway.txt"), "old\n");
    tty.send("see @fw");
    tty.wait_until("the completion", |seen| {
        seen.text()
            .rsplit("Restored 1 file: faraway.txt")
            .next()
            .unwrap()
            .contains("faraway.txt")
    });

    world.run(&["redo", "--yes"]).passed();
    assert_eq!(world.read("../far/project/faraway.txt"), "new\n");
    assert_eq!(world.changes(&[])[0]["path"], "faraway.txt");
    assert!(!world.path("../perch/state/record").exists());

    world.set("sandbox_mode = 'danger-full-access'");
    let turn = world.turn();
    world.model.exec("rm faraway.txt");
    world.model.say("done");
    turn.finish();
    has!(
        world.undo(&[]),
        "a checkpoint stands in",
        "Restored 1 file: faraway.txt"
    );
}
