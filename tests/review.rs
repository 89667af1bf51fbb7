//! `/diff` as a review.

use crate::support::*;
use crate::{has, world};

const DOWN: &str = "\x1b[B";

/// With two hunks in a file that has CRLF, and a new file.
fn reviewing(world: &World, rows: u16, cols: u16) -> Tty {
    let lines = (1..=20).map(|number| format!("value = {number}\r\n"));
    world.write("list.py", String::from_iter(lines));
    let tty = Tty::spawn(world.perch(&["change it"]), rows, cols);
    world.model.exec("sed -i 's/= 2\\r/= two\\r/' list.py");
    world
        .model
        .exec("sed -i 's/= 18/= eighteen/' list.py; echo made > new");
    world.model.say("Changed.");
    tty.wait_for("Changed.");
    tty.wait_for_absence("Working");
    tty.enter("/diff");
    tty.wait_for("What the agent changed");
    tty
}

#[test]
fn one_hunk_is_taken_back_and_the_rest_stays() {
    let world = world!();
    let tty = reviewing(&world, 24, 80);
    has!(
        tty.screen(),
        "2 files  +3 -2",
        "list.py  +2 -2",
        "new (new)  +1 -0"
    );

    tty.send("nnx");
    tty.wait_for("x again takes this hunk back");
    tty.send("x");
    tty.wait_for_absence("eighteen");
    has!(world.read("list.py"), "= two\r\n", "= 17\r\nvalue = 18\r\n");

    tty.send("Gxx");
    tty.wait_for("1 file  +1 -1");
    assert!(!world.path("new").exists());
    world.write("list.py", "the person's\n");
    tty.send("xx");
    tty.wait_for("changed again since");
    assert_eq!(world.read("list.py"), "the person's\n");

    tty.send("q");
    tty.enter("go on");
    has!(
        world.model.request().text(),
        "took back the change at line 15 of list.py"
    );
}

#[test]
fn comments_on_lines_are_sent_as_the_next_message() {
    let world = world!();
    let tty = reviewing(&world, 50, 200);
    let is_side_by_side = |row: &str| row.contains("- value = 2 ") && row.contains("+ value = two");
    let screen = tty.screen();
    assert!(screen.lines().any(is_side_by_side), "{screen}");

    tty.send(format!("n{DOWN}c"));
    tty.wait_for("Comment on list.py:2");
    tty.send("Use a digit\r");
    tty.wait_for("s sends 1 comment");
    tty.send("q");
    tty.enter("/diff");
    tty.wait_for("▌ Use a digit");
    tty.send("Gc");
    tty.wait_for("Comment on new:1");
    tty.send("Why?\r");
    tty.wait_for("s sends 2 comments");
    tty.send("s");
    let message = world.model.request().last_message();
    has!(
        message,
        "list.py:2\n```\nvalue = two\n```\nUse a digit",
        "new:1",
        "Why?"
    );
}

#[test]
fn what_the_person_changed_between_two_commands_is_not_shown_as_the_agents() {
    let world = world!();
    let tty = world.chat();
    world.model.exec("seq 20 > list");
    world.shell("sed -i s/^3$/mine/ list");
    world.model.exec("echo last >> list");
    world.model.say("Changed.");
    tty.wait_for("Changed.");
    tty.enter("/diff");
    has!(tty.wait_for("What the agent changed"), "list is created", "+ last"; not "mine");
}
